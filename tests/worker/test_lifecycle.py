"""Events, quiet mode, and running once."""

import asyncio
import signal
from datetime import timedelta

import pytest

from jobyard import InvalidInput, Retry, Snooze, Worker, chain, every, job
from jobyard.store import actions
from jobyard.upkeep.rescuer import Rescuer
from tests.support import eventually, fleet, reaches


@job("act", retry=Retry(max_attempts=2, backoff=[timedelta(0)]))
async def act(ctx, how: str = "succeed"):
    if how == "fail":
        raise ValueError("no")
    if how == "snooze":
        raise Snooze(timedelta(days=1))
    if how == "hang":
        await asyncio.Event().wait()
    if how == "follow":
        ctx.follow_up(act.bind())


async def test_listeners_hear_everything_from_before_the_start_and_cannot_do_harm(url, yard, advance_clock):
    worker = Worker(url, jobs=[act], schedules=[every("tick", timedelta(hours=1), act.bind())])
    heard = []

    @worker.on("*")
    def raises(event):
        raise SystemExit

    @worker.on("job.*")
    async def raises_later(event):
        raise ValueError

    @worker.on("*")
    async def listens(event):
        heard.append(event)

    ways = ["succeed", "fail", "snooze", "hang", "hang"]
    # With no backoff, the second attempt could start before the reply to the first one's write has been read.
    slowly = Retry(max_attempts=2, backoff=[timedelta(days=1)])
    sent = await yard.enqueue_many(act.bind(way).options(retry=slowly) for way in ways)
    running = asyncio.create_task(worker.run())
    await eventually(lambda: any(event.name == "job.retrying" for event in heard))
    await yard.retry(sent[1].id)
    await reaches(yard, sent[1], "discarded")
    await yard.cancel(sent[3].id)
    await reaches(yard, sent[3], "cancelled")
    await eventually(lambda: worker.why_not_ready() is None)
    await eventually(yard.schedules.list)
    await advance_clock(hours=3, seconds=5)
    await eventually(lambda: any(event.name == "job.completed" and event.schedule == "tick" for event in heard))
    worker.stop(grace=False)
    await running

    assert [[event.name[4:] for event in heard if event.job_id == each.id] for each in sent] == [
        ["started", "completed"],
        ["started", "retrying", "started", "failed"],
        ["started", "snoozed"],
        ["started", "cancelled"],
        ["started", "interrupted"],
    ]
    others = [event.name for event in heard if not event.job_id]
    assert (others[:2], others[-2:]) == (["worker.starting", "worker.started"], ["worker.stopping", "worker.stopped"])
    assert {"schedule.missed", "schedule.fired"} <= set(others)
    failed = next(event for event in heard if event.name == "job.failed")
    assert (failed.type, failed.queue, failed.attempt, failed.error.message) == ("act", "default", 2, "no")


def test_an_unknown_event_is_refused():
    with pytest.raises(InvalidInput, match=r"Did you mean 'job\.completed'"):
        Worker(jobs=[act]).on("job.complete")(print)


async def test_once_runs_what_is_due_and_what_that_releases_then_returns(url, yard, sql):
    await yard.pause("paused")
    await yard.enqueue_many(
        [
            *[act.bind().options(group="g")] * 20,
            *[act.bind().options(limit="k")] * 5,
            chain([act.bind("follow").options(group="h") for _ in range(5)]),
            act.bind("fail"),
            act.bind().options(delay=timedelta(hours=1)),
            act.bind().options(queue="paused"),
        ]
    )
    await yard.limit_key("k", concurrency=1)
    await Worker(url, jobs=[act], queues=["default", "paused"]).run(once=True)
    states = dict(await sql.fetch("SELECT state, count(*) FROM jobyard.jobs GROUP BY 1"))
    assert states == {"completed": 35, "discarded": 1, "scheduled": 1, "available": 1}


async def test_the_command_exits_after_once(url, yard, spawn):
    sent = await yard.enqueue(fleet.count.bind("a", 0.1))
    assert await spawn("worker", fleet.TARGET, "--once", url=url).exits() == 0
    assert (await yard.get(sent.id)).state == "completed"


@pytest.mark.parametrize("by", ["signal", "operator"])
async def test_a_quiet_worker_finishes_its_jobs_and_claims_no_more(url, yard, sql, spawn, tmp_path, by):
    process = spawn("worker", fleet.TARGET, url=url)
    running = await reaches(yard, await yard.enqueue(fleet.wait.bind("gate")), "active")
    await eventually(lambda: fleet.read_record(tmp_path))

    async def set_quiet(quiet):
        if by == "signal":
            process.send_signal(signal.SIGUSR1 if quiet else signal.SIGUSR2)
        else:
            await actions.quiet_worker(yard._by(), await sql.fetchval("SELECT id FROM jobyard.worker"), quiet)
        await eventually(lambda: sql.fetchval("SELECT quiet = $1 FROM jobyard.worker", quiet))

    await set_quiet(True)
    await process.says("is quiet")
    later = await yard.enqueue(fleet.count.bind("later"))
    (tmp_path / "gate").touch()
    await reaches(yard, running, "completed")
    assert (await yard.get(later.id)).state == "available"
    await set_quiet(False)
    await reaches(yard, later, "completed")


async def test_once_takes_back_and_runs_the_jobs_of_a_dead_worker(url, yard, sql, monkeypatch):
    sent = await yard.enqueue(act.bind())
    await sql.execute("UPDATE jobyard.live_job SET state = 'active', worker_id = 1, claim = 1, claimed_at = now()")
    monkeypatch.setattr(Rescuer, "run", lambda _: asyncio.Event().wait())  # Its own sweep loses the race.
    await Worker(url, jobs=[act]).run(once=True)
    assert (await yard.get(sent.id)).state == "completed"
