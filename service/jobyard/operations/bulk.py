"""Bulk actions: their questions, progress and reports."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from typing import Literal, TypeAlias
from uuid import UUID

import msgspec
from sqlalchemy import ColumnElement, case, select, true

from jobyard.errors import NotFound
from jobyard.info import STATES
from jobyard.operations.bulk_wording import AWAITED, FATES, HELD_UP, MEANINGS, NOT_ERASED, SKIPS, VERBS
from jobyard.operations.criteria import JobCriteria
from jobyard.operations.jobs import JobSummary, get_summaries
from jobyard.operations.reading import PAGE_SIZE, among, fetch
from jobyard.operations.wording import count, steps_ended
from jobyard.store.connect.database import Pool, Row
from jobyard.store.expressions import CLOCK
from jobyard.store.schema.tables import any_job, bulk
from jobyard.values import checks

Action: TypeAlias = Literal["retry", "run_now", "cancel", "delete", "erase"]

_NEWS_FOR = timedelta(hours=1)
MOST_REMAINING = 10_000


@dataclass(frozen=True)
class Skipped:
    count: int
    ids: list[UUID]
    """The first 20."""


@dataclass(frozen=True)
class CommonCause:
    job: UUID
    count: int


@dataclass(frozen=True)
class Examples:
    """What its question names, as of the count."""

    free_text: bool = False
    """A search that matches parts of values chose its jobs."""
    sample: list[UUID] = field(default_factory=list)
    """Up to 10 of the jobs that it will change."""
    causes: list[CommonCause] = field(default_factory=list)
    cause_count: int = 0
    controlled_keys: list[str] = field(default_factory=list)
    """Limit keys that only an erasure's jobs have, and that have a limit or a pause."""
    workflow_cancelled: list[UUID] = field(default_factory=list)
    callback_ran: list[UUID] = field(default_factory=list)


