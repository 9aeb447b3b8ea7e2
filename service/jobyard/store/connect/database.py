"""Connections and pools. They connect when first used, keep to a deadline, and raise jobyard's own errors."""

import asyncio
from abc import ABC, abstractmethod
from collections.abc import Awaitable, Callable, Sequence
from contextlib import AbstractAsyncContextManager
from dataclasses import dataclass
from time import monotonic
from typing import Any, TypeAlias, TypeVar

from jobyard import settings
from jobyard.concurrency.loop import reached_database
from jobyard.errors import DatabaseError, DatabaseUnavailable, JobyardError, SchemaMismatch
from jobyard.settings import framework
from jobyard.store.connect.dialler import DRIVER_ERRORS, Dialler, Driver
from jobyard.store.connect.password import GetPassword, checked_function
from jobyard.store.connect.url import Address
from jobyard.store.schema.function_set import CHECKSUM, in_schema
from jobyard.store.schema.release import RELEASE
from jobyard.telemetry.process import Statements, process_metrics
from jobyard.telemetry.suppression import uninstrumented
from jobyard.version import VERSION

T = TypeVar("T")
Row: TypeAlias = Any  # an asyncpg.Record

DEADLINE = 15.0
_MISSING_SCHEMA_STATES = ("3F000", "42P01")  # invalid_schema_name, undefined_table
_MISSING_OBJECT_STATES = ("42883", "42704")  # undefined_function, undefined_object
# Connection exceptions, failed logins, no such database, no resources, shutdown, a read-only server.
_UNAVAILABLE_STATES = ("08", "28", "3D", "53", "57P", "25006")
GAVE_WAY_STATES = ("40P01", "55P03")  # deadlock_detected, lock_not_available
PATIENT_TRIES = 10


@dataclass(frozen=True)
class Database:
    """Where jobyard's tables are."""

    address: Address
    schema: str
    lent: Callable[[str, str, Sequence[object]], Awaitable[list[Row]]] | None = None
    """In a test's transaction it sends every statement, given the connection's role, the SQL and the arguments."""

    @classmethod
    def at(cls, url: str | None = None, schema: str | None = None, password: GetPassword | None = None) -> "Database":
        """A part that is None comes from the environment."""
        return cls(Address.parse(url).using(checked_function(password)), settings.SCHEMA.get(schema))

    def explain(self, error: Exception) -> JobyardError:
        """A driver's error as one of ours, on one line and without the password."""
        state = getattr(error, "sqlstate", None)
        words = getattr(error, "message", None) or str(error) or "no answer in time"
        cause = self.address.redact(" ".join(words.split())).rstrip(".")
        if state is None or state.startswith(_UNAVAILABLE_STATES):
            return DatabaseUnavailable(
                f"Cannot use the database at {self.address}: {cause}. Check the URL, and that it is running."
            )
        if needs_migrating(state, words):
            return not_migrated(self.schema)
        refusal = DatabaseError(f"The database at {self.address} refused a statement: {cause} ({state}).")
        refusal.sqlstate = state
        return refusal


def needs_migrating(state: str | None, message: str) -> bool:
    """Whether PostgreSQL's error says that this release's tables or functions are not there."""
    return state in _MISSING_SCHEMA_STATES or (state in _MISSING_OBJECT_STATES and CHECKSUM in message)


def not_migrated(schema: str) -> SchemaMismatch:
    flag = "" if schema == settings.SCHEMA.default else f" --schema {schema}"
    host = framework.current
    command = host.migrate_command if host and schema == settings.SCHEMA.get() else f"jobyard migrate{flag}"
    return SchemaMismatch(
        f"Schema {schema!r} is missing, or has not been migrated for jobyard {VERSION}. Run: {command}"
    )


