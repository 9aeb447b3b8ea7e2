import subprocess

import pytest

from jobyard import Client, job
from tests.demo.local import TASKS, column
from tests.support import eventually, reaches

DEV = ("dev", "tasks:worker")

# Each of these would reach the "production" database, given the chance.
CARELESS = """
import asyncio, os, subprocess, sys
from jobyard import Client, Worker, job

PRODUCTION = os.environ["DATABASE_URL"]
os.environ["JOBYARD_DATABASE_URL"] = PRODUCTION  # as a .env file would
plain, explicit = Client(), Client(PRODUCTION)

@job("echo")
async def echo(ctx, text: str):
    return text

@job("fan.out")
async def fan_out(ctx):
    await plain.enqueue(echo.bind("made on import"))
    await explicit.enqueue(echo.bind("given a URL"))
    async with Client() as yard:
        await yard.enqueue(echo.bind("made in a handler"))
    await asyncio.to_thread(subprocess.run, [sys.executable, "-m", "jobyard", "migrate"], check=True)
    return os.environ["DATABASE_URL"]

async def on_import():
    async with Client() as yard:
        await yard.enqueue(echo.bind("used on import"))

asyncio.run(on_import())
worker = Worker(PRODUCTION, jobs=[echo, fan_out])
"""


@job("echo")
async def echo(ctx, text: str): ...


@job("fan.out")
async def fan_out(ctx): ...


@pytest.fixture(autouse=True)
def tasks(tmp_path):
    (tmp_path / "tasks.py").write_text(TASKS)


async def test_jobs_outlast_a_restart_in_a_folder_that_git_ignores(local, tmp_path):
    first = await local(*DEV).ready()
    url = first.exported["JOBYARD_DATABASE_URL"]
    async with Client(url) as yard:
        done = await reaches(yard, await yard.enqueue(echo.bind("before")), "completed")
        await yard.pause("default")
        waiting = await yard.enqueue(echo.bind("after"))
    assert 'jobyard_jobs_completed_total{queue="default",type="echo"} 1.0' in await first.get("/metrics")

    second = local(*DEV).process
    assert await second.exits() == 1
    assert "already running" in second.output
    await first.stop()

    assert (await local(*DEV).ready()).exported == {"JOBYARD_DATABASE_URL": url}
    async with Client(url) as yard:
        assert (await yard.get(done.id)).result == "before"
        await yard.resume("default")
        assert (await reaches(yard, waiting, "completed")).result == "after"

    subprocess.run(["git", "init", "-q"], cwd=tmp_path, check=True)
    untracked = subprocess.check_output(["git", "status", "--porcelain"], cwd=tmp_path, text=True)
    assert "tasks.py" in untracked
    assert ".jobyard" not in untracked


async def test_nothing_reaches_the_database_that_the_environment_a_file_or_the_code_names(local, tmp_path, bare_url):
    (tmp_path / "tasks.py").write_text(CARELESS)
    (tmp_path / "jobyard.toml").write_text(f"database_url = '{bare_url}'")
    running = await local(*DEV, url=bare_url, DATABASE_URL=bare_url, PGSSLMODE="require", PGPORT="1").ready()
    url = running.exported["JOBYARD_DATABASE_URL"]
    async with Client(url) as yard:
        assert (await reaches(yard, await yard.enqueue(fan_out.bind()), "completed")).result == bare_url

    echoed = "SELECT result FROM jobyard.jobs WHERE type = 'echo' AND state = 'completed'"
    expected = {"made on import", "given a URL", "made in a handler", "used on import"}
    await eventually(lambda: set(column(url, echoed)) == expected)
    assert column(bare_url, "SELECT nspname FROM pg_namespace WHERE nspname = 'jobyard'") == []


async def test_a_schema_named_in_code_is_migrated_shown_and_exported(local, tmp_path):
    (tmp_path / "tasks.py").write_text(TASKS.replace("stubborn])", "stubborn], schema='jobs')"))
    running = await local(*DEV).ready()
    assert running.exported["JOBYARD_SCHEMA"] == "jobs"
    async with Client(running.exported["JOBYARD_DATABASE_URL"], schema="jobs") as yard:
        done = await reaches(yard, await yard.enqueue(echo.bind("hello")), "completed")
    assert "hello" in await running.get(f"/jobs/{done.id}")


async def test_a_folder_that_cannot_hold_the_data_is_named(local, tmp_path):
    (tmp_path / ".jobyard").touch()
    process = local(*DEV).process
    assert await process.exits() == 1
    [line] = process.output.splitlines()
    assert "Cannot keep data in" in line
