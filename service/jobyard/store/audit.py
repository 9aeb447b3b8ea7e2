"""The audit trail. Every operator's action takes an `Operator` in place of a pool, and so cannot leave it out."""

import getpass
import os
import socket
from collections.abc import Mapping
from dataclasses import dataclass, replace
from datetime import timedelta
from typing import Literal, TypeAlias
from uuid import UUID

import msgspec

from jobyard import settings
from jobyard.errors import InvalidInput
from jobyard.security import job_secrets
from jobyard.security.masking import Masker, mask
from jobyard.store.connect.database import DEADLINE, Pool, Row
from jobyard.values import checks, secret_paths

Via: TypeAlias = Literal["console", "api", "cli", "python", "sql", "worker"]
MAX_REASON = 500
_OF_JOBS = """
    SELECT args, meta, saved, result, jobyard.secret_paths(type, options) AS secrets, jobyard.kept_values(id) AS kept
    FROM jobyard.any_job WHERE id = ANY (ARRAY({} LIMIT 500))"""
_OF_NEW_JOB = """
    SELECT job -> 'args' AS args, job -> 'meta' AS meta,
           jobyard.secret_paths(job ->> 'type', job -> 'options') AS secrets
    FROM json_array_elements({}) given (job)"""


@dataclass(frozen=True)
class Operator:
    """Who acts, through what, and why."""

    pool: Pool
    name: str
    via: Via
    reason: str | None = None

    def __post_init__(self) -> None:
        checks.key(self.name, "The actor's name")

    def because(self, reason: str | None) -> "Operator":
        """The same operator with a reason, masked and put on one line. A blank one is none."""
        if not isinstance(reason, str | None):
            raise InvalidInput(f"The reason must be a string, not {checks.shown(reason)}.")
        line = " ".join(checks.text(reason or "", "The reason").split())
        if len(line) > MAX_REASON:
            raise InvalidInput(f"The reason is {len(line):,} characters long. Keep it to {MAX_REASON}.")
        return replace(self, reason=mask(line) or None)

    async def about_jobs(self, ids: str, *args: object) -> "Operator":
        """The same operator, whose reason no longer quotes these jobs' secrets. `ids` is a query for them."""
        return await self._knowing(_OF_JOBS.format(ids), *args)

    async def about_job(self, job_id: UUID | str) -> "Operator":
        return await self.about_jobs("SELECT $1::uuid", checks.job_id(job_id))

    async def about_schedule(self, name: str) -> "Operator":
        jobs = "(SELECT coalesce(workflow -> 'jobs', json_build_array(job)) FROM jobyard.schedule WHERE name = $1)"
        return await self._knowing(_OF_NEW_JOB.format(jobs), name)

    async def about_new_job(self, *jobs: object) -> "Operator":
        return await self._knowing(_OF_NEW_JOB.format("$1::json"), msgspec.json.encode(jobs).decode())

    async def _knowing(self, query: str, *args: object) -> "Operator":
        if self.reason is None:
            return self
        masker = Masker()
        for row in await self.pool.fetch(query, *args):
            job_secrets.learn(masker, row, secret_paths.read(row["secrets"]))
        return replace(self, reason=masker.text(self.reason))

    def entry(self, action: str, target: object = None, detail: Mapping[str, object] | None = None) -> str:
        """An entry of the trail, as `record_action` takes it."""
        who = {"actor": self.name, "via": self.via, "reason": self.reason}
        what = {"action": action, "target": target, "detail": mask(dict(detail or {}))}
        return msgspec.json.encode(who | what).decode()

    async def act(
        self,
        action: str,
        target: object,
        call: str,
        *args: object,
        changed: str = "result",
        jobs: str | None = None,
        detail: Mapping[str, object] | None = None,
        found: str | None = None,
        deadline: float = DEADLINE,
    ) -> Row:
        """Call a function and, in the same statement, record `action` if it changed anything. Returns its row.

        `changed`, `jobs` (the ids of those affected) and `found` (JSON to add to `detail`) are SQL. They can name
        the function's `result` or its OUT parameters, and they see the tables as they were before the call.
        """
        more = found or ("jobyard.describe_jobs(affected)" if jobs else "NULL")
        record = (
            f"(SELECT jobyard.record_action(${len(args) + 1}, affected, {more})"
            f" FROM (SELECT {jobs or 'NULL'}::uuid[] AS affected OFFSET 0) once)"
        )
        sql = (
            f"WITH done AS MATERIALIZED (SELECT * FROM {call} AS result)"
            f" SELECT done.*, CASE WHEN {changed} THEN {record} END AS audit_id FROM done"
        )
        [row] = await self.pool.fetch(sql, *args, self.entry(action, target, detail), deadline=deadline)
        return row


def local_actor(given: str | None = None) -> str:
    """The name under which a program or a command acts: the one given, `JOBYARD_ACTOR`, or else `user@host`."""
    if name := settings.ACTOR.find(given):
        return name
    try:
        user = getpass.getuser()
    except (KeyError, OSError):  # A container may run under a number that has no account.
        user = str(os.getuid())
    return f"{user}@{socket.gethostname()}"


async def set_retention(by: Operator, period: timedelta) -> bool:
    """Returns False if the trail was kept that long already."""
    if checks.duration(period, "The retention") < timedelta(days=1):
        raise InvalidInput("The audit trail is kept for at least a day. Give the retention a unit, as in 90d.")
    seconds = period.total_seconds()
    row = await by.act("audit.keep", None, "jobyard.set_audit_retention($1)", seconds, detail={"seconds": seconds})
    return bool(row[0])
