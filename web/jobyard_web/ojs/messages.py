"""Request bodies, with the fields of every SDK. Only a bulk action and its filter refuse unknown fields."""

from typing import Annotated, Any, Literal, TypeAlias

from msgspec import Meta, Raw, Struct, field

from jobyard.info import State

# \Z, because $ would let a line end through. The OpenAPI document spells it $.
JobType: TypeAlias = Annotated[str, Meta(pattern=r"^[a-z][a-z0-9_-]*(\.[a-z][a-z0-9_-]*)*\Z", max_length=255)]
QueueName: TypeAlias = Annotated[str, Meta(pattern=r"^[a-z0-9_][a-z0-9_.-]*\Z", max_length=128)]
NewId: TypeAlias = Annotated[
    str, Meta(pattern=r"^[0-9a-f]{8}-[0-9a-f]{4}-7[0-9a-f]{3}-[89ab][0-9a-f]{3}-[0-9a-f]{12}\Z")
]
JobId: TypeAlias = Annotated[str, Meta(extra_json_schema={"format": "uuid"})]
Name: TypeAlias = Annotated[str, Meta(pattern=r"^[^\x00]*\Z", min_length=1, max_length=255)]
Names: TypeAlias = Annotated[list[Name], Meta(max_length=100)]
Count: TypeAlias = Annotated[int, Meta(ge=1, le=1_000_000_000)]
Milliseconds: TypeAlias = Annotated[int, Meta(ge=0, le=3_153_600_000_000)]
Duration: TypeAlias = Annotated[str | float, Meta(description="ISO 8601, `30s`, or seconds.", examples=["PT30S"])]
Time: TypeAlias = Annotated[str, Meta(description="RFC 3339, or `+PT5M`.", examples=["2030-01-01T09:00:00Z"])]
Past: TypeAlias = Annotated[str, Meta(description="RFC 3339, or `2h ago`.", examples=["2020-01-01T09:00:00Z"])]
AnyObject: TypeAlias = Annotated[Raw, Meta(extra_json_schema={"type": ["object", "null"]})]
AnyArray: TypeAlias = Annotated[Raw, Meta(extra_json_schema={"type": "array"})]
_JOB = {"$ref": "#/components/schemas/Envelope"}
Jobs: TypeAlias = Annotated[Raw, Meta(extra_json_schema={"type": "array", "items": _JOB, "maxItems": 10_000})]
OneJob: TypeAlias = Annotated[Raw, Meta(extra_json_schema=_JOB)]


def _absent() -> Any:
    return field(default_factory=Raw)


class Action(Struct, kw_only=True):
    """What an operator's action may say."""

    reason: Annotated[str, Meta(description="Why, for the audit trail.")] | None = None


class RetryPolicy(Struct):
    max_attempts: Annotated[int, Meta(ge=0, le=1_000_000_000)] = 3
    initial_interval: Duration = "PT1S"
    backoff_coefficient: Annotated[float, Meta(ge=1, le=1000)] = 2
    max_interval: Duration | None = None
    jitter: bool = True
    non_retryable_errors: Names = []
    on_exhaustion: Literal["discard", "dead_letter"] = "dead_letter"
    backoff_strategy: Literal["exponential", "linear", "constant", "none", "polynomial"] | None = None
    backoff_type: Literal["exponential", "linear", "constant", "none", "polynomial"] | None = None


class UniquePolicy(Struct):
    keys: list[Literal["type", "queue", "args", "meta"]] | None = None
    key: Names | None = None
    args_keys: Names | None = None
    meta_keys: Names | None = None
    period: Duration | None = None
    states: Annotated[list[State], Meta(min_length=1, max_length=100)] | None = None
    on_conflict: Literal["reject", "ignore", "use_existing", "replace", "replace_except_schedule"] = "reject"


class Rate(Struct):
    limit: Count
    period: Duration = 1.0


