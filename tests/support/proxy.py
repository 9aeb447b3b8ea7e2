"""A loopback proxy in front of a test's own PostgreSQL, which can drop, stall and lose traffic."""

import asyncio
import socket
from contextlib import suppress
from urllib.parse import parse_qs, urlsplit


class Link:
    """One client's connection."""

    def __init__(self, client, server):
        self.writers = client, server
        self.role = None
        self.silent = False
        self.reading_replies = asyncio.Event()
        self.reading_replies.set()
        self.lose_next_reply = False

    def drop(self):
        for writer in self.writers:
            writer.transport.abort()


class Proxy:
    """`url` reaches the same database as the URL it was made with. A role is what follows "jobyard " in a login."""

    def __init__(self, url):
        self.links = set()
        self.refusing = False
        self.swallowing = False
        """New connections are accepted, and never answered."""
        self.lost_replies = 0
        self._tasks = set()
        self.point_at(url)
        self._path = urlsplit(url).path

    def point_at(self, url):
        """As a failover moves an address. Existing connections stay where they are."""
        where = parse_qs(urlsplit(url).query)
        self._target = f"{where['host'][0]}/.s.PGSQL.{where['port'][0]}"

    async def __aenter__(self):
        self._server = await asyncio.start_server(self._serve, "127.0.0.1", 0)
        self.port = self._server.sockets[0].getsockname()[1]
        self.url = f"postgresql://postgres@127.0.0.1:{self.port}{self._path}?sslmode=disable"
        return self

    async def __aexit__(self, *_):
        self._server.close()
        for task in self._tasks:
            task.cancel()
        await asyncio.gather(*self._tasks, return_exceptions=True)

    def of(self, role=None):
        return [link for link in self.links if role in (None, link.role)]

    def drop(self, role=None):
        for link in self.of(role):
            link.drop()

    def drop_silent(self):
        """As keepalives do in the end."""
        for link in self.of():
            if link.silent:
                link.drop()

    def silence(self, role=None):
        """The sockets stay open at both ends, and pass nothing ever again."""
        for link in self.of(role):
            link.silent = True

    async def _serve(self, client_reader, client):
        self._tasks.add(task := asyncio.current_task())
        try:
            with suppress(OSError, asyncio.CancelledError):
                if not self.refusing:
                    await self._relay(client_reader, client)
        finally:
            client.transport.abort()
            self._tasks.discard(task)

    async def _relay(self, client_reader, client):
        server_reader, server = await asyncio.open_unix_connection(self._target)
        client.get_extra_info("socket").setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self.links.add(link := Link(client, server))
        link.silent = self.swallowing
        requests = asyncio.create_task(self._requests(link, client_reader, server))
        try:
            await self._replies(link, server_reader, client)
            if link.silent:
                await requests
        finally:
            self.links.discard(link)
            requests.cancel()
            server.transport.abort()

    async def _requests(self, link, reader, server):
        with suppress(OSError):
            while data := await reader.read(65536):
                if link.role is None:
                    link.role = data.partition(b"application_name\0jobyard ")[2].partition(b"\0")[0].decode()
                if not link.silent:
                    server.write(data)
                    await server.drain()
        if not link.silent:
            server.transport.abort()

    async def _replies(self, link, reader, client):
        while await link.reading_replies.wait() and (data := await reader.read(65536)):
            # ReadyForQuery with no transaction open, after a row: the statement has committed.
            if link.lose_next_reply and data.endswith(b"Z\0\0\0\x05I") and b"SELECT 0\0" not in data:
                self.lost_replies += 1
                return
            if not link.silent:
                client.write(data)
                await client.drain()
