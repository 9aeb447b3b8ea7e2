"""Background jobs for Python on PostgreSQL."""

from jobyard.checkpoint_info import CheckpointInfo, Sent
from jobyard.client import Client
from jobyard.collecting import Collected, collect
from jobyard.context import Context
from jobyard.errors import (
    CallbackRan,
    CheckpointRefused,
    ChildDied,
    DatabaseError,
    DatabaseUnavailable,
    DuplicateJob,
    InvalidInput,
    JobFailed,
    JobyardError,
    LeaseLost,
    NotFound,
    ResultMismatch,
    ResultTimeout,
    SchemaMismatch,
    WorkNotRun,
    WrongState,
)
from jobyard.events import Event
from jobyard.info import (
    Attempt,
    AttemptLog,
    Enqueued,
    Failure,
    JobInfo,
    LogLine,
    Progress,
    State,
    StepInfo,
    StepState,
    WorkflowInfo,
)
from jobyard.job import Call, Job, job
from jobyard.limit import Limit
from jobyard.listing import Filter, Page, QueueSummary, StepDetail
from jobyard.migration import migrate, migrate_sync
from jobyard.options import Options
from jobyard.retry import Retry
from jobyard.schedule import Schedule, ScheduleInfo, cron, custom, every
from jobyard.steering import Discard, Snooze
from jobyard.sync_client import SyncClient
from jobyard.unique import Unique
from jobyard.values.secret_paths import Secret
from jobyard.worker import Worker
from jobyard.workflow import Workflow, WorkflowOptions, batch, chain, parallel

__all__ = [
    "Attempt",
    "AttemptLog",
    "Call",
    "CallbackRan",
    "CheckpointInfo",
    "CheckpointRefused",
    "ChildDied",
    "Client",
    "Collected",
    "Context",
    "DatabaseError",
    "DatabaseUnavailable",
    "Discard",
    "DuplicateJob",
    "Enqueued",
    "Event",
    "Failure",
    "Filter",
    "InvalidInput",
    "Job",
    "JobFailed",
    "JobInfo",
    "JobyardError",
    "LeaseLost",
    "Limit",
    "LogLine",
    "NotFound",
    "Options",
    "Page",
    "Progress",
    "QueueSummary",
    "ResultMismatch",
    "ResultTimeout",
    "Retry",
    "Schedule",
    "ScheduleInfo",
    "SchemaMismatch",
    "Secret",
    "Sent",
    "Snooze",
    "State",
    "StepDetail",
    "StepInfo",
    "StepState",
    "SyncClient",
    "Unique",
    "WorkNotRun",
    "Worker",
    "Workflow",
    "WorkflowInfo",
    "WorkflowOptions",
    "WrongState",
    "batch",
    "chain",
    "collect",
    "cron",
    "custom",
    "every",
    "job",
    "migrate",
    "migrate_sync",
    "parallel",
]