class Connection:
    """One connection, made when it is first needed and again after it fails. For one task at a time."""

    def __init__(self, database: Database, role: str) -> None:
        self.database = database
        self._role = role
        process_metrics.statements.setdefault(role, Statements(role))
        self.dialler = Dialler(database.address, f"jobyard {role}")
        self._driver: Driver | None = None
        self._dialling: asyncio.Task[Driver] | None = None

    async def fetch(self, sql: str, *args: object, deadline: float = DEADLINE, patient: bool = True) -> list[Row]:
        """Run one statement in a transaction of its own.

        A statement that gave way to another's locks changed nothing, so if `patient` it is sent again.
        """
        if self.database.lent:
            return await self.database.lent(self._role, sql, args)
        sql = in_schema(sql, self.database.schema)
        return await self.use(lambda driver: driver.fetch(sql, *args), deadline, PATIENT_TRIES if patient else 1)

    async def use(self, work: Callable[[Driver], Awaitable[T]], deadline: float = DEADLINE, tries: int = 1) -> T:
        counts = process_metrics.statements[self._role]
        while True:
            tries -= 1
            try:
                with uninstrumented():
                    if self._driver is None or self._driver.is_closed():
                        self._driver = await self._dial(deadline)
                    began = monotonic()
                    result = await self._within(self._driver, work, deadline)
                counts.took(monotonic() - began)
                reached_database.set(True)
                return result
            except DRIVER_ERRORS as error:
                if tries and getattr(error, "sqlstate", None) in GAVE_WAY_STATES:
                    continue
                failure = self.database.explain(error)
            counts.errors += 1
            # Raised out here so that the driver's error, which may quote the URL, is not chained to it.
            if isinstance(failure, DatabaseUnavailable):
                self.close()
            raise failure

    def close(self) -> None:
        """Drop the socket without waiting for the server, which may never answer. A call under way fails."""
        if self._dialling is not None:
            self._dialling.cancel()
        if self._driver is not None:
            self._driver.terminate()
            self._driver = None

    async def _dial(self, deadline: float) -> Driver:
        dialling = self._dialling = asyncio.create_task(self.dialler.dial(deadline, hurried=deadline < DEADLINE))
        try:
            await asyncio.wait([dialling])
        except asyncio.CancelledError:
            if not dialling.cancel() and not dialling.cancelled() and not dialling.exception():
                dialling.result().terminate()
            raise
        finally:
            self._dialling = None
        if dialling.cancelled():
            raise TimeoutError
        return dialling.result()

    async def _within(self, driver: Driver, work: Callable[[Driver], Awaitable[T]], deadline: float) -> T:
        # asyncpg's own timeout asks the server to cancel and awaits the answer, which on a half-open
        # socket never comes. Closing the socket ends the call at once.
        timer = asyncio.get_running_loop().call_later(deadline, self.close)
        try:
            return await work(driver)
        except asyncio.CancelledError:
            self.close()
            raise
        except Exception:
            # A fetch takes several round trips. Closed between two, asyncpg trips over its own missing protocol.
            if self._driver is not driver:
                raise TimeoutError from None
            raise
        finally:
            timer.cancel()


class Pool(ABC):
    """Runs statements on connections of its own. The store's functions take one, whichever kind it is."""

    joins_transactions = False
    """Whether it knows the caller's own connection, so that jobs are to be enqueued through `fetch_within`."""

    def __init__(self, database: Database) -> None:
        self.database = database

    @abstractmethod
    async def fetch(self, sql: str, *args: object, deadline: float = DEADLINE, patient: bool = True) -> list[Row]:
        """As `Connection.fetch`."""

    async def fetch_within(self, sql: str, *texts: str | None) -> Sequence[Row]:
        raise NotImplementedError

    @abstractmethod
    def close(self) -> None: ...

    async def value(self, sql: str, *args: object, deadline: float = DEADLINE) -> Any:
        """The first column of the first row, or None."""
        rows = await self.fetch(sql, *args, deadline=deadline)
        return rows[0][0] if rows else None

    async def sleep(self, seconds: float) -> None:
        """For code that waits between statements, which may have no event loop: see `BlockingPool`."""
        await asyncio.sleep(seconds)

    def timeout(self, seconds: float) -> AbstractAsyncContextManager[object]:
        """Likewise for `asyncio.timeout`."""
        return asyncio.timeout(seconds)

    async def check_schema(self) -> None:
        """Raise unless the database can be reached and this release's function set is installed."""
        [(installed, oldest)] = await self.fetch(
            "SELECT EXISTS (SELECT FROM jobyard.function_set WHERE checksum = $1), oldest_release"
            " FROM jobyard.schema_version",
            CHECKSUM,
        )
        if oldest and oldest > RELEASE:
            raise SchemaMismatch(
                f"Schema {self.database.schema!r} has been upgraded, and release {VERSION} cannot use it. "
                f"Upgrade jobyard to {'.'.join(map(str, oldest))} or later."
            )
        if not installed:
            raise not_migrated(self.database.schema)


class AsyncPool(Pool):
    """Up to `size` connections, shared by any number of tasks on one event loop.

    With `linger`, it closes one that has not been needed for so many seconds.
    """

    def __init__(self, database: Database, role: str, size: int, *, linger: float | None = None) -> None:
        super().__init__(database)
        self._all = [Connection(database, role) for _ in range(size)]
        self._idle = list(self._all)
        self._turns = asyncio.Semaphore(size)
        self._linger = linger
        self._closing: dict[Connection, asyncio.TimerHandle] = {}

    async def fetch(self, sql: str, *args: object, deadline: float = DEADLINE, patient: bool = True) -> list[Row]:
        async with self._turns:
            connection = self._idle.pop()
            if timer := self._closing.pop(connection, None):
                timer.cancel()
            try:
                return await connection.fetch(sql, *args, deadline=deadline, patient=patient)
            finally:
                self._idle.append(connection)
                if self._linger:
                    self._closing[connection] = asyncio.get_running_loop().call_later(self._linger, connection.close)

    def close(self) -> None:
        for connection in self._all:
            connection.close()
