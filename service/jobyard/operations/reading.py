"""Query helpers. They run SQLAlchemy Core statements on jobyard's own pool, with its deadlines and errors."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import Any, Generic, TypeVar
from uuid import UUID

from sqlalchemy import ClauseElement, ColumnElement, FromClause, any_, bindparam, select
from sqlalchemy.dialects.postgresql import ARRAY
from sqlalchemy.dialects.postgresql.asyncpg import PGDialect_asyncpg
from sqlalchemy.sql.compiler import ExpandedState

from jobyard.store.connect.database import Pool, Row
from jobyard.store.expressions import CLOCK
from jobyard.values import checks

T = TypeVar("T")

PAGE_SIZE = 50
DEADLINE = 5.0
LAST_ID = UUID(int=2**128 - 1)
_DIALECT = PGDialect_asyncpg(paramstyle="numeric_dollar")  # type: ignore[no-untyped-call]


def compiled(statement: ClauseElement) -> ExpandedState:
    """Building and compiling can cost more than running. What every page asks is put through this once."""
    state: ExpandedState = statement.compile(dialect=_DIALECT).construct_expanded_state()  # type: ignore[attr-defined]
    return state


async def fetch(
    pool: Pool, statement: ClauseElement | ExpandedState, *, deadline: float = DEADLINE, **values: object
) -> list[Row]:
    """Run it with `values` for its named parameters. The deadline includes the wait for a connection.

    Values come back as asyncpg gives them, so JSON is text.
    """
    expanded = statement if isinstance(statement, ExpandedState) else compiled(statement)
    expanded = expanded._replace(parameters={**expanded.parameters, **values})
    try:
        async with pool.timeout(deadline):
            return await pool.fetch(expanded.statement, *expanded.positional_parameters, deadline=deadline)
    except TimeoutError as error:
        raise pool.database.explain(error) from None


_NOW = compiled(select(CLOCK))


async def now(pool: Pool) -> datetime:
    found: datetime = (await fetch(pool, _NOW))[0][0]
    return found


def among(column: ColumnElement[Any], ids: Sequence[object] = ()) -> ColumnElement[bool]:
    """A statement has one such list. One that is compiled once is fetched with `ids=`."""
    return column == any_(bindparam("ids", list(ids), ARRAY(column.type)))


def holding(search: str | None) -> str | None:
    """A regular expression for the names that hold what was typed, in any letter case. None if nothing was.

    It spells out each letter's cases, because PostgreSQL knows only those of the database's locale.
    """
    if not (text := (search or "").strip()):
        return None
    cases = (dict.fromkeys((each, each.lower(), each.upper())) for each in checks.key(text, "The search"))
    return "".join(f"(?:{'|'.join(map(re.escape, spellings))})" for spellings in cases)


def between(moment: ColumnElement[Any], since: datetime | None, until: datetime | None) -> list[ColumnElement[bool]]:
    """From `since` to just before `until`. An end that is None is open."""
    return [*([moment >= since] if since else []), *([moment < until] if until else [])]


def in_state(jobs: FromClause, *states: str) -> ColumnElement[bool]:
    """The states go into the statement's text, or a generic plan could not use the partial indexes."""
    return jobs.c.state.in_(bindparam(None, states, expanding=True, literal_execute=True))


@dataclass(frozen=True)
class Listing(Generic[T]):
    items: list[T]
    next: str | None = None
    """Pass it as `after` for what follows. None at the end."""
    searched: int | None = None
    """Set if a search ran out of time: how many jobs it looked through."""

    @classmethod
    def of(cls, found: list[T], limit: int, position: Callable[[T], Any]) -> "Listing[T]":
        """`found` was read with a limit one higher, which tells whether more follow."""
        return cls(found[:limit], str(position(found[limit - 1])) if len(found) > limit else None)
