"""Fixtures for all tests. Each test gets a database of its own, copied from a template on a real PostgreSQL.

Workers run with production's settings. A test that needs another value passes it itself.
"""

import asyncio
import gc
import os
from contextlib import closing
from datetime import timedelta

import hypothesis
import pytest
import uvloop

from jobyard import Client, Worker, migrate_sync
from jobyard.processes.local_postgres import PrivateCluster
from jobyard.telemetry import process_metrics
from jobyard.testing import Clock
from tests.support import eventually, servers
from tests.support.databases import Databases, compact_catalogs, url_of
from tests.support.invariants import INVARIANTS
from tests.support.processes import Process
from tests.support.sql import open_sql

hypothesis.settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
hypothesis.settings.load_profile("seeded")

for variable in list(os.environ):
    if variable.startswith(("JOBYARD_", "OTEL_", "DATABASE_URL")) and variable != "JOBYARD_POSTGRES_BIN":
        del os.environ[variable]

collect_ignore = ["installs"]  # `make test-installs` asks for them by name


def pytest_collection():
    """With Python's defaults, a quarter of this process's time goes on looking for garbage among its own modules."""
    gc.set_threshold(50_000)


@pytest.hookimpl(trylast=True)
def pytest_collection_modifyitems(items):
    """The tests that ask for more time go first. If one started last, the other processes would stand idle."""
    items.sort(key=lambda item: item.get_closest_marker("timeout") is None)


def pytest_collection_finish():
    gc.freeze()


def pytest_asyncio_loop_factories(item):
    """jobyard's commands run on uvloop. A worker or client inside an application may run on asyncio's own loop."""
    if item.get_closest_marker("both_loops"):
        return {"uvloop": uvloop.new_event_loop, "asyncio": asyncio.new_event_loop}
    return {"uvloop": uvloop.new_event_loop}


@pytest.fixture(autouse=True)
def _counts_start_at_zero():
    """These counts belong to the process, and would show one test's queues in the next test's metrics."""
    process_metrics.reset()


@pytest.fixture(scope="session")
def cluster(tmp_path_factory):
    settings = {"fsync": "off", "full_page_writes": "off", "max_connections": "200"}
    with PrivateCluster(tmp_path_factory.mktemp("postgres"), settings=settings) as running:
        servers.run(running.url, "CREATE DATABASE migrated")
        migrate_sync(url_of(running, "migrated"))
        servers.run(url_of(running, "migrated"), INVARIANTS)
        compact_catalogs(url_of(running, "migrated"))
        yield running


@pytest.fixture(scope="session")
def databases(cluster):
    with closing(Databases(cluster)) as made:
        yield made


@pytest.fixture
def url(databases):
    """A migrated, empty database."""
    with databases.copy_of("migrated") as copy:
        yield copy


@pytest.fixture
def bare_url(databases):
    """A database that has never been migrated."""
    with databases.copy_of("template0") as copy:
        yield copy


@pytest.fixture
async def yard(url):
    async with Client(url) as client:
        yield client


@pytest.fixture
async def connect(url):
    """Opens asyncpg connections to the test's database."""
    opened = []

    async def open_one():
        opened.append(await open_sql(url))
        return opened[-1]

    yield open_one
    for connection in opened:
        connection.terminate()


@pytest.fixture
async def sql(connect):
    return await connect()


@pytest.fixture
def advance_clock(url):
    """`await advance_clock(days=8)` moves the database's time for jobs, but not for workers' leases."""

    async def advance(**length):
        await Clock(url, "jobyard").advance(timedelta(**length))
        # Workers time their rest by the next due job. After a jump of the clock, that rest is too long.
        servers.run(url, "SELECT jobyard.wake_workers('')")

    return advance


@pytest.fixture
async def start_worker(url):
    """`await start_worker(*jobs, **settings)` runs a worker on the test's own loop. `.task` is its run."""
    started = []

    async def start(*jobs, url=url, **settings):
        worker = Worker(url, jobs=jobs, **settings)
        worker.task = asyncio.create_task(worker.run())
        started.append(worker)
        await eventually(lambda: worker.task.done() or worker.why_not_ready() is None)
        if worker.task.done():
            worker.task.result()
        return worker

    yield start
    for worker in started:
        worker.stop(grace=False)
    await asyncio.gather(*(worker.task for worker in started if not worker.task.done()))


@pytest.fixture
def spawn(tmp_path):
    """`spawn("worker", "module:worker", url=url)` starts a jobyard command in the test's folder."""
    processes = []

    def start(*arguments, url=None, cwd=tmp_path, **env):
        if url:
            env["JOBYARD_DATABASE_URL"] = url
        processes.append(Process(arguments, tmp_path / f"process-{len(processes)}.log", env, cwd))
        return processes[-1]

    yield start
    for process in processes:
        process.end()
        print(process.args[3:], process.output[-4000:])
