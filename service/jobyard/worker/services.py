"""Services that the worker gives to running handlers, and the completions that are not batched."""

import asyncio
import itertools
import logging
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from time import monotonic

from jobyard.errors import DatabaseError, DatabaseUnavailable, InvalidInput, JobyardError
from jobyard.store import claims, outcomes
from jobyard.store.batch import Batch, EnqueueMiddleware
from jobyard.store.checkpoints import Fence
from jobyard.store.connect import user_transaction
from jobyard.store.connect.database import Database, Pool
from jobyard.store.enqueue import deadline_for
from jobyard.telemetry.announcer import Announcer
from jobyard.worker.attempt import Attempt
from jobyard.worker.base_attempt import Runtime
from jobyard.worker.checkpoints.writer import CheckpointWriter
from jobyard.worker.follow_ups import refuse_rejection
from jobyard.worker.handler_pool import RETRY_AFTER, HandlerPool
from jobyard.worker.logs.writer import LogWriter
from jobyard.worker.reporter import Reporter
from jobyard.worker.requests import WorkerRequests

log = logging.getLogger("jobyard")

_MOST_REFUSALS = 3


class CompletionRefused(JobyardError):
    """The work is done, so the job must become a dead letter, and not run again."""


class Services:
    def __init__(
        self, database: Database, announcer: Announcer, middleware: Sequence[EnqueueMiddleware], lost_after: float
    ) -> None:
        self.runtime = Runtime(asyncio.get_running_loop(), announcer)
        self._schema = database.schema
        self._pool = HandlerPool(database)
        self.reporter = Reporter(self._pool.pool)
        self.log_writer: LogWriter | None = None
        self._middleware = middleware
        self._lease_ms = min(int(lost_after * 1000), 2**31 - 1)
        self._writer = CheckpointWriter(self._pool)
        self.stopping = False

    def close(self) -> None:
        self.runtime.threads.close()
        self._pool.close()
        if self.log_writer:
            self.log_writer.close()

    def requests_of(self, attempt: Attempt) -> WorkerRequests:
        return WorkerRequests(attempt, self._pool, self._writer, self._middleware)

    def fence_of(self, attempt: Attempt) -> Fence:
        return Fence(self._schema, attempt.lease.worker_id, attempt.claim, self._lease_ms)

    def report(self, attempt: Attempt, progress: str) -> None:
        self.reporter.report(attempt.lease, attempt.claim, progress)

    async def may_restart(self, attempt: Attempt) -> bool:
        return await self._pool.run(claims.may_restart, attempt.lease.worker_id, attempt.claim)

    async def complete_in(self, attempt: Attempt, conn: object, result: str | None) -> None:
        await require_transaction(conn)
        with self.own_completion(attempt, result) as completion:
            accepted = await outcomes.complete_within(conn, self._schema, completion)
        self.note_own_completion(attempt, accepted=accepted)

    @contextmanager
    def own_completion(self, attempt: Attempt, result: str | None) -> Iterator[str]:
        """Gives what `complete_within` takes, and stays open while that is sent."""
        with self._completion(attempt, result, monotonic() - attempt.started) as (completion, batch):
            # Set first: if the reply is lost, the completion may still be in the transaction.
            attempt.completes_itself = True
            yield completion
            batch.count({})

    def note_own_completion(self, attempt: Attempt, *, accepted: bool) -> None:
        if not accepted:
            attempt.completes_itself = False
            raise attempt.lease_lost()
        attempt.follow_ups_sent = len(attempt.follow_ups)

    async def check_own_completion(self, attempt: Attempt, error: BaseException | None) -> BaseException | None:
        """After `complete_in`: mark the attempt written if the transaction committed, else say what went wrong."""
        if await self._pool.run(claims.still_claimed, attempt.lease.worker_id, attempt.claim):
            return error or JobyardError("The transaction in which complete_in was called did not commit.")
        if await self._pool.run(outcomes.was_taken_back, attempt.lease.worker_id, attempt.row):
            return error or attempt.lease_lost()
        attempt.written = True
        if error is not None:
            log.warning("Job %s raised %s after its transaction had completed it.", attempt, type(error).__name__)
        if len(attempt.follow_ups) > attempt.follow_ups_sent:
            log.error("Job %s asked for follow-ups after complete_in. Those were not enqueued.", attempt)
        return None

    async def complete_with_follow_ups(self, attempt: Attempt) -> None:
        """A statement of its own, because a unique follow-up may have to wait for a producer's transaction.

        A worker that is stopping cannot wait, or the handler would run again. It leaves them in the database.
        """
        tries = 0

        async def write(pool: Pool) -> bool:
            nonlocal tries
            tries += 1
            deadline = deadline_for(batch, len(completion))
            deferring = False
            while (accepted := await outcomes.try_to_complete(pool, completion, deadline, deferring=deferring)) is None:
                if deferring or not self.stopping:
                    await asyncio.sleep(RETRY_AFTER)
                if self._pool.closed:
                    return False
                deferring = self.stopping
            return bool(accepted or (tries > 1 and attempt.lease.good_until))  # An earlier try had landed.

        with self._completion(attempt, attempt.result, attempt.duration) as (completion, batch):
            for refusals in itertools.count(1):
                try:
                    attempt.written = await self._pool.run(write)
                    break
                except DatabaseUnavailable:
                    raise
                except DatabaseError as error:
                    if refusals == _MOST_REFUSALS:
                        raise CompletionRefused(
                            f"The handler completed, but the database refused its follow-ups. {error}"
                        ) from error
                await asyncio.sleep(RETRY_AFTER)
            if attempt.written:
                batch.count({})
                attempt.handler.secrets += attempt.undeclared_in(attempt.result)

    def completion_of(self, attempt: Attempt) -> str:
        """What `try_to_complete` takes, for another process to send."""
        with self._completion(attempt, attempt.result, attempt.duration) as (completion, _):
            return completion

    @contextmanager
    def _completion(self, attempt: Attempt, result: str | None, duration: float) -> Iterator[tuple[str, Batch]]:
        batch, job = Batch(attempt.follow_ups, following=attempt.row), attempt.handler.job
        paths = attempt.undeclared_in(result)
        with batch.sending(self._middleware if batch else ()):
            refuse_rejection(batch)
            completion = outcomes.Completion(
                worker_id=attempt.lease.worker_id,
                claim=attempt.claim,
                started=attempt.started - attempt.claimed_at,
                duration=duration,
                result=result and str(result),
                trace_id=attempt.trace_id,
                note=attempt.note,
                jobs=batch.jobs,
                workflows=batch.workflows or None,
                lease_ms=self._lease_ms,
                secrets=dict.fromkeys((job.name, *job.aliases), paths) if paths else None,
            )
            yield completion.to_json(), batch


async def require_transaction(conn: object) -> None:
    if not await user_transaction.in_transaction(conn):
        raise InvalidInput("complete_in needs an open transaction. Call it inside the one that holds your writes.")
