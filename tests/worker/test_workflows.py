"""Chains, parallel steps and batches."""

import asyncio
import random
from collections import Counter
from datetime import UTC, datetime, timedelta

import pytest

from jobyard import InvalidInput, JobFailed, NotFound, Retry, WrongState, batch, chain, job, parallel
from tests.support import buffers, eventually, fleet, history_shrinks_to, reaches, seconds

PATIENCE = seconds(60)


class Steps:
    """A job type that returns its name. A test can see what each run read, and hold or break any of them."""

    def __init__(self):
        self.ran, self.read, self.broken, self.held = [], {}, set(), set()
        self.job = job("step", retry=Retry(max_attempts=1))(self.run)

    async def run(self, ctx, name: str):
        self.ran.append(name)
        self.read[name] = await ctx.parent_results()
        while name in self.held:
            await asyncio.sleep(0.005)
        if name in self.broken:
            raise ValueError(name)
        return name

    def __call__(self, name, **options):
        return self.job.bind(name).options(**options)

    def callbacks(self):
        return {role: self(role) for role in ("on_success", "on_failure", "on_complete")}


@pytest.fixture
async def step(start_worker):
    steps = Steps()
    await start_worker(steps.job, queues=["default", "other"])
    return steps


@pytest.fixture
def id_of(sql):
    return lambda name: sql.fetchval("SELECT id FROM jobyard.jobs WHERE args ->> 'name' = $1", name)


async def comes_to(yard, sent, state):
    async def there():
        flow = await yard.get_workflow(sent.id)
        return flow if flow.state == state else None

    return await eventually(there)


async def test_nested_steps_run_in_order_across_queues_and_read_their_parents(yard, step):
    flow = chain(
        step("a"),
        parallel(step("b", queue="other"), chain(step("c"), step("d", group="g")), parallel(step("e"))),
        step("f"),
        chain(),
        batch([step("g"), step("h")], on_success=step("i")),
        step("j"),
        name="all sorts",
    )
    sent = await yard.enqueue(flow)
    assert await yard.result(sent.id, timeout=PATIENCE) == "j"
    assert step.read == {
        "a": [],
        **{name: ["a"] for name in "bce"},
        "d": ["c"],
        "f": ["b", "d", ["e"]],
        **{name: ["f"] for name in "gh"},
        **{name: ["g", "h"] for name in "ij"},
    }
    assert (sorted(step.ran), step.ran[-2:]) == (list("abcdefghij"), ["i", "j"])
    done = await yard.get_workflow(sent.id)
    assert (done.name, {each.state for each in done.steps}) == ("all sorts", {"completed"})


async def test_a_workflow_commits_or_rolls_back_whole(yard, sql, step):
    await sql.execute("BEGIN")
    gone = await yard.enqueue(chain(step("a"), step("b")), conn=sql)
    await sql.execute("ROLLBACK")
    async with sql.transaction():
        _, kept, _ = await yard.enqueue_many(
            [step("x", unique=True), parallel(step("c"), step("d")), step("y")], conn=sql
        )
    assert await yard.result(kept.id, timeout=PATIENCE) == ["c", "d"]
    await eventually(lambda: sorted(step.ran) == ["c", "d", "x", "y"])
    with pytest.raises(NotFound):
        await yard.get_workflow(gone.id)


async def test_a_failed_step_holds_what_follows_until_it_is_retried(yard, step, id_of):
    step.broken.add("b")
    sent = await yard.enqueue(chain(parallel(step("a"), step("b")), step("c")))
    with pytest.raises(JobFailed, match=str(await id_of("b"))):
        await yard.result(sent.id, timeout=PATIENCE)
    assert (await yard.get(await id_of("c"))).state == "pending"
    step.broken.clear()
    await yard.retry(await id_of("b"))
    assert await yard.result(sent.id, timeout=PATIENCE) == "c"
    assert Counter(step.ran) == {"a": 1, "b": 2, "c": 1}


async def test_a_batch_that_succeeds_skips_its_failure_callback(yard, step, id_of):
    await comes_to(yard, await yard.enqueue(batch(step("a"), step("b"), **step.callbacks())), "completed")
    assert sorted(step.ran) == ["a", "b", "on_complete", "on_success"]
    assert (await yard.get(await id_of("on_failure"))).reason == "skipped"


async def test_callbacks_wait_for_every_member_and_fire_once_through_failures_and_retries(yard, step, id_of):
    step.broken.add("a")
    step.held.add("b")
    sent = await yard.enqueue(batch(chain(step("a"), step("after a")), step("b"), **step.callbacks()))
    await reaches(yard, await id_of("a"), "discarded")
    await yard.result((await yard.enqueue(chain(step("probe")))).id, timeout=PATIENCE)
    assert sorted(step.ran) == ["a", "b", "probe"]
    step.held.clear()
    await comes_to(yard, sent, "failed")
    assert step.read["on_failure"] == [None, "b"]

    await yard.retry(await id_of("a"), despite_callback=True)
    await eventually(lambda: step.ran.count("a") == 2)
    await reaches(yard, await id_of("a"), "discarded")
    step.broken.clear()
    await yard.retry(await id_of("a"), despite_callback=True)
    await comes_to(yard, sent, "completed")
    assert Counter(step.ran) == {"a": 3, **dict.fromkeys(["after a", "b", "probe", *step.callbacks()], 1)}


