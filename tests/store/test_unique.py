"""Unique jobs: what counts as the same, and what happens when two meet."""

import asyncio
import random
from dataclasses import dataclass
from datetime import timedelta

import pytest

from jobyard import DuplicateJob, InvalidInput, Retry, Unique, job
from tests.support import eventually, history_shrinks_to, reaches, seconds

HOUR = timedelta(hours=1)


@job("sync", unique=True)
async def sync(ctx, account: int, detail: dict | None = None, tags: frozenset[str] = frozenset()):
    if account < 0:
        raise ValueError


@job("other")
async def other(ctx, account: int):
    pass


@job("gather", unique=Unique(on_conflict="append"))
async def gather(ctx, user: int, events: list[str]):
    pass


def count(sql):
    return sql.fetchval("SELECT count(*) FROM jobyard.jobs")


async def distinct(yard, *calls):
    """For each call, the place of the first that is the same job."""
    ids = [sent.id for sent in await yard.enqueue_many(calls)]
    return [ids.index(each) for each in ids]


async def test_a_duplicate_is_a_result_until_the_job_has_finished(yard, sql, start_worker):
    first = await yard.enqueue(sync.bind(1).options(delay=HOUR))
    async with sql.transaction():
        second = await yard.enqueue(sync.bind(1), conn=sql)
        assert (first.duplicate, second.duplicate, second.id, await count(sql)) == (False, True, first.id, 1)
    await start_worker(sync)
    await yard.retry(first.id)
    await reaches(yard, first, "completed")
    assert not (await yard.enqueue(sync.bind(1))).duplicate


async def test_the_same_arguments_however_they_are_written(yard):
    calls = [
        sync.bind(1),
        sync.bind(account=1, detail=None),
        sync.bind(1).options(queue="elsewhere", meta={"a": 1}),
        sync.bind(1, {"a": 1, "b": 2}, frozenset("abcdef")),
        sync.bind(1, tags=frozenset("fedcba"), detail={"b": 2, "a": 1}),
        sync.bind(2),
        other.bind(1).options(unique=True),
        sync.bind(1).options(unique=False),
    ]
    assert await distinct(yard, *calls) == [0, 0, 0, 3, 3, 5, 6, 7]


async def test_a_key_or_chosen_dimensions_decide(yard):
    keyed = [sync.bind(1).options(unique="k"), other.bind(2).options(unique="k"), sync.bind(1).options(unique="j")]
    assert await distinct(yard, *keyed) == [0, 0, 2]

    def call(account, n, queue="a", tenant="t"):
        policy = Unique(args=["account"], queue=True, meta=["tenant"])
        return sync.bind(account, {"n": n}).options(unique=policy, queue=queue, meta={"tenant": tenant, "n": n})

    chosen = call(1, 1), call(1, 2), call(2, 1), call(1, 1, queue="b"), call(1, 1, tenant="u")
    assert await distinct(yard, *chosen) == [0, 0, 2, 3, 4]
    assert await distinct(yard, *(other.bind(n).options(unique=Unique(args=False)) for n in (1, 2))) == [0, 0]


async def test_a_period_counts_completed_jobs_even_once_history_has_dropped_them(
    yard, sql, start_worker, advance_clock
):
    monthly = sync.bind(1).options(unique=Unique(period=timedelta(days=30)))
    await start_worker(sync)
    first = await reaches(yard, await yard.enqueue(monthly), "completed")
    assert (await yard.enqueue(monthly)).id == first.id
    await advance_clock(days=20)
    await history_shrinks_to(sql, 0)
    await sql.execute("SELECT jobyard.prune_unique_keys()")
    assert (await yard.enqueue(monthly)).id == first.id
    await advance_clock(days=11)
    assert not (await yard.enqueue(monthly)).duplicate


async def test_only_the_listed_states_count(yard, start_worker):
    await start_worker(sync, retry=Retry(max_attempts=1))
    dead = await reaches(yard, await yard.enqueue(sync.bind(-1)), "discarded")
    assert (await yard.enqueue(sync.bind(-1).options(unique=Unique(states=["discarded"])))).id == dead.id
    later = await yard.enqueue(sync.bind(-1).options(delay=HOUR))
    assert not later.duplicate
    assert not (await yard.enqueue(sync.bind(-1).options(unique=Unique(states=["active"]), delay=HOUR))).duplicate


