"""Workflows: the list, one workflow's graph, and what a step waits for."""

from collections import Counter, defaultdict
from dataclasses import dataclass, field
from datetime import datetime
from uuid import UUID

import msgspec
from sqlalchemy import func, select

from jobyard.errors import NotFound
from jobyard.operations.jobs import JobSummary
from jobyard.operations.reading import DEADLINE, LAST_ID, PAGE_SIZE, Listing, among, fetch, in_state
from jobyard.operations.wording import count
from jobyard.store.connect.database import Pool, Row
from jobyard.store.schema.tables import live_job
from jobyard.store.workflows import find_blocking_step, find_earlier_run
from jobyard.values import checks

STATES = ("running", "failed", "completed", "cancelled")
STEP_STATES = ("failed", "running", "waiting", "completed", "cancelled", "skipped")
MOST_DRAWN = 150
COUNTED_IN_LISTS = 300
_MOST_NAMED = 3
_WIDEST = 6
_LONGEST = 8
_LAST_STEP = 2**31 - 1

_WORKFLOWS = """
    SELECT w.id, w.name, w.state, w.created_at, w.finished_at, w.joined_by, w.schedule,
           root.kind, root.last_step + 1 AS size,
           (SELECT type FROM jobyard.workflow_step WHERE workflow_id = w.id AND job_id IS NOT NULL
            ORDER BY step LIMIT 1) AS first_type,
           (SELECT json_object_agg(state, jobs) FROM (
                SELECT state, count(*) AS jobs FROM jobyard.workflow_step
                WHERE root.last_step < $1 AND workflow_id = w.id AND job_id IS NOT NULL GROUP BY state) counted) AS jobs
    FROM (SELECT id, name, state, created_at, finished_at, joined_by, schedule FROM jobyard.workflow
          WHERE {condition} ORDER BY id DESC LIMIT $2) w,
         LATERAL (SELECT kind, last_step FROM jobyard.workflow_step WHERE workflow_id = w.id AND step = 0 LIMIT 1) root
    ORDER BY w.id DESC"""
_COLUMNS = "step, last_step, parent, kind, callback, state, job_id, type, queue"
# For each parent and state: how many children, and the first few. Of those that completed, the last few.
_CHILDREN = f"""
    SELECT {_COLUMNS}, counted.siblings FROM unnest($2::integer[]) p, unnest($3::text[]) wanted, LATERAL (
        SELECT count(*) AS siblings FROM jobyard.workflow_step WHERE workflow_id = $1 AND parent = p AND state = wanted
    ) counted, LATERAL (
        (SELECT {_COLUMNS} FROM jobyard.workflow_step
         WHERE wanted <> 'completed' AND workflow_id = $1 AND parent = p AND state = wanted ORDER BY step LIMIT $4)
        UNION ALL
        (SELECT {_COLUMNS} FROM jobyard.workflow_step
         WHERE wanted = 'completed' AND workflow_id = $1 AND parent = p AND state = wanted ORDER BY step DESC LIMIT $4)
    ) s WHERE counted.siblings > 0"""


@dataclass(frozen=True)
class WorkflowSummary:
    id: UUID
    name: str | None
    state: str
    kind: str
    """That of its outermost step."""
    first_type: str | None
    size: int
    """How many steps it has, those that hold others included."""
    jobs: dict[str, int] | None
    """By the state of their steps. None in a list, if it has more than `COUNTED_IN_LISTS` steps."""
    created_at: datetime
    finished_at: datetime | None
    joined_by: UUID | None
    """The job that started it with `Context.join`."""
    schedule: str | None
    """The schedule of which it is a run."""

    @property
    def title(self) -> str:
        return self.name or (f"{self.kind} from {self.first_type}" if self.first_type else f"empty {self.kind}")


