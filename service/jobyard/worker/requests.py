"""Database requests of a handler's context, as the worker carries them out for itself and its child processes."""

from collections.abc import Sequence

from jobyard.running import Requests
from jobyard.store import checkpoints, claims, joins
from jobyard.store.batch import EnqueueMiddleware
from jobyard.values.checkpoints import Earlier, Entry, Kept
from jobyard.values.enqueueable import Enqueueable
from jobyard.worker.attempt import Attempt
from jobyard.worker.checkpoints.writer import CheckpointWriter
from jobyard.worker.handler_pool import HandlerPool


class WorkerRequests(Requests):
    """One is made for each request, so what must last for the attempt belongs on the attempt."""

    def __init__(
        self, attempt: Attempt, pool: HandlerPool, writer: CheckpointWriter, middleware: Sequence[EnqueueMiddleware]
    ) -> None:
        self._attempt = attempt
        self._pool = pool
        self._writer = writer
        self._middleware = middleware

    async def save(self, state: str) -> None:
        attempt = self._attempt
        if not await self._pool.run(claims.save_state, attempt.lease.worker_id, attempt.claim, state):
            raise attempt.lease_lost()

    async def parent_results(self) -> tuple[str, str | None]:
        row = self._attempt.row
        if row["workflow_id"] is None:
            return "[]", None
        return await self._pool.run(claims.parent_results, row["workflow_id"], row["step"])

    async def read_checkpoints(self) -> dict[str, Earlier]:
        return await self._pool.run(checkpoints.read, self._attempt.row["id"])

    async def write_checkpoint(self, entry: Entry) -> Kept:
        attempt = self._attempt
        if (kept := await self._writer.write(attempt.lease.worker_id, attempt.claim, entry)) is None:
            raise attempt.lease_lost()
        return kept

    async def start_join(self, name: str, item: Enqueueable) -> Kept:
        attempt = self._attempt
        batch = joins.batch_to_join(name, item, attempt.row)
        with batch.sending(self._middleware):
            joined = await self._pool.run(joins.start_join, attempt.lease.worker_id, attempt.claim, name, batch)
        if joined is None:
            raise attempt.lease_lost()
        return Kept(joined.state, joined.value, joined.secrets)

    async def act_on(self, waits: Sequence[str], runs: Sequence[Entry]) -> bool:
        attempt = self._attempt
        acted = await self._pool.run(checkpoints.act_on, attempt.lease.worker_id, attempt.claim, waits, runs)
        if acted is None:
            raise attempt.lease_lost()
        return acted