class RateLimit(Struct):
    key: str | None = None
    concurrency: Count | None = None
    rate: Rate | Count | None = None
    period: Duration | None = None
    throttle: Rate | None = None
    max_per_second: Count | None = None
    on_limit: Literal["wait", "reschedule", "drop"] = "wait"
    expires_at: Time | None = None
    break_after: Annotated[Count, Meta(description="Failures in a row that open a key's breaker.")] | None = None


class TenantLimit(Action, forbid_unknown_fields=True):
    """A field that was ignored would remove a figure, so here an unknown one is refused."""

    weight: float | None = None
    concurrency: Count | None = None
    rate: Rate | Count | None = None
    period: Duration | None = None


class Options(Struct, kw_only=True):
    queue: QueueName | None = None
    priority: Annotated[int, Meta(ge=-100, le=100)] | None = None
    timeout_ms: Milliseconds | None = None
    timeout: Duration | None = None
    visibility_timeout_ms: Milliseconds | None = None
    visibility_timeout: Duration | None = None
    delay: Duration | None = None
    delay_until: Time | None = None
    scheduled_at: Time | None = None
    expires_at: Time | None = None
    retry: Annotated[dict[str, Any], Meta(extra_json_schema={"$ref": "#/components/schemas/RetryPolicy"})] | None = None
    retry_policy: dict[str, Any] | None = None
    unique: UniquePolicy | None = None
    rate_limit: RateLimit | None = None
    tags: Names | None = None
    metadata: AnyObject = _absent()
    pending: bool | None = None
    callback_type: Literal["on_success", "on_failure", "on_complete"] | None = None
    tenant: str | None = None
    group: str | None = None
    lock_on_failure: bool | None = None
    restart_after_crash: bool | None = None


class Template(Options, kw_only=True):
    """A job that is made later: a workflow's step, or a schedule's run. The Ruby SDK sets options at the top."""

    type: JobType
    args: Raw = _absent()
    meta: AnyObject = _absent()
    options: Options | None = None


class Envelope(Template, kw_only=True):
    id: NewId | None = None
    args: AnyArray


class BatchRequest(Struct):
    jobs: Jobs


class WorkflowUnique(Struct):
    """No second workflow with this key starts while one is unfinished."""

    key: Name
    period: Duration | None = None
    states: Annotated[list[State], Meta(min_length=1, max_length=100)] | None = None
    on_conflict: Literal["reject", "ignore"] = "reject"


class WorkflowRequest(Struct):
    """A chain, a group or a batch. With no type, its steps are a graph."""

    type: Literal["chain", "group", "batch"] | None = None
    name: Name | None = None
    steps: Jobs = _absent()
    jobs: Jobs = _absent()
    callbacks: dict[Literal["on_success", "on_failure", "on_complete"], OneJob] | None = None
    options: Options | None = None
    unique: WorkflowUnique | None = None


class StepRequest(Struct):
    """What a step says about its place in the workflow."""

    id: Name | None = None
    name: Name | None = None
    depends_on: list[Name] | None = None
    steps: Raw = _absent()
    jobs: Raw = _absent()


class CronRequest(Action):
    """The job is in `job_template`, or else its fields stand beside these."""

    name: Name
    expression: Annotated[str, Meta(examples=["0 3 * * *"])] | None = None
    cron: str | None = None
    timezone: Annotated[str, Meta(examples=["Europe/Oslo"])] | None = None
    overlap_policy: Literal["skip", "allow", "cancel", "cancel_previous", "enqueue"] | None = None
    enabled: bool | None = None
    job_template: OneJob = _absent()


class PauseRequest(Action):
    duration: Duration | None = None


class CronChange(PauseRequest, kw_only=True):
    enabled: bool


class FetchRequest(Struct):
    queues: Annotated[list[QueueName], Meta(min_length=1, max_length=100)]
    count: Count | None = None
    batch_size: Count | None = None
    worker_id: Name | None = None
    visibility_timeout_ms: Milliseconds | None = None


