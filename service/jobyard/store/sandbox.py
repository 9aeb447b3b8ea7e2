"""Statements that only a test's sandbox sends."""

from datetime import datetime, timedelta
from uuid import UUID

from jobyard.errors import WrongState
from jobyard.info import JobInfo
from jobyard.store.connect.database import Pool
from jobyard.values import checks

_FILLED_BY_MIGRATIONS = ["schema_version", "function_set", "history", "history_slot", "audit_retention"]
_TABLES = """
    SELECT string_agg(format('%I.%I', schemaname, tablename), ', ') FROM pg_tables
    WHERE schemaname = $1 AND tablename <> ALL ($2::text[])"""

_END_WAITS = """
    WITH ended AS (
        UPDATE jobyard.checkpoint c SET until = jobyard.clock() FROM jobyard.live_job j
        WHERE j.id = c.job_id AND j.waits_for IN ('message', 'sleep', 'join') AND c.awaited AND c.state = 'waiting'
          AND c.until > jobyard.clock() AND c.kind = $1 AND ($2::uuid IS NULL OR (c.job_id = $2 AND c.name = $3))
        RETURNING c.job_id)
    SELECT jobyard.wake_waiting(array_agg(job_id))::text FROM ended HAVING count(*) > 0"""


async def shift_clock(pool: Pool, by: timedelta) -> datetime:
    """Put `clock()` further ahead of the real time, and return its new time."""
    ahead = await pool.value("SELECT jobyard.clock() - statement_timestamp()") + by
    await _set_clock(pool, ahead)
    now: datetime = await pool.value("SELECT jobyard.clock()")
    return now


async def empty(pool: Pool) -> None:
    """Remove every job and all that goes with jobs, and go back to the real time. It is quicker than migrating."""
    tables = await pool.value(_TABLES, pool.database.schema, _FILLED_BY_MIGRATIONS)
    if tables:
        await pool.fetch(f"TRUNCATE {tables}")
        await _set_clock(pool, timedelta())


async def _set_clock(pool: Pool, ahead: timedelta) -> None:
    # In seconds, because a day of an interval is 23 or 25 hours long across a clock change.
    await pool.fetch(
        "CREATE OR REPLACE FUNCTION jobyard.clock() RETURNS timestamptz LANGUAGE sql STABLE PARALLEL SAFE"
        f" AS $$ SELECT statement_timestamp() + interval '{ahead.total_seconds():f} seconds' $$"
    )


async def write_appends(pool: Pool) -> None:
    """For a transaction that will never commit: write what it has appended now, and from now on at once."""
    await pool.fetch("SET CONSTRAINTS jobyard.write_appends IMMEDIATE")


async def all_jobs(pool: Pool) -> list[JobInfo]:
    return [JobInfo.from_row(row) for row in await pool.fetch("SELECT * FROM jobyard.any_job ORDER BY seq")]


async def skip_sleeps(pool: Pool) -> bool:
    """End every sleep that a job is suspended for. Returns whether there was any."""
    return bool(await pool.fetch(_END_WAITS, "sleep", None, None))


async def time_out(pool: Pool, job_id: UUID | str, name: str) -> None:
    if not await pool.fetch(_END_WAITS, "receive", checks.job_id(job_id), checks.key(name, "A checkpoint's name")):
        raise WrongState(f"Job {job_id} does not wait in a receive {name!r} that has a timeout. Drain it first.")


async def drop_schema(pool: Pool) -> None:
    await pool.fetch(f'DROP SCHEMA IF EXISTS "{pool.database.schema}" CASCADE')
