"""Under an old snapshot a key's jobs do not pay for its earlier ones, and no bookmark ever hides a job."""

import random
from datetime import UTC, datetime, timedelta

import pytest

from jobyard import Limit
from jobyard.store import claims
from jobyard.worker.scan import Scan
from tests.support import buffers
from tests.worker.test_limit_costs import COMPLETE
from tests.worker.test_limit_keys import CLAIM, Fleet, common

ADVANCE = "SELECT jobyard.advance_limits(look_back => 2)"
TRUTH = """
    SELECT (SELECT count(*) FROM jobyard.live_job WHERE limit_key = $1 AND state = 'active'),
           (SELECT id FROM jobyard.live_job WHERE limit_key = $1 AND waits_for = 'limit'
            ORDER BY tenant IS NULL, -priority, run_at, seq LIMIT 1)"""
SEEN = """SELECT running, (SELECT id FROM jobyard.head_of_line($1)) FROM jobyard.limit_room('key', $1, '{}')"""


@pytest.fixture
def fleet(sql):
    return Fleet(sql)


async def test_a_full_key_s_turn_costs_the_same_after_ten_times_as_many_jobs(yard, sql, connect, fleet, advance_clock):
    await (await connect()).execute("BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT")
    await yard.enqueue_many([common.bind().options(limit=Limit("api", concurrency=20))] * 4200)
    await sql.execute("ANALYZE")
    assert len(await (await fleet.hire())()) == 20
    take = "SELECT * FROM jobyard.claim_jobs(1, $1, 'default', NULL, '{}', '{}', $2, $2, $3, $4, $5, $6)"
    complete = "SELECT jobyard.complete_jobs(1, $1, $2, $2, '{}', '{}', '{}')"
    await sql.execute(COMPLETE)
    costs = []
    for first in range(1000, 5000, 20):
        pages = await buffers(sql, ADVANCE)
        floors = [await sql.fetchval("SELECT jobyard.clock() + interval '1 hour'")]
        pages += await buffers(sql, "SELECT jobyard.find_work('{default}', NULL, '{}', $1)", floors)
        [seen] = await claims.find_work(sql, ["default"], ["common"], [], floors)
        pages += await buffers(sql, take, first, seen.listed, *Scan().begin(0, seen))
        await advance_clock(seconds=1)
        costs.append(pages + await buffers(sql, complete, range(first, first + 20), [0] * 20))
    assert await sql.fetchval("SELECT count(*) FROM jobyard.finished_job") == 4020
    assert sum(costs[-12:]) < 1.15 * sum(costs[8:20])


@pytest.mark.parametrize("seed", range(3))
async def test_no_job_that_runs_or_waits_is_ever_before_its_key_s_bookmark(yard, sql, fleet, seed):
    chance, now, queues, keys = random.Random(seed), datetime.now(UTC), ("default", "other"), ("a", "b")
    for queue in queues:
        await fleet.hire(queue)

    def some_time():
        return now - timedelta(seconds=chance.randrange(100))

    def call():
        return common.bind().options(
            limit=Limit(chance.choice(keys), concurrency=3),
            queue=chance.choice(queues),
            priority=chance.choice([-1, 0, 0, 0, 1]),
            tenant=chance.choice([None] * 6 + ["acme"] * seed),
            run_at=some_time(),
        )

    async def any_of(state):
        ids = await sql.fetch("SELECT id FROM jobyard.live_job WHERE state = $1 ORDER BY seq", state)
        return chance.choice(ids)[0] if ids else None

    async def claim(worker):
        await sql.fetch(CLAIM, worker + 1, queues[worker], ["common"], chance.randint(1, 4))

    moved = set()
    for _ in range(150):
        await yard.enqueue_many(call() for _ in range(chance.choice([0, 0, 1, 3])))
        await claim(chance.randrange(2))
        for _ in range(chance.randrange(3)):
            await sql.execute("DELETE FROM jobyard.live_job WHERE id = $1", await any_of("active"))
        if chance.random() < 0.2:
            await sql.execute("SELECT jobyard.reschedule_job($1, $2, NULL)", await any_of("pending"), some_time())
        if chance.random() < 0.5:
            await sql.execute("SELECT jobyard.wake_limits($1), jobyard.advance_limits()", keys)
        if chance.random() < 0.5:
            await sql.execute("SELECT jobyard.move_bookmarks($1, '{}', forward => true)", keys)
        for key in keys:
            assert tuple(await sql.fetchrow(SEEN, key)) == tuple(await sql.fetchrow(TRUTH, key))
        bookmarks = await sql.fetch("SELECT key, number FROM jobyard.key_bookmark")
        assert len(dict(bookmarks)) == len(bookmarks)
        moved.update(map(tuple, bookmarks))
    assert len(moved) > 20


async def test_a_bookmark_that_has_not_moved_for_an_hour_is_dropped(yard, sql, fleet, advance_clock):
    await yard.enqueue(common.bind().options(limit="api"))
    await (await fleet.hire())()
    await sql.execute("SELECT jobyard.move_bookmarks('{api}', '{}', forward => true)")
    for minutes, left in ((59, 1), (2, 0)):
        await advance_clock(minutes=minutes)
        await sql.execute("SELECT jobyard.roll_up_stats()")
        assert await sql.fetchval("SELECT count(*) FROM jobyard.key_bookmark") == left