@pytest.mark.parametrize("how", ["cancel waiting", "cancel running", "expire", "delete"])
async def test_whatever_ends_the_last_branch_releases_the_failure_path(yard, sql, step, id_of, advance_clock, how):
    step.held.update(["c"] * (how == "cancel running"))
    step.broken.add("c")
    queue = "unserved" if how in ("cancel waiting", "expire") else "default"
    last = step("c", queue=queue, expires_at=datetime.now(UTC) + timedelta(hours=1))
    sent = await yard.enqueue(chain(batch(step("a"), step("b"), last, **step.callbacks()), step("never")))
    for name in "ab":
        await reaches(yard, await id_of(name), "completed")
    state = {"cancel running": "active", "delete": "discarded"}.get(how, "available")
    branch = await reaches(yard, await id_of("c"), state)
    await (advance_clock(hours=2) if how == "expire" else (yard.delete if how == "delete" else yard.cancel)(branch.id))

    await comes_to(yard, sent, "cancelled")
    assert sorted(name for name in step.ran if name != "c") == ["a", "b", "on_complete", "on_failure"]
    assert await sql.fetchval("SELECT count(*) FROM jobyard.live_job") == 0


async def test_an_empty_fan_out_joins_at_once(yard, step):
    sent = await yard.enqueue(chain(parallel([]), batch([], **step.callbacks()), step("end")))
    await comes_to(yard, sent, "completed")
    assert step.read == {"on_success": [], "on_complete": [], "end": []}
    assert await yard.result((await yard.enqueue(parallel())).id, timeout=PATIENCE) == []


async def test_cancelling_a_later_step_ends_the_chain_there(yard, step, id_of):
    step.held.add("a")
    sent = await yard.enqueue(chain(map(step, "abcd")))
    await yard.cancel(await id_of("c"))
    step.held.clear()
    await comes_to(yard, sent, "cancelled")
    assert step.ran == ["a", "b"]
    with pytest.raises(WrongState, match="outside a workflow"):
        await yard.retry(await id_of("c"))


async def test_cancelling_a_workflow_starts_nothing_more_and_keeps_its_dead_letters(yard, sql, step, id_of):
    step.held.add("running")
    step.broken.add("dead")
    members = step("running"), step("dead"), step("waiting", queue="unserved")
    sent = await yard.enqueue(chain(batch(members, **step.callbacks()), step("never")))
    await reaches(yard, await id_of("dead"), "discarded")
    await yard.cancel_workflow(sent.id)
    assert (await yard.get_workflow(sent.id)).state == "cancelled"
    await reaches(yard, await id_of("running"), "cancelled")
    assert sorted(step.ran) == ["dead", "running"]
    assert await sql.fetchval("SELECT array_agg(id) FROM jobyard.live_job") == [await id_of("dead")]
    with pytest.raises(WrongState, match="is cancelled"):
        await yard.cancel_workflow(sent.id)


async def test_a_held_step_takes_no_turn_in_its_group(yard, step):
    sent = await yard.enqueue(chain(step("first", queue="unserved"), step("held", group="g")))
    await reaches(yard, await yard.enqueue(step("free", group="g")), "completed")
    assert (step.ran, await yard.cancel_backlog("g")) == (["free"], 0)
    assert (await yard.get_workflow(sent.id)).state == "running"


async def test_a_delay_counts_from_the_release_and_outlasts_retention(yard, sql, step, id_of, advance_clock):
    await yard.pause("default")
    sent = await yard.enqueue(chain(step("fetch"), step("publish", delay=timedelta(days=20))))
    await advance_clock(days=15)
    await yard.resume("default")
    await reaches(yard, await id_of("publish"), "scheduled")
    await advance_clock(days=19)
    await history_shrinks_to(sql, 1)
    await sql.execute("SELECT jobyard.prune_workflows()")
    assert step.ran == ["fetch"]
    await advance_clock(days=1)
    await comes_to(yard, sent, "completed")
    assert step.read["publish"] == ["fetch"]

    await advance_clock(days=8)
    await sql.execute("SELECT jobyard.prune_workflows()")
    await eventually(lambda: sql.fetchval("SELECT NOT EXISTS (SELECT FROM jobyard.workflow_step)"))


