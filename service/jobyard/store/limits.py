"""Limits: how many more jobs one lets start, and a key's line."""

from collections.abc import Sequence
from datetime import datetime, timedelta
from typing import Literal, NamedTuple
from uuid import UUID

from jobyard.store.connect.database import Pool, Row

_ROOM = "SELECT room, frees_at, concurrency, rate, per FROM jobyard.limit_room($1, $2, $3)"
_BEHIND = """
    SELECT (-j.priority, j.run_at, j.seq) > (-head.priority, head.run_at, head.seq)
    FROM jobyard.live_job j, jobyard.first_in_line(j.limit_key, j.tenant, j.queue, $2, $3) head WHERE j.id = $1"""
# An operator's figures win. Otherwise they are those that the next job to start is held to, or else any job.
_USAGE = """
    SELECT key, rule.concurrency, rule.rate, date_part('epoch', rule.per) AS per, jobs.active, jobs.waiting,
           used.starts, used.frees_at
    FROM unnest($1::text[]) key
    LEFT JOIN LATERAL (
        SELECT true AS named, options FROM jobyard.live_job WHERE limit_key = key
        ORDER BY coalesce(waits_for, state) NOT IN ('available', 'limit'), finished_at IS NOT NULL,
                 -priority, run_at, seq
        LIMIT 1) next_job ON true,
    jobyard.limit_room('key', key, next_job.options -> 'limit') rule,
    LATERAL (SELECT count(*) FILTER (WHERE state = 'active') AS active,
                    count(*) FILTER (WHERE state = 'available' OR waits_for = 'limit') AS waiting
             FROM jobyard.live_job WHERE limit_key = key) jobs,
    jobyard.rate_used('key', key, rule.per) used
    WHERE next_job.named OR EXISTS (SELECT FROM jobyard.job_limit WHERE scope = 'key' AND name = key)"""


class Room(NamedTuple):
    """With the figures that are in force."""

    jobs: int | None
    """How many more may start now. None if no limit applies."""
    frees_at: datetime | None
    concurrency: int | None
    rate: int | None
    per: timedelta | None


async def limit_room(pool: Pool, scope: Literal["queue", "key", "tenant"], name: str, declared: str | None) -> Room:
    [row] = await pool.fetch(_ROOM, scope, name, declared)
    return Room(*row)


async def is_behind(pool: Pool, job_id: UUID, types: Sequence[str] | None, forbidden: Sequence[str] | None) -> bool:
    """Whether such a worker would leave the job, because an earlier one is in its key's line."""
    return any(behind for (behind,) in await pool.fetch(_BEHIND, job_id, types, forbidden))


async def key_usage(pool: Pool, keys: Sequence[str]) -> list[Row]:
    """Of those keys that an operator has set or a live job names."""
    return await pool.fetch(_USAGE, keys)
