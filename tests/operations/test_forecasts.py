"""What is said of a backlog after capacity has changed, and of jobs that no worker can hurry."""

import pytest

from jobyard import Limit
from jobyard.operations.jobs import get_job_detail
from jobyard.operations.snapshot import Snapshots
from jobyard.operations.verdicts import verdicts
from jobyard.operations.waiting import why_waiting
from tests.operations.scenes import echo
from tests.operations.test_numbers import CLAIM, complete, set_clock
from tests.support import seconds

__all__ = ["set_clock"]

ANOTHER_WORKER = """
    INSERT INTO jobyard.worker (id, name, host, pid, version, state, concurrency, queues, types, lost_after, started_at)
    VALUES (2, 'new', 'h', 1, '1', 'running', $1, jsonb_build_object('mail', $1::int), '{echo}', '1 hour',
            jobyard.clock())"""
TOO_EARLY = "mail is behind, and it is too early to say when it clears"


@pytest.fixture
def headlines(pool):
    async def ask():
        return [verdict.headline for verdict in verdicts(await Snapshots(pool).take())]

    return ask


@pytest.mark.parametrize("change", ["worker", "resume", "pause runs out", "limit", "quiet"])
async def test_a_forecast_starts_from_the_last_change_of_capacity(yard, sql, set_clock, headlines, change):
    """Nothing ends for three minutes, while 60 a minute arrive. Then 180 a minute end."""
    if change in ("resume", "pause runs out"):
        await yard.pause("mail", duration=seconds(600 if change == "resume" else 181))
    await yard.enqueue_many(map(echo.bind, range(240)))
    for second in range(5, 180, 10):
        await set_clock(second)
        await yard.enqueue_many(map(echo.bind, range(10)))
    await set_clock(181)
    if change == "worker":
        await sql.execute(ANOTHER_WORKER, 9)
    elif change == "resume":
        await yard.resume("mail")
    elif change == "limit":
        await yard.limit_queue("mail", concurrency=500)
    elif change == "quiet":
        await sql.execute(
            "INSERT INTO jobyard.audit (at, actor, via, action, target, detail)"
            " VALUES (jobyard.clock(), 'me', 'cli', 'worker.resume', '1', '{}')"
        )
    said = []
    for second in (185, 195, 205):
        await set_clock(second)
        await yard.enqueue_many(map(echo.bind, range(10)))
        await complete(sql, [0.1] * 30)
        await set_clock(second + 4.99)
        said += await headlines()
    assert said == [TOO_EARLY, TOO_EARLY, "mail is behind, and clears in about 3 min"]


async def test_a_small_change_of_a_fleet_keeps_the_forecast_and_a_loss_does_not(yard, sql, set_clock, headlines):
    await yard.enqueue_many(map(echo.bind, range(240)))
    await set_clock(305)
    await complete(sql, [0.1] * 60)
    await set_clock(309.99)
    await sql.execute(ANOTHER_WORKER, 1)
    assert await headlines() == ["mail is behind, and clears in about 3 min"]
    await sql.execute("UPDATE jobyard.worker SET state = 'stopped', heartbeat_at = jobyard.clock() WHERE id = 1")
    assert await headlines() == [TOO_EARLY]
    await set_clock(380)
    assert await headlines() == ["mail is behind, and not moving"]


@pytest.mark.parametrize(
    "holder",
    [
        "state = 'retryable', run_at = run_at + interval '1 hour', worker_id = NULL, claim = NULL, claimed_at = NULL",
        "state = 'scheduled', run_at = run_at + interval '1 hour', worker_id = NULL, claim = NULL, claimed_at = NULL",
        "state = 'active'",
        "queue = 'other', claimed_at = claimed_at + interval '2 minutes'",
    ],
)
async def test_a_job_behind_one_that_cannot_be_hurried_is_not_forecast(yard, sql, pool, set_clock, headlines, holder):
    first, _ = await yard.enqueue_many([echo.bind().options(group="g")] * 2)
    await sql.execute("SELECT jobyard.advance_jobs()")
    await sql.fetch(CLAIM.replace("(1, 1,", "(1, 1000,"), 1)
    await sql.execute(f"UPDATE jobyard.live_job SET {holder} WHERE id = $1", first.id)
    await yard.enqueue_many(map(echo.bind, range(30)))
    assert await headlines() == []
    await set_clock(125)
    await complete(sql, [0.1] * 30)
    assert await headlines() == ["Jobs in mail are held up in their groups"]
    assert (await Snapshots(pool).take()).queues[0].backlog == 0


async def test_a_job_that_its_key_holds_back_is_not_forecast_by_other_jobs(yard, sql, set_clock, headlines):
    limited = [echo.bind().options(limit=Limit(key, rate=1, per=seconds(3600))) for key in "aabb"]
    await yard.enqueue_many([*limited, *map(echo.bind, range(30))])
    await set_clock(125)
    for _ in range(3):
        claims = [row[0] for row in await sql.fetch(CLAIM, 40) if row[0]]
        done = "SELECT jobyard.complete_jobs(1, $1, $2, $2, '{}', '{}', '{}')"
        await sql.execute(done, claims, [0] * len(claims))
    assert await headlines() == ["The limits of 2 keys hold back jobs in mail"]


async def test_a_pause_hides_nothing_that_would_keep_its_jobs_from_running(yard, sql, pool, set_clock):
    sent = await yard.enqueue(echo.bind())
    await yard.pause("mail")
    for change, told in {
        "quiet = false": None,
        "types = '{}'": "No worker on mail knows echo",
        "quiet = true": "Every worker of mail is quiet",
        "state = 'stopped'": "mail has no worker",
    }.items():
        await sql.execute(f"UPDATE jobyard.worker SET {change}")
        [verdict] = verdicts(await Snapshots(pool).take())
        wait = await why_waiting(pool, await get_job_detail(pool, sent.id))
        assert verdict.detail.partition(" Resuming is not enough. ")[2] == (f"{told}." if told else "")
        assert ("Resuming is not enough" in wait.sentence) == bool(told)
    assert verdict.headline == "mail is paused, and has no worker"
