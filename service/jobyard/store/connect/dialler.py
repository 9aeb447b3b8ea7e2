"""Dialler: it opens a connection to whichever of a URL's servers takes writes."""

import asyncio
import inspect
import ssl
from typing import Any, TypeAlias

import asyncpg

from jobyard.errors import DatabaseError
from jobyard.store.connect.array_types import ARRAY_TYPES
from jobyard.store.connect.url import Address
from jobyard.store.schema.function_set import MARK_IN_USE

Driver: TypeAlias = "asyncpg.Connection[asyncpg.Record]"
DRIVER_ERRORS = (OSError, asyncpg.PostgresError, asyncpg.InterfaceError, asyncpg.InternalClientError)

# The functions rely on each statement seeing what was committed before it began. The server's timeouts are meant for
# the app's requests: a batch that one of them ends would be ended again, and our statements have their own deadlines.
# Durations pass through JSON as text, which must not round them.
OWN_SETTINGS = """
    SELECT set_config(name, value, false) FROM (VALUES
        ('default_transaction_isolation', 'read committed'), ('statement_timeout', '0'), ('lock_timeout', '0'),
        ('idle_session_timeout', '0'), ('transaction_timeout', '0'), ('extra_float_digits', '1')
    ) wanted (name, value) WHERE current_setting(name, true) <> value;
    SELECT length(repeat('x', 1000000))"""
"""Only for a session that is ours alone. Through a pooler, the settings would pass to its next client.

Once glibc has freed a block as large as that text, it keeps twice as much spare memory: see mallopt(3). Until then
it keeps 128 kB, and the server spends a sixth of a single enqueue on giving memory back and asking for it again.
"""


class _Uninstrumented(asyncpg.Connection):
    """asyncpg's own methods. Older releases of OpenTelemetry's instrumentation cannot be told to keep quiet."""

    fetch = inspect.unwrap(asyncpg.Connection.fetch)
    execute = inspect.unwrap(asyncpg.Connection.execute)


class Dialler:
    """Names are resolved afresh each time, so it follows a failover."""

    def __init__(self, address: Address, application_name: str) -> None:
        self.pooled = False
        """Whether it has found a pooler, such as PgBouncer, between itself and the server."""
        self._address = address
        self._application_name = application_name
        self._first = 0

    async def dial(self, deadline: float, *, hurried: bool) -> Driver:
        """Try each server once, for the URL's `connect_timeout` or else `deadline`. If `hurried`, for the shorter."""
        arguments = self._address.connect_arguments()
        hosts, ports = arguments["host"] or [None], arguments["port"]
        # asyncpg's own timeout is for all hosts together, so one that never answers would hide the rest.
        patience = arguments["timeout"] or deadline
        if hurried:
            patience = min(patience, deadline)
        if function := self._address.password_function:
            arguments["password"] = await function.get(patience)
        for tries_left in reversed(range(len(hosts))):
            server = {"host": hosts[self._first], "port": ports[self._first] if ports else None, "timeout": None}
            try:
                async with asyncio.timeout(patience):
                    return await self._open(arguments | server)
            except DRIVER_ERRORS:
                self._first = (self._first + 1) % len(hosts)
                if not tries_left:
                    raise
        raise AssertionError("There is always a host to try.")

    async def _log_in(self, arguments: dict[str, Any]) -> Driver:
        """Given a TLS context, asyncpg insists on TLS. So what `sslmode=prefer` asks for is done here."""
        try:
            return await _connect(arguments)
        except ssl.SSLCertVerificationError as error:
            if not self._address.must_bind:
                raise
            raise ConnectionError(
                "channel_binding=require needs the server's certificate and name to be verified, which failed "
                f"({error.verify_message.rstrip('.')}). Name its authority's certificate file as sslrootcert"
            ) from None
        except (ConnectionError, ssl.SSLError, asyncpg.InvalidAuthorizationSpecificationError) as error:
            # A bare ConnectionError is from a server with no TLS.
            for_tls = _by_rule(error) or type(error) is ConnectionError or isinstance(error, ssl.SSLError)
            if not (for_tls and arguments["ssl"] and self._address.tls_is_optional):
                raise
            try:
                return await _connect(arguments | {"ssl": False})
            except asyncpg.PostgresError as second:
                # Where the rules demand TLS, the second refusal would hide the cause of the first.
                raise (error if _by_rule(error) and _by_rule(second) else second) from None

    async def _open(self, arguments: dict[str, Any]) -> Driver:
        # A pooler may send each statement to another session, which knows nothing of one prepared earlier.
        cache: dict[str, Any] = {"statement_cache_size": 0} if self.pooled else {}
        settings = {} if "application_name=" in arguments["dsn"] else {"application_name": self._application_name}
        # PgBouncer does not know asyncpg's spelling of it, and would set it again for every statement.
        settings["client_encoding"] = "UTF8"
        try:
            driver = await self._log_in(arguments | cache | {"server_settings": settings})
        except asyncpg.PostgresError as error:
            # Whatever its code, no statement was refused: it is an outage, as it is with psycopg.
            raise ConnectionError(error.args[0]) from None
        try:
            # A pooler makes up the process id that it reports at login.
            if not self.pooled and not await _holds(driver, f"pg_backend_pid() = {driver.get_server_pid()}"):
                driver.terminate()
                self.pooled = True
                return await self._open(arguments)
            await self._prepare_session(driver)
        except BaseException:
            driver.terminate()
            raise
        return driver

    async def _prepare_session(self, driver: Driver) -> None:
        if await _holds(driver, "current_setting('transaction_read_only') = 'on'"):
            raise ConnectionError("the server is read-only")
        if not self.pooled:
            await driver.execute(f"{OWN_SETTINGS}; {MARK_IN_USE}")
        elif await _holds(driver, "current_setting('transaction_isolation') <> 'read committed'"):
            raise wrong_isolation()


def wrong_isolation() -> DatabaseError:
    return DatabaseError(
        "Through a pooler, jobyard needs READ COMMITTED to be its role's default. "
        "Run: ALTER ROLE ... SET default_transaction_isolation = 'read committed'"
    )


async def _connect(arguments: dict[str, Any]) -> Driver:
    driver: Driver = await asyncpg.connect(**arguments, connection_class=_Uninstrumented)
    driver.get_settings().register_data_types(ARRAY_TYPES)
    return driver


def _by_rule(error: Exception) -> bool:
    """Whether pg_hba.conf refused the login. A wrong password has another code."""
    return getattr(error, "sqlstate", None) == "28000"


async def _holds(driver: Driver, condition: str) -> bool:
    """Asked as a simple query, which prepares nothing."""
    return await driver.execute(f"SELECT WHERE {condition}") == "SELECT 1"
