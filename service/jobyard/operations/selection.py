"""Selection of the jobs for a bulk action. `store.bulk.start` then confirms it.

One statement notes each job as it stands. So a job that arrives or commits later is never touched.
"""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Any, Literal, NamedTuple, TypeAlias
from uuid import UUID

import msgspec
from sqlalchemy import (
    ColumnElement,
    FromClause,
    Select,
    Uuid,
    case,
    false,
    func,
    literal,
    literal_column,
    select,
    true,
)
from sqlalchemy.dialects.postgresql import ARRAY, aggregate_order_by

from jobyard.errors import InvalidInput
from jobyard.info import STATES, UNFINISHED, state_name
from jobyard.operations.backlog import WAITS
from jobyard.operations.bulk import Action, Bulk, get_bulk
from jobyard.operations.bulk_wording import VERBS
from jobyard.operations.criteria import RANGES, DeadCriteria, JobCriteria
from jobyard.operations.dead_letters import find_dead_letters, list_causes
from jobyard.operations.jobs import find_jobs
from jobyard.operations.questions import failure_of
from jobyard.operations.reading import among, fetch, in_state
from jobyard.operations.search import matched_parts
from jobyard.store.connect.database import Pool
from jobyard.store.expressions import new_bulk, retry_obstacle
from jobyard.store.schema.tables import any_job
from jobyard.values import checks

MOST_JOBS = 1_000_000
TRIAL_SIZE = 5
MOST_TRIED = 50
_PATIENCE = 60.0
_Rows: TypeAlias = Select[*tuple[Any, ...]]
_UNFINISHED: ColumnElement[datetime] = literal_column("'infinity'::timestamptz")
_NEVER_SO: ColumnElement[datetime] = literal_column("'-infinity'::timestamptz")


@dataclass(frozen=True)
class Ticked:
    """Jobs by id. Those that the action does not apply to are reported as skipped."""

    ids: Iterable[UUID | str]
    dead_only: bool = False
    seen_at: datetime | None = None
    """When the operator saw them. One that has finished since is skipped, and none that has failed since is run."""


@dataclass(frozen=True)
class Subject:
    """Whose jobs an erasure takes."""

    kind: Literal["tenant", "tag"]
    name: str

    @classmethod
    def of(cls, tenant: object, tag: object) -> "Subject":
        if (tenant is None) == (tag is None):
            raise InvalidInput("Say whose jobs to erase, with either a tenant or a tag.")
        return cls("tenant", checks.tenant(tenant)) if tag is None else cls("tag", checks.tag(tag, "The tag"))

    @property
    def criteria(self) -> JobCriteria:
        return JobCriteria(tenant=self.name) if self.kind == "tenant" else JobCriteria(tag=self.name)

    def to_json(self) -> str:
        return msgspec.json.encode({self.kind: self.name, "words": _term(self.kind, self.name)}).decode()


class _About(NamedTuple):
    """Which jobs, in words: for the question, and for the report and the audit trail, which outlast the jobs."""

    asked: str
    kept: str
    subject: Subject | None = None


async def count_bulk(
    pool: Pool, action: Action, which: JobCriteria | DeadCriteria | Ticked | Subject, *, trial: bool = False
) -> Bulk:
    """Count the jobs, up to `MOST_JOBS`, and change none. Of a filter's matches, it takes those that `action` fits.

    With `trial`, a retry first runs one of each cause, up to `MOST_TRIED`, and at least `TRIAL_SIZE` in all.
    """
    checks.choice(action, "The action", VERBS)
    if trial and action != "retry":
        raise InvalidInput("Only a retry can have a trial.")
    if (action == "erase") != isinstance(which, Subject):
        raise InvalidInput("An erasure takes all jobs of a tenant or a tag, and no other filter.")
    partial = free_text = False
    if isinstance(which, Ticked):
        words = f"chosen {'dead letters' if which.dead_only else 'jobs'}"
        about, chosen = _About(words, words), _ticked(which, action)
    elif isinstance(which, Subject):
        about = _About(f"all jobs with {_term(which.kind, which.name)}", f"all jobs with one {which.kind}", which)
        chosen = _noted(action, any_job, any_job.c.id, func.coalesce(any_job.c.finished_at, _UNFINISHED))
        chosen = chosen.where(*which.criteria.exact(any_job))
    else:
        if isinstance(which, DeadCriteria):
            conditions = [any_job.c.dead_letter, *which.exact(any_job)]
            if which.jobs.search:
                found = await find_dead_letters(pool, which, limit=MOST_JOBS, time_limit=_PATIENCE)
                conditions, partial = [*conditions, among(any_job.c.id, found.items)], found.next is not None
        elif which.search:
            found = await find_jobs(pool, which, limit=MOST_JOBS, time_limit=_PATIENCE)
            conditions, partial = [among(any_job.c.id, found.items), *which.exact(any_job)], found.next is not None
        else:
            conditions = which.exact(any_job)
        about = await _in_words(pool, which)
        if search := (which.jobs if isinstance(which, DeadCriteria) else which).search:
            free_text = await matched_parts(pool, search, found.items, _PATIENCE)
        chosen = _noted(action, any_job, any_job.c.id, func.coalesce(any_job.c.finished_at, _UNFINISHED))
        chosen = chosen.where(_fits(action, any_job), *conditions)
    [(made,)] = await fetch(pool, _keeping(chosen, action, about, free_text, trial, partial), deadline=_PATIENCE)
    return await get_bulk(pool, made)


