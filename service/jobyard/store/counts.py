"""Counts of jobs and schedules, for `operations`."""

from collections import Counter
from collections.abc import Mapping, Sequence
from datetime import datetime, timedelta
from uuid import UUID

from jobyard.schedule.plan import GRACE
from jobyard.store.connect.database import Pool, Row

LATE_SCHEDULE = f"(status = 'active' AND overdue > {GRACE.total_seconds()})"
"""A condition on the rows of `schedule_report`."""
_LONG_DEADLINE = 300.0
_PATIENCE = 30.0
_SCHEDULES = f"""
    SELECT CASE WHEN {LATE_SCHEDULE} THEN 'late' ELSE status END, count(*)
    FROM jobyard.schedule_report() r GROUP BY 1"""
_KEYS = """
    SELECT k.*, rule.concurrency, rule.rate, date_part('epoch', rule.per) AS per,
           coalesce((SELECT break_after FROM jobyard.job_limit WHERE scope = 'key' AND name = k.name),
                    (k.declared ->> 'break_after')::integer) AS break_after
    FROM jobyard.rank_keys($1, $2, $3) WITH ORDINALITY k, jobyard.limit_room('key', k.name, k.declared) rule
    ORDER BY ordinality"""
_RUNS = """
    SELECT name, status, jobyard.last_success(name) AS last_success_at, lateness, fired_runs, missed_runs, skipped_runs
    FROM (SELECT * FROM jobyard.schedule_report() r WHERE status <> 'deleted'
          ORDER BY in_code DESC, created_at, name LIMIT $1) chosen"""


async def count_jobs(pool: Pool, percent: float, now: datetime, short_from: datetime, long_from: datetime) -> list[Row]:
    """One pass over that share of the live jobs. The rows are those of count_jobs.sql."""
    sql = "SELECT * FROM jobyard.count_jobs($1::real, $2, $3, $4) counted"
    return await pool.fetch(sql, percent, now, short_from, long_from, deadline=_LONG_DEADLINE)


async def sample_ready_jobs(pool: Pool, first: int, newest: int) -> list[Row]:
    return await pool.fetch("SELECT * FROM jobyard.sample_ready_jobs($1, $2)", first, newest)


async def count_locks(pool: Pool, most: int) -> tuple[Counter[str], Counter[str]]:
    """By queue, and by the type of what failed."""
    by_queue, by_type = Counter[str](), Counter[str]()
    for queue, kind, locks in await pool.fetch("SELECT * FROM jobyard.count_locks($1)", most):
        by_queue[queue] += locks
        by_type[kind] += locks
    return by_queue, by_type


async def long_claims(pool: Pool, worker_ids: Sequence[int], before: datetime) -> list[Row]:
    return await pool.fetch("SELECT * FROM jobyard.long_claims($1, $2)", worker_ids, before)


async def longest_waits(pool: Pool, waits: Mapping[str, float], default_objective: float, now: datetime) -> list[Row]:
    sql = "SELECT * FROM jobyard.longest_waits($1, $2, $3, $4)"
    return await pool.fetch(sql, [*waits], [*waits.values()], default_objective, now, deadline=_LONG_DEADLINE)


async def stoppages(pool: Pool, most: int, enough: int, routine: timedelta) -> list[Row]:
    return await pool.fetch("SELECT * FROM jobyard.stoppages($1, $2, $3)", most, enough, routine)


async def place_in_queue(pool: Pool, job_id: UUID, most: int) -> tuple[int, int, int]:
    [(higher, own, tenants)] = await pool.fetch("SELECT * FROM jobyard.place_in_queue($1, $2)", job_id, most)
    return higher, own, tenants


async def rank_tenants(pool: Pool, named: str | None, pattern: str | None, most: int, since: datetime) -> list[Row]:
    sql = "SELECT * FROM jobyard.rank_tenants($1, $2, $3, $4)"
    return await pool.fetch(sql, named, pattern, most, since, deadline=_PATIENCE)


async def tenant_jobs(pool: Pool, name: str, most: int) -> list[Row]:
    return await pool.fetch("SELECT * FROM jobyard.tenant_jobs($1, $2)", name, most, deadline=_PATIENCE)


async def rank_keys(pool: Pool, named: str | None, pattern: str | None, most: int) -> list[Row]:
    return await pool.fetch(_KEYS, named, pattern, most, deadline=_PATIENCE)


async def count_schedules(pool: Pool) -> Counter[str]:
    """By status, with `late` for the active ones that ought to have fired."""
    return Counter(dict(await pool.fetch(_SCHEDULES)))


async def count_runs(pool: Pool, most: int) -> list[Row]:
    """A row for each of up to `most` schedules: those from code, then the oldest."""
    return await pool.fetch(_RUNS, most)


async def count_ended_waits(pool: Pool) -> list[Row]:
    return await pool.fetch("SELECT * FROM jobyard.count_ended_waits()", deadline=_LONG_DEADLINE)


async def wait_has_ended(pool: Pool, job_id: UUID) -> bool:
    return bool(await pool.value("SELECT true FROM jobyard.ended_wait WHERE job_id = $1", job_id))
