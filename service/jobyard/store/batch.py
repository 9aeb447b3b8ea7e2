"""Batches: jobs and workflows, checked and laid out for one statement."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Container, Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, ExitStack, contextmanager, nullcontext
from functools import lru_cache
from typing import Generic, TypeAlias, cast
from uuid import UUID

import msgspec
from msgspec.structs import replace

from jobyard.errors import DuplicateJob, InvalidInput, JobyardError
from jobyard.info import Enqueued
from jobyard.job import Call, Job
from jobyard.store.connect.database import Row
from jobyard.store.new_job import NewJob, apply_unique, describe, describe_options, new_ids
from jobyard.telemetry import tracing
from jobyard.telemetry.logs import current_job
from jobyard.telemetry.process import process_metrics
from jobyard.values import checks
from jobyard.values.stored_options import NO_OPTIONS
from jobyard.workflow import Leaf, Step, Tree

EnqueueMiddleware: TypeAlias = Callable[[list[Call]], AbstractContextManager[object]]
"""Entered around an enqueue, with its calls, workflows' steps included. It may replace entries of the list."""

MAX_BYTES = 256 * 1024 * 1024
_ENVELOPE_BYTES = 128
_WORKFLOW_STATES = {"completed": "completed", "cancelled": "cancelled", "discarded": "failed"}


class NewStep(msgspec.Struct, omit_defaults=True, gc=False):
    """Mirrors a row of `workflow_step`."""

    step: int
    last_step: int
    kind: str
    parent: int | None = None
    previous: int | None = None
    callback: str | None = None
    job_id: UUID | None = None
    type: str | None = None
    queue: str | None = None


class NewWorkflow(msgspec.Struct, omit_defaults=True):
    """Mirrors the SQL type `new_workflow`."""

    id: UUID
    name: str | None
    steps: list[NewStep]
    unique_key: str | None = None
    unique_period: float | None = None
    unique_states: list[str] | None = None
    on_conflict: str | None = None


def _new_workflow(new_id: UUID, tree: Tree[Leaf]) -> NewWorkflow:
    flow = NewWorkflow(new_id, tree.name, [])
    if unique := tree.unique:
        flow.unique_key, flow.on_conflict = unique.key, unique.on_conflict
        flow.unique_period = unique.period.total_seconds() if unique.period else None
        # Unlike a dead letter, a failed workflow is unfinished: some of it is done, and a retry does the rest.
        states = unique.states or (*unique.counted_states, "discarded")
        flow.unique_states = sorted({_WORKFLOW_STATES.get(state, "running") for state in states})
    return flow


@lru_cache(maxsize=1024)
def _as_declared(job: Job[...]) -> NewJob:
    """What the calls of a job type have in common, if they have no options of their own but `unique`."""
    return describe_options(Call(job, b"{}", {}))


