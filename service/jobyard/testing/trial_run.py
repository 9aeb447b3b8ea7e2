"""A trial's stand-ins for a claimed job and for the worker's attempt at it."""

import asyncio
import inspect
from collections.abc import Callable, Coroutine, Mapping
from contextlib import nullcontext
from datetime import UTC, datetime
from typing import Any, Protocol, TypeVar

import msgspec

from jobyard.info import Progress
from jobyard.job import Call
from jobyard.retry import DEFAULT
from jobyard.security import job_secrets
from jobyard.security.masking import Masker
from jobyard.store.new_job import describe, new_ids
from jobyard.testing.checkpoints import Memory
from jobyard.testing.replay_check import Course, Observed
from jobyard.values import checks, storable
from jobyard.values.checkpoints import Entry
from jobyard.values.enqueueable import Enqueueable
from jobyard.worker import Worker
from jobyard.worker.base_attempt import at_once_if_sync
from jobyard.worker.checkpoints.caller import Caller, Ending
from jobyard.worker.checkpoints.replay import Replay
from jobyard.worker.follow_ups import checked_follow_up
from jobyard.worker.handler import Handler
from jobyard.worker.layers import Layers
from jobyard.workflow import Step, with_calls

T = TypeVar("T")


class Record(Protocol):
    """Where a run writes what the handler does."""

    result: Any
    follow_ups: list[Step]
    progress: list[Progress]
    saved: Any
    done_items: list[Any]
    completed_in: object


class TrialJob:
    """What is the same in every run."""

    def __init__(self, call: Call, worker: Worker | None, attempt: int) -> None:
        job = describe(call)
        inherited = (worker.program.handlers[call.type] if worker else Handler(call.job, DEFAULT)).retry
        self.max_attempts = call.overrides.get("retry", inherited).over(inherited).max_attempts or 1
        self.call, self.queue = call, job.queue
        self.row: Mapping[str, Any] = {
            "id": next(new_ids()),
            "type": job.type,
            "args": call.encoded_args,
            "group_key": job.group_key,
            "tags": job.tags,
            "tenant": job.tenant,
            "attempt": checks.integer(attempt, "attempt", 1, self.max_attempts),
            "run_at": job.run_at or datetime.now(UTC),
            "schedule": None,
            "workflow_id": None,
            "meta": as_json(job.meta or {}, "meta"),
            "options": as_json(job.options or {}, "options"),
        }
        self.masker = Masker()
        job_secrets.learn(self.masker, {**self.row, "args": call.encoded_args}, call.job.arguments.secret_paths)


class TrialRun:
    """One run of the handler. It stands where the worker does, behind the context, and writes to a record."""

    task: "asyncio.Task[object] | None" = None
    deps: Any = None
    returned_value: Any = None
    to_wait_for: "list[Coroutine[Any, Any, Any]] | tuple[()]" = ()
    replay: Observed | None = None
    has_run = True

    def __init__(
        self, record: Record, job: TrialJob, memory: Memory, course: Course | None, loop: asyncio.AbstractEventLoop
    ) -> None:
        self.record, self.requests, self.course, self.loop = record, memory, course, loop
        self.row, self.queue, self.max_attempts = job.row, job.queue, job.max_attempts
        self.arguments, self.masker = job.call.job.arguments, job.masker
        self.saved_at_start = self.saved
        self._call = job.call
        self._hooks: list[Callable[[], object]] = []
        self._stopped = False

    async def call_async(self, layers: Layers) -> Ending:
        function: Callable[..., Any] = self._call.job.handler

        async def handler(*args: Any, **kwargs: Any) -> object:
            with self.course.observed() if self.course else nullcontext():
                return await function(*args, **kwargs)

        async def caught() -> Ending:
            try:
                return await layers.around_async(self, handler, self._call.args), None
            except BaseException as error:
                return None, error

        self.task = asyncio.create_task(caught())
        try:
            return await self.task
        finally:
            await self._close()

    def call_sync(self, layers: Layers) -> Ending:
        def handler(*args: Any, **kwargs: Any) -> object:
            with self.course.observed() if self.course else nullcontext():
                return self._call.job.handler(*args, **kwargs)

        try:
            return layers.around_sync(self, handler, self._call.args, self.loop), None
        except BaseException as error:
            return None, error
        finally:
            if self.replay:
                asyncio.run_coroutine_threadsafe(self._close(), self.loop).result()

    async def _close(self) -> None:
        if self.replay:
            await self.replay.inner.close(self.notice_stop)
            self.replay.inner.teach(self.masker)

    @property
    def saved(self) -> str:
        return as_json(self.record.saved, "saved")

    @saved.setter
    def saved(self, state: str) -> None:
        self.record.saved = msgspec.json.decode(state)

    async def parent_results(self) -> str:
        return (await self.requests.parent_results())[0]

    @property
    def handler_task(self) -> "asyncio.Task[object] | None":
        return self.task

    def checkpoints(self) -> Observed:
        self.replay = self.replay or Observed(Replay(self), self.requests, self.course)
        return self.replay

    async def call_blocking(self, function: Callable[[], object]) -> Ending:
        return await asyncio.to_thread(function), None

    async def keep_in(self, conn: object, after: int, run: Entry) -> None:
        """No replay gets here, because it is given no connection."""

    def stop(self) -> None:
        self._stopped = True
        self._call_hooks()
        if (task := self.task) and not task.done():
            self.loop.call_soon_threadsafe(task.cancel)

    def notice_stop(self) -> bool:
        return self._stopped

    def note_return(self) -> None:
        self.task = None

    def note_error(self, error: BaseException) -> None:
        """The test gets the error whole, with its traceback."""

    def on_stop(self, hook: Callable[[], object]) -> None:
        self._hooks.append(hook)
        self._call_hooks()

    def mark_done(self, items: list[bytes]) -> None:
        self.record.done_items.extend(map(msgspec.json.decode, items))

    def report(self, progress: str) -> None:
        self.record.progress.append(msgspec.json.decode(progress, type=Progress))

    def follow_up(self, item: Enqueueable) -> None:
        self.record.follow_ups.append(with_tenant(checked_follow_up(item), self.row["tenant"]))

    def wait(self, coroutine: Coroutine[Any, Any, T]) -> T:
        return Caller().wait(self.loop, coroutine)

    def complete_in(self, conn: object, result: str | None) -> Coroutine[Any, Any, None]:
        return at_once_if_sync(conn, self._complete_in(conn, result))

    async def _complete_in(self, conn: object, result: str | None) -> None:
        self.record.completed_in, self.record.result = conn, msgspec.json.decode(result or "null")

    def _call_hooks(self) -> None:
        while self._stopped and self._hooks:
            if inspect.iscoroutine(work := self._hooks.pop(0)()):
                asyncio.run_coroutine_threadsafe(work, self.loop)


def with_tenant(step: Step, tenant: str | None) -> Step:
    """As it would be stored by a job of this tenant."""
    if tenant is None:
        return step
    return with_calls(step, lambda call: call if "tenant" in call.effective_options else call.options(tenant=tenant))


def as_json(value: object, what: str) -> str:
    return storable.to_json(storable.to_plain(value, what), what).decode()
