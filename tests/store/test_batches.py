"""Unique jobs, appends and workflows in bulk: they mean what they mean one at a time, and cost less."""

import json
from datetime import timedelta
from itertools import count

import pytest

from jobyard import Unique, batch, chain, job, parallel


@job("send", unique=True)
async def send(ctx, n: int):
    pass


@job("note")
async def note(ctx, n: int):
    pass


@job("gather", unique=Unique("inbox", on_conflict="append"))
async def gather(ctx, events: list[str]):
    pass


APPEND = """
    SELECT count(DISTINCT jobyard.enqueue('gather', jsonb_build_object('events', ARRAY[n]), unique_key => $1,
                                          on_conflict => 'append'))
    FROM generate_series($2::int, $3::int) n"""
FINISH_READY_STEPS = """
    WITH done AS (DELETE FROM jobyard.live_job WHERE state = 'available' RETURNING workflow_id, step)
    INSERT INTO jobyard.step_event (workflow_id, step, state) SELECT *, 'completed' FROM done"""


async def calls(sql):
    """The calls of PL/pgSQL functions in this transaction, but for those that only work a key out."""
    return await sql.fetchval(
        "SELECT coalesce(sum(calls), 0) FROM pg_stat_xact_user_functions WHERE funcname !~ '^(keys_of|trim_numbers)_'"
    )


async def test_a_batch_of_unique_jobs_keeps_its_order_and_meets_what_single_requests_would(yard, sql):
    daily = Unique(period=timedelta(days=1), states=["available", "cancelled"])
    waiting, gone, remembered = await yard.enqueue_many(
        [send.bind(1), send.bind(2), send.bind(3).options(unique=daily)]
    )
    await sql.execute("SELECT jobyard.cancel_jobs($1)", [gone.id, remembered.id])
    await sql.execute("DELETE FROM jobyard.unique_key WHERE job_id = $1", waiting.id)

    again = send.bind(3).options(unique=daily)
    sent = await yard.enqueue_many(
        [send.bind(4), note.bind(5), send.bind(1), send.bind(2), send.bind(4), again, note.bind(6), send.bind(7)]
    )
    assert [each.id for each in sent if each.duplicate] == [waiting.id, sent[0].id, remembered.id]
    stored = await sql.fetch(
        "SELECT (args ->> 'n')::int, k.job_id = j.id FROM jobyard.live_job j"
        " LEFT JOIN jobyard.unique_key k ON k.key = j.unique_key ORDER BY seq"
    )
    assert [tuple(row) for row in stored] == [(1, None), (4, True), (5, None), (2, True), (6, None), (7, True)]


async def test_ten_times_the_unique_jobs_or_workflows_take_no_more_statements_and_no_more_pages_each(yard, sql):
    await sql.execute("ANALYZE; SET track_functions = 'pl'")  # while all is empty
    numbers = count()
    pages = """SELECT sum(pg_stat_get_xact_blocks_fetched(oid)) FROM pg_class
               WHERE relname ~ '^(workflow|step_|live_job|unique_key)'"""

    async def cost(size):
        async with sql.transaction():
            before = await calls(sql), await sql.fetchval(pages)
            await yard.enqueue_many(
                (send.bind(next(numbers)).options(delay=timedelta(days=1)) for _ in range(size)), conn=sql
            )
            await yard.enqueue_many((chain(map(note.bind, range(3))) for _ in range(size)), conn=sql)
            for _ in range(3):
                await sql.execute(f"{FINISH_READY_STEPS}; SELECT jobyard.advance_workflows(NULL)")
            return await calls(sql) - before[0], (await sql.fetchval(pages) - before[1]) / size

    (few_calls, few_pages), (many_calls, many_pages) = await cost(50), await cost(500)
    assert await sql.fetchval("SELECT count(*) FROM jobyard.workflow WHERE state = 'completed'") == 550
    assert 0 < many_calls <= few_calls
    assert many_pages < 2 * few_pages


async def test_workflows_of_different_shapes_move_on_together_each_by_its_own_rules(yard, sql):
    a, b, c, d = map(note.bind, range(4))
    shapes = [
        (chain(chain(), parallel(), a, chain(chain()), b), [[0], [1]]),
        (chain(parallel(a, chain(b, c)), d), [[0, 1], [2], [3]]),
        (batch(chain(a, b), on_success=c, on_failure=d), [[0], [1], [2]]),
        (chain(batch(on_complete=a), batch(b, on_failure=c), d), [[0], [1], [3]]),
        (parallel(), []),
    ]
    sent = await yard.enqueue_many(shape for shape, _ in shapes)
    ran = {each.id: [] for each in sent}
    ready = """SELECT workflow_id, array_agg((args ->> 'n')::int ORDER BY seq) FROM jobyard.live_job
               WHERE state = 'available' GROUP BY 1"""
    while rows := await sql.fetch(ready):
        for flow, steps in rows:
            ran[flow].append(steps)
        await sql.execute(f"{FINISH_READY_STEPS}; SELECT jobyard.advance_workflows(NULL)")
    assert list(ran.values()) == [rounds for _, rounds in shapes]
    assert await sql.fetchval("SELECT array_agg(DISTINCT state) FROM jobyard.workflow") == ["completed"]


@pytest.mark.parametrize("isolation", ["read_committed", "repeatable_read"])
async def test_many_appends_in_one_transaction_make_one_list_and_few_versions_of_its_job(sql, isolation):
    await sql.execute("SET session_replication_role = replica")
    async with sql.transaction(isolation=isolation):
        assert await sql.fetchval(APPEND, "k", 0, 299) == 1
        await sql.execute("SAVEPOINT undone")
        await sql.execute(APPEND, "k", 1000, 1010)
        await sql.execute("ROLLBACK TO undone")
        await sql.execute(APPEND, "k", 300, 599)
        assert await sql.fetchval("SELECT pg_stat_get_xact_tuples_updated('jobyard.live_job'::regclass)") == 100
    assert json.loads(await sql.fetchval("SELECT args FROM jobyard.live_job")) == {"events": list(range(600))}
    assert await sql.fetchval("SELECT count(*) FROM jobyard.pending_append") == 0


async def test_appends_that_wait_for_the_commit_can_be_replaced_and_count_towards_the_limit_of_a_list(yard):
    large = "x" * 400_000
    replacement = gather.bind(["first"]).options(unique=Unique("inbox", on_conflict="replace"))
    later = map(gather.bind, (["second"], [], [large], [large], [large]))
    sent = await yard.enqueue_many([*[gather.bind(["replaced"])] * 110, replacement, *later])
    lists = [(await yard.get(job_id)).args["events"] for job_id in dict.fromkeys(each.id for each in sent)]
    assert lists == [["first"], ["second", large, large], [large]]
