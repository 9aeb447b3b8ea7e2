"""Jobs as whole rows of `any_job`, by id or by numbered page. The caller must mask them, with `Payloads`."""

from collections.abc import Sequence
from math import inf
from typing import Any
from uuid import UUID

from sqlalchemy import ColumnElement, FromClause, Select, func, or_, select, true

from jobyard.errors import InvalidInput, NotFound
from jobyard.operations.criteria import DeadCriteria, JobCriteria
from jobyard.operations.reading import among, fetch
from jobyard.operations.search import Search
from jobyard.operations.stretches import indexed
from jobyard.security import job_secrets
from jobyard.security.masking import Masker
from jobyard.store import claims
from jobyard.store.connect.database import DEADLINE, Pool, Row
from jobyard.store.expressions import KEPT_VALUES, SECRET_PATHS
from jobyard.store.schema.tables import any_job, finished_job, live_job

MOST_COUNTED = 100_000
_ROWS = f"""
    SELECT j.*, j.options -> 'limit' AS declared_limit, {SECRET_PATHS} AS secrets, {KEPT_VALUES} AS kept,
           CASE WHEN j.workflow_id IS NOT NULL AND num_nonnulls(j.result, j.progress, j.saved) > 0 THEN (
               SELECT previous FROM jobyard.workflow_step WHERE workflow_id = j.workflow_id AND step = j.step
           ) END AS previous,
           (SELECT name FROM jobyard.worker WHERE id = j.worker_id) AS claimed_by,
           CASE WHEN j.state = 'active' THEN (SELECT lease FROM jobyard.live_job WHERE id = j.id) END AS lease
    FROM jobyard.any_job j WHERE {{}}"""


async def get_row(pool: Pool, job_id: UUID, *, deadline: float = DEADLINE) -> Row:
    for row in await _with_parents(pool, await pool.fetch(_ROWS.format("j.id = $1"), job_id, deadline=deadline)):
        return row
    raise NotFound(f"There is no job {job_id}. It may have been deleted, or be past retention.")


async def get_rows(pool: Pool, ids: Sequence[UUID]) -> dict[UUID, Row]:
    """Those that are still there."""
    rows = await pool.fetch(_ROWS.format("j.id = ANY ($1)"), ids) if ids else []
    return {UUID(bytes=row["id"].bytes): row for row in await _with_parents(pool, rows)}


async def _with_parents(pool: Pool, rows: Sequence[Row]) -> list[Row]:
    """What a step stores may quote a secret of the results that it was given. Steps that share those share a masker."""
    maskers: dict[tuple[UUID, int], Masker] = {}
    for row in rows:
        if row["previous"] is not None and (source := (row["workflow_id"], row["previous"])) not in maskers:
            maskers[source] = await parents_masker(pool, row)
    return [{**row, "parents": maskers.get((row["workflow_id"], row["previous"]))} for row in rows]


async def parents_masker(pool: Pool, step: Row) -> Masker:
    masker = Masker()
    job_secrets.learn_parents(masker, *await claims.parent_results(pool, step["workflow_id"], step["step"]))
    return masker


async def page_of_rows(
    pool: Pool, wanted: JobCriteria | DeadCriteria, *, sort_by: str, descending: bool, limit: int, offset: int
) -> tuple[list[Row], int]:
    """A page in the order of the column `sort_by`, and how many jobs match, up to `MOST_COUNTED`."""
    jobs, chosen = await _matching(pool, wanted)
    [(total,)] = await fetch(pool, select(func.count()).select_from(chosen.limit(MOST_COUNTED).subquery()))
    key: ColumnElement[Any] = jobs.c[sort_by]
    if total < MOST_COUNTED:  # Find all, then sort. PostgreSQL would walk the ids, and hope to meet a rare tag soon.
        jobs = chosen.add_columns(key.label("key")).cte().prefix_with("MATERIALIZED")
        chosen, key = select(jobs.c.id), jobs.c.key
    order = [column.desc() if descending else column for column in (key, jobs.c.id)]
    found = await fetch(pool, chosen.order_by(*order).offset(offset).limit(limit))
    ids = [UUID(bytes=job_id.bytes) for (job_id,) in found]
    rows = await get_rows(pool, ids)
    return [rows[job_id] for job_id in ids if job_id in rows], total


async def count_rows(pool: Pool, wanted: JobCriteria | DeadCriteria) -> int:
    """With no cap, so it may read all of history. It is for programs, and no page may wait for it."""
    _, chosen = await _matching(pool, wanted)
    [(total,)] = await fetch(pool, select(func.count()).select_from(chosen.subquery()), deadline=300)
    return int(total)


async def oldest_ids(pool: Pool, wanted: JobCriteria | DeadCriteria, *, unfinished_only: bool = False) -> list[UUID]:
    """Up to `MOST_COUNTED` of them."""
    jobs, chosen = await _matching(pool, wanted, unfinished_only=unfinished_only)
    return [row[0] for row in await fetch(pool, chosen.order_by(jobs.c.seq).limit(MOST_COUNTED), deadline=60)]


async def _matching(
    pool: Pool, wanted: JobCriteria | DeadCriteria, *, unfinished_only: bool = False
) -> tuple[FromClause, Select[Any]]:
    """A program reads no warning, so a search here goes through all that the other criteria leave, or is refused."""
    jobs, text = (live_job, wanted.jobs.search) if isinstance(wanted, DeadCriteria) else (any_job, wanted.search)
    chosen = select(jobs.c.id).where(*wanted.exact(jobs), jobs.c.finished_at.is_(None) if unfinished_only else true())
    if isinstance(wanted, JobCriteria):
        chosen = chosen.where(or_(*indexed(jobs, wanted)))
    if text is None:
        return jobs, chosen
    ids = [row[0] for row in await fetch(pool, chosen.limit(MOST_COUNTED + 1), deadline=60)]
    if len(ids) > MOST_COUNTED:
        raise InvalidInput(f"There are over {MOST_COUNTED:,} jobs to search. Also give a state, queue, type or time.")
    found, _ = await Search(pool, [live_job, finished_job], text).sift(ids, len(ids), inf)
    return jobs, chosen.where(among(jobs.c.id, found))