async def test_retrying_a_dead_letter_beside_its_twin_runs_both_and_guards_the_key(yard, start_worker):
    worker = await start_worker(sync, retry=Retry(max_attempts=1))
    dead = await reaches(yard, await yard.enqueue(sync.bind(-1)), "discarded")
    worker.stop()
    await worker.task
    twin = await yard.enqueue(sync.bind(-1))
    await yard.retry(dead.id)
    await yard.cancel(twin.id)
    assert (await yard.enqueue(sync.bind(-1))).id == dead.id


async def test_a_rejection_adds_nothing_and_leaves_the_transaction_usable(yard, sql):
    strict = sync.bind(1).options(unique=Unique(on_conflict="reject"))
    first = await yard.enqueue(strict)
    async with sql.transaction():
        with pytest.raises(DuplicateJob) as refusal:
            await yard.enqueue_many([other.bind(1), sync.bind(2), strict], conn=sql)
        await yard.enqueue(other.bind(3), conn=sql)
    assert (refusal.value.existing_id, await count(sql)) == (first.id, 2)


@pytest.mark.parametrize(("on_conflict", "hours"), [("replace", 5), ("replace_keep_time", 1)])
async def test_replacing_takes_the_new_arguments_and_moves_or_keeps_the_time(yard, on_conflict, hours):
    policy = Unique("k", on_conflict=on_conflict)
    first = await yard.enqueue(sync.bind(1).options(unique=policy, delay=HOUR))
    second = await yard.enqueue(sync.bind(2).options(unique=policy, delay=5 * HOUR, priority=9))
    waiting = await yard.get(first.id)
    assert (second.id, second.outcome, waiting.args, waiting.priority) == (first.id, "replaced", {"account": 2}, 9)
    assert round((waiting.run_at - waiting.created_at) / HOUR) == hours


async def test_replacing_a_groups_head_with_a_later_job_lets_the_group_go_on(yard, sql, start_worker):
    debounced = other.bind(1).options(group="g", unique=Unique(on_conflict="replace"))
    _, behind = await yard.enqueue_many([debounced, other.bind(2).options(group="g")])
    await sql.execute("SELECT jobyard.advance_jobs()")
    await yard.enqueue(debounced.options(delay=HOUR))
    await start_worker(other)
    await reaches(yard, behind, "completed")


@pytest.mark.parametrize("on_conflict", ["replace", "replace_keep_time", "append"])
async def test_a_request_that_meets_a_running_job_makes_a_new_one(yard, start_worker, on_conflict):
    finish = asyncio.Event()

    @job("slow", unique=Unique("k", on_conflict=on_conflict))
    async def slow(ctx, items: list[int]):
        await finish.wait()
        return items

    await start_worker(slow, concurrency=1)
    first = await reaches(yard, await yard.enqueue(slow.bind([1])), "active")
    second = await yard.enqueue(slow.bind([2]))
    finish.set()
    assert [(await reaches(yard, sent, "completed")).result for sent in (first, second)] == [[1], [2]]


async def test_a_producer_that_lost_the_race_with_a_claim_does_not_hold_up_the_outcome(yard, sql, connect):
    debounced = other.bind(1).options(unique=Unique(on_conflict="replace"))
    await yard.enqueue(debounced)
    claimer, producer = await connect(), await connect()
    await claimer.execute(
        "BEGIN; UPDATE jobyard.live_job SET state = 'active', worker_id = 1, claim = 1, claimed_at = now()"
    )
    await producer.execute("BEGIN")
    racing = asyncio.create_task(yard.enqueue(debounced, conn=producer))
    await eventually(lambda: sql.fetchval("SELECT cardinality(pg_blocking_pids($1))", producer.get_server_pid()))
    await claimer.execute("COMMIT")
    assert (await racing).outcome == "inserted"
    assert await sql.fetchval("SELECT claim FROM jobyard.live_job WHERE state = 'active' FOR UPDATE NOWAIT") == 1


async def test_the_last_request_is_always_followed_by_a_run(yard, start_worker):
    newest, seen = [0], []

    @job("reindex", unique=Unique("k", on_conflict="replace"))
    async def reindex(ctx):
        seen.append(newest[0])

    async def produce():
        for _ in range(150):
            newest[0] += 1
            outcomes.append(await yard.enqueue(reindex.bind()))

    outcomes = []
    await start_worker(reindex)
    await asyncio.gather(produce(), produce(), produce())
    for job_id in {sent.id for sent in outcomes}:
        await reaches(yard, job_id, "completed")
    assert (max(seen), len(seen)) == (450, sum(sent.outcome == "inserted" for sent in outcomes))


