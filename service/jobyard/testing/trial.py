"""Test runner for one handler, with no database."""

import asyncio
import inspect
from collections.abc import Callable, Coroutine, Mapping, Sequence
from contextlib import nullcontext
from datetime import UTC, datetime
from typing import Any, Self, TypeVar

import msgspec

from jobyard.concurrency.background import background_loop, run_in_background
from jobyard.errors import InvalidInput
from jobyard.info import Progress
from jobyard.job import Call
from jobyard.retry import DEFAULT
from jobyard.running import Requests
from jobyard.security import job_secrets
from jobyard.security.masking import Masker
from jobyard.store.new_job import describe, new_ids
from jobyard.values import checks, storable
from jobyard.values.checkpoints import Earlier, Entry, Kept
from jobyard.values.enqueueable import Enqueueable
from jobyard.worker import Worker
from jobyard.worker.base_attempt import at_once_if_sync
from jobyard.worker.checkpoints.caller import Caller, Ending
from jobyard.worker.checkpoints.replay import Replay
from jobyard.worker.follow_ups import checked_follow_up
from jobyard.worker.handler import Handler
from jobyard.worker.layers import Layer, Layers
from jobyard.workflow import Step

T = TypeVar("T")


class Trial:
    """One attempt at a call. Arguments, state and results pass through JSON, as they do on a worker.

    Whatever the handler raises, `Snooze` and `Discard` too, comes out of `run`, and the trial still tells
    what happened before that. `worker` lends its middleware, dependencies and retry policy. `deps`, a plain
    value, stands in for its dependencies, and `middleware` goes inside its middleware. Timeouts do not apply.
    """

    def __init__(
        self,
        call: Call,
        *,
        worker: Worker | None = None,
        deps: object = None,
        middleware: Sequence[Layer] = (),
        attempt: int = 1,
        saved: object = None,
        parent_results: Sequence[object] = (),
    ) -> None:
        if worker and call.type not in worker.program.handlers:
            raise InvalidInput(f"That worker does not run {call.type}. Add it to its jobs.")
        lent = worker.program.layers if worker else Layers()
        self.result: Any = None
        """What the handler returned, or gave to `complete_in`, as plain JSON data."""
        self.follow_ups: list[Step] = []
        self.progress: list[Progress] = []
        self.saved: Any = msgspec.json.decode(_json(saved, "saved"))
        """The state that the next attempt would get."""
        self.done_items: list[Any] = []
        """What it gave to `mark_done`."""
        self.completed_in: object = None
        """The connection that it gave to `complete_in`, on which nothing was run."""
        self._call = call
        self._layers = Layers(
            (*lent.middleware, *middleware), lent.deps if deps is None else lambda _: nullcontext(deps)
        )
        self._running = _Running(self, call, worker, attempt, _json(list(parent_results), "parent_results"))

    async def run(self) -> Self:
        """A sync handler runs in a thread."""
        running, handler = self._running, self._call.job.handler
        running.loop = asyncio.get_running_loop()
        if self._call.job.is_async:
            task = running.task = asyncio.create_task(self._layers.around_async(running, handler, self._call.args))
            self._keep(await task)
        else:
            self._keep(await asyncio.to_thread(self._run_plain))
        return self

    def run_sync(self) -> Self:
        """A sync handler runs in this thread, so it sees a Django test's transaction."""
        if self._call.job.is_async:
            return run_in_background(self.run())
        with background_loop() as self._running.loop:
            self._keep(self._run_plain())
        return self

    def cancel(self) -> None:
        """Tell the handler to stop, from any thread: `ctx.cancelled`, its hooks, and a running coroutine's task."""
        self._running.stop()

    def _run_plain(self) -> object:
        return self._layers.around_sync(self._running, self._call.job.handler, self._call.args, self._running.loop)

    def _keep(self, result: object) -> None:
        if self.completed_in is None:
            self.result = msgspec.json.decode(str(storable.result_json(result) or "null"))