@dataclass(frozen=True)
class Bulk:
    id: int
    action: Action
    state: Literal["counted", "trial", "running", "done", "stopped", "failed"]
    about: str
    total: int
    makeup: dict[str, int]
    """When it was counted: how many were in each state, were `dead`, were `locks`, or were `steps` of workflows
    or their `results`.
    Also how many it would skip: as `misfits` for the action, or for `workflow_cancelled` or `callback_ran`."""
    examples: Examples
    partial: bool
    """More jobs match than it took."""
    trial_size: int
    trial_ids: list[UUID]
    rate: float | None
    despite_callback: bool
    held_up: bool
    """It waits for a job that another transaction has locked."""
    actor: str | None
    reason: str | None
    stopped_by: str | None
    handled: int
    changed: int
    unstopped: dict[str, list[UUID]]
    """Of the changed, those that a cancel found running and has not stopped: `running`, `completed` or `gone`."""
    skipped: dict[str, Skipped]
    """By the keys of `SKIPS`."""
    remaining: int
    """How many jobs of its tenant or tag there still were when an erasure ended, up to `MOST_REMAINING`."""
    counted_at: datetime
    started_at: datetime | None
    ended_at: datetime | None

    @property
    def under_way(self) -> bool:
        return self.state in ("trial", "running")

    @property
    def noun(self) -> str:
        return "dead letter" if self.action == "delete" or self.makeup["dead"] == self.total > 0 else "job"

    @property
    def eligible(self) -> int:
        """How many it could change, as of the count."""
        return self.total - self.makeup.get("misfits", 0) - self.makeup.get("workflow_cancelled", 0)

    @property
    def behind_callbacks(self) -> int:
        """How many of the eligible it retries only `despite_callback`."""
        return self.makeup.get("callback_ran", 0)

    @property
    def planned(self) -> int:
        return self.eligible - (0 if self.despite_callback else self.behind_callbacks)

    @property
    def done(self) -> int:
        """How many it has changed, without running jobs that have not stopped."""
        return self.changed - sum(map(len, self.unstopped.values()))

    @property
    def standing(self) -> str:
        """Its state, but a cancel is not done while its jobs still run."""
        return "stopping" if self.state == "done" and "running" in self.unstopped else self.state

    @property
    def flawless(self) -> bool:
        return not (self.skipped or self.unstopped or self.remaining)

    @property
    def title(self) -> str:
        jobs = count(self.planned or self.eligible or self.total, self.noun)
        return f"Run {jobs} now" if self.action == "run_now" else f"{VERBS[self.action][0]} {jobs}"

    @property
    def past(self) -> str:
        return VERBS[self.action][1]

    @property
    def states(self) -> dict[str, int]:
        return {state: self.makeup[state] for state in STATES if self.makeup[state]}

    @property
    def meaning(self) -> str:
        if self.action == "retry" and self.makeup["dead"] == self.total:
            return "Each starts again from its first attempt."
        return MEANINGS[self.action]

    @property
    def warnings(self) -> list[str]:
        """What an operator might not expect, to be read before confirming."""
        locks, steps, found = self.makeup["locks"], self.makeup["steps"], []
        if locks and self.action in ("delete", "erase"):
            found.append(
                f"This unlocks {count(locks, 'group')}: the jobs that wait there then run without what failed."
            )
        if steps and self.action in ("delete", "cancel", "erase"):
            found.append(steps_ended(steps))
        if (joining := self.makeup.get("joining")) and self.action == "cancel":
            found.append(
                f"It includes {count(joining, 'job')} waiting for a join. "
                "If such a job is retried, its handler is told that the join has failed."
            )
        if self.action == "erase":
            found += self._also_erased()
        if ended := self.makeup.get("workflow_cancelled"):
            found.append(f"It skips {count(ended, 'step')} whose workflow was cancelled, which cannot run again.")
        if misfits := self.makeup.get("misfits"):
            found.append(f"It skips {count(misfits, 'job')} that it does not apply to.")
        if self.trial_size and (untried := self.examples.cause_count - self.trial_size) > 0:
            found.append(f"The trial has no room for {count(untried, 'rarer cause')}. Their jobs are not released.")
        if self.examples.free_text:
            found.append(
                "This search matches parts of any value, as 42 matches 421. Check the sample. "
                "To match an argument whole, search for name=value."
            )
        if self.action == "retry" and self.makeup["cancelled"]:
            found.append(f"It includes {count(self.makeup['cancelled'], 'job')} that somebody had cancelled.")
        if self.partial:
            found.append("There may be more matches than one action can take. Repeat it for the rest.")
        return found

    def _also_erased(self) -> Iterator[str]:
        if results := self.makeup["results"]:
            yield f"It includes {count(results, 'completed workflow step')}. Later steps get None for such a result."
        if keys := self.examples.controlled_keys:
            named = ", ".join(map(checks.shown, keys[:5])) + (f" and {len(keys) - 5:,} more" if keys[5:] else "")
            yield f"It removes the limit and the pause of {count(len(keys), 'key')} that no other job has: {named}."
        if self.about.startswith("all jobs with tenant"):
            yield "The tenant's limit, weight and pause are removed too."

    @property
    def outcome(self) -> str:
        """What has happened so far, in a sentence or three."""
        rest = self.total - self.handled
        if self.state == "counted":
            return "It has not been confirmed, so nothing was changed."
        if self.state == "failed":
            return f"The trial failed, so the other {rest:,} were left alone." if rest else "The trial failed."
        said = [HELD_UP] if self.held_up and self.under_way else []
        if self.state == "trial":
            tried = min(self.trial_size, self.total)
            return " ".join([*said, f"Trying {tried} first. The rest wait until all of those have completed."])
        if self.done or not self.unstopped:
            said.append(f"{self.past} {count(self.done, self.noun)}{' so far' if self.under_way else ''}.")
        fates = FATES if self.action != "erase" else {"running": AWAITED if self.under_way else NOT_ERASED}
        said += (fates[fate].format(count(len(ids), "running job")) for fate, ids in self.unstopped.items())
        if self.skipped:
            said.append(f"Skipped {'; '.join(f'{s.count:,}: {SKIPS[why]}' for why, s in self.skipped.items())}.")
        if self.state == "stopped":
            said.append(f"{self.stopped_by} stopped it with {rest:,} left.")
        elif self.remaining:
            jobs = count(self.remaining, "job") + (" or more" if self.remaining == MOST_REMAINING else "")
            said.append(f"That leaves {jobs}, which it had not counted. Erase again to take them.")
        return " ".join(said)


