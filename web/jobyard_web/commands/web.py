"""`jobyard web`."""

import asyncio
import signal
import time
from contextlib import closing, suppress

import click

from jobyard.cli.flags import database_flags, setting_flags
from jobyard.errors import JobyardError
from jobyard.store.database import Database, Pool
from jobyard_web import settings
from jobyard_web.server import WebServer


@click.command()
@database_flags
@setting_flags(settings.HOST, settings.PORT)
def web(database_url: str | None, schema: str | None, host: str | None, port: int | None) -> None:
    """Serve the console, /metrics, /health and /ready until SIGTERM or SIGINT."""
    database = Database.at(database_url, schema)
    server = WebServer(database, host=settings.HOST.get(host), port=settings.PORT.get(port))
    with suppress(KeyboardInterrupt):
        for number in (signal.SIGTERM, signal.SIGINT):
            signal.signal(number, signal.default_int_handler)
        try:
            asyncio.run(_check(database))
            server.start()
            click.echo(f"The console is at {server.url}")
            while server.running:
                time.sleep(0.2)
            raise JobyardError("The web server has stopped. The log above says why.")
        finally:
            server.stop()


async def _check(database: Database) -> None:
    with closing(Pool(database, "web", 1)) as pool:
        await pool.check_schema()
