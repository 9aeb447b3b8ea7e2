"""Connection pool for statements on handlers' behalf. It is apart, so that no handler can keep upkeep waiting."""

import asyncio
from collections.abc import Awaitable, Callable
from typing import Concatenate, ParamSpec, TypeVar

from jobyard.errors import DatabaseUnavailable
from jobyard.store.connect.database import AsyncPool, Database, Pool

P = ParamSpec("P")
T = TypeVar("T")
RETRY_AFTER = 0.25
_LINGER = 10.0


class HandlerPool:
    def __init__(self, database: Database) -> None:
        self.pool = AsyncPool(database, "handlers", 4, linger=_LINGER)
        self.closed = False

    async def run(
        self, statement: Callable[Concatenate[Pool, P], Awaitable[T]], *args: P.args, **kwargs: P.kwargs
    ) -> T:
        """Call a function of the store. It is called again until an outage is over, so that must be harmless."""
        while True:
            try:
                return await statement(self.pool, *args, **kwargs)
            except DatabaseUnavailable:
                if self.closed:
                    raise
                await asyncio.sleep(RETRY_AFTER)

    def close(self) -> None:
        self.closed = True
        self.pool.close()
