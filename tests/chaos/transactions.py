"""Ways for handlers, producers and operators to use a database that comes and goes."""

import asyncio
import os
from contextlib import asynccontextmanager

import asyncpg

from jobyard import DatabaseError, DatabaseUnavailable
from jobyard.store.connect.dialler import DRIVER_ERRORS

MADE_TO_FAIL = "This statement was made to fail"
STRICTER = ("REPEATABLE READ", "SERIALIZABLE")
ISOLATIONS = ("READ COMMITTED", *STRICTER)


@asynccontextmanager
async def own_connection(url):
    async with asyncio.timeout(5):
        connection = await asyncpg.connect(url, server_settings={"idle_in_transaction_session_timeout": "2s"})
        try:
            yield connection
        finally:
            connection.terminate()


@asynccontextmanager
async def own_transaction(isolation):
    async with own_connection(os.environ["JOBYARD_DATABASE_URL"]) as connection:
        await connection.execute(f"BEGIN ISOLATION LEVEL {isolation}")
        yield connection
        await connection.execute("COMMIT")


async def insisting(action):
    """An action that is safe to repeat, repeated until the database has carried it out."""
    for _ in range(300):
        try:
            async with asyncio.timeout(3):
                return await action()
        except (DatabaseError, *DRIVER_ERRORS) as error:
            passes = isinstance(error, (DatabaseUnavailable, *DRIVER_ERRORS)) or MADE_TO_FAIL in str(error)
            if not passes:
                raise
            last = error
        await asyncio.sleep(0.1)
    raise AssertionError("The database did not come back.") from last