async def test_a_wide_fan_in_costs_the_same_for_each_step(yard, sql):
    noop = job("noop")(lambda ctx: None)

    async def buffers_a_step(width):
        """Ends the members in twenty lots, as workers would, and counts what moving the workflow on reads."""
        sent = await yard.enqueue(
            chain(parallel([noop.bind() for _ in range(width)]), parallel([noop.bind() for _ in range(width)]))
        )
        total = 0
        for lot in range(20):
            await sql.execute(
                "SELECT jobyard.note_steps(ARRAY(SELECT ($1::uuid, n, 'completed', NULL)::jobyard.step_change"
                " FROM generate_series($2::int, $3::int) n))",
                *(sent.id, 2 + lot * width // 20, 1 + (lot + 1) * width // 20),
            )
            total += await buffers(sql, "SELECT jobyard.advance_workflows(NULL)")
        released = "SELECT count(*) FROM jobyard.live_job WHERE workflow_id = $1 AND waits_for IS NULL"
        assert await sql.fetchval(released, sent.id) == 2 * width
        return total / width

    assert await buffers_a_step(10_000) < 1.5 * await buffers_a_step(1000)


async def test_a_ten_thousand_wide_fan_in_joins_once_with_every_result(yard, start_worker):
    @job("square")
    async def square(ctx, n: int):
        return n * n

    @job("total")
    def total(ctx):
        joins.append(ctx.wait(ctx.parent_results()))

    joins = []
    for _ in range(2):
        await start_worker(square, total, concurrency=100)
    sent = await yard.enqueue(chain(parallel(map(square.bind, range(10_000))), total.bind()))
    await yard.result(sent.id, timeout=PATIENCE)
    assert joins == [[n * n for n in range(10_000)]]


async def test_a_nested_workflow_survives_a_killed_worker_with_each_callback_fired_once(yard, url, spawn, tmp_path):
    def inner(name):
        members = [fleet.wait.bind("gate"), *(fleet.count.bind(f"{name}{n}") for n in range(20))]
        return batch(members, on_success=fleet.count.bind(f"{name}-done"), on_failure=fleet.count.bind("failed"))

    flow = chain(fleet.count.bind("first"), batch(inner("a"), inner("b"), on_complete=fleet.count.bind("all-done")))
    victim = spawn("worker", fleet.TARGET, "--lost-after=1s", url=url)
    sent = await yard.enqueue(flow)
    await eventually(lambda: [entry.name for entry in fleet.read_record(tmp_path)].count("gate") == 2)
    victim.kill()
    (tmp_path / "gate").touch()
    for _ in range(2):
        spawn("worker", fleet.TARGET, url=url)
    await yard.result(sent.id, timeout=PATIENCE)
    callbacks = [
        entry.name for entry in fleet.read_record(tmp_path, "start") if entry.name.endswith(("done", "failed"))
    ]
    assert (sorted(callbacks[:2]), callbacks[2:]) == (["a-done", "b-done"], ["all-done"])


@pytest.mark.parametrize("seed", range(4))
async def test_random_workflows_end_whatever_operators_do_and_run_no_step_twice(yard, sql, step, start_worker, seed):
    chance, names = random.Random(seed), map(str, range(10**6))

    def grow(depth):
        if depth == 0 or chance.random() < 0.2:
            return step(next(names))
        kind, members = chance.choice([chain, parallel, batch]), [grow(depth - 1) for _ in range(chance.randrange(4))]
        roles = chance.sample(list(step.callbacks()), chance.randrange(4)) if kind is batch else []
        return kind(members, **{role: grow(depth - 1) for role in roles})

    flows = [chain(grow(3)) for _ in range(15)]
    step.broken.update(str(n) for n in range(int(next(names))) if chance.random() < 0.15)
    retried = Counter()
    await start_worker(step.job)
    await yard.enqueue_many(flows)

    async def meddle():
        for job_id, name, state in await sql.fetch("SELECT id, args ->> 'name', state FROM jobyard.live_job"):
            if state == "discarded" and chance.random() < 0.7:
                step.broken.discard(name)
                retried[name] += 1
                await yard.retry(job_id, despite_callback=True)
            elif state == "discarded":
                await yard.delete(job_id)
            elif chance.random() < 0.01:
                await sql.execute("SELECT jobyard.cancel_jobs($1)", [job_id])
        return await sql.fetchval("SELECT bool_and(finished_at IS NOT NULL) FROM jobyard.workflow")

    await eventually(meddle)
    assert all(count <= 1 + retried[name] for name, count in Counter(step.ran).items())
    assert await sql.fetchval("SELECT count(*) FROM jobyard.live_job") == 0
    assert await sql.fetchval("SELECT count(*) FROM jobyard.workflow_step WHERE state IN ('waiting', 'running')") == 0


async def test_a_bad_workflow_is_refused_with_its_cause(yard, step):
    deep = step("a")
    for _ in range(64):
        deep = chain(deep)
    await yard.result((await yard.enqueue(deep)).id, timeout=PATIENCE)
    mistakes = {
        "64 deep": lambda: chain(deep),
        "not a Job": lambda: chain(step.job),
        "Wrap an inner list": lambda: chain(step("a"), [step("b"), step("c")]),
        "not a str": lambda: batch(on_success="notify"),
        "unique=False": lambda: chain(step("a", unique=True)),
    }
    for cause, make in mistakes.items():
        with pytest.raises(InvalidInput, match=cause):
            await yard.enqueue(make())
