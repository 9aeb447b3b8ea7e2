"""Runs a statement on the caller's own connection or session, and so inside the caller's transaction.

Statements take text and give text, so that no codec which the caller has set up comes into it.
The driver's errors pass through, because the caller's own retry logic knows those.
"""

import re
import sys
from collections.abc import Sequence
from typing import Any

import asyncpg

from jobyard.errors import InvalidInput
from jobyard.store.database import MISSING_SCHEMA_STATES, Row, in_schema, missing_schema


async def fetch(conn: Any, schema: str, sql: str, *texts: str | None) -> Sequence[Row]:
    sql = in_schema(sql, schema)
    try:
        if _is_asyncpg(conn):
            rows: Sequence[Row] = await conn.fetch(sql, *texts)
        else:
            # Through `execute`: the driver's own connection is outside the transaction until it has run one.
            statement = sys.modules["sqlalchemy"].text(re.sub(r"\$(\d)", r":p\1", sql))
            rows = list(await conn.execute(statement, {f"p{n}": text for n, text in enumerate(texts, 1)}))
    except Exception as error:
        if getattr(getattr(error, "orig", error), "sqlstate", None) in MISSING_SCHEMA_STATES:
            raise missing_schema(schema) from None
        raise
    return rows


def in_transaction(conn: Any) -> bool:
    if _is_asyncpg(conn):
        return bool(conn.is_in_transaction())
    return bool((conn() if callable(conn) else conn).in_transaction())  # A scoped session gives its own when called.


def _is_asyncpg(conn: object) -> bool:
    if isinstance(conn, asyncpg.Connection):
        return True
    # Whoever passes a session has imported SQLAlchemy. Nobody else should pay for loading it.
    module = sys.modules.get("sqlalchemy.ext.asyncio")
    if module and isinstance(conn, module.AsyncSession | module.AsyncConnection | module.async_scoped_session):
        return False
    raise InvalidInput(
        "conn must be an asyncpg connection, or SQLAlchemy's AsyncSession or AsyncConnection, "
        f"not {type(conn).__name__}. Pass the one that holds your transaction."
    )