class BaseBatch(ABC, Generic[Leaf]):
    """Making one, and `describe`, raise `InvalidInput` for anything that the database would refuse."""

    def __init__(self, items: Iterable[Leaf | Tree[Leaf]]) -> None:
        self._leaves: list[Leaf] = []
        self.jobs: list[NewJob] = []
        self.workflows: list[NewWorkflow] = []
        self._ids = new_ids()
        self._size = 0
        self._step_of: dict[int, tuple[NewWorkflow, NewStep]] = {}
        self._items: list[int | UUID] = []
        """For each item, its job's place or its workflow's id."""
        for item in items:
            if isinstance(item, Tree):
                flow = _new_workflow(next(self._ids), item)
                self.workflows.append(flow)
                self._items.append(flow.id)
                self._lay_out(flow, item, None, None)
            else:
                self._items.append(len(self._leaves))
                self._add(item)

    def __bool__(self) -> bool:
        return bool(self._items)

    def describe(self) -> None:
        self.jobs = [self._describe(place, leaf) for place, leaf in enumerate(self._leaves)]

    def sending(self) -> AbstractContextManager[None]:
        """Fills `jobs`, and gives the span to wrap the statement in."""
        self.describe()
        return tracing.enqueue_span(self.jobs) if self.jobs else nullcontext()

    def parameters(self) -> tuple[str, str | None]:
        """The two arguments of `enqueue_jobs`."""
        workflows = msgspec.json.encode(self.workflows).decode() if self.workflows else None
        return msgspec.json.encode(self.jobs).decode(), workflows

    def results(self, conflicts: Sequence[Row]) -> list[Enqueued]:
        """One for each item, from the rows that `enqueue_jobs` returned."""
        met: dict[int | UUID, Enqueued] = {}
        for place, existing, outcome in conflicts:
            if outcome == "rejected" and place < 0:
                raise DuplicateJob(UUID(existing), "Workflow")
            if outcome == "rejected":
                job = self.jobs[place - 1]
                process_metrics.enqueues.get(job.queue, job.type).deduplicated += 1
                raise DuplicateJob(UUID(existing))
            met[place - 1 if place > 0 else self.workflows[-place - 1].id] = Enqueued(UUID(existing), outcome)
        self.count(met)
        return [
            met.get(item) or Enqueued(item if isinstance(item, UUID) else cast(UUID, self.jobs[item].id))
            for item in self._items
        ]

    @property
    def conflict_policies(self) -> set[str]:
        """The `on_conflict` of whatever in it is unique."""
        of_jobs = {job.on_conflict for job in self.jobs if job.on_conflict}
        return of_jobs | {flow.on_conflict for flow in self.workflows if flow.on_conflict}

    def count(self, met: Container[int | UUID | None]) -> None:
        """Once it has been sent. `met` has the duplicates: jobs by their places, and workflows by their ids."""
        queue = job_type = None
        for place, job in enumerate(self.jobs):
            if job.type != job_type or job.queue != queue:
                queue, job_type = job.queue, job.type
                counts = process_metrics.enqueues.get(queue, job_type)
            if place in met or job.workflow_id in met:
                counts.deduplicated += 1
            else:
                counts.enqueued += 1

    def _add(self, leaf: Leaf) -> None:
        self._leaves.append(leaf)
        self._count(len(leaf.encoded_args) if isinstance(leaf, Call) else 0)

    def _count(self, size: int) -> None:
        self._size += size + _ENVELOPE_BYTES
        if self._size > MAX_BYTES:
            raise InvalidInput(
                "These jobs are over the limit of 256 MiB for one enqueue. "
                "Send them in parts, inside one transaction if they must go together."
            )

    def _lay_out(
        self, flow: NewWorkflow, item: Leaf | Tree[Leaf], parent: int | None, previous: int | None
    ) -> int | None:
        """Add a step and everything in it, and return the step whose results the next one reads."""
        number = len(flow.steps)
        step = NewStep(number, number, item.kind if isinstance(item, Tree) else "job", parent, previous)
        flow.steps.append(step)
        self._count(0)
        if not isinstance(item, Tree):
            self._step_of[len(self._leaves)] = flow, step
            self._add(item)
            return number

        source: int | None = number
        if item.kind == "chain":
            source = previous
            for child in item.steps:
                source = self._lay_out(flow, child, number, source)
        elif item.kind == "parallel":
            for child in item.steps:
                self._lay_out(flow, child, number, previous)
        else:
            source = self._lay_out(flow, Tree("parallel", item.steps), number, previous)
            for role, child in item.callbacks:
                first = len(flow.steps)
                self._lay_out(flow, child, number, source)
                flow.steps[first].callback = role
        step.last_step = len(flow.steps) - 1
        return source

    @abstractmethod
    def _new_job(self, leaf: Leaf) -> NewJob:
        """The job as it will be stored, with its id."""

    def _describe(self, place: int, leaf: Leaf) -> NewJob:
        job = self._new_job(leaf)
        if job.meta or job.tags or job.tenant:
            self._count(len(msgspec.json.encode((job.meta, job.tags, job.tenant))))
        if place in self._step_of:
            flow, step = self._step_of[place]
            if job.on_conflict:
                raise InvalidInput(
                    f"{job.type} is unique, but a workflow's step needs a job of its own. "
                    "Use .options(unique=False) there, and give the key to the whole workflow or to the job that joins."
                )
            step.job_id, step.type, step.queue = job.id, job.type, job.queue
            job.workflow_id, job.step, job.waits_for = flow.id, step.step, "workflow"
            if job.delay:
                job.options, job.delay = {**(job.options or NO_OPTIONS), "delay": job.delay}, None
        return job


class Batch(BaseBatch[Call]):
    """A batch of calls, and of workflows of calls."""

    def __init__(self, items: Iterable[Step], *, following: Row | None = None) -> None:
        """`following` is the job whose follow-ups these are."""
        if not isinstance(items, Iterable):
            raise InvalidInput("enqueue_many takes a list or another iterable of calls. For one, use enqueue.")
        super().__init__(items)
        self.calls = self._leaves
        self._parent = following or ((running := current_job.get()) and running.row)
        self._inherited: Sequence[str] = (following and following["tags"]) or ()
        self._tenant: str | None = following["tenant"] if following else None
        # Before the middleware, whose tags are not a call's own.
        self._heirs = [
            place for place, call in enumerate(self.calls if self._inherited else ()) if "tags" not in call.overrides
        ]

    def describe(self) -> None:
        super().describe()
        if self._parent:
            parent_id = UUID(bytes=self._parent["id"].bytes)
            for job in self.jobs:
                job.parent_id = parent_id
        for place in self._heirs:
            job = self.jobs[place]
            job.tags = list(dict.fromkeys((*(job.tags or ()), *self._inherited)))[: checks.MAX_TAGS]
        if self._tenant:
            for call, job in zip(self.calls, self.jobs, strict=True):
                if "tenant" not in call.effective_options:
                    job.tenant = self._tenant

    def sending(self, middleware: Sequence[EnqueueMiddleware] = ()) -> AbstractContextManager[None]:
        """The same, inside the middleware."""
        return self._through(middleware) if middleware else super().sending()

    @contextmanager
    def _through(self, middleware: Sequence[EnqueueMiddleware]) -> Iterator[None]:
        with ExitStack() as stack:
            count = len(self.calls)
            for layer in middleware:
                stack.enter_context(layer(self.calls))
            if len(self.calls) != count:
                raise InvalidInput("Enqueue middleware may replace calls, but not add or remove any.")
            stack.enter_context(super().sending())
            yield
            return
        raise JobyardError("Enqueue middleware swallowed an error, so the jobs were not enqueued. Let it propagate.")

    def _new_job(self, leaf: Call) -> NewJob:
        if not isinstance(leaf, Call) or len(leaf.overrides) > ("unique" in leaf.overrides):
            job = describe(leaf)
            job.id = next(self._ids)
            return job
        job = replace(_as_declared(leaf.job), args=msgspec.Raw(leaf.encoded_args), id=next(self._ids))
        if leaf.overrides or "unique" in leaf.job.declared:
            apply_unique(job, leaf)
        return job
