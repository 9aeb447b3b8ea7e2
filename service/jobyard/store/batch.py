"""Batches: jobs and workflows, checked and laid out for one statement."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Container, Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, ExitStack, contextmanager
from typing import Generic, TypeAlias, cast
from uuid import UUID

import msgspec
from msgspec.structs import replace

from jobyard.errors import DuplicateJob, InvalidInput, JobyardError
from jobyard.info import Enqueued
from jobyard.job import Call, Job
from jobyard.store.connect.database import Row
from jobyard.store.new_job import NewJob, describe, new_ids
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


class NewWorkflow(msgspec.Struct):
    id: UUID
    name: str | None
    steps: list[NewStep]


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
                flow = NewWorkflow(next(self._ids), item.name, [])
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

    def parameters(self) -> tuple[str, str | None]:
        """The two arguments of `enqueue_jobs`."""
        workflows = msgspec.json.encode(self.workflows).decode() if self.workflows else None
        return msgspec.json.encode(self.jobs).decode(), workflows

    def results(self, conflicts: Sequence[Row]) -> list[Enqueued]:
        """One for each item, from the rows that `enqueue_jobs` returned."""
        met = {}
        for place, existing, outcome in conflicts:
            if outcome == "rejected":
                job = self.jobs[place - 1]
                process_metrics.enqueues.get(job.queue, job.type).deduplicated += 1
                raise DuplicateJob(UUID(existing))
            met[place - 1] = Enqueued(UUID(existing), outcome)
        self.count(met)
        return [
            Enqueued(item) if isinstance(item, UUID) else met.get(item) or Enqueued(cast(UUID, self.jobs[item].id))
            for item in self._items
        ]

    def count(self, met: Container[int]) -> None:
        """Once it has been sent. `met` has the places of the jobs that met another with their unique key."""
        queue = job_type = None
        for place, job in enumerate(self.jobs):
            if job.type != job_type or job.queue != queue:
                queue, job_type = job.queue, job.type
                counts = process_metrics.enqueues.get(queue, job_type)
            if place in met:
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
                    "Use .options(unique=False) there."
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
        self._plain: dict[Job[...], NewJob] = {}
        """For calls with no options of their own, which differ from one another only in their arguments."""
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

    @contextmanager
    def sending(self, middleware: Sequence[EnqueueMiddleware] = ()) -> Iterator[None]:
        """Wraps the statement in the middleware and the span, and fills `jobs` on the way in."""
        with ExitStack() as stack:
            count = len(self.calls)
            for layer in middleware:
                stack.enter_context(layer(self.calls))
            if len(self.calls) != count:
                raise InvalidInput("Enqueue middleware may replace calls, but not add or remove any.")
            self.describe()
            if self.jobs:
                stack.enter_context(tracing.enqueue_span(self.jobs))
            yield
            return
        raise JobyardError("Enqueue middleware swallowed an error, so the jobs were not enqueued. Let it propagate.")

    def _new_job(self, leaf: Call) -> NewJob:
        if isinstance(leaf, Call) and not leaf.overrides and (alike := self._plain.get(leaf.job)):
            return replace(alike, args=msgspec.Raw(leaf.encoded_args), id=next(self._ids))
        job = describe(leaf)
        if not (leaf.overrides or job.on_conflict):
            self._plain[leaf.job] = replace(job)
        job.id = next(self._ids)
        return job
