"""What looking costs the database, in pages touched and time between counts."""

import asyncio
from contextlib import suppress

import pytest

from jobyard import DatabaseError
from jobyard.operations import jobs
from jobyard.operations.counter import JobCounter, rest_after
from jobyard.operations.counts import read_counts
from jobyard.operations.criteria import DeadCriteria, JobCriteria
from jobyard.operations.jobs import find_jobs
from jobyard.operations.quick_counts import read_quick_counts
from jobyard.operations.snapshot import STALE_AFTER, Snapshots, jobs_by_state
from jobyard_web.shared_causes import SharedCauses
from tests.operations.scenes import bury, echo
from tests.support import buffers, eventually

WORKER = """
    INSERT INTO jobyard.worker (id, name, host, pid, version, state, concurrency, queues, types, lost_after)
    VALUES (5, 'w', 'h', 1, '1', 'running', 9, '{"mail": 9}', '{echo}', '1 hour')"""
JOBS = """
    ALTER TABLE jobyard.live_job SET (autovacuum_enabled = false);
    INSERT INTO jobyard.live_job (id, type, queue, args, created_at, run_at, state, worker_id, claim)
    SELECT lpad(to_hex(n), 32, '0')::uuid, 'echo', 'mail', '{{}}', now(), now(), {}, n
    FROM generate_series(1, 60000) n"""


@pytest.fixture
def pages_of(pool, sql, monkeypatch):
    """How many pages a read touches. Each of its statements is run again, twice, so that planning is not counted."""

    async def count(reading):
        sent, fetch = [], pool.fetch
        with monkeypatch.context() as spying:
            spying.setattr(pool, "fetch", lambda *statement, **_: sent.append(statement) or fetch(*statement))
            await reading
        return sum([[await buffers(sql, *statement) for _ in range(2)][1] for statement in sent])

    return count


async def test_neither_a_page_nor_a_rescuer_reads_past_a_live_workers_old_claims(sql, pool, pages_of, monkeypatch):
    await sql.execute(WORKER)
    await sql.execute(JOBS.format("'active', 5") + "; ANALYZE; DELETE FROM jobyard.live_job WHERE seq > 3")
    monkeypatch.setattr("jobyard.operations.snapshot.QUICK_BYTES", 1)
    snapshots = Snapshots(pool, counter := JobCounter(pool))
    await counter.latest()
    await counter.step()
    assert await pages_of(snapshots.take()) < 50
    rescue = "SELECT * FROM jobyard.rescue_jobs(5)"
    for _ in range(6):  # PostgreSQL plans a function's statements afresh until their sixth run, which reads pages too.
        await sql.execute(rescue)
    assert await buffers(sql, rescue) < 25

    await sql.execute("UPDATE jobyard.live_job SET worker_id = (ARRAY[0, 5, 2::bigint ^ 62])[seq]")
    assert len(await sql.fetch(rescue)) == 2
    assert await sql.fetchval("SELECT array_agg(seq) FROM jobyard.live_job WHERE state = 'active'") == [2]


async def test_a_table_that_a_backlog_has_left_empty_is_cheap_to_count(sql, pool, pages_of):
    await sql.execute(JOBS.format("'available', NULL"))
    full = await pages_of(read_counts(pool))
    assert await pages_of(read_quick_counts(pool)) < full / 5
    await sql.execute("DELETE FROM jobyard.live_job WHERE seq % 6000 <> 0")

    async def cheap():
        await sql.execute("VACUUM ANALYZE jobyard.live_job")  # Another database's transaction can hold it back.
        return await pages_of(read_counts(pool)) < full / 8

    await eventually(cheap)
    assert (await read_counts(pool)).jobs == 10


async def test_a_list_stops_reading_once_its_page_is_full(sql, pool, pages_of, monkeypatch):
    monkeypatch.setattr(jobs, "FIRST_STRETCH", 50_000)
    await sql.execute(JOBS.format("'pending', NULL") + "; ANALYZE")
    common, absent = [await pages_of(find_jobs(pool, JobCriteria(queue=queue))) for queue in ("mail", "none")]
    assert common < absent / 10


@pytest.mark.parametrize("cost", [0.001, 0.05, 0.5, 3, 10])
def test_counting_takes_a_small_share_of_the_time_and_is_never_stale_for_that(cost):
    usual, hurried = (rest_after(cost, hurried=each) for each in (False, True))
    assert cost / hurried <= 0.1
    assert cost / usual <= (0.01 if cost < 0.9 else 0.1)
    assert hurried <= usual <= STALE_AFTER.total_seconds() - 2 * cost


async def test_an_action_cuts_the_rest_between_counts_short(yard, pool, monkeypatch):
    monkeypatch.setattr("jobyard.operations.snapshot.QUICK_BYTES", 1)
    monkeypatch.setattr("jobyard.operations.counter._WORTH_WAITING", 30)
    monkeypatch.setattr("jobyard.operations.counter._SHORTEST_REST", 3600)
    snapshots = Snapshots(pool, counter := JobCounter(pool))
    await yard.enqueue(echo.bind())
    await counter.latest()
    await counter.step()
    await yard.enqueue(echo.bind())
    assert await counter.step() > 3000
    assert jobs_by_state((await snapshots.take()).queues)["available"] == 1
    snapshots.outdate()
    taken, _ = await asyncio.gather(snapshots.take(), counter.step())
    assert (jobs_by_state(taken.queues)["available"], taken.large) == (2, False)


@pytest.mark.parametrize("fails", [False, True])
async def test_a_count_that_was_held_up_does_not_put_the_next_off(pool, monkeypatch, fails):
    clock, lengths = [0.0], [0.5, 300, 0.5]

    async def count(_):
        clock[0] += (length := lengths.pop(0))
        if fails and length > 1:
            raise DatabaseError("No answer in time.")

    monkeypatch.setattr("jobyard.operations.counter.monotonic", lambda: clock[0])
    monkeypatch.setattr("jobyard.operations.counter.read_counts", count)
    counter, rests = JobCounter(pool), []
    while lengths:
        await counter.latest()
        with suppress(DatabaseError):
            await counter.step()
        rests.append(await counter.step())
        clock[0] += rests[-1]
    assert rests == [50, 50, 50]


async def test_causes_are_counted_again_only_when_the_dead_letters_have_changed(yard, sql, pool, monkeypatch):
    monkeypatch.setattr("jobyard.operations.cache._LONGEST_LIFE", 0)
    causes = SharedCauses(pool, Snapshots(pool), DeadCriteria())
    oldest, newest = await bury(yard, sql, map(echo.bind, range(2)))
    first = await causes.get()
    await yard.enqueue(echo.bind())
    assert await causes.get() is first
    await yard.retry(oldest)
    assert (await causes.get()).dead_letters == 1
    await yard.retry(newest)
    await bury(yard, sql, [echo.bind()], "'another'")
    assert [cause.latest.error.message for cause in (await causes.get()).items] == ["another"]
