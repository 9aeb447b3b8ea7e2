"""Checkpoints, messages and wake-ups in the store. The test plays the worker, one statement at a time."""

import itertools
import json
from uuid import uuid4

import pytest

from jobyard.store import checkpoints, upkeep
from jobyard.values.checkpoints import Entry
from tests.operations.conftest import pool
from tests.support import buffers, history_shrinks_to

__all__ = ["pool"]

SEND = "SELECT jobyard.send_message($1, 'go', $2, $3)"
LOOK = "SELECT * FROM jobyard.advance_jobs()"
CLAIM = """
    UPDATE jobyard.live_job SET state = 'active', worker_id = 1, claim = $2, claimed_at = now(), attempt = attempt + 1
    WHERE id = $1 AND state = 'available' RETURNING claim"""
SETTLE = """
    SELECT state FROM jobyard.settle_attempts(1, ARRAY[json_populate_record(NULL::jobyard.outcome, $1)])"""
RECEIVE = Entry("wait", "receive", seconds=3600, message="go")
_claims = itertools.count(1)


class Player:
    """One job, and the worker's part in it."""

    def __init__(self, sql, pool):
        self.sql, self.pool, self.claim, self.kept = sql, pool, None, None

    async def start(self):
        self.id = await self.sql.fetchval("SELECT jobyard.enqueue('order', '{}')")
        await self.take()
        return self

    async def take(self):
        self.claim = await self.sql.fetchval(CLAIM, self.id, next(_claims))
        self.kept = None

    async def reach(self, *entries):
        written = await checkpoints.write(self.pool, 1, [self.claim] * len(entries), entries)
        return [written.kept.get(place) for place in range(len(entries))]

    async def settle(self, outcome, on=None, names=("wait",)):
        told = {"claim": self.claim, "outcome": outcome, "checkpoints": names if outcome == "waited" else None}
        self.claim = None
        return await (on or self.sql).fetchval(SETTLE, json.dumps(told))

    async def state(self):
        return await self.sql.fetchval("SELECT state FROM jobyard.jobs WHERE id = $1", self.id)

    async def step(self):
        """What a worker would do next, if anything."""
        if self.claim is None:
            await self.take()
        if self.claim and self.kept is None:
            [self.kept] = await self.reach(RECEIVE)
        elif self.claim and self.kept.state == "waiting":
            await self.settle("waited")

    async def send(self):
        self.sent = await self.sql.fetchval(SEND, self.id, "7", None)

    async def look(self):
        await self.sql.execute(LOOK)

    async def timeout(self):
        sql = "UPDATE jobyard.checkpoint SET until = clock_timestamp() WHERE job_id = $1 RETURNING true"
        self.timed_out_first = await self.sql.fetchval(sql, self.id) and not hasattr(self, "sent")

    async def crash(self):
        if self.claim:
            await self.settle("crashed")

    async def cancel(self):
        await self.sql.execute("SELECT jobyard.cancel_jobs($1)", [self.id])


@pytest.fixture
def play(sql, pool):
    return lambda: Player(sql, pool).start()


async def test_no_order_of_a_message_a_timeout_a_crash_and_a_cancel_loses_a_wake_up(sql, play):
    for trouble in ("timeout", "crash", "cancel"):
        for order in sorted(set(itertools.permutations(("step", "step", "send", "look", trouble)))):
            job = await play()
            for event in (*order, "step", "look", "step"):
                await getattr(job, event)()
            if await job.state() == "cancelled":
                await sql.execute("SELECT jobyard.retry_jobs($1)", [job.id])
                if job.sent == "finished":
                    await job.send()
                await job.step()
            late = getattr(job, "timed_out_first", False)
            assert job.kept, order
            assert job.kept[:2] == (("timed_out", None) if late else ("completed", "7")), order
            query = "SELECT array_agg(received_by) FROM jobyard.message WHERE job_id = $1"
            assert await sql.fetchval(query, job.id) == [None if late else "wait"], order


async def test_a_message_that_commits_around_a_suspension_wakes_the_job(sql, connect, play):
    other = await connect()
    suspending, sending = await play(), await play()
    await suspending.step()
    async with other.transaction():
        assert await suspending.settle("waited", on=other) == "pending"
        await suspending.send()
        assert (await sql.fetchrow(LOOK))["next_in"] < 0.1
    await sending.step()
    async with other.transaction():
        await other.execute(SEND, sending.id, "7", None)
        assert await sending.settle("waited") == "pending"
        await sending.look()
    await sending.look()
    assert [await suspending.state(), await sending.state()] == ["available", "available"]


async def test_messages_are_received_once_each_in_order_and_wake_only_their_wait(sql, play):
    job = await play()
    await job.step()
    await job.step()
    await sql.execute("SELECT jobyard.send_message($1, 'other', '0')", job.id)
    await job.look()
    assert await job.state() == "pending"
    outcomes = [await sql.fetchval(SEND, job.id, *each) for each in (("1", "k"), ("1", "k"), ("2", None))]
    assert outcomes == ["sent", "repeated", "sent"]
    await job.look()
    await job.take()
    waits = [Entry(name, "receive", message="go", secrets='[["pin"]]') for name in "aabc"]
    assert [kept[1:3] for kept in await job.reach(*waits)] == [(n, '[["pin"]]') for n in (*"112", None)]
    assert await sql.fetchval(SEND, uuid4(), "1", None) == "not_found"


