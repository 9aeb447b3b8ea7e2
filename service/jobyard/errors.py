"""Errors that jobyard raises. Each message says what to do next, and none holds a secret."""

from uuid import UUID


class JobyardError(Exception):
    """The base of every error below."""


class InvalidInput(JobyardError, ValueError):
    """A name, option, argument or setting was refused. Nothing was sent to the database."""


class NotFound(JobyardError, LookupError):
    """No job, group or schedule has that id or name."""


class WrongState(JobyardError):
    """The action does not apply to the job, group or schedule as it stands. Nothing was changed."""


class CallbackRan(WrongState):
    """A retry was refused, because the step's failure has been acted on: by `on_failure`, or by the job that joined it.

    Pass `despite_callback=True` to retry it all the same. What was done about the failure is not undone.
    """

    def __init__(self, warning: str, remedy: str) -> None:
        super().__init__(warning, remedy)
        self.warning = warning
        """It names the callback or the job."""

    def __str__(self) -> str:
        return " ".join(self.args)


class DatabaseError(JobyardError):
    """PostgreSQL refused a statement."""

    sqlstate: str | None = None
    """PostgreSQL's code for the refusal, if it is known."""


class DatabaseUnavailable(DatabaseError, ConnectionError):
    """PostgreSQL cannot be reached, takes no writes or did not answer in time.

    A write that was already on its way may have been committed.
    """


class SchemaMismatch(DatabaseError):
    """jobyard's schema is missing, has not been migrated for this release, or is too new for it."""


class DuplicateJob(JobyardError):
    """A job or workflow with `on_conflict="reject"` met another. Nothing was enqueued; the transaction is usable."""

    def __init__(self, existing_id: UUID, kind: str = "Job") -> None:
        super().__init__(existing_id, kind)
        self.existing_id = existing_id

    def __str__(self) -> str:
        return (
            f"{self.args[1]} {self.existing_id} has the same unique key, so nothing was enqueued. "
            "Wait for it, cancel it, or choose another on_conflict."
        )


class JobFailed(JobyardError):
    """The job or workflow whose result was wanted failed for good, expired or was cancelled."""


class ResultTimeout(JobyardError, TimeoutError):
    """The job, workflow or erasure did not finish in the time given. It is not affected."""


class ResultMismatch(JobyardError, ValueError):
    """The job or workflow has completed, but its result is not of the type that was asked for."""


class ChildDied(JobyardError):
    """The process of a handler with `process=True` ended in the middle of an attempt. Retry policies can name it."""

    def __init__(self, message: str, *, final: bool = False) -> None:
        super().__init__(message)
        self.final = final
        """Whether the job has `restart_after_crash=False`, and so is not to run again."""


class WorkNotRun(JobyardError):
    """A handler returned work, such as a generator, or did not wait for a checkpoint. It is not retried."""


class CheckpointRefused(JobyardError):
    """A checkpoint's result cannot be stored, or its job is at the limit. The job becomes a dead letter at once."""


class LeaseLost(JobyardError):
    """The attempt has lost its claim on the job, which another worker may be running. Let it end the handler."""