def _fits(action: Action, jobs: FromClause) -> ColumnElement[bool]:
    job = jobs.c
    if action == "erase":
        return true()
    if action == "retry":
        revivable = job.dead_letter | job.finished_at.is_(None) | job.workflow_id.is_(None)
        return in_state(jobs, "discarded", "cancelled", "retryable") & revivable
    if action == "delete":
        return job.dead_letter & in_state(jobs, "discarded")
    return in_state(jobs, *(UNFINISHED if action == "cancel" else ("scheduled", "retryable")))


def _ticked(which: Ticked, action: Action) -> _Rows:
    ids = list(set(map(checks.job_id, which.ids)))
    asked = select(func.unnest(literal(ids, ARRAY(Uuid()))).label("id")).subquery()
    jobs = select(any_job).where(among(any_job.c.id, ids)).subquery()
    # A failed attempt since is a reason not to run a job, but none to spare it from cancelling. Nor is its enqueue.
    attempts_matter = jobs.c.attempts.is_not(None) if action in ("retry", "run_now") else false()
    changed_at = case((attempts_matter, jobs.c.changed_at), else_=jobs.c.finished_at)
    ended = case(
        (~jobs.c.dead_letter if which.dead_only else false(), _NEVER_SO),
        (changed_at > which.seen_at if which.seen_at else false(), _NEVER_SO),
        else_=func.coalesce(jobs.c.finished_at, _UNFINISHED),
    )
    return _noted(action, jobs, asked.c.id, ended).select_from(asked.outerjoin(jobs, jobs.c.id == asked.c.id))


def _noted(action: Action, jobs: FromClause, job_id: ColumnElement[Any], ended: ColumnElement[Any]) -> _Rows:
    job = jobs.c
    obstacle = case(
        (_fits(action, jobs).is_not(True), "misfits"),
        (job.dead_letter if action == "retry" else false(), retry_obstacle(jobs)),
    )
    return select(
        job_id,
        ended.label("ended"),
        func.coalesce(job.attempt, 0).label("attempt"),
        job.seq,
        job.state,
        job.fingerprint,
        job.group_key,
        obstacle.label("obstacle"),
        job.dead_letter.label("dead"),
        (job.dead_letter & job.holds_group).label("locks"),
        (job.workflow_id.is_not(None) & (job.dead_letter | job.finished_at.is_(None))).label("steps"),
        (job.workflow_id.is_not(None) & in_state(jobs, "completed")).label("results"),
        (job.waits_for == "join").label("joining"),
        (job.group_key.is_not(None) & ~job.holds_group).label("in_line"),
        (job.waits_for == "workflow").label("unreleased"),
    )


def _with_trial(found: FromClause) -> FromClause:
    """Adds `turn`, which numbers the jobs of the trial and is NULL for the rest."""
    job = found.c
    overtakes = job.in_line & (job.seq > func.min(job.seq).over(partition_by=job.group_key))
    job = select(found, overtakes.label("overtakes")).subquery("lined").c
    # A cause is best tried by a job that may be retried, and that would neither jump nor wait in its group's line.
    withheld = job.obstacle.is_not(None)
    rank = func.row_number().over(
        partition_by=job.fingerprint, order_by=[withheld, job.overtakes, job.in_line, job.seq]
    )
    size = func.count().over(partition_by=job.fingerprint)
    job = select(*job, rank.label("rank"), size.label("size")).subquery("ranked").c
    # First one of each cause, the most common first. Those that only fill the trial up keep their groups' order.
    lap = case((job.rank == 1, 1), (job.overtakes, None), else_=job.rank)
    turn = func.row_number().over(order_by=[lap, case((job.rank == 1, -job.size)), job.seq])
    tried = turn <= case((job.rank == 1, MOST_TRIED), else_=TRIAL_SIZE)
    return select(*job, case((tried, turn)).label("turn")).subquery("tried")