async def get_bulk(pool: Pool, bulk_id: int) -> Bulk:
    for found in await _read(pool, bulk.c.id == bulk_id, 1):
        return found
    raise NotFound(f"There is no bulk action {bulk_id}. Reports are kept for a week, and counts for an hour.")


async def list_bulks(pool: Pool, *, limit: int = PAGE_SIZE) -> list[Bulk]:
    """Those that were confirmed: first any under way, then the latest."""
    return await _read(pool, bulk.c.state != "counted", limit)


async def current_bulks(pool: Pool) -> list[Bulk]:
    """Those under way, and the last action of all if it is a trial that failed within the hour."""
    started = bulk.c.started_at
    last = select(bulk.c.id).where(started.is_not(None)).order_by(started.desc()).limit(1).correlate(None)
    news = (bulk.c.state == "failed") & (bulk.c.ended_at > CLOCK - _NEWS_FOR) & bulk.c.id.in_(last)
    return await _read(pool, bulk.c.state.in_(["trial", "running"]) | news, PAGE_SIZE)


async def trial_jobs(pool: Pool, action: Bulk) -> list[JobSummary]:
    """The jobs of its trial, as they stand now."""
    return await get_summaries(pool, action.trial_ids, JobCriteria())


async def unstopped_jobs(pool: Pool, action: Bulk) -> list[JobSummary]:
    """The first 20 of those that a cancel has not stopped."""
    return await get_summaries(
        pool, [job_id for ids in action.unstopped.values() for job_id in ids][:20], JobCriteria()
    )


async def _read(pool: Pool, which: ColumnElement[bool], limit: int) -> list[Bulk]:
    query = select(bulk, *(bulk.c.entry[name].astext.label(name) for name in ("actor", "reason"))).where(which)
    rows = await fetch(pool, query.order_by(bulk.c.ended_at.is_not(None), bulk.c.id.desc()).limit(limit))
    return [
        Bulk(
            **{name: row[name] for name in _COPIED},
            makeup=msgspec.json.decode(row["makeup"]),
            examples=msgspec.json.decode(row["examples"], type=Examples),
            trial_ids=[UUID(bytes=job_id.bytes) for job_id in row["trial_ids"]],
            skipped=_SKIPPED.decode(row["skipped"]) | _SKIPPED.decode(row["withheld"]),
            unstopped=await _unstopped(pool, row),
        )
        for row in rows
    ]


async def _unstopped(pool: Pool, row: Row) -> dict[str, list[UUID]]:
    if not (ids := row["told_ids"]):
        return {}
    if row["action"] == "erase":  # It takes each off the list as it erases it.
        return {"running": [UUID(bytes=each.bytes) for each in ids]}
    job = any_job.c
    # One that was due after the action had ended has stopped, and been retried since.
    completed = (job.state == "completed") & (job.run_at <= row["ended_at"] if row["ended_at"] else true())
    fate = case((job.cancel_requested_at.is_not(None), "running"), (completed, "completed"))
    fates = dict(map(tuple, await fetch(pool, select(job.id, fate).where(among(job.id, ids)))))
    found = {name: [UUID(bytes=each.bytes) for each in ids if fates.get(each, "gone") == name] for name in FATES}
    return {name: jobs for name, jobs in found.items() if jobs}


_SKIPPED = msgspec.json.Decoder(dict[str, Skipped])
_COPIED = Bulk.__dataclass_fields__.keys() - {"makeup", "examples", "trial_ids", "skipped", "unstopped"}
