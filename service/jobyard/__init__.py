"""Background jobs for Python on PostgreSQL."""

from jobyard.client import Client
from jobyard.context import Context, Discard, Snooze
from jobyard.errors import (
    DatabaseError,
    DatabaseUnavailable,
    DuplicateJob,
    InvalidInput,
    JobyardError,
    NotFound,
    SchemaMismatch,
    WrongState,
)
from jobyard.info import Attempt, Enqueued, Failure, JobInfo, State
from jobyard.job import Call, Job, job
from jobyard.options import Options
from jobyard.retry import Retry
from jobyard.schedule import Schedule, ScheduleInfo, cron, custom, every
from jobyard.unique import Unique
from jobyard.worker import Worker

__all__ = [
    "Attempt",
    "Call",
    "Client",
    "Context",
    "DatabaseError",
    "DatabaseUnavailable",
    "Discard",
    "DuplicateJob",
    "Enqueued",
    "Failure",
    "InvalidInput",
    "Job",
    "JobInfo",
    "JobyardError",
    "NotFound",
    "Options",
    "Retry",
    "Schedule",
    "ScheduleInfo",
    "SchemaMismatch",
    "Snooze",
    "State",
    "Unique",
    "Worker",
    "WrongState",
    "cron",
    "custom",
    "every",
    "job",
]
