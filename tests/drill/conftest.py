"""Fixtures for the drill: stage an incident, then see what the person on call is told, and where its link leads.

    [told] = await drill.judge()
    assert (told["cause"], told["queue"]) == ("no_worker", "mail")
    assert await drill.jobs_behind(told) == {sent.id}

A quiet case asserts `await drill.judge() == []`.
"""

import asyncio
import re
from datetime import timedelta
from uuid import UUID

import pytest

from jobyard.incidents import watch
from jobyard.store.connect.database import Database
from jobyard_web.server import WebServer
from tests.support.http_client import http_client
from tests.support.receiver import Receiver

_EARLIER = """
    UPDATE jobyard.incident SET began_at = began_at - $1::interval, clear_since = clear_since - $1::interval
    WHERE ended_at IS NULL"""


class Drill:
    """A real web server with `--notify`, whose watch takes a step only when it is told to."""

    def __init__(self, url, sql, receiver):
        self.receiver, self._sql = receiver, sql
        self.server = WebServer(Database.at(url), host="127.0.0.1", port=0, notify=receiver.url)
        self.backend = self.server._server.config.app.app.state.backend
        self.http = http_client(base_url=self.server.url, follow_redirects=True)

    async def judge(self, lasting=timedelta(hours=1)):
        """The bodies of the notifications that are sent if the verdicts of this moment last so long.

        The database's clock does not move. By default they outlast every wait, before a start and before an end.
        """
        await self.step()
        await self._sql.execute(_EARLIER, lasting)
        await self.step()
        return self.receiver.take()

    async def step(self, *, count=True):
        """One round of the watch, on fresh counts, with its deliveries."""

        async def step():
            self.backend.snapshots.outdate()
            if count:
                await self.backend.snapshots._quick.fresh()
            await self.backend.watch.step()
            await asyncio.gather(*self.backend.watch.sending.values())

        loop = self.backend.background._tasks[0].get_loop()
        await asyncio.wrap_future(asyncio.run_coroutine_threadsafe(step(), loop))

    async def page(self, told):
        """The HTML that a notification's link opens."""
        return (await self.http.get(told["link"])).raise_for_status().text

    async def jobs_behind(self, told):
        """The ids of the jobs on that page."""
        return set(map(UUID, re.findall(r'href="/jobs/([0-9a-f-]{36})"', await self.page(told))))


@pytest.fixture
def receiver():
    with Receiver() as listening:
        yield listening


@pytest.fixture
async def drill(url, sql, receiver, monkeypatch):
    """Ask for it before `start_worker` is called, so that no worker's watch comes round by itself."""
    monkeypatch.setattr(watch, "_FIRST_REST", 3600)
    monkeypatch.setattr(watch, "_FIRST_REST_TO_NOTIFY", 3600)
    staged = Drill(url, sql, receiver)
    staged.server.start()
    async with staged.http:
        yield staged
    staged.server.stop()
