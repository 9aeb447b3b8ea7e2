"""Adapter for the caller's own connection or session, which runs a statement inside the caller's transaction.

Statements take text and give text, so that no codec which the caller has set up comes into it.
The driver's errors pass through, because the caller's own retry logic knows those.
On a sync connection these coroutines block, and never suspend.
"""

import inspect
import re
import sys
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager
from typing import Any, Literal, TypeAlias

from jobyard.errors import InvalidInput
from jobyard.store.connect.database import Row, needs_migrating, not_migrated
from jobyard.store.schema.function_set import in_schema

_Library: TypeAlias = Literal["asyncpg", "psycopg", "sqlalchemy", "django"]

# A module, its classes, their library, and whether they block.
_KINDS: tuple[tuple[str, tuple[str, ...], _Library, bool], ...] = (
    ("asyncpg", ("Connection",), "asyncpg", False),
    ("psycopg", ("AsyncConnection",), "psycopg", False),
    ("psycopg", ("Connection",), "psycopg", True),
    ("sqlalchemy.ext.asyncio", ("AsyncSession", "AsyncConnection", "async_scoped_session"), "sqlalchemy", False),
    ("sqlalchemy.orm", ("Session", "scoped_session"), "sqlalchemy", True),
    ("sqlalchemy.engine", ("Connection",), "sqlalchemy", True),
    ("django.utils.connection", ("ConnectionProxy",), "django", True),
    ("django.db.backends.base.base", ("BaseDatabaseWrapper",), "django", True),
)
_OPEN = (1, 2, 3)  # libpq's transaction statuses ACTIVE, INTRANS and INERROR


def blocks(conn: object) -> bool:
    """Whether it is a sync connection, which must be used in the thread that it belongs to."""
    kind = _find_kind(conn)
    return kind is not None and kind[1]


def is_async(conn: object) -> bool:
    """Raises `InvalidInput` if it is no connection at all."""
    return not _kind(conn)[1]


def check(conn: object, *, sync: bool) -> None:
    """Raise unless it is a connection for a sync client, or for an async one."""
    if is_async(conn) == sync:
        kind, client = ("an async", "Client") if sync else ("a sync", "SyncClient")
        raise InvalidInput(f"conn is {kind} {type(conn).__name__}. Use it with {client}.")


async def fetch(conn: Any, schema: str, sql: str, *texts: str | None) -> Sequence[Row]:
    library, sync = _kind(conn)
    sql, named = in_schema(sql, schema), {f"p{n}": text for n, text in enumerate(texts, 1)}
    try:
        if library == "asyncpg":
            return list(await conn.fetch(sql, *texts))
        if library == "sqlalchemy":
            # Through `execute`: the driver's own connection is outside the transaction until it has run one.
            statement = sys.modules["sqlalchemy"].text(re.sub(r"\$(\d)", r":p\1", sql))
            return list(await _done(conn.execute(statement, named)))
        async with _cursor(conn, library, sync) as cursor:
            await _done(cursor.execute(re.sub(r"\$(\d)", r"%(p\1)s", sql), named))
            return list(await _done(cursor.fetchall()))
    except Exception as error:
        if needs_migrating(state_of(error), message_of(error)):
            raise not_migrated(schema) from None
        raise


async def run(conn: Any, sql: str) -> Any:
    """Run a statement exactly as it is written. Returns the first value of a SELECT."""
    library, sync = _kind(conn)
    gives_rows = sql.startswith("SELECT")
    if library == "asyncpg":
        return await (conn.fetchval(sql) if gives_rows else conn.execute(sql))
    if library == "sqlalchemy":
        result = await _done(conn.execute(sys.modules["sqlalchemy"].text(sql)))
        return result.scalar() if gives_rows else None
    async with _cursor(conn, library, sync) as cursor:
        await _done(cursor.execute(sql))
        return (await _done(cursor.fetchone()))[0] if gives_rows else None


def state_of(error: BaseException) -> str | None:
    """The SQLSTATE of any library's error."""
    inner = _from_driver(error)
    return getattr(inner, "sqlstate", None) or getattr(inner, "pgcode", None)


def message_of(error: BaseException) -> str:
    """PostgreSQL's message alone, without the statement that libraries add to it."""
    inner = _from_driver(error)
    return str(inner.diag.message_primary if hasattr(inner, "diag") else getattr(inner, "message", inner))


def _from_driver(error: BaseException) -> BaseException:
    # SQLAlchemy and Django raise their own errors from the driver's.
    while error.__cause__:
        error = error.__cause__
    return error


async def in_transaction(conn: Any) -> bool:
    """Whether a transaction has begun, which the next statement would be part of."""
    library, _ = _kind(conn)
    if library == "django":
        # atomic() only turns autocommit off. The driver sends BEGIN with the first statement.
        return not conn.get_autocommit() or _has_begun(conn.connection)
    if library != "sqlalchemy":
        return _has_begun(conn)

    conn = conn() if callable(conn) else conn  # A scoped session gives its own when called.
    if not conn.in_transaction():
        return False
    if hasattr(conn, "get_bind"):  # a session
        conn = await _done(conn.connection())
    connection = getattr(conn, "sync_connection", conn)
    # Under AUTOCOMMIT, SQLAlchemy speaks of a transaction that the database knows nothing of.
    pooled = connection.connection
    return not pooled.dbapi_connection.autocommit or _has_begun(pooled.driver_connection)


def _has_begun(driver: Any) -> bool:
    if hasattr(driver, "is_in_transaction"):
        return bool(driver.is_in_transaction())
    return hasattr(driver, "info") and driver.info.transaction_status in _OPEN


@asynccontextmanager
async def _cursor(conn: Any, library: _Library, sync: bool) -> AsyncIterator[Any]:
    if library == "django":
        cursor = conn.cursor()
    else:  # The connection's own cursors may have other placeholders, and rows that are dicts.
        psycopg = sys.modules["psycopg"]
        cursor = (psycopg.Cursor if sync else psycopg.AsyncCursor)(conn, row_factory=psycopg.rows.tuple_row)
    try:
        yield cursor
    finally:
        await _done(cursor.close())


async def _done(value: Any) -> Any:
    return await value if inspect.isawaitable(value) else value


def _find_kind(conn: object) -> tuple[_Library, bool] | None:
    for module, names, library, sync in _KINDS:
        # Whoever passes a library's connection has imported it. Nobody else should pay for loading it.
        if any(isinstance(conn, getattr(sys.modules.get(module), name, ())) for name in names):
            return library, sync
    return None


def _kind(conn: Any) -> tuple[_Library, bool]:
    kind = _find_kind(conn)
    if kind is None:
        raise InvalidInput(
            "conn must be a connection of asyncpg, psycopg 3, SQLAlchemy or Django, or a SQLAlchemy session, "
            f"not {_name_of(type(conn))}. Pass the one that holds your transaction."
        )
    if kind[0] == "django" and conn.vendor != "postgresql":
        raise InvalidInput(f"conn is Django's connection to {conn.vendor}. Pass the one to PostgreSQL.")
    return kind


def _name_of(kind: type) -> str:
    return "psycopg2's" if kind.__module__.startswith("psycopg2") else kind.__name__