class _Requests(Requests):
    """Stands where the database does."""

    def __init__(self, parent_results: str) -> None:
        self._parent_results = parent_results

    async def save(self, state: str) -> None:
        """There is nothing to commit. The trial gets the state when the context sets `saved`."""

    async def parent_results(self) -> tuple[str, str | None]:
        return self._parent_results, None

    async def read_checkpoints(self) -> dict[str, Earlier]:
        return {}

    async def write_checkpoint(self, entry: Entry) -> Kept:
        """A sleep is over at once."""
        if entry.kind == "receive":
            raise InvalidInput("A trial has no messages to receive. Run this job in a Sandbox.")
        return Kept("completed")

    async def start_join(self, name: str, item: Enqueueable) -> Kept:
        raise InvalidInput("A trial runs no other jobs, so it cannot join any. Run this job in a Sandbox.")

    async def act_on(self, waits: Sequence[str], runs: Sequence[Entry]) -> bool:
        return True


class _Running:
    """Stands where the worker does, behind the context, and writes to the trial."""

    loop: asyncio.AbstractEventLoop
    task: "asyncio.Task[object] | None" = None
    deps: Any = None
    returned_value: Any = None
    replay: Replay | None = None
    has_run = False

    def __init__(self, trial: Trial, call: Call, worker: Worker | None, attempt: int, parent_results: str) -> None:
        job = describe(call)
        inherited = (worker.program.handlers[call.type] if worker else Handler(call.job, DEFAULT)).retry
        self.max_attempts = call.overrides.get("retry", inherited).over(inherited).max_attempts or 1
        self.queue, self.arguments = job.queue, call.job.arguments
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
            "meta": _json(job.meta or {}, "meta"),
            "options": _json(job.options or {}, "options"),
        }
        self.masker = Masker()
        job_secrets.learn(self.masker, {**self.row, "args": call.encoded_args}, call.job.arguments.secret_paths)
        self._trial = trial
        self.requests = _Requests(parent_results)
        self._hooks: list[Callable[[], object]] = []
        self._stopped = False

    @property
    def saved(self) -> str:
        return _json(self._trial.saved, "saved")

    @saved.setter
    def saved(self, state: str) -> None:
        self._trial.saved = msgspec.json.decode(state)

    async def parent_results(self) -> str:
        return (await self.requests.parent_results())[0]

    @property
    def handler_task(self) -> "asyncio.Task[object] | None":
        return self.task

    def checkpoints(self) -> Replay:
        self.replay = self.replay or Replay(self)
        return self.replay

    async def call_blocking(self, function: Callable[[], object]) -> Ending:
        return await asyncio.to_thread(function), None

    async def keep_in(self, conn: object, after: int, run: Entry) -> None:
        """Nothing is run on the connection."""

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
        self._trial.done_items.extend(map(msgspec.json.decode, items))

    def report(self, progress: str) -> None:
        self._trial.progress.append(msgspec.json.decode(progress, type=Progress))

    def follow_up(self, item: Enqueueable) -> None:
        self._trial.follow_ups.append(checked_follow_up(item))

    def wait(self, coroutine: Coroutine[Any, Any, T]) -> T:
        return Caller().wait(self.loop, coroutine)

    def complete_in(self, conn: object, result: str | None) -> Coroutine[Any, Any, None]:
        return at_once_if_sync(conn, self._complete_in(conn, result))

    async def _complete_in(self, conn: object, result: str | None) -> None:
        self._trial.completed_in, self._trial.result = conn, msgspec.json.decode(result or "null")

    def _call_hooks(self) -> None:
        while self._stopped and self._hooks:
            if inspect.iscoroutine(work := self._hooks.pop(0)()):
                asyncio.run_coroutine_threadsafe(work, self.loop)


def _json(value: object, what: str) -> str:
    return storable.to_json(storable.to_plain(value, what), what).decode()
