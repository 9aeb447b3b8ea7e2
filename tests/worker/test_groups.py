"""A group runs one job at a time, in order, and is never left stuck."""

import asyncio
from datetime import UTC, datetime, timedelta

import asyncpg
import pytest

from jobyard import InvalidInput, Retry, Snooze, Unique, WrongState, job
from tests.support import eventually, reaches, seconds


class Ledger:
    """A job type whose runs a test can watch, hold and break."""

    def __init__(self):
        self.ran, self.broken, self.held = [], set(), set()
        self.job = job("post", group="g", retry=Retry(max_attempts=1))(self.post)

    async def post(self, ctx, name: str):
        self.ran.append(name)
        while name in self.held:
            await asyncio.sleep(0.005)
        if name in self.broken:
            raise ValueError(name)

    def call(self, name, **options):
        return self.job.bind(name).options(**options)


@pytest.fixture
def ledger():
    return Ledger()


@pytest.fixture
def settled(yard, ledger):
    """Waits until workers have dealt with every wake-up that came before."""

    async def wait():
        await reaches(yard, await yard.enqueue(ledger.call("probe", group="probe")), "completed")
        ledger.ran.remove("probe")

    return wait


@pytest.fixture
async def locked(yard, ledger, start_worker, settled):
    """Group g, locked by job a, with b and c behind it."""
    ledger.broken.add("a")
    await start_worker(ledger.job)
    sent = await yard.enqueue_many(ledger.call(name, lock_on_failure=True) for name in "abc")
    await reaches(yard, sent[0], "discarded")
    await settled()
    assert ledger.ran == ["a"]
    return sent


async def test_a_group_is_serial_across_queues_and_priorities_while_others_fill_the_slots(yard, start_worker):
    balance, order, together, running = [0], [], [], set()

    @job("deposit")
    async def deposit(ctx, wallet: int, n: int):
        before = balance[0]
        running.add(wallet)
        await asyncio.sleep(0.02)
        together.append(len(running))
        running.discard(wallet)
        if wallet == 7:
            balance[0] = before + 1
            order.append(n)

    @deposit.defaults
    def _(wallet, n):
        return {"group": f"wallet-{wallet}", "queue": "ab"[n % 2], "priority": n}

    await yard.enqueue_many(deposit.bind(wallet, n) for wallet in (7, 8, 9) for n in range(9))
    for queue in "ab":
        await start_worker(deposit, concurrency=6, queues=[queue])
    await eventually(lambda: len(order) == 9)
    assert (balance, order, max(together)) == ([9], list(range(9)), 3)


async def test_the_database_refuses_a_second_holder(yard, sql, ledger):
    await yard.enqueue_many([ledger.call("a"), ledger.call("b")])
    with pytest.raises(asyncpg.UniqueViolationError):
        await sql.execute("UPDATE jobyard.live_job SET holds_group = true")


async def test_two_promoters_that_race_for_an_idle_group_make_one_holder(yard, sql, connect, ledger):
    first, second = await connect(), await connect()
    await yard.enqueue(ledger.call("b"))
    await first.execute("BEGIN; SELECT jobyard.pass_turns('{g}')")
    await yard.enqueue(ledger.call("a", run_at=datetime(2020, 1, 1, tzinfo=UTC)))
    loser = asyncio.create_task(second.execute("SELECT jobyard.pass_turns('{g}')"))
    await eventually(
        lambda: sql.fetchval(
            "SELECT EXISTS (SELECT FROM pg_locks WHERE pid = $1 AND NOT granted)", second.get_server_pid()
        )
    )
    await first.execute("COMMIT")
    await loser
    assert await sql.fetchval("SELECT array_agg(state ORDER BY state) FROM jobyard.jobs") == ["available", "pending"]


async def test_a_member_that_arrives_while_upkeep_is_under_way_is_not_stranded(yard, sql, ledger):
    sent = await yard.enqueue(ledger.call("a"))
    # So upkeep's idea of now is from before the enqueue.
    await sql.execute("UPDATE jobyard.live_job SET run_at = now() + interval '1 minute'")
    await sql.execute("SELECT jobyard.advance_jobs()")
    assert (await yard.get(sent.id)).state == "available"


async def test_order_is_by_due_time_and_a_future_job_blocks_nothing(yard, ledger, start_worker, advance_clock):
    past = datetime.now(UTC) - timedelta(hours=1)
    future, _, _ = await yard.enqueue_many(
        [ledger.call("future", delay=timedelta(hours=1)), ledger.call("now"), ledger.call("past", run_at=past)]
    )
    await start_worker(ledger.job)
    await eventually(lambda: ledger.ran == ["past", "now"])
    await advance_clock(hours=1)
    await reaches(yard, future, "completed")


@pytest.mark.parametrize(("error", "state"), [(ValueError(), "retryable"), (Snooze(timedelta(hours=1)), "scheduled")])
async def test_a_job_that_waits_to_run_again_keeps_its_turn(
    yard, ledger, start_worker, settled, advance_clock, error, state
):
    errors = [error]

    @job("again", group="g", retry=Retry(backoff=[timedelta(hours=1)], jitter=False))
    async def again(ctx):
        ledger.ran.append("again")
        if errors:
            raise errors.pop()

    await start_worker(again, ledger.job)
    first, second = await yard.enqueue_many([again.bind(), ledger.call("next")])
    await reaches(yard, first, state)
    await settled()
    await advance_clock(hours=1)
    await reaches(yard, second, "completed")
    assert ledger.ran == ["again", "again", "next"]