class Outcome(Struct, kw_only=True):
    job_id: JobId
    worker_id: Name | None = None
    attempt: int | None = None


class AckRequest(Outcome, kw_only=True):
    result: Any = None


class JobError(Struct):
    message: str = ""
    code: str | None = None
    type: str | None = None
    retryable: bool | None = None
    details: dict[str, Any] | None = None
    backtrace: list[str] | str | None = None


class SnoozeRequest(Struct):
    delay: Duration
    reason: str | None = None
    whole_key: Annotated[bool, Meta(description="No job of its limit key starts until then.")] = False


class NackRequest(Outcome, kw_only=True):
    snooze: SnoozeRequest | None = None
    error: JobError | None = None
    requeue: bool = False


class HeartbeatRequest(Struct):
    worker_id: Name | None = None
    job_id: JobId | None = None
    job_ids: list[JobId] | None = None
    active_jobs: list[JobId] | int | None = None
    active_job_ids: list[JobId] | None = None
    visibility_timeout_ms: Milliseconds | None = None
    queues: Annotated[list[QueueName], Meta(max_length=100)] | None = None
    concurrency: Annotated[int, Meta(ge=0, le=1_000_000_000)] | None = None
    pid: Annotated[int, Meta(ge=0, lt=2**31)] | None = None


class ProgressReport(Struct):
    job_id: JobId | None = None
    worker_id: Name | None = None
    progress: float | None = None
    percentage: float | None = None
    message: str | None = None
    data: AnyObject = _absent()
    checkpoint: AnyObject = _absent()


class Backpressure(Struct):
    max_depth: Annotated[int, Meta(ge=0, le=1_000_000_000)] = 0
    max_size_bytes: int = 0
    strategy: Literal["reject", "block", "drop_oldest"] = "reject"
    warning_threshold: Annotated[float, Meta(ge=0, le=1)] = 0.8


class QueueConfig(Action):
    backpressure: Backpressure | None = None
    concurrency: Count | None = None
    rate_limit: Rate | None = None
    retention: dict[str, Any] | None = None


class JobFilter(Struct, forbid_unknown_fields=True):
    """A field that was ignored would widen a bulk action, so here an unknown one is refused."""

    state: Annotated[Name, Meta(description="A state, or its name in the console.", examples=["active"])] | None = None
    queue: QueueName | None = None
    type: Name | None = None
    search: Annotated[Name, Meta(description="As in the console.", examples=["order=42"])] | None = None
    tag: Annotated[str, Meta(min_length=1, description="One of its tags, exactly.")] | None = None
    tenant: Annotated[str, Meta(min_length=1, description="Its tenant, exactly.")] | None = None
    limit_key: Annotated[str, Meta(min_length=1, description="The key of its limit, exactly.")] | None = None
    parent: Annotated[JobId, Meta(description="The job that made it.")] | None = None
    worker: Annotated[Name, Meta(description="A worker that has run it, or is running it.")] | None = None
    release: Annotated[Name, Meta(description="A release under which an attempt ran.")] | None = None
    waiting: Annotated[Name, Meta(description="What it waits for.", examples=["message"])] | None = None
    message: Annotated[str, Meta(min_length=1, description="The name of a message that it waits for.")] | None = None
    since: Past | None = None
    until: Past | None = None
    completed_since: Past | None = None
    completed_until: Past | None = None
    failed_since: Past | None = None
    failed_until: Past | None = None


class RetryRequest(Action, kw_only=True):
    despite_callback: Annotated[bool, Meta(description="Retry a step whose failure callback has run.")] = False


class EraseRequest(Action, forbid_unknown_fields=True):
    confirm: bool = False
    tenant: str | None = None
    tag: str | None = None


class BulkRequest(RetryRequest, forbid_unknown_fields=True):
    confirm: bool = False
    filter: JobFilter = field(default_factory=JobFilter)
    older_than: Time | None = None
