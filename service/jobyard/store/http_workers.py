"""Reads and writes for HTTP workers, which have a lease for each job that they claim."""

import hashlib
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime
from functools import cached_property
from typing import Literal, NamedTuple
from uuid import UUID

import msgspec

from jobyard.errors import DatabaseError
from jobyard.store import outcomes
from jobyard.store.connect.database import Pool, Row
from jobyard.store.schema.job_columns import CARRIED
from jobyard.store.turns import Turns

MOST_AT_ONCE = 1000
"""The size of a block of `leased_claim`."""
_GONE_AFTER = "60 seconds"
_LAPSED_AT_ONCE = 200
_CLAIMED = """
    SELECT j.id, j.type, j.queue, j.attempt, j.worker_id, j.claim, j.claimed_at, j.lease, j.args, j.meta, j.options,
           j.run_at, j.schedule, j.workflow_id, j.restart_after_crash, j.cancel_requested_at, j.progress,
           j.step, j.saved, jobyard.secret_paths(j.type, j.options) AS secrets,
           jobyard.clock() AS now, jobyard.http_timeout(j.options) AS timeout,
           greatest(date_part('epoch', least(jobyard.clock(), {until}) - j.claimed_at), 0) AS duration,
           (SELECT nameless FROM jobyard.worker WHERE id = j.worker_id) AS nameless,
           (SELECT caller FROM jobyard.worker WHERE id = j.worker_id) AS caller,
           (SELECT true FROM jobyard.doubtful_attempt WHERE job_id = j.id LIMIT 1) AS in_doubt,
           (SELECT kept FROM jobyard.doubtful_attempt WHERE job_id = j.id AND claim = j.claim) AS kept
    FROM jobyard.live_job j WHERE {which}"""
_LEASE = f"""
    SELECT {", ".join(f"(job).{name}" for name in (*CARRIED, "state", "lease", "lease_until", "claimed_at", "claim"))},
           (job).claimed_at AS started_at, parent_results, turn
    FROM jobyard.lease_jobs($1, $2, $3, $4, $5, $6)"""
_ONE = _CLAIMED.format(until="'infinity'", which="j.id = $1 AND j.lease IS NOT NULL")
_LAPSED = _CLAIMED.format(
    until="j.lease_until", which=f"j.id = ANY (ARRAY(SELECT id FROM jobyard.lapsed_leases() LIMIT {_LAPSED_AT_ONCE}))"
)


@dataclass(frozen=True)
class HttpWorker:
    """A worker as one of its requests describes it."""

    name: str
    host: str
    version: str
    caller: str
    """Its token and its address, which are all that an official SDK's ack or nack shows of it."""
    queues: tuple[str, ...] = ()
    concurrency: int = 1
    pid: int = 0
    nameless: bool = False
    """It gave no name, so `name` is made up, and stands for all the workers that look the same."""
    release: str | None = None

    @cached_property
    def id(self) -> int:
        return worker_id(self.name)

    def to_json(self) -> str:
        row = {
            **{name: getattr(self, name) for name in ("id", "name", "host", "pid", "version", "caller", "concurrency")},
            "nameless": self.nameless,
            "release": self.release,
            "queues": dict.fromkeys(self.queues, self.concurrency),
            "state": "running",
            "lost_after": _GONE_AFTER,
        }
        return msgspec.json.encode(row).decode()


class Sender(NamedTuple):
    """What an ack or nack shows of the attempt that it is from."""

    caller: str
    worker_id: int | None
    attempt: int | None


class Ack(NamedTuple):
    job_id: UUID
    worker_id: int | None
    attempt: int | None
    result: str | None


class Heard(NamedTuple):
    extended: list[UUID]
    answered: list[UUID]
    """The jobs whose kept answers now stand."""
    signal: Literal["running", "quiet", "terminate"]
    now: datetime


def worker_id(name: str) -> int:
    """The same on every web server."""
    return int.from_bytes(hashlib.blake2b(name.encode(), digest_size=8).digest()) >> 1


async def look(pool: Pool, worker: HttpWorker) -> tuple[list[str], bool]:
    """Which of its queues have jobs for it, and whether upkeep has work that may free more."""
    sql = "SELECT * FROM jobyard.look_for_leases($1, $2, $3)"
    [(ready, behind)] = await pool.fetch(sql, worker.id, worker.to_json(), worker.queues)
    return ready, behind