async def test_appending_gathers_items_into_the_job_with_the_same_other_arguments(yard):
    calls = (
        gather.bind(1, []),
        gather.bind(1, ['a"],']),
        gather.bind(2, ["x"]),
        gather.bind(1, ["b", "c"]),
        gather.bind(1, []),
    )
    sent = await yard.enqueue_many(calls)
    assert [each.outcome for each in sent] == ["inserted", "appended", "inserted", "appended", "appended"]
    assert (await yard.get(sent[0].id)).args == {"user": 1, "events": ['a"],', "b", "c"]}


async def test_a_full_list_starts_a_new_job(yard):
    assert await distinct(yard, *[gather.bind(1, ["x" * 400_000])] * 4) == [0, 0, 2, 2]


async def test_a_retry_gets_only_the_items_that_were_not_marked_done(yard, start_worker):
    @dataclass
    class Event:
        n: int

    given = []

    @job("digest", unique=Unique(on_conflict="append"), retry=Retry(backoff=[seconds(0)]))
    def digest(ctx, events: list[Event]):
        given.append([event.n for event in events])
        ctx.mark_done(events.pop(0))
        if events:
            raise ValueError

    sent = await yard.enqueue_many(digest.bind([Event(n)]) for n in (1, 2, 1))
    await start_worker(digest)
    await reaches(yard, sent[0], "completed")
    assert given == [[1, 2, 1], [2, 1], [1]]


async def test_cancel_by_key_or_by_call(yard):
    keyed, derived, spared = await yard.enqueue_many([other.bind(1).options(unique="k"), sync.bind(1), sync.bind(2)])
    assert await yard.cancel_by_key("k") == [keyed.id]
    assert await yard.cancel_by_key(sync.bind(1)) == [derived.id]
    assert await yard.cancel_by_key("k") == []
    assert (await yard.get(spared.id)).state == "available"


@pytest.mark.parametrize("seed", range(3))
async def test_fifty_concurrent_enqueues_make_one_job_whichever_commit(yard, sql, connect, seed):
    commits = [*random.Random(seed).choices([True, False], [1, 4], k=49), True]

    async def produce(connection, commit):
        await connection.execute("BEGIN")
        sent = await yard.enqueue(sync.bind(1), conn=connection)
        await connection.execute("COMMIT" if commit else "ROLLBACK")
        return sent

    connections = [await connect() for _ in commits]
    results = await asyncio.gather(*map(produce, connections, commits))
    kept = [sent for sent, commit in zip(results, commits, strict=True) if commit]
    assert {sent.id for sent in kept} == {row["id"] for row in await sql.fetch("SELECT id FROM jobyard.jobs")}
    assert (await count(sql), sum(not sent.duplicate for sent in kept)) == (1, 1)


async def test_batches_with_the_same_keys_in_opposite_order_do_not_deadlock(yard, sql, connect):
    first, second = await connect(), await connect()
    for start in range(0, 2000, 200):
        calls = [sync.bind(n) for n in range(start, start + 200)]
        await asyncio.gather(yard.enqueue_many(calls, conn=first), yard.enqueue_many(calls[::-1], conn=second))
    assert await count(sql) == 2000


async def test_keys_are_forgotten_once_their_jobs_have_finished(yard, sql, advance_clock):
    finished, waiting = await yard.enqueue_many([sync.bind(1), sync.bind(2)])
    await yard.cancel(finished.id)
    await advance_clock(hours=2)
    await sql.execute("SELECT jobyard.prune_unique_keys()")
    assert await sql.fetchval("SELECT array_agg(job_id) FROM jobyard.unique_key") == [waiting.id]


@pytest.mark.parametrize(
    ("policy", "complaint"),
    [
        (lambda: Unique(on_conflict="replce"), "Did you mean 'replace'"),
        (lambda: Unique("k", queue=True), "either a key"),
        (lambda: Unique(args="account"), "must be a list"),
        (lambda: Unique(args=["acount"]), "no such argument"),
        (lambda: Unique(states=["running"]), "cannot be 'running'"),
        (lambda: Unique(period=60), "timedelta"),
        (lambda: Unique(on_conflict="append"), "which list"),
        (lambda: "k" * 1025, "1 KiB"),
    ],
)
async def test_a_bad_policy_is_refused_with_its_cause(yard, policy, complaint):
    with pytest.raises(InvalidInput, match=complaint):
        await yard.enqueue(sync.bind(1).options(unique=policy()))
