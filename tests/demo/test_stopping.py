import os
import signal
import socket

import pytest

from jobyard import Client, job
from tests.demo.local import TASKS, processes
from tests.support import eventually, reaches

DEV = ("dev", "tasks:worker")


@pytest.fixture(autouse=True)
def tasks(tmp_path):
    (tmp_path / "tasks.py").write_text(TASKS)


def send(process, name):
    # A terminal sends Ctrl-C and a hang-up to the whole process group.
    (os.killpg if name in ("SIGINT", "SIGHUP") else os.kill)(process.pid, signal.Signals[name])


async def assert_nothing_is_left(running, started, name, tmp_path):
    if name == "SIGKILL":
        await eventually(lambda: not started.keys() & processes().keys())
    else:
        assert await running.process.exits() == 0
        assert not started.keys() & processes().keys()
    assert not list((tmp_path / "tmp").iterdir())
    assert "Traceback" not in running.process.output


@pytest.mark.parametrize(
    ("command", "name"),
    [*((("demo",), name) for name in ("SIGINT", "SIGTERM", "SIGHUP", "SIGKILL")), (DEV, "SIGINT"), (DEV, "SIGKILL")],
)
async def test_a_stop_leaves_no_process_and_no_temporary_data(local, tmp_path, command, name):
    running = await local(*command).ready()
    started = await running.has_started("checkpointer")
    send(running.process, name)
    await assert_nothing_is_left(running, started, name, tmp_path)


@pytest.mark.parametrize(
    ("step", "name"), [("initdb", "SIGINT"), ("initdb", "SIGKILL"), ("keeper.py", "SIGTERM"), ("keeper.py", "SIGKILL")]
)
async def test_a_stop_during_start_up_leaves_nothing_either(local, tmp_path, step, name):
    running = local("demo")
    # The keeper stands in should a fast machine finish initdb between two looks.
    started = await running.has_started(step, "keeper.py")
    send(running.process, name)
    await assert_nothing_is_left(running, started, name, tmp_path)


async def test_an_import_that_hangs_can_be_stopped(local, tmp_path):
    (tmp_path / "tasks.py").write_text("import time; print('importing'); time.sleep(3600)")
    running = local(*DEV)
    await running.process.says("importing")
    await running.stop()


async def test_a_handler_that_will_not_end_is_handed_back_before_postgresql_stops(local):
    @job("stubborn")
    def stubborn(ctx): ...

    running = await local(*DEV, "--shutdown-grace=0s").ready()
    url = running.exported["JOBYARD_DATABASE_URL"]
    async with Client(url) as yard:
        sent = await yard.enqueue(stubborn.bind())
    await running.process.says("never stopping")
    started = running.descendants()
    await running.stop()
    await eventually(lambda: not started.keys() & processes().keys())

    await local(*DEV, "--queues=other").ready()
    async with Client(url) as yard:
        handed_back = await reaches(yard, sent, "available")
    assert (handed_back.attempt, handed_back.crashes) == (0, 0)


@pytest.mark.parametrize(
    ("command", "complaint"),
    [(("demo",), "is in use"), (DEV, "is in use"), (("dev", "task:worker"), "no module 'task'")],
)
async def test_a_mistake_gets_one_line_before_postgresql_is_looked_for(local, tmp_path, command, complaint):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        process = local(*command, "--port", taken.getsockname()[1], JOBYARD_POSTGRES_BIN=str(tmp_path)).process
        assert await process.exits() == 1
    [line] = process.output.splitlines()
    assert complaint in line
    assert not (tmp_path / ".jobyard").exists()
    assert not list((tmp_path / "tmp").iterdir())


async def test_a_demo_that_finds_no_postgresql_says_so_and_leaves_nothing(local, tmp_path):
    process = local("demo", JOBYARD_POSTGRES_BIN=str(tmp_path)).process
    assert await process.exits() == 1
    assert "JOBYARD_POSTGRES_BIN" in process.output
    assert not list((tmp_path / "tmp").iterdir())