@dataclass
class Step:
    step: int
    last_step: int
    parent: int | None
    kind: str
    callback: str | None
    state: str
    job_id: UUID | None
    type: str | None
    queue: str | None
    job: JobSummary | None = None
    """If it has been released, and has not finished or is a dead letter."""
    children: list["Step"] = field(default_factory=list)
    """Those that are drawn."""
    folded: dict[str, int] = field(default_factory=dict)
    """How many more children it has, by state."""


@dataclass(frozen=True)
class BlockingStep:
    step: int
    job_id: UUID
    type: str
    failed: bool
    """It is a dead letter, and nothing but a retry will release the step that waits."""
    others: int


async def list_workflows(
    pool: Pool, *, state: str | None = None, name: str | None = None, after: str | None = None, limit: int = PAGE_SIZE
) -> Listing[WorkflowSummary]:
    """Newest first. `name` is any part of theirs, in any letter case."""
    wanted = f"state = '{checks.choice(state.strip().lower(), 'The state', STATES)}' AND " if state else ""
    start = checks.job_id(after) if after else LAST_ID
    named = [checks.key(name.strip(), "The name")] if name and name.strip() else []
    sql = _WORKFLOWS.format(condition=f"{wanted}id < $3{' AND strpos(lower(name), lower($4)) > 0' if named else ''}")
    rows = await pool.fetch(sql, COUNTED_IN_LISTS, limit + 1, start, *named, deadline=DEADLINE)
    return Listing.of([_summary(row) for row in rows], limit, lambda workflow: workflow.id)


async def get_workflow(pool: Pool, workflow_id: UUID | str) -> WorkflowSummary:
    wanted = checks.job_id(workflow_id)
    for row in await pool.fetch(_WORKFLOWS.format(condition="id = $3"), _LAST_STEP, 1, wanted, deadline=DEADLINE):
        return _summary(row)
    raise NotFound(f"There is no workflow {wanted}. It may be past retention.")


async def graph(pool: Pool, workflow_id: UUID, root: int = 0) -> Step:
    """A step and about `MOST_DRAWN` of those inside it. What failed or is running is the last to be folded away."""
    top = await get_step(pool, workflow_id, root)
    drawn, level = [top], [top]
    while parents := {step.step: step for step in level if step.kind != "job"}:
        found: dict[int, list[Row]] = defaultdict(list)
        for row in await pool.fetch(_CHILDREN, workflow_id, list(parents), STEP_STATES, _LONGEST, deadline=DEADLINE):
            found[row["parent"]].append(row)
        level = []
        for parent in sorted(parents.values(), key=_urgency):
            rows = found[parent.step]
            parent.children = _chosen(parent, [_step(row) for row in rows]) if len(drawn) < MOST_DRAWN else []
            everyone = Counter({row["state"]: row["siblings"] for row in rows})
            parent.folded = dict(everyone - Counter(child.state for child in parent.children))
            level += parent.children
            drawn += parent.children
    await _add_jobs(pool, drawn)
    return top


async def get_step(pool: Pool, workflow_id: UUID, step: int) -> Step:
    sql = f"SELECT {_COLUMNS} FROM jobyard.workflow_step WHERE workflow_id = $1 AND step = $2"
    for row in await pool.fetch(sql, workflow_id, checks.integer(step, "The step", 0, _LAST_STEP), deadline=DEADLINE):
        return _step(row)
    raise NotFound(f"Workflow {workflow_id} has no step {step}.")


async def children(
    pool: Pool, workflow_id: UUID, parent: int, state: str, *, after: int = 0, limit: int = PAGE_SIZE
) -> Listing[Step]:
    """What a graph has folded, in order."""
    rows = await pool.fetch(
        f"SELECT {_COLUMNS} FROM jobyard.workflow_step"
        " WHERE workflow_id = $1 AND parent = $2 AND state = $3 AND step > $4 ORDER BY step LIMIT $5",
        *(workflow_id, parent, checks.choice(state.strip().lower(), "The state", STEP_STATES), after, limit + 1),
        deadline=DEADLINE,
    )
    listing = Listing.of([_step(row) for row in rows], limit, lambda step: step.step)
    await _add_jobs(pool, listing.items)
    return listing