def _keeping(chosen: _Rows, action: Action, about: _About, free_text: bool, trial: bool, partial: bool) -> _Rows:
    found: FromClause = chosen.subquery("found")
    if trial:
        found = _with_trial(found)
    order: list[ColumnElement[Any]] = [found.c.turn, found.c.seq] if trial else [found.c.seq]
    if action in ("cancel", "erase"):
        # What waits for other jobs is cancelled first, from the back. Or a group would go on into the middle of
        # what is being cancelled, and a batch whose members were cancelled would start its failure callback.
        order = [case((found.c.in_line | found.c.unreleased, -found.c.seq), else_=found.c.seq)]
        # Before that comes a job that has joined others, or it would wake and act on their failure.
        order = [case((found.c.joining, found.c.seq)), found.c.ended != _UNFINISHED, *order]
    place = func.row_number().over(order_by=order).label("place")
    jobs = select(found, place).order_by(place).limit(MOST_JOBS).subquery("chosen")
    kinds: dict[str, ColumnElement[bool]] = {
        "dead": jobs.c.dead,
        **{name: jobs.c[name] & jobs.c.obstacle.is_(None) for name in ("locks", "steps", "results", "joining")},
        **{name: jobs.c.obstacle == name for name in ("misfits", "workflow_cancelled", "callback_ran")},
        **{state: in_state(jobs, state) for state in STATES},
    }
    makeup = (part for name, holds in kinds.items() for part in (name, func.count().filter(holds)))
    noted = ("id", "ended", "attempt", "fingerprint", "obstacle")
    return select(
        new_bulk(
            action,
            about.asked,
            about.kept,
            subject=about.subject.to_json() if about.subject else None,
            free_text=free_text,
            trial_size=func.count(jobs.c.turn) if trial else literal(0),
            partial=true() if partial else func.count() == MOST_JOBS,
            makeup=func.jsonb_build_object(*makeup),
            jobs=(func.array_agg(aggregate_order_by(jobs.c[name], jobs.c.place)) for name in noted),
        )
    )


async def _in_words(pool: Pool, which: JobCriteria | DeadCriteria) -> _About:
    dead = isinstance(which, DeadCriteria)
    given = which.to_json()
    locks = " that lock a group" if given.pop("locks", None) else ""
    waiting = f" that are {WAITS[given.pop('waiting')]}" if "waiting" in given else ""
    if "state" in given:
        given["state"] = state_name(given["state"])
    kept = {name: _term(name, value) for name, value in given.items() if not name.endswith(("since", "until"))}
    asked = dict(kept)
    if "search" in kept:
        kept["search"] = "a search"
    if fingerprint := given.get("fingerprint"):
        for cause in (await list_causes(pool, DeadCriteria(fingerprint=fingerprint))).items:
            asked["fingerprint"] += f" ({failure_of(cause.latest)}, from {cause.place})"

    def words(terms: dict[str, str]) -> str:
        filters = f" with {', '.join(terms.values())}" if terms else ""
        return ", ".join(
            [f"all {'dead letters' if dead else 'jobs'}{locks}{waiting}{filters}", *_times_in_words(which)]
        )

    return _About(words(asked), words(kept))


def _term(name: str, value: str) -> str:
    quoted = name in ("group", "search", "tag", "tenant", "limit_key", "message")
    return f"{name} {checks.shown(value) if quoted else value}"


def _times_in_words(which: JobCriteria | DeadCriteria) -> Iterator[str]:
    jobs, plain = (which.jobs, "failed for good") if isinstance(which, DeadCriteria) else (which, "enqueued")
    for prefix in RANGES:
        ends = {"since": getattr(jobs, f"{prefix}since"), "before": getattr(jobs, f"{prefix}until")}
        if said := " and ".join(f"{word} {at.astimezone(UTC):%F %T} UTC" for word, at in ends.items() if at):
            yield f"{prefix.removesuffix('_') or plain} {said}"