async def test_after_a_final_failure_the_group_goes_on_and_a_retry_joins_the_back(yard, ledger, start_worker):
    ledger.broken.add("a")
    ledger.held.add("b")
    await start_worker(ledger.job)
    a, _, _ = await yard.enqueue_many(map(ledger.call, "abc"))
    await eventually(lambda: "b" in ledger.ran)
    ledger.broken.clear()
    await yard.retry(a.id)
    ledger.held.clear()
    await reaches(yard, a, "completed")
    assert ledger.ran == ["a", "b", "c", "a"]


async def test_retrying_the_culprit_runs_it_first(yard, ledger, locked):
    ledger.broken.clear()
    assert await yard.retry_group("g") == locked[0].id
    await reaches(yard, locked[2], "completed")
    assert ledger.ran == ["a", "a", "b", "c"]
    with pytest.raises(WrongState, match="not locked"):
        await yard.retry_group("g")


async def test_skipping_the_culprit_keeps_it_as_a_dead_letter(yard, ledger, locked):
    await yard.unlock_group("g")
    await reaches(yard, locked[2], "completed")
    assert ledger.ran == ["a", "b", "c"]
    assert (await yard.get(locked[0].id)).dead_letter


async def test_deleting_the_culprit_frees_the_group(yard, locked):
    await yard.delete(locked[0].id)
    await reaches(yard, locked[2], "completed")


async def test_cancelling_the_backlog_leaves_the_lock(yard, ledger, locked, settled):
    assert await yard.cancel_backlog("g") == 2
    later = await yard.enqueue(ledger.call("d"))
    await settled()
    states = [(await yard.get(sent.id)).state for sent in (*locked, later)]
    assert states == ["discarded", "cancelled", "cancelled", "pending"]


async def test_a_timeout_locks_the_group_too(yard, ledger, start_worker, settled):
    ledger.held.add("a")
    await start_worker(ledger.job)
    a, _ = await yard.enqueue_many([ledger.call("a", lock_on_failure=True, timeout=seconds(0.02)), ledger.call("b")])
    await reaches(yard, a, "discarded")
    await settled()
    assert ledger.ran == ["a"]


@pytest.mark.parametrize(("lock", "ran"), [(True, []), (False, ["b"])])
async def test_a_crash_follows_the_failure_policy(yard, sql, ledger, start_worker, settled, lock, ran):
    a, b = await yard.enqueue_many(
        [ledger.call("a", lock_on_failure=lock, restart_after_crash=False), ledger.call("b")]
    )
    await sql.execute("SELECT jobyard.advance_jobs()")
    # Claimed by a worker of which not even a row is left.
    await sql.execute(
        "UPDATE jobyard.live_job SET state = 'active', worker_id = 1, claim = 1, claimed_at = now() WHERE holds_group"
    )
    await start_worker(ledger.job, lost_after=seconds(2))
    await reaches(yard, a, "discarded")
    await settled()
    await reaches(yard, b, "pending" if lock else "completed")
    assert ledger.ran == ran


@pytest.mark.parametrize("how", ["cancel waiting", "cancel running", "expire"])
async def test_losing_its_head_never_leaves_a_group_stuck(yard, ledger, start_worker, advance_clock, how):
    ledger.held.add("a")
    await start_worker(ledger.job)
    queue = "default" if how == "cancel running" else "unserved"
    expiry = datetime.now(UTC) + timedelta(hours=1)
    a, b = await yard.enqueue_many(
        [ledger.call("a", queue=queue, expires_at=expiry, lock_on_failure=True), ledger.call("b")]
    )
    await reaches(yard, a, "active" if how == "cancel running" else "available")
    await (advance_clock(hours=2) if how == "expire" else yard.cancel(a.id))
    await reaches(yard, b, "completed")


async def test_a_producers_open_transaction_blocks_no_worker(yard, sql, ledger, start_worker):
    await start_worker(ledger.job)
    async with sql.transaction():
        late = await yard.enqueue(ledger.call("late"), conn=sql)
        for sent in await yard.enqueue_many(map(ledger.call, "ab")):
            await reaches(yard, sent, "completed")
    await reaches(yard, late, "completed")


async def test_a_head_that_a_producer_had_locked_runs_after_the_rollback(yard, sql, ledger, start_worker, settled):
    debounced = Unique("k", on_conflict="replace")
    a, b = await yard.enqueue_many([ledger.call("a", unique=debounced), ledger.call("b")])
    await sql.execute("BEGIN")
    assert (await yard.enqueue(ledger.call("never", unique=debounced), conn=sql)).id == a.id
    await start_worker(ledger.job)
    await settled()
    await sql.execute("ROLLBACK")
    await reaches(yard, b, "completed")
    assert ledger.ran == ["a", "b"]


async def test_any_text_names_a_group(yard, ledger, start_worker):
    await start_worker(ledger.job)
    for name in ("a/b?c='d'\\ \n{x,y}\"", "NULL", "é" * 512):
        assert (await reaches(yard, await yard.enqueue(ledger.call("x", group=name)), "completed")).group == name


async def test_a_lock_with_no_group_is_refused(yard, ledger):
    with pytest.raises(InvalidInput, match="no group to lock"):
        await yard.enqueue(ledger.call("a", group=None, lock_on_failure=True))