async def lease(
    pool: Pool, worker: HttpWorker, queue: str, most: int, seconds: float, turns: Turns, *, unless_behind: bool
) -> tuple[list[Row], bool]:
    """Rows of `live_job`, best first, with `parent_results`, and whether limits refused some jobs."""
    rows = await pool.fetch(_LEASE, worker.id, queue, most, seconds, turns.places, unless_behind)
    leased = [row for row in rows if row["id"] is not None]
    if leased and leased[-1]["turn"]:
        turns.move_on(leased)
    return leased, len(leased) < len(rows)


async def heartbeat(
    pool: Pool, worker: HttpWorker | None, ids: Sequence[UUID], seconds: float | None, *, lists_all: bool
) -> Heard:
    sql = "SELECT * FROM jobyard.hear_from_worker($1, $2, $3, $4, $5)"
    [row] = await pool.fetch(sql, worker and worker.id, worker and worker.to_json(), ids, seconds, lists_all)
    return Heard(*row)


async def claimed_job(pool: Pool, job_id: UUID) -> Row | None:
    """The job, if an HTTP worker has claimed it. The row has the fence that the writes below go by."""
    return next(iter(await pool.fetch(_ONE, job_id)), None)


async def lapsed(pool: Pool) -> list[Row]:
    """Some of the jobs whose leases have run out, as `claimed_job` gives them."""
    return await pool.fetch(_LAPSED)


async def weigh_answer(pool: Pool, job: Row, sender: Sender, answer: str, patience: float | None) -> str | None:
    """For a job that is `in_doubt`: the answer that ends its attempt, or None if this one may be late."""
    sql = "SELECT jobyard.weigh_answer($1, $2, $3, $4, $5, $6, $7)"
    standing: str | None = await pool.value(sql, job["worker_id"], job["claim"], *sender, answer, patience)
    return standing


async def count_late_answer(pool: Pool, job_id: UUID, sender: Sender) -> bool:
    """Returns whether an attempt of the sender's still owed one."""
    sql = "SELECT jobyard.count_late_answer($2, $1, (SELECT claim FROM jobyard.live_job WHERE id = $1), $3, $4)"
    return await pool.value(sql, job_id, *sender) is not None


async def ack(pool: Pool, acks: Sequence[Ack]) -> list[Row | None]:
    """For each ack, a row of `ack_jobs` if that completed its job. Any other must go through `claimed_job`."""
    rows = await pool.fetch("SELECT * FROM jobyard.ack_jobs($1, $2, $3, $4)", *zip(*acks, strict=True))
    completed = {row["place"]: row for row in rows}
    return [completed.get(place) for place in range(1, len(acks) + 1)]


async def complete(pool: Pool, job: Row, result: str | None, trace_id: str | None, note: str | None) -> bool:
    """Returns False if the claim has ended."""
    refused = await outcomes.complete(
        pool,
        job["worker_id"],
        claims=[job["claim"]],
        started=[0],
        durations=[job["duration"]],
        results=[result],
        trace_ids=[trace_id],
        notes=[note],
    )
    if job["in_doubt"] and not refused:
        with suppress(DatabaseError):  # `settle_lease` drops old rows too.
            await pool.fetch("DELETE FROM jobyard.doubtful_attempt WHERE job_id = $1", job["id"])
    return not refused


async def settle(pool: Pool, job: Row, outcome: dict[str, object], *, if_lapsed: bool) -> str | None:
    """`outcome` has fields of the SQL type of that name. Returns the job's new state, or None if it was refused.

    Unless it is `if_lapsed`, the outcome is the answer of the lease's holder.
    """
    written = msgspec.json.encode({"claim": job["claim"], "duration": job["duration"], **outcome}).decode()
    sql = "SELECT jobyard.settle_lease($1, $2, $3, NOT $3)"
    state: str | None = await pool.value(sql, job["worker_id"], written, if_lapsed)
    return state


async def report_progress(pool: Pool, job: Row, progress: str, saved: str | None) -> None:
    """A fraction that is lower than the last is ignored."""
    sql = "SELECT jobyard.report_leased_progress($1, $2, $3, $4)"
    await pool.fetch(sql, job["worker_id"], job["claim"], progress, saved)


async def catch_up_workflow(pool: Pool, workflow_id: UUID | None) -> None:
    """If this fails, upkeep does the same a moment later."""
    if workflow_id is not None:
        with suppress(DatabaseError):
            await pool.fetch("SELECT jobyard.catch_up_workflow($1)", workflow_id, patient=False)
