"""Test runner for one handler, with no database."""

import asyncio
import copy
from collections.abc import Callable, Iterator, Sequence
from contextlib import nullcontext
from typing import Any, Self

import msgspec

from jobyard.checkpoint_info import WAIT_NAMES, CheckpointInfo
from jobyard.concurrency.background import background_loop, run_in_background
from jobyard.errors import InvalidInput, WrongState
from jobyard.info import JobInfo, Progress
from jobyard.job import Call
from jobyard.steering import Snooze
from jobyard.store.messages import Message
from jobyard.testing.checkpoints import Memory
from jobyard.testing.replay_check import Course, described
from jobyard.testing.trial_run import TrialJob, TrialRun, as_json, with_tenant
from jobyard.values import checks, storable
from jobyard.values.checkpoints import Kept
from jobyard.worker import Worker
from jobyard.worker.checkpoints.caller import Ending
from jobyard.worker.layers import Layer, Layers
from jobyard.worker.outcome import NO_KEY
from jobyard.workflow import Step


class Trial:
    """One job, run in memory. Arguments, state, checkpoints and results pass through JSON, as they do on a worker.

    Whatever the handler raises, `Snooze` and `Discard` too, comes out of `run`, and the trial still tells
    what happened before that. `worker` lends its middleware, dependencies and retry policy. `deps`, a plain
    value, stands in for its dependencies, and `middleware` goes inside its middleware. Timeouts do not apply.

    With `check_replay`, the handler is replayed at each checkpoint, and `run` raises `UnsafeReplay` if it then takes
    another path, has an effect that can be seen, or changes what the function `watch` returns.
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
        check_replay: bool = False,
        watch: Callable[[], object] | None = None,
    ) -> None:
        if worker and call.type not in worker.program.handlers:
            raise InvalidInput(f"That worker does not run {call.type}. Add it to its jobs.")
        if watch is not None and not (check_replay and callable(watch)):
            raise InvalidInput("watch must be a function, such as lambda: mailer.sent, and needs check_replay=True.")
        lent = worker.program.layers if worker else Layers()
        self.result: Any = None
        """What the handler returned, or gave to `complete_in`, as plain JSON data."""
        self.follow_ups: list[Step] = []
        self.progress: list[Progress] = []
        self.saved: Any = msgspec.json.decode(as_json(saved, "saved"))
        """The state that the next attempt would get."""
        self.done_items: list[Any] = []
        """What it gave to `mark_done`."""
        self.completed_in: object = None
        """The connection that it gave to `complete_in`, on which nothing was run."""
        self.waiting_for: list[str] = []
        """The receives and joins that the handler stopped at. It is empty once the handler has ended."""
        self._job = TrialJob(call, worker, attempt)
        self._memory = Memory(as_json(list(parent_results), "parent_results"))
        self._course = Course(frozenset(), watch=watch) if check_replay else None
        self._run: TrialRun | None = None
        self._cancelled = False
        self._layers = Layers(
            (*lent.middleware, *middleware), lent.deps if deps is None else lambda _: nullcontext(deps)
        )

    @classmethod
    def _replaying(cls, job: JobInfo, checkpoints: list[CheckpointInfo], worker: Worker, **options: Any) -> Self:
        """A check of a stored job against its own checkpoints. It calls none of their functions."""
        if job.state != "completed" and job.waits_for not in WAIT_NAMES:
            raise WrongState(f"Job {job.id} is {job.state}. Only a job that has completed or waits can be replayed.")
        if job.type not in worker.program.handlers:
            raise InvalidInput(f"That worker does not run {job.type}. Add it to its jobs.")
        call = Call(worker.program.handlers[job.type].job, msgspec.json.encode(job.args), {})
        trial = cls(call, worker=worker, check_replay=True, **options)
        stored = {"id": job.id, "group_key": job.group, "tags": job.tags, "tenant": job.tenant, "run_at": job.run_at}
        stored |= {"schedule": job.schedule, "workflow_id": job.workflow_id}
        trial._job.row = {**trial._job.row, **stored, "attempt": max(job.attempt, 1), "meta": as_json(job.meta, "meta")}
        trial._job.queue = job.queue
        trial._memory.load(checkpoints)
        return trial

    @property
    def checkpoints(self) -> list[CheckpointInfo]:
        """In order, as `Client.checkpoints` lists them."""
        return self._memory.listed()

    @property
    def joined(self) -> dict[str, Step]:
        """What it gave to `join`, by the checkpoint's name. None of that is run."""
        return {name: with_tenant(step, self._job.row["tenant"]) for name, step in self._memory.joined.items()}

    def send(self, name: str, data: object = None) -> Self:
        """Keep a message for a `receive`. Like the next three, it may come before `run`, or between two of them."""
        self._memory.messages.append(Message.of(name, data, None))
        return self

    def time_out(self, checkpoint: str) -> Self:
        """Let this `receive` time out."""
        self._memory.timeouts.add(checks.key(checkpoint, "A checkpoint's name"))
        return self

    def complete_join(self, checkpoint: str, result: object = None) -> Self:
        """Let this `join` return `result`."""
        given = Message.of(checkpoint, result, None)
        self._memory.join_ends[checkpoint] = Kept("completed", given.data, given.secrets)
        return self

    def fail_join(self, checkpoint: str, message: str = "A joined job has failed.") -> Self:
        """Let this `join` raise `JobFailed`."""
        given = Message.of(checkpoint, {"message": message}, None)
        self._memory.join_ends[checkpoint] = Kept("failed", given.data)
        return self

    async def run(self) -> Self:
        """Run the handler until it ends or must wait. Another call replays it, and goes on. Sleeps take no time.

        A sync handler runs in a thread.
        """
        loop = asyncio.get_running_loop()
        if not self._job.call.job.is_async:
            return await asyncio.to_thread(self._run_plain, loop)
        for run, endings in self._runs(loop):
            endings.append(await run.call_async(self._layers))
            if (task := asyncio.current_task()) and task.cancelling() and run.replay:
                raise asyncio.CancelledError  # It would be taken for the handler's suspension.
        return self

    def run_sync(self) -> Self:
        """A sync handler runs in this thread, so it sees a Django test's transaction."""
        if self._job.call.job.is_async:
            return run_in_background(self.run())
        with background_loop() as loop:
            return self._run_plain(loop)

    def cancel(self) -> None:
        """Tell the handler to stop, from any thread: `ctx.cancelled`, its hooks, and a running coroutine's task."""
        self._cancelled = True
        if self._run:
            self._run.stop()

    def _run_plain(self, loop: asyncio.AbstractEventLoop) -> Self:
        for run, endings in self._runs(loop):
            endings.append(run.call_sync(self._layers))
        return self

    def _runs(self, loop: asyncio.AbstractEventLoop) -> Iterator[tuple[TrialRun, list[Ending]]]:
        """Each run that is needed, with a list to which the caller adds how it ended."""
        endings: list[Ending] = []
        while True:
            course = self._course = self._course and self._course.further()
            yield (live := self._begin(loop, course)), endings
            if error := self._end(live, *endings.pop()):
                raise self._as_on_a_worker(error)
            if course is None or self._cancelled or self.completed_in is not None:
                return
            if self._memory.frozen and (fault := course.strayed_from(self._memory)):
                raise course.unsafe(self._job.call.type, fault, live.masker)

            scratch = copy.copy(self)
            scratch.progress, scratch.done_items, scratch.saved = [], [], msgspec.json.decode(live.saved_at_start)
            self._run = scratch._begin(loop, echo := course.echo())
            yield self._run, endings
            error = scratch._end(self._run, *endings.pop())
            if error and (self._cancelled or not isinstance(error, Exception)):
                raise error
            if found := echo.fault(error):
                raise echo.unsafe(self._job.call.type, found, live.masker) from error
            if not (course.stopped_at and self.waiting_for):
                return

    def _begin(self, loop: asyncio.AbstractEventLoop, course: Course | None) -> TrialRun:
        self.result, self.follow_ups, self.waiting_for, self.completed_in = None, [], [], None
        run = self._run = TrialRun(self, self._job, self._memory, course, loop)
        if self._cancelled:
            run.stop()
        return run

    def _end(self, run: TrialRun, result: object, error: BaseException | None) -> BaseException | None:
        """Returns the error, unless that is how the handler was unwound for a wait."""
        awaited, undecided = run.replay.inner.waits if run.replay else (None, None)
        if awaited is not None and not isinstance(error, Exception):
            self.follow_ups, self.waiting_for = [], awaited
            return None
        if error is not None:
            if not isinstance(error, Snooze):
                self._memory.try_again(undecided or ())
            return error
        if self.completed_in is None:
            self.result = msgspec.json.decode(str(storable.result_json(result) or "null"))
        if run.course:
            run.course.ending = {"result": self.result, "follow_ups": list(map(described, self.follow_ups))}
        return None

    def _as_on_a_worker(self, error: BaseException) -> BaseException:
        if isinstance(error, Snooze) and error.whole_key and not self._job.call.effective_options.get("limit"):
            refusal = InvalidInput(NO_KEY)
            refusal.__cause__ = error
            return refusal
        return error