async def test_only_the_attempt_that_holds_the_job_writes_and_a_locked_job_holds_up_no_other(sql, connect, pool, play):
    lost, locked, fine = await play(), await play(), await play()
    claims, run = [lost.claim, locked.claim, fine.claim, fine.claim], Entry("charge", "run", "1", ran_for=0)
    await lost.crash()
    await lost.take()
    async with (other := await connect()).transaction():
        await other.execute("SELECT FROM jobyard.live_job WHERE id = $1 FOR UPDATE", locked.id)
        kept, busy = await checkpoints.write(pool, 1, claims, [run] * 4)
    assert (set(kept), busy) == ({2, 3}, {1})
    assert await checkpoints.act_on(pool, 1, claims[0], [], [run]) is None
    assert not await checkpoints.keep_within(sql, checkpoints.Fence("jobyard", 1, claims[0], 9000), 0, run)
    assert [row[0] for row in await sql.fetch("SELECT job_id FROM jobyard.checkpoint")] == [fine.id]


async def test_waits_share_one_record_spend_no_attempt_and_expire_as_a_dead_letter(yard, sql, play):
    job = await play()
    for _ in range(25):
        assert await job.settle("waited", names=[]) == "available"
        await job.take()
    await job.step()
    await job.step()
    await sql.execute("UPDATE jobyard.live_job SET expires_at = now()")
    await job.timeout()
    await job.look()
    dead = await yard.get(job.id)
    assert (dead.state, dead.reason, dead.attempt) == ("discarded", "expired", 0)
    assert [each.outcome for each in dead.attempts] == ["waited"]
    assert tuple(await sql.fetchrow("SELECT sum(arrived), sum(snoozed), sum(errors) FROM jobyard.type_tally")) == (
        1,
        0,
        0,
    )
    assert not await sql.fetchval("SELECT bool_or(awaited) FROM jobyard.checkpoint")


async def test_checkpoints_and_messages_last_exactly_as_long_as_their_job(yard, sql, pool, play, advance_clock):
    waiting, retried, deleted, large, only_sent, small = jobs = [await play() for _ in range(6)]
    for job in jobs:
        await job.send()
        if job is not only_sent:
            await job.reach(*(Entry(f"step {n}", "run", "1", ran_for=0) for n in range(150 if job is large else 1)))
        await job.settle("interrupted")
        if job not in (waiting, deleted):
            await job.cancel()
    await sql.execute("SELECT jobyard.bury_jobs($1, 'discarded'), jobyard.delete_dead_letters($1)", [deleted.id])
    await sql.execute(
        "INSERT INTO jobyard.message (job_id, sent_at, name, data) VALUES ($1, now(), 'late', '1')", deleted.id
    )
    await waiting.look()
    await advance_clock(days=1)
    await upkeep.prune_history(pool)
    await yard.retry(retried.id)
    await advance_clock(days=8)

    assert await upkeep.prune_history(pool)
    assert await small.state() == "cancelled"
    assert [await upkeep.prune_checkpoints(pool, 5000) for _ in range(2)] == [True, False]
    await history_shrinks_to(sql, 2)
    for table in ("checkpoint", "message"):
        assert {row[0] for row in await sql.fetch(f"SELECT job_id FROM jobyard.{table}")} == {waiting.id, retried.id}


@pytest.mark.parametrize("statistics", ["SELECT", "ANALYZE jobyard.checkpoint, jobyard.message, jobyard.live_job"])
async def test_neither_other_waiting_jobs_nor_earlier_checkpoints_make_a_wait_cost_more(sql, play, statistics):
    async def costs(job, name):
        entries = json.dumps(
            [{"name": f"run {name}", "kind": "run", "value": "1", "ran_for": 0}, {**wait, "name": name}]
        )
        pages = [await buffers(sql, "SELECT jobyard.write_checkpoints(1, $1, $2)", [job.claim] * 2, entries)]
        pages.append(
            await buffers(sql, SETTLE, json.dumps({"claim": job.claim, "outcome": "waited", "checkpoints": [name]}))
        )
        pages += [await buffers(sql, LOOK), await buffers(sql, SEND, job.id, "1", None), await buffers(sql, LOOK)]
        await job.take()
        pages.append(await buffers(sql, "SELECT jobyard.write_checkpoints(1, $1, $2)", [job.claim] * 2, entries))
        return pages

    wait, job = {"kind": "receive", "message": "go", "seconds": 3600}, await play()
    await costs(job, "first")
    await sql.execute(statistics)
    for number in range(7):  # The session makes its plans while the tables are nearly empty, and keeps them.
        before = await costs(job, str(number))
    await sql.execute(
        """WITH made AS (
            INSERT INTO jobyard.live_job (id, type, queue, args, created_at, run_at, state, waits_for)
            SELECT gen_random_uuid(), 'order', 'default', '{}', now(), now(), 'pending', 'sleep'
            FROM generate_series(1, 10000) RETURNING id)
        INSERT INTO jobyard.checkpoint (job_id, number, awaited, started_at, until, name, kind, state)
        SELECT id, 1, true, now(), now() + interval '1 day', 'nap', 'sleep', 'waiting' FROM made
        UNION ALL
        SELECT $1, 100 + n, false, now(), NULL, 'old ' || n, 'run', 'completed' FROM generate_series(1, 10000) n""",
        job.id,
    )
    await sql.execute(
        """INSERT INTO jobyard.message (job_id, sent_at, name, received_by, data)
        SELECT $1, now(), 'go', 'old', '1' FROM generate_series(1, 10000)""",
        job.id,
    )
    after = await costs(job, "last")
    assert all(now <= 2 * was + 15 for was, now in zip(before, after, strict=True)), (before, after)
