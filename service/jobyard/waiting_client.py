"""The client's methods for jobs that wait: messages and checkpoints."""

from abc import ABC, abstractmethod
from uuid import UUID

from jobyard.checkpoint_info import CheckpointInfo, Sent
from jobyard.job import Call
from jobyard.store import checkpoint_actions, messages
from jobyard.store.audit import Operator
from jobyard.store.connect import user_transaction
from jobyard.store.connect.database import Pool
from jobyard.values import checks


class WaitingMethods(ABC):
    """A part of `Client`."""

    _blocks: bool

    async def send(
        self,
        job: UUID | str | Call,
        name: str,
        data: object = None,
        *,
        idempotency_key: str | None = None,
        conn: object = None,
    ) -> Sent:
        """Send a message to a job, for `Context.receive`. It is kept until the job gets there.

        `job` is an id, or a call with the unique key of an unfinished job. A job takes one message for each
        `idempotency_key`, and ignores the rest. `conn` is as for `enqueue`. Raises `WrongState` if the job has
        finished, and `NotFound` for an unknown id. Neither spoils the caller's transaction.
        """
        message = messages.Message.of(name, data, idempotency_key)
        if conn is None:
            return await messages.send_alone(self._pool, job, message)
        user_transaction.check(conn, sync=self._blocks)
        return await messages.send_within(conn, self._schema_in_use(), job, message)

    async def checkpoints(self, job_id: UUID | str) -> list[CheckpointInfo]:
        """All of a job's checkpoints in order, with their values, which are not masked. Raises `NotFound`."""
        from jobyard.operations.checkpoints import all_checkpoints

        return await all_checkpoints(self._pool, job_id)

    async def wake(self, job_id: UUID | str, *, checkpoint: str | None = None, reason: str | None = None) -> None:
        """End a job's `Context.sleep` now: all that it is in, or the one with this name. Else raises `WrongState`."""
        await checkpoint_actions.wake_job(self._by(reason), job_id, checkpoint)

    async def retry_from(
        self,
        job_id: UUID | str,
        checkpoint: str,
        *,
        drop_messages: bool = False,
        reason: str | None = None,
        despite_callback: bool = False,
    ) -> None:
        """As `retry`, but first forget this checkpoint and every later one, so that their work is done again.

        Nothing that they did is undone. The messages that they took are received again, unless `drop_messages`.
        """
        from jobyard.operations.retry_from import carry_out, plan_retry

        drops = checks.boolean(drop_messages, "drop_messages")
        insists = checks.boolean(despite_callback, "despite_callback")
        plan = await plan_retry(self._pool, job_id, checks.key(checkpoint, "The checkpoint's name"))
        await carry_out(self._by(reason), plan, drop_messages=drops, despite_callback=insists)

    @abstractmethod
    def _by(self, reason: str | None = None) -> Operator: ...

    @property
    @abstractmethod
    def _pool(self) -> Pool: ...

    @abstractmethod
    def _schema_in_use(self) -> str: ...
