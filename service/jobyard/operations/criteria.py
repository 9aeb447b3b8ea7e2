"""Criteria that choose jobs or dead letters, for every list and bulk action."""

import json
import re
from dataclasses import asdict, dataclass, field, replace
from datetime import UTC, datetime
from typing import Any
from uuid import UUID

from sqlalchemy import ColumnElement, DateTime, FromClause, and_, column, exists, func, literal, or_, select, true
from sqlalchemy.dialects.postgresql import JSONB

from jobyard.errors import InvalidInput
from jobyard.info import STATES, UNFINISHED, state_name
from jobyard.operations.backlog import WAITS, awaits_message, waits
from jobyard.operations.reading import between, in_state
from jobyard.operations.search_terms import Terms
from jobyard.store.schema.tables import live_job
from jobyard.store.schema.tables import worker as workers
from jobyard.values import checks
from jobyard.values.instants import format_instant, parse_range
from jobyard.values.parsers import whole_number

RANGES = ("", "completed_", "failed_", "claimed_", "crashed_")
"""What comes before `since` and `until` in the names of each pair of times."""


def typed_state(typed: str, *, by_program: bool = False) -> str:
    """The state, from its name or its value. An error lists the names, or for a program the values."""
    name = state_name(" ".join(re.split(r"[\s_-]+", typed.strip().lower())))
    states = {state_name(state): state for state in STATES}
    if by_program and name not in states:
        raise InvalidInput(f"The state cannot be {checks.shown(typed)}. Use one of: {', '.join(STATES)}.")
    return states[checks.choice(name, "The state", states)]


@dataclass(frozen=True)
class JobCriteria:
    """Which jobs. A field that is None matches all. What `typed` made, `typed(**wanted.to_json())` gives back."""

    state: str | None = None
    queue: str | None = None
    type: str | None = None
    group: str | None = None
    tag: str | None = None
    tenant: str | None = None
    limit_key: str | None = None
    parent: UUID | None = None
    """The job that made them."""
    search: str | None = None
    """Either exact fields of the arguments or meta, as in `order=42`, or free text in any letter case: the end of an
    id, or part of a type, a group, a tag, an error, a trace id, an argument or meta."""
    type_prefix: str | None = None
    since: datetime | None = None
    """Enqueued then or later. For dead letters, this and the next go by the time of the failure."""
    until: datetime | None = None
    """Enqueued before then."""
    waiting: str | None = None
    """One of `WAITS`."""
    message: str | None = None
    """The name of a message that they wait for."""
    worker: int | str | None = None
    """The id of the worker that has claimed them, or the name of one that has run or is running them."""
    release: str | None = None
    """Any of their attempts ran under it."""
    cause: str | None = None
    """The fingerprint of their last failure. History does not keep it."""
    failed_since: datetime | None = None
    """An attempt failed then or later, whatever has become of the job. A worker's name and a release apply to it."""
    failed_until: datetime | None = None
    completed_since: datetime | None = None
    completed_until: datetime | None = None
    claimed_since: datetime | None = None
    """It is running, and its worker claimed it then or later."""
    claimed_until: datetime | None = None
    crashed_since: datetime | None = None
    """It was taken back from a lost worker then or later. A worker's name and a release apply to that attempt."""
    crashed_until: datetime | None = None

    @classmethod
    def typed(cls, now: datetime | None = None, /, **given: str | None) -> "JobCriteria":
        """Read the fields as people type them, or raise `InvalidInput`. Keys are taken exactly.

        Times such as `2h` count back from `now`, which should be the database's. Those with no zone are in its zone.
        """
        times: dict[str, Any] = {}
        for prefix in RANGES:
            start, end = f"{prefix}since", f"{prefix}until"
            times[start], times[end] = parse_range(given.get(start), given.get(end), now or datetime.now(UTC), prefix)
        tag, parent, release, message = (given.get(name) or "" for name in ("tag", "parent", "release", "message"))
        state, queue, kind, text = ((given.get(name) or "").strip() for name in ("state", "queue", "type", "search"))
        waiting, worker = ((given.get(name) or "").strip() for name in ("waiting", "worker"))
        return cls(
            state=typed_state(state) if state else None,
            queue=checks.queue_name(queue.lower()) if queue else None,
            type=checks.type_name(kind) if kind else None,
            group=checks.key(given["group"], "The group") if given.get("group") else None,
            search=checks.key(text, "The search") if text else None,
            waiting=checks.choice(waiting.lower(), "waiting", WAITS) if waiting else None,
            message=checks.key(message.strip(), "The message's name") if message.strip() else None,
            worker=_typed_worker(worker) if worker else None,
            tag=checks.tag(tag, "The tag") if tag.strip() else None,
            tenant=checks.tenant(given["tenant"], "The tenant") if given.get("tenant") else None,
            limit_key=checks.key(given["limit_key"], "The limit key") if given.get("limit_key") else None,
            parent=checks.job_id(parent) if parent.strip() else None,
            release=checks.key(release.strip(), "The release") if release.strip() else None,
            cause=_fingerprint(given.get("cause")),
            **times,
        )

    @property
    def free_text(self) -> bool:
        """It has a search that matches parts of values, and so may take jobs that were not meant."""
        return self.search is not None and Terms.typed(self.search).text is not None

    @property
    def unfinished(self) -> bool:
        """No job in history can match."""
        return (
            self.state in UNFINISHED or bool(self.waiting or self.message or self.cause) or isinstance(self.worker, int)
        )

    @property
    def by_failure(self) -> bool:
        return bool(self.failed_since or self.failed_until)

    @property
    def by_crash(self) -> bool:
        return bool(self.crashed_since or self.crashed_until)

    @property
    def by_completion(self) -> bool:
        return bool(self.completed_since or self.completed_until)

    def to_json(self) -> dict[str, str]:
        return {name: _as_text(value) for name, value in asdict(self).items() if value is not None}

    def exact(self, jobs: FromClause, time: str = "created_at") -> list[ColumnElement[bool]]:
        """Every condition but the search. `since` and `until` apply to the column `time`."""
        given = {"queue": self.queue, "type": self.type, "group_key": self.group, "fingerprint": self.cause}
        given |= {"tenant": self.tenant, "limit_key": self.limit_key}
        conditions = [jobs.c[name] == value for name, value in given.items() if value is not None]
        if self.type_prefix:
            conditions.append(jobs.c.type.startswith(self.type_prefix, autoescape=True))
        if self.worker is not None:
            conditions.append(
                jobs.c.worker_id == self.worker if isinstance(self.worker, int) else _ran_on(jobs, self.worker)
            )
        if self.release:
            conditions.append((jobs.c.release == self.release) | _had_attempt(jobs, "release", self.release))
        if self.tag:
            conditions.append(jobs.c.tags.contains([self.tag]))
        if self.parent:
            conditions.append(jobs.c.parent_id == self.parent)
        conditions += between(jobs.c[time], self.since, self.until)
        if self.waiting:
            conditions.append(waits(jobs, self.waiting))
        if self.message:
            conditions.append(awaits_message(jobs, self.message))
        if self.claimed_since or self.claimed_until:
            claimed = live_job.alias("claimed").c
            in_range = between(claimed.claimed_at, self.claimed_since, self.claimed_until)
            conditions.append(jobs.c.id.in_(select(claimed.id).where(claimed.worker_id.is_not(None), *in_range)))
        if self.by_failure:
            conditions.append(_failed(jobs, self))
        if self.by_crash:
            crashed = _ended(jobs, self, ["crashed"], self.crashed_since, self.crashed_until)
            conditions.append(jobs.c.attempts.is_not(None) & crashed)
        if self.by_completion:
            conditions.append(in_state(jobs, "completed"))
            conditions += between(jobs.c.finished_at, self.completed_since, self.completed_until)
        return [*conditions, in_state(jobs, self.state)] if self.state else conditions


