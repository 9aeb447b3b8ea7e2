"""Export of every job that matches, masked, as JSON lines or CSV."""

import csv
import io
import re
from collections.abc import AsyncIterator, Iterable, Sequence
from datetime import datetime
from typing import Any

from jobyard.errors import JobyardError
from jobyard.info import JobInfo
from jobyard.operations.criteria import DeadCriteria, JobCriteria
from jobyard.operations.dead_letters import find_dead_letters
from jobyard.operations.job_rows import get_rows
from jobyard.operations.jobs import find_jobs, masked_info
from jobyard.operations.payloads import as_json
from jobyard.operations.wording import count
from jobyard.store.connect.database import Pool, Row

FORMATS = {"jsonl": "application/x-ndjson", "csv": "text/csv"}
COLUMNS = (
    *("id", "type", "queue", "state", "dead_letter", "reason", "attempt", "priority", "group", "tags"),
    *("tenant", "parent_id", "workflow_id", "schedule", "worker", "release"),
    *("created_at", "run_at", "started_at", "finished_at"),
    *("error_type", "error_message", "args", "meta", "result"),
)
_IN_JSON = ("tags", "args", "meta", "result")
_FOUND_AT_ONCE = 2000
_READ_AT_ONCE = 100
# Where lists are separated by semicolons, a spreadsheet overlooks the quotes, and so may start a cell inside ours.
_FORMULA = re.compile(r'(?:^|(?<=[;\r\n]))(?=[ \t"]{0,20}[-=+@\uff0d\uff1d\uff0b\uff20])|^(?=\s)')


async def export(pool: Pool, wanted: JobCriteria | DeadCriteria, kind: str) -> AsyncIterator[str]:
    """The text in pieces, in the order of the list. `kind` is one of `FORMATS`.

    If it cannot go on, its last line says so, and then it raises. A file that was cut short can be told by itself.
    """
    written = 0
    if kind == "csv":
        yield _as_csv([COLUMNS])
    try:
        async for rows in _matches(pool, wanted):
            records = [_record(row) for row in rows]
            yield _as_csv(map(_cells, records)) if kind == "csv" else "".join(map(_as_line, records))
            written += len(records)
    except JobyardError as error:
        problem = f"This export is incomplete. It stopped after {count(written, 'job')}. {error}"
        yield _as_csv([[_as_text(problem)]]) if kind == "csv" else _as_line({"incomplete": problem})
        raise


async def _matches(pool: Pool, wanted: JobCriteria | DeadCriteria) -> AsyncIterator[list[Row]]:
    """A job that has left the state that was asked for since it was found is left out."""
    after = None
    while True:
        if isinstance(wanted, DeadCriteria):
            found = await find_dead_letters(pool, wanted, after=after, limit=_FOUND_AT_ONCE)
        else:
            found = await find_jobs(pool, wanted, after=after, limit=_FOUND_AT_ONCE)
        for first in range(0, len(found.items), _READ_AT_ONCE):
            rows = await get_rows(pool, ids := found.items[first : first + _READ_AT_ONCE])
            yield [rows[job_id] for job_id in ids if job_id in rows and _still_in_state(rows[job_id], wanted)]
        if (after := found.next) is None:
            return


def _still_in_state(row: Row, wanted: JobCriteria | DeadCriteria) -> bool:
    return bool(row["dead_letter"]) if isinstance(wanted, DeadCriteria) else wanted.state in (None, row["state"])


def _record(row: Row) -> dict[str, Any]:
    job = masked_info(row)
    last = job.attempts[-1] if job.attempts else None
    error = last and last.error
    own = {
        "worker": row["claimed_by"] or (last and last.worker),
        "error_type": error and error.type,
        "error_message": error and error.message,
    }
    return {name: getattr(job, name) if name in JobInfo.__dataclass_fields__ else own[name] for name in COLUMNS}


def _as_line(record: dict[str, Any]) -> str:
    return as_json(record, indent=-1) + "\n"


def _cells(record: dict[str, Any]) -> list[object]:
    def cell(name: str, value: object) -> object:
        if value is not None and (name in _IN_JSON or isinstance(value, bool)):
            value = as_json(value, indent=0)
        if isinstance(value, datetime):
            return value.isoformat()
        return _as_text(value) if isinstance(value, str) else value

    return [cell(name, value) for name, value in record.items()]


def _as_text(text: str) -> str:
    """An apostrophe keeps a spreadsheet from taking what follows for a formula."""
    return _FORMULA.sub("'", text)


def _as_csv(rows: Iterable[Sequence[object]]) -> str:
    csv.writer(text := io.StringIO()).writerows(rows)
    return text.getvalue()
