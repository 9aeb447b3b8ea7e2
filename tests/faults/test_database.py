"""Trouble inside a database that is up: locks, counters, bad rows and jobyard's own loops failing."""

import asyncio

import pytest

from jobyard import Discard, chain, every, job
from jobyard.store.connect.database import Connection, Database
from jobyard.worker import engine
from tests.support import eventually, reaches, seconds


@job("quick")
async def quick(ctx, how: str = "succeed"):
    if how == "fail":
        raise Discard
    if how == "hang":
        await asyncio.Event().wait()


ORPHAN = "UPDATE jobyard.live_job SET state = 'active', worker_id = 1, claim = seq, claimed_at = now(), attempt = 1"


@pytest.mark.parametrize("name", ["claimer", "scheduler", "rescuer", "promoter", "completer"])
async def test_a_loop_that_keeps_failing_turns_health_red_and_recovers(yard, start_worker, monkeypatch, name):
    monkeypatch.setattr(engine, "_STUCK_AFTER", 4)
    worker = await start_worker(quick)
    loop = next(loop for loop in worker.engine.loops if loop.name == name)
    with monkeypatch.context() as broken:
        broken.setattr(loop, "step", lambda: 1 / 0)
        loop.wake()
        await eventually(lambda: loop.problem)
        loop.working_at -= 60
        assert name in worker.why_unhealthy()
    await eventually(lambda: loop.problem is None)
    await reaches(yard, await yard.enqueue(quick.bind().options(group="g")), "completed")


async def test_a_rescuer_that_dies_in_the_middle_of_its_sweep_leaves_the_job_to_the_next(
    yard, sql, connect, start_worker
):
    sent = await yard.enqueue(quick.bind())
    await sql.execute(ORPHAN)
    dying = await connect()
    await dying.execute("BEGIN; SELECT jobyard.take_back_jobs(1)")
    await start_worker(quick, lost_after=seconds(2))
    await reaches(yard, await yard.enqueue(quick.bind()), "completed")
    dying.terminate()
    assert (await reaches(yard, sent, "completed")).crashes == 1


@pytest.mark.parametrize("first", ["rescue", "finish"])
async def test_of_a_rescue_and_a_finish_that_race_only_one_counts(yard, sql, connect, first):
    await yard.enqueue(chain(quick.bind()))
    await sql.execute(ORPHAN)
    statements = {
        "rescue": "SELECT count(*) FROM jobyard.take_back_jobs(1)",
        "finish": "SELECT 1 - cardinality(jobyard.complete_jobs(1, '{1}', '{0}', '{0}', '{}', '{}', '{}'))",
    }
    winner, loser = await connect(), await connect()
    await winner.execute("BEGIN")
    assert await winner.fetchval(statements.pop(first)) == 1
    losing = asyncio.create_task(loser.fetchval(*statements.values()))
    await asyncio.wait([losing], timeout=0.2)
    await winner.execute("COMMIT")
    assert await losing == 0
    outcome = "SELECT state, (SELECT count(*) FROM jobyard.step_event) FROM jobyard.jobs"
    assert await sql.fetch(outcome) == [("available", 0) if first == "rescue" else ("completed", 1)]


async def test_a_job_that_has_already_used_its_attempts_ends_and_blocks_nothing(yard, sql, start_worker):
    @job("fails")
    async def fails(ctx):
        raise ValueError

    spent = await yard.enqueue(fails.bind())
    await sql.execute("UPDATE jobyard.live_job SET attempt = 20")
    *_, last = await yard.enqueue_many([quick.bind()] * 50)
    await start_worker(fails, quick, concurrency=1)
    await reaches(yard, last, "completed")
    assert (await reaches(yard, spent, "discarded")).reason == "exhausted"


async def test_everything_works_as_each_sequence_passes_32_bits(yard, sql, start_worker):
    await sql.execute("SELECT setval(seqrelid, 2147483645) FROM pg_sequence")
    assert await sql.fetchval("SELECT bool_and(seqtypid = 'bigint'::regtype) FROM pg_sequence")
    orphans = await yard.enqueue_many([quick.bind()] * 4)
    await sql.execute(ORPHAN)
    worker = await start_worker(quick, schedules=[every("tick", seconds(1), quick.bind())])
    worker.engine.claimer._next_claim = 2**31 - 2
    flow = await yard.enqueue(chain([quick.bind().options(group="g") for _ in range(5)]))
    hangs, fails = await yard.enqueue_many([quick.bind("hang"), quick.bind("fail").options(unique=True)])
    for sent in (*orphans, flow):
        await yard.result(sent.id, timeout=seconds(30))
    await reaches(yard, fails, "discarded")
    for _ in range(4):
        await yard.pause("other")
        await yard.resume("other")
    worker.stop(grace=False)
    await worker.task
    assert (await yard.get(hangs.id)).state == "available"


async def test_pruning_and_rescuing_from_three_nodes_at_once_never_deadlocks(yard, sql, connect, advance_clock):
    nodes = [await connect() for _ in range(3)]
    upkeep = (
        "roll_up_stats()",
        "prune_history()",
        "prune_unique_keys()",
        "prune_workflows()",
        "advance_workflows(NULL)",
        "advance_jobs()",
        "take_back_jobs(1)",
    )

    async def keep_up(node):
        for function in upkeep:
            await node.execute(f"SELECT jobyard.{function}")  # A deadlock would raise here, with no retry.

    for _ in range(8):
        sent = await yard.enqueue_many(quick.bind(str(n)).options(unique=True, group=str(n % 9)) for n in range(100))
        await yard.enqueue_many([chain(quick.bind(), quick.bind())] * 20)
        await sql.execute(f"{ORPHAN} WHERE state = 'available'")
        await asyncio.gather(*map(keep_up, nodes))
        await sql.execute("SELECT jobyard.cancel_jobs(array_agg(id)) FROM jobyard.live_job")
        await advance_clock(days=3)
    await asyncio.gather(*map(keep_up, nodes))
    assert (await yard.get(sent[0].id)).state == "cancelled"
    assert await sql.fetchval("SELECT count(*) FROM jobyard.jobs") < 8 * 140 / 2


async def test_a_statement_that_is_a_deadlocks_victim_is_sent_again(url, sql):
    await sql.execute(
        """CREATE SEQUENCE tries; CREATE FUNCTION victim() RETURNS bigint LANGUAGE plpgsql AS $$
        BEGIN IF nextval('tries') < 3 THEN RAISE deadlock_detected; END IF; RETURN currval('tries'); END $$"""
    )
    connection = Connection(Database.at(url), "test")
    assert await connection.fetch("SELECT victim()") == [(3,)]
    connection.close()
