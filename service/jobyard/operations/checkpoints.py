"""Checkpoints and messages of one job: all of them for programs, and masked pages for people."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from datetime import datetime
from typing import Any
from uuid import UUID

import msgspec

from jobyard.checkpoint_info import WAIT_NAMES, CheckpointInfo
from jobyard.errors import NotFound
from jobyard.operations.job_rows import get_row
from jobyard.operations.payloads import Payloads
from jobyard.operations.reading import DEADLINE
from jobyard.security import job_secrets
from jobyard.security.masking import Masker
from jobyard.store.connect.database import Pool, Row
from jobyard.store.expressions import SECRET_PATHS
from jobyard.store.jobs import get_job
from jobyard.values import checks, secret_paths, storable

PAGE = 50
LAST = 2**31 - 1
PREVIEW = 2000
"""The most bytes of a value that a page of many reads."""
_MOST_MESSAGES = 10
_SAME = ("number", "name", "kind", "state", "acted_on", "started_at", "finished_at", "until", "message")
_CHECKPOINTS = f"""
    SELECT {", ".join(_SAME)}, workflow_id, awaited, secrets, octet_length(value::text) AS size,
           CASE WHEN octet_length(value::text) <= $2 THEN value END AS value
    FROM jobyard.checkpoint WHERE job_id = $1 AND {{}}"""
# A run that commits in its handler's own transaction can share its number with a checkpoint beside it.
_PAGE = _CHECKPOINTS.format("number > 0 AND number <= $3 ORDER BY number DESC FETCH FIRST $4 ROWS WITH TIES")
_AFTER = _CHECKPOINTS.format("number > 0 AND number > $3 ORDER BY number FETCH FIRST $4 ROWS WITH TIES")
_AWAITED = _CHECKPOINTS.format("awaited ORDER BY kind, until, number LIMIT $3")  # join, receive, sleep: as waits_for
_ONE = _CHECKPOINTS.format("(number = $3 OR name = $4) ORDER BY kind = 'run', name LIMIT 1")
_SIZE = """
    SELECT (SELECT coalesce(max(number), 0) FROM jobyard.checkpoint WHERE job_id = $1 AND number > 0),
           (SELECT count(*) FROM jobyard.message WHERE job_id = $1 AND received_by IS NULL),
           (SELECT count(*) FROM jobyard.checkpoint WHERE job_id = $1 AND awaited)"""
# A sender in another language declares no secrets, but a receive of the same message may have.
_UNRECEIVED = """
    SELECT name, sent_at, octet_length(data::text) AS size,
           CASE WHEN octet_length(data::text) <= $2 THEN data END AS value,
           coalesce(secrets::jsonb, '[]') || coalesce((
               SELECT c.secrets::jsonb FROM jobyard.checkpoint c
               WHERE c.job_id = $1 AND c.message = m.name AND c.secrets IS NOT NULL ORDER BY c.number DESC LIMIT 1
           ), '[]') AS secrets
    FROM (SELECT id, name, sent_at, data, secrets FROM jobyard.message
          WHERE job_id = $1 AND received_by IS NULL ORDER BY id LIMIT $3) m ORDER BY id"""
# A join's value holds its jobs' results and errors, which may quote what those were given.
_JOINED = f"""
    SELECT j.args, j.meta, {SECRET_PATHS} AS secrets FROM jobyard.any_job j WHERE j.id = ANY (ARRAY(
        SELECT s.job_id FROM unnest($1::uuid[]) flow, LATERAL (
            SELECT job_id FROM jobyard.workflow_step WHERE workflow_id = flow ORDER BY step LIMIT 200) s LIMIT 1000))"""


@dataclass(frozen=True, slots=True)
class Shown(CheckpointInfo):
    """A checkpoint with its name and its value masked."""

    awaited: bool
    """The job is suspended, and this is one of the things that it waits for."""
    left_out: int | None
    """The size in bytes of a value that was too large to read here."""


@dataclass(frozen=True)
class Unreceived:
    """A message that no receive has taken, masked."""

    name: str
    sent_at: datetime
    value: Any
    left_out: int | None


@dataclass(frozen=True)
class Checkpoints:
    items: list[Shown]
    """In their order."""
    total: int
    """The highest number."""
    awaited: int
    messages: list[Unreceived]
    """The first few of the `unreceived`."""
    unreceived: int

    @property
    def next(self) -> str | None:
        """Pass it as `after` for the following page."""
        return str(self.items[-1].number) if self.items and self.items[-1].number < self.total else None


async def all_checkpoints(pool: Pool, job_id: UUID | str) -> list[CheckpointInfo]:
    """Like `Client.get`, not masked."""
    rows = await pool.fetch(_AFTER, checks.job_id(job_id), LAST, 0, LAST, deadline=60)
    if not rows:
        await get_job(pool, job_id)  # It raises NotFound for a wrong id.
    return [CheckpointInfo(**_fields(row), value=msgspec.json.decode(row["value"] or "null")) for row in rows]


async def latest_checkpoints(pool: Pool, job_id: UUID, *, up_to: int = LAST) -> Checkpoints | None:
    """A page that ends at this number. None if the job has no checkpoint, and no message that waits."""
    sizes = await _sizes(pool, job_id)
    return await _read(pool, job_id, sizes, _PAGE, PREVIEW, up_to, PAGE) if any(sizes) else None


async def checkpoints_after(pool: Pool, job_id: UUID, number: int, limit: int) -> Checkpoints:
    return await _read(pool, job_id, await _sizes(pool, job_id), _AFTER, PREVIEW, number, limit)


async def awaited_checkpoints(pool: Pool, job_id: UUID, limit: int) -> Checkpoints:
    return await _read(pool, job_id, await _sizes(pool, job_id), _AWAITED, 0, limit)


async def get_checkpoint(pool: Pool, job_id: UUID, which: int | str) -> Shown:
    """By its number or its name, with the whole value."""
    number, name = (which, None) if isinstance(which, int) else (None, checks.key(which, "The checkpoint's name"))
    for found in (await _read(pool, job_id, (0, 0, 0), _ONE, 2 * storable.MAX_BYTES, number, name)).items:
        return found
    raise NotFound(f"Job {job_id} has no checkpoint {checks.shown(which)}. See: jobyard jobs checkpoints {job_id}")


async def exact_names(pool: Pool, job_id: UUID, number: int) -> tuple[str | None, str | None]:
    """A checkpoint's name and its message's, not masked, to act on it. None for each that there is not."""
    for row in await pool.fetch(_ONE, job_id, 0, number, None):
        return row["name"], row["message"]
    return None, None


async def _sizes(pool: Pool, job_id: UUID) -> tuple[int, int, int]:
    [(total, unreceived, awaited)] = await pool.fetch(_SIZE, job_id, deadline=DEADLINE)
    return total, unreceived, awaited


async def _read(pool: Pool, job_id: UUID, sizes: tuple[int, int, int], query: str, *args: object) -> Checkpoints:
    total, unreceived, awaited = sizes
    job = await get_row(pool, job_id, deadline=DEADLINE)
    rows = sorted(await pool.fetch(query, job_id, *args, deadline=DEADLINE), key=lambda row: row["number"])
    sent = await pool.fetch(_UNRECEIVED, job_id, PREVIEW, _MOST_MESSAGES, deadline=DEADLINE) if unreceived else []
    masker, waits = Payloads(job).masker, job["waits_for"] in WAIT_NAMES
    if joins := [row["workflow_id"] for row in rows if row["workflow_id"] and row["value"]]:
        for joined in await pool.fetch(_JOINED, joins, deadline=DEADLINE):
            job_secrets.learn(masker, joined, secret_paths.read(joined["secrets"]))
    values = _masked(masker, [*rows, *sent])
    items = [
        Shown(**_fields(row), value=value, awaited=waits and row["awaited"], left_out=_left_out(row))
        for row, value in zip(rows, values, strict=False)
    ]
    return Checkpoints(
        [replace(each, name=masker.text(each.name), message=masker.value(each.message)) for each in items],
        total,
        awaited if waits else 0,
        [
            Unreceived(masker.text(row["name"]), row["sent_at"], value, _left_out(row))
            for row, value in zip(sent, values[len(rows) :], strict=True)
        ],
        unreceived,
    )


def _masked(masker: Masker, rows: Sequence[Row]) -> list[Any]:
    """It learns from all before it masks any, because one may quote another."""
    decoded = job_secrets.decoded
    values = [job_secrets.learn_value(masker, decoded(row["value"]), decoded(row["secrets"])) for row in rows]
    return [masker.value(value) for value in values]


def _fields(row: Row) -> dict[str, Any]:
    flow = row["workflow_id"]
    return {**{name: row[name] for name in _SAME}, "workflow_id": flow and UUID(bytes=flow.bytes)}


def _left_out(row: Row) -> int | None:
    size: int | None = row["size"]
    return size if row["value"] is None else None
