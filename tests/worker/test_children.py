import os
import signal
import subprocess
import sys

import pytest
from opentelemetry.sdk.trace import TracerProvider

from jobyard import InvalidInput, Unique, Worker, chain, job
from jobyard.telemetry import tracing
from tests.support import eventually, isolated, reaches, seconds
from tests.support.isolated import echo, fail, hang, inspect, resume
from tests.support.processes import alive

SCRIPT = """
import asyncio
from jobyard import Client, Retry, Worker, job

class Hopeless(Exception): ...

@job("scripted", process=True, retry=Retry(never_on=Hopeless))
def scripted(ctx):
    raise Hopeless

async def main():
    async with Client() as yard:
        sent = await yard.enqueue(scripted.bind())
        await Worker(jobs=[scripted]).run(once=True)
        done = await yard.get(sent.id)
        print(done.reason, done.errors[0].type)

if __name__ == "__main__":
    asyncio.run(main())
"""


@pytest.fixture
def hanging(yard, tmp_path):
    """Enqueues a job that hangs, and returns it with its processes' ids once it does."""

    async def start(hold_the_gil=False, **options):
        file = tmp_path / f"pids-{len(list(tmp_path.iterdir()))}"
        sent = await yard.enqueue(hang.bind(str(file), hold_the_gil).options(**options))
        await eventually(file.exists)
        return sent, [int(pid) for pid in file.read_text().split()]

    return start


async def test_a_reused_child_has_the_context_the_layers_and_the_trace(yard, start_worker, monkeypatch):
    monkeypatch.setattr(tracing, "current_tracer", lambda: TracerProvider().get_tracer("test"))
    await start_worker(inspect, echo, middleware=[isolated.outer], deps=isolated.own_pid)
    first = await reaches(yard, await yard.enqueue(inspect.bind().options(meta={"a": 1})), "completed")
    child, deps = first.result["pids"]
    assert child == deps != os.getpid()
    assert first.result["entered"]
    assert first.result["context"][:4] == ["inspect", "default", 1, 20]
    assert first.result["context"][4]["a"] == 1
    assert first.result["trace"] == first.attempts[-1].trace_id

    flow = await yard.enqueue(chain(echo.bind("before"), inspect.bind()))
    second = await yard.result(flow.id, timeout=seconds(30))
    assert (second["pids"][0], second["context"][5]) == (child, ["before"])

    os.kill(child, signal.SIGKILL)
    assert (await reaches(yard, await yard.enqueue(inspect.bind()), "completed")).attempt == 1


async def test_progress_saved_state_done_items_and_follow_ups_cross_over(yard, start_worker, sql, tmp_path):
    await start_worker(resume, echo)
    sent = await yard.enqueue(resume.bind([1, 2], str(tmp_path / "go")).options(unique=Unique(on_conflict="append")))

    async def all_the_way():
        return (progress := (await yard.get(sent.id)).progress) and progress.fraction == 1

    await eventually(all_the_way)
    (tmp_path / "go").touch()
    assert (await reaches(yard, sent, "completed")).result is None
    follow_up = await sql.fetchval("SELECT id FROM jobyard.jobs WHERE type = 'echo'")
    assert (await reaches(yard, follow_up, "completed")).result == ["half", [2]]


@pytest.mark.parametrize("commit", [isolated.commit, isolated.commit_sync], ids=repr)
async def test_a_childs_own_transaction_completes_its_job_though_it_then_dies(yard, start_worker, sql, url, commit):
    worker = await start_worker(commit)
    done = await reaches(yard, await yard.enqueue(commit.bind(url)), "completed")
    await eventually(lambda: worker.metrics.series("default", commit.name).completed)
    assert (done.result, done.errors) == ("committed", [])
    assert await sql.fetchval("SELECT to_regclass('written') IS NOT NULL")
    assert await sql.fetchval("SELECT count(*) FROM jobyard.jobs WHERE type = 'echo'") == 1


