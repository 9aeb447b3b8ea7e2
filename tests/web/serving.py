"""Fixtures for tests that talk to the web server, with or without a browser."""

import pytest

from jobyard.store.connect.database import Database
from jobyard_web.server import WebServer
from tests.support.http_client import http_client
from tests.support.servers import run


@pytest.fixture
def server(url):
    running = WebServer(Database.at(url), host="127.0.0.1", port=0)
    running.start()
    yield running
    running.stop()


@pytest.fixture
async def http(server):
    async with http_client(base_url=server.url, follow_redirects=True) as client:
        yield client


@pytest.fixture
def database_up(cluster, url):
    """`database_up(False)` cuts off the test's database, and `database_up(True)` brings it back."""
    name = url.partition("?")[0].rpartition("/")[2]

    def switch(up):
        run(cluster.url, f"ALTER DATABASE {name} ALLOW_CONNECTIONS {up}")
        if not up:
            sessions = f"pg_stat_activity WHERE datname = '{name}'"
            run(cluster.url, f"SELECT count(pg_terminate_backend(pid, 5000)) FROM {sessions}")

    return switch