@dataclass(frozen=True)
class DeadCriteria:
    """Which dead letters."""

    jobs: JobCriteria = field(default_factory=JobCriteria)
    fingerprint: str | None = None
    locks: bool = False
    """Only those that lock a group."""

    @classmethod
    def typed(cls, jobs: JobCriteria, fingerprint: str | None, locks: bool) -> "DeadCriteria":
        return cls(jobs, _fingerprint(fingerprint), locks)

    def to_json(self) -> dict[str, str]:
        own = {"fingerprint": self.fingerprint, "locks": "yes" if self.locks else None}
        return {name: value for name, value in (own | self.jobs.to_json()).items() if value and name != "state"}

    def exact(self, jobs: FromClause) -> list[ColumnElement[bool]]:
        """Every condition but the search."""
        return [
            in_state(jobs, "discarded"),
            jobs.c.fingerprint == self.fingerprint if self.fingerprint else true(),
            jobs.c.holds_group if self.locks else true(),
            *replace(self.jobs, state=None).exact(jobs, "finished_at"),
        ]


def _fingerprint(typed: str | None) -> str | None:
    cause = (typed or "").strip().lower()
    if cause and not re.fullmatch("[0-9a-f]{12}", cause):
        raise InvalidInput(f"{checks.shown(typed)} is not a fingerprint. Copy one from the list of causes.")
    return cause or None


def _typed_worker(typed: str) -> int | str:
    if re.fullmatch("[0-9]{1,19}", typed):
        return whole_number(0, 2**63 - 1)(typed, "The worker's id")
    return checks.key(typed, "The worker")


def _had_attempt(jobs: FromClause, key: str, value: str) -> ColumnElement[bool]:
    return jobs.c.attempts.contains(literal(json.dumps([{key: value}])).cast(JSONB))


def _ran_on(jobs: FromClause, name: str) -> ColumnElement[bool]:
    ways: list[ColumnElement[bool]] = [_had_attempt(jobs, "worker", name)]
    if "worker" in jobs.c:
        ways.append(jobs.c.worker == name)
    if "worker_id" in jobs.c:
        ways.append(jobs.c.worker_id.in_(select(workers.c.id).where(workers.c.name == name)))
    return or_(*ways)


def _as_text(value: object) -> str:
    return format_instant(value) if isinstance(value, datetime) else str(value)


def _ended(
    jobs: FromClause, wanted: JobCriteria, outcomes: list[str], since: datetime | None, until: datetime | None
) -> ColumnElement[bool]:
    attempt = func.jsonb_array_elements(jobs.c.attempts).table_valued(column("value", JSONB)).c.value
    where = {"worker": wanted.worker, "release": wanted.release}
    ended = exists().where(
        *(attempt[name].astext == value for name, value in where.items() if isinstance(value, str)),
        attempt["outcome"].astext.in_(outcomes),
        *between(attempt["finished_at"].astext.cast(DateTime(timezone=True)), since, until),
    )
    return ended.correlate(jobs)


def _failed(jobs: FromClause, wanted: JobCriteria) -> ColumnElement[bool]:
    """A job that has run can also fail for good between attempts, by expiring or with its worker."""
    since, until = wanted.failed_since, wanted.failed_until
    last_release = jobs.c.release == wanted.release if wanted.release else true()
    buried = and_(in_state(jobs, "discarded"), last_release, *between(jobs.c.finished_at, since, until))
    return jobs.c.attempts.is_not(None) & (buried | _ended(jobs, wanted, ["failed", "timed_out"], since, until))
