"""The search box: any text in a job, but for what is masked.

PostgreSQL finds candidates in the stored JSON. Each then counts only if the text is still there once it is masked.
"""

from collections.abc import Iterator
from typing import Any

import msgspec
from sqlalchemy import ColumnElement, FromClause, Text, case, cast, func, literal_column, null, or_
from sqlalchemy.dialects.postgresql import JSONB

from jobyard.operations import payloads
from jobyard.store.database import Row

_IN_ATTEMPTS = ("error.type", "error.message", "trace_id")


def in_the_open(jobs: FromClause, text: str) -> ColumnElement[bool]:
    """The text ends the id, or is in the type, the group, an error or a trace id. None of these is masked."""
    recorded = (
        cast(func.jsonb_path_query_array(jobs.c.attempts, literal_column(f"'$[*].{path}'")), Text)
        for path in _IN_ATTEMPTS
    )
    return or_(
        cast(jobs.c.id, Text).endswith(text.lower().removeprefix("…"), autoescape=True),
        jobs.c.type.icontains(text, autoescape=True),
        # In its own collation, C, only ASCII has letter case.
        jobs.c.group_key.collate("default").icontains(text, autoescape=True),
        *([jobs.c.trace_id.contains(text.lower(), autoescape=True)] if "trace_id" in jobs.c else []),
        *(found.icontains(_as_in_json(text), autoescape=True) for found in recorded),
    )


def maybe_in_payload(jobs: FromClause, text: str) -> ColumnElement[bool]:
    """It also holds for secrets, so nothing may be shown or counted until `confirmed` agrees."""
    return or_(*(_plain(jobs.c[name]).icontains(_as_in_json(text), autoescape=True) for name in ("args", "meta")))


def evidence(jobs: FromClause, text: str) -> list[ColumnElement[Any]]:
    """The columns that `confirmed` reads. The result is there because its secrets are masked in the arguments too."""
    result = jobs.c.result if "result" in jobs.c else null()
    return [in_the_open(jobs, text).label("in_the_open"), jobs.c.args, jobs.c.meta, result.label("result")]


def confirmed(row: Row, text: str) -> bool:
    if row["in_the_open"]:
        return True
    shown = payloads.masked(row["args"], row["meta"], row["result"])[:2]
    return any(text.lower() in word.lower() for word in _words([value for value in shown if value is not None]))


def _as_in_json(text: str) -> str:
    return msgspec.json.encode(text).decode()[1:-1]


def _plain(stored: ColumnElement[Any]) -> ColumnElement[str]:
    """JSON is stored as it was sent, and some senders write every letter beyond ASCII as an escape."""
    sent = cast(stored, Text)
    return case((func.strpos(sent, "\\u") > 0, cast(cast(stored, JSONB), Text)), else_=sent)


def _words(value: Any) -> Iterator[str]:
    if isinstance(value, dict):
        yield from value
        yield from _words(list(value.values()))
    elif isinstance(value, list):
        for item in value:
            yield from _words(item)
    else:
        yield value if isinstance(value, str) else payloads.as_json(value)
