"""The client's methods for jobs that wait: messages and checkpoints."""

from abc import ABC, abstractmethod
from uuid import UUID

from jobyard.checkpoint_info import Sent
from jobyard.job import Call
from jobyard.store import messages
from jobyard.store.connect import user_transaction
from jobyard.store.connect.database import Pool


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

    @property
    @abstractmethod
    def _pool(self) -> Pool: ...

    @abstractmethod
    def _schema_in_use(self) -> str: ...