async def test_errors_mean_what_they_would_in_the_worker(yard, start_worker):
    await start_worker(fail, concurrency=1)
    own = await reaches(yard, await yard.enqueue(fail.bind("own", "hunter2")), "discarded")
    error = own.errors[-1]
    assert (own.reason, error.type, error.message) == ("exhausted", "tests.support.isolated.Unpicklable", "refused •••")
    assert "isolated.py" in error.traceback
    assert "hunter2" not in error.traceback
    for how, reason in [("key", "not_retryable"), ("discard", "discarded")]:
        assert (await reaches(yard, await yard.enqueue(fail.bind(how)), "discarded")).reason == reason
    assert (await reaches(yard, await yard.enqueue(fail.bind("snooze")), "scheduled")).attempt == 0
    await reaches(yard, await yard.enqueue(fail.bind("snooze its key").options(limit="k")), "scheduled")
    await reaches(yard, await yard.enqueue(fail.bind("own").options(limit="k")), "pending")


async def test_a_child_that_dies_fails_only_its_attempt(yard, start_worker, hanging):
    await start_worker(fail, hang)
    neighbour, pids = await hanging()
    crashed = await reaches(yard, await yard.enqueue(fail.bind("segfault")), "discarded")
    assert [(e.type, e.message) for e in crashed.errors] == 2 * [
        ("ChildDied", "The handler's process was killed by SIGSEGV.")
    ]
    once = await reaches(yard, await yard.enqueue(fail.bind("exit").options(restart_after_crash=False)), "discarded")
    assert (once.reason, once.attempt) == ("crashed", 1)
    assert "exited with status 3" in once.errors[0].message
    assert ((await yard.get(neighbour.id)).state, len(alive(*pids))) == ("active", 2)


async def test_a_timeout_kills_the_group_and_does_not_count_the_import(yard, start_worker, hanging, monkeypatch):
    monkeypatch.setenv("IMPORT_TAKES", "1.5")
    await start_worker(hang)
    sent, pids = await hanging(hold_the_gil=True, timeout=seconds(1))
    assert (await reaches(yard, sent, "discarded")).errors[0].type == "TimeoutError"
    await eventually(lambda: not alive(*pids))


async def test_a_cancel_calls_the_hook_and_kills_the_group(yard, start_worker, hanging, tmp_path):
    await start_worker(hang)
    sent, pids = await hanging()
    await yard.cancel(sent.id)
    await reaches(yard, sent, "cancelled")
    assert list(tmp_path.glob("*.told"))
    await eventually(lambda: not alive(*pids))


async def test_a_lost_lease_kills_the_group(start_worker, hanging, sql, yard):
    await start_worker(hang, lost_after=seconds(3))
    _, pids = await hanging()
    await yard.pause("default")
    await sql.execute("UPDATE jobyard.worker SET state = 'lost'")
    await eventually(lambda: not alive(*pids))


async def test_the_end_of_the_grace_refunds_the_attempt_unless_it_must_not_restart(yard, start_worker, hanging):
    worker = await start_worker(hang, shutdown_grace=seconds(0))
    (usual, pids), (careful, more) = await hanging(), await hanging(restart_after_crash=False)
    worker.stop()
    assert (await reaches(yard, usual, "available")).attempt == 0
    assert (await reaches(yard, careful, "discarded")).reason == "crashed"
    await eventually(lambda: not alive(*pids, *more))


@pytest.mark.parametrize("flags", [[], ["--processes=1"]])
async def test_nothing_outlives_a_killed_worker(spawn, url, hanging, flags):
    process = spawn("worker", isolated.TARGET, *flags, url=url)
    _, pids = await hanging(hold_the_gil=sys.platform == "linux")
    process.kill()
    await eventually(lambda: not alive(*pids))


def test_a_handler_and_its_exception_can_be_in_the_main_script(url, tmp_path):
    (tmp_path / "run-me.py").write_text(SCRIPT)
    env = os.environ | {"JOBYARD_DATABASE_URL": url}
    printed = subprocess.check_output([sys.executable, "run-me.py"], cwd=tmp_path, env=env, text=True)
    assert printed == "not_retryable __main__.Hopeless\n"


def test_what_a_child_could_not_import_is_refused_when_the_worker_is_made():
    @job("local", process=True)
    def local(ctx): ...

    with pytest.raises(InvalidInput, match=r"handler of local.* importable by name"):
        Worker(jobs=[local])
    with pytest.raises(InvalidInput, match=r"middleware and deps.* importable by name"):
        Worker(jobs=[hang], deps=lambda ctx: isolated.outer(ctx))