async def job_steps(pool: Pool, workflow_id: UUID, states: tuple[str, ...], *, after: int, limit: int) -> Listing[Step]:
    """The steps that are jobs, at any depth, in order."""
    rows = await pool.fetch(
        f"SELECT {_COLUMNS} FROM jobyard.workflow_step"
        " WHERE workflow_id = $1 AND job_id IS NOT NULL AND state = ANY ($2) AND step > $3 ORDER BY step LIMIT $4",
        *(workflow_id, states, after, limit + 1),
    )
    return Listing.of([_step(row) for row in rows], limit, lambda step: step.step)


async def failed_steps(pool: Pool, workflow_id: UUID) -> list[Step]:
    """The first few whose jobs are dead letters, wherever they are in the graph."""
    steps = (await job_steps(pool, workflow_id, ("failed",), after=-1, limit=_MOST_NAMED)).items
    await _add_jobs(pool, steps)
    return [step for step in steps if step.job and step.job.dead_letter]


async def still_running(pool: Pool, workflow_id: UUID | str) -> str:
    """What to add to the news that a workflow is cancelled."""
    # By the jobs, because the steps of a wide workflow hear of their end only later.
    active = in_state(live_job, "active"), live_job.c.worker_id.is_not(None)
    [(running,)] = await fetch(
        pool, select(func.count()).where(*active, live_job.c.workflow_id == checks.job_id(workflow_id))
    )
    return f" Told {count(running, 'running job')} to stop, which may still complete." if running else ""


async def blocking_step(pool: Pool, workflow_id: UUID, step: int) -> BlockingStep | None:
    """The job that a step waits for, a failed one if there is any. None if it has only to be released."""
    row = await find_blocking_step(pool, workflow_id, step, deadline=DEADLINE)
    return BlockingStep(**{**row, "job_id": UUID(bytes=row["job_id"].bytes)}) if row else None


async def earlier_run(pool: Pool, workflow_id: UUID) -> UUID | None:
    """The run of its schedule that must end before a workflow starts, if there is one."""
    return await find_earlier_run(pool, workflow_id, deadline=DEADLINE)


def _urgency(step: Step) -> int:
    return STEP_STATES.index(step.state)


def _chosen(parent: Step, steps: list[Step]) -> list[Step]:
    steps.sort(key=lambda step: step.step)
    if parent.kind == "parallel":
        return sorted(sorted(steps, key=_urgency)[:_WIDEST], key=lambda step: step.step)
    # A chain is drawn from a little before the step that it has reached. A batch has too few children to fold.
    reached = sum(step.state == "completed" for step in steps)
    return steps[max(min(reached - 2, len(steps) - _LONGEST), 0) :][:_LONGEST]


async def _add_jobs(pool: Pool, steps: list[Step]) -> None:
    released = {step.job_id: step for step in steps if step.job_id and step.state in ("running", "failed")}
    for row in await fetch(pool, select(*JobSummary.columns(live_job)).where(among(live_job.c.id, list(released)))):
        job = JobSummary.from_row(row)
        released[job.id].job = job


def _step(row: Row) -> Step:
    fields = {name: row[name] for name in _COLUMNS.split(", ")}
    return Step(**{**fields, "job_id": row["job_id"] and UUID(bytes=row["job_id"].bytes)})


def _summary(row: Row) -> WorkflowSummary:
    same = WorkflowSummary.__dataclass_fields__.keys() - {"id", "jobs", "joined_by"}
    jobs = msgspec.json.decode(row["jobs"] or "null")
    ids = {name: row[name] and UUID(bytes=row[name].bytes) for name in ("id", "joined_by")}
    return WorkflowSummary(id=ids["id"], joined_by=ids["joined_by"], jobs=jobs, **{name: row[name] for name in same})
