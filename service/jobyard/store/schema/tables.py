"""SQLAlchemy tables, for operators' reads. Migrations define them, and a test keeps this in step.

Apart from the job tables, each lists only the columns that are read through it.
"""

from typing import Any

from sqlalchemy import (
    BigInteger,
    Boolean,
    Column,
    DateTime,
    Double,
    Integer,
    MetaData,
    SmallInteger,
    Table,
    Text,
    Uuid,
    select,
)
from sqlalchemy.dialects.postgresql import ARRAY, INTERVAL, JSON, JSONB
from sqlalchemy.types import TypeEngine

from jobyard.store.schema.job_columns import CARRIED, SET_BY_THE_MOVE

metadata = MetaData(schema="jobyard")
_INSTANT = DateTime(timezone=True)


def _table(relation: str, /, **columns: TypeEngine[Any]) -> Table:
    return Table(relation, metadata, *(Column(name, kind) for name, kind in columns.items()))


_KINDS: dict[str, TypeEngine[Any]] = {
    "uuid": Uuid(),
    "text": Text(),
    "text[]": ARRAY(Text()),
    "boolean": Boolean(),
    "smallint": SmallInteger(),
    "integer": Integer(),
    "bigint": BigInteger(),
    "timestamptz": _INSTANT,
    "json": JSON(),
    "jsonb": JSONB(),
}
_JOB = {name: _KINDS[kind] for name, kind in (CARRIED | SET_BY_THE_MOVE).items()}
_LIVE: dict[str, TypeEngine[Any]] = {
    "waits_for": Text(),
    "holds_group": Boolean(),
    "fingerprint": Text(),
    "cancel_requested_at": _INSTANT,
    "worker_id": BigInteger(),
}
_FINISHED: dict[str, TypeEngine[Any]] = {"started_at": _INSTANT, "worker": Text(), "trace_id": Text(), "result": JSON()}

live_job = _table("live_job", **_JOB, **_LIVE, claim=BigInteger(), claimed_at=_INSTANT)
finished_job = _table("finished_job", **_JOB, **_FINISHED)
any_job = _table("any_job", **_JOB, **_LIVE, **_FINISHED, dead_letter=Boolean(), changed_at=_INSTANT)
checkpoint = _table("checkpoint", job_id=Uuid(), awaited=Boolean(), message=Text())
group_holder = _table(
    "group_holder", group_key=Text(), queue=Text(), **dict.fromkeys(("locked", "stopped", "suspended"), Boolean())
)
ended_wait = _table("ended_wait", job_id=Uuid())

current_pause = _table(
    "current_pause",
    **dict.fromkeys(("scope", "name", "paused_by", "reason"), Text()),
    **dict.fromkeys(("paused_at", "paused_until", "changed_at"), _INSTANT),
    job_id=Uuid(),
)
breaker = _table(
    "breaker",
    **dict.fromkeys(("key", "last_error"), Text()),
    **dict.fromkeys(("failures", "break_after", "probes"), Integer()),
    **dict.fromkeys(("failed_at", "opened_at", "next_probe_at"), _INSTANT),
    job_id=Uuid(),
)
_queue = _table("queue", name=Text(), objective=Double())
queue = (
    select(
        _queue, *current_pause.c["paused_at", "paused_until", "paused_by"], current_pause.c.reason.label("pause_reason")
    )
    .outerjoin_from(_queue, current_pause, (current_pause.c.scope == "queue") & (current_pause.c.name == _queue.c.name))
    .subquery("queue_now")
)
"""The columns of a pause are NULL unless it is in force."""
audit = _table(
    "audit",
    id=BigInteger(),
    at=_INSTANT,
    actor=Text(),
    via=Text(),
    action=Text(),
    target=Text(),
    queue=Text(),
    queues=ARRAY(Text()),
    reason=Text(),
    detail=JSONB(),
)
audit_jobs = _table("audit_jobs", audit_id=BigInteger(), job_ids=ARRAY(Uuid()))
bulk = _table(
    "bulk",
    id=BigInteger(),
    **dict.fromkeys(("action", "state", "about", "stopped_by"), Text()),
    **dict.fromkeys(("total", "trial_size", "handled", "changed", "remaining"), Integer()),
    **dict.fromkeys(("makeup", "examples", "entry", "skipped", "withheld"), JSONB()),
    **dict.fromkeys(("counted_at", "started_at", "ended_at"), _INSTANT),
    **dict.fromkeys(("partial", "despite_callback", "held_up"), Boolean()),
    **dict.fromkeys(("trial_ids", "told_ids"), ARRAY(Uuid())),
    rate=Double(),
)
audit_retention = _table("audit_retention", period=INTERVAL(), most_entries=Integer())
worker_declaration = _table("worker_declaration", worker_id=BigInteger(), digest=Text(), types=JSON())
job_limit = _table(
    "job_limit",
    scope=Text(),
    name=Text(),
    concurrency=Integer(),
    rate=Integer(),
    per=Double(),
    weight=Double(),
    break_after=Integer(),
)
worker = _table(
    "worker",
    id=BigInteger(),
    name=Text(),
    host=Text(),
    pid=Integer(),
    version=Text(),
    release=Text(),
    metrics_address=Text(),
    state=Text(),
    concurrency=Integer(),
    queues=JSONB(),
    types=ARRAY(Text()),
    forbidden_flags=ARRAY(Text()),
    quiet=Boolean(),
    stalled_seconds=Double(),
    troubles=JSON(),
    lost_after=INTERVAL(),
    started_at=_INSTANT,
    heartbeat_at=_INSTANT,
)
incident = _table(
    "incident",
    id=BigInteger(),
    **dict.fromkeys(("key", "cause", "queue", "type", "subject", "level"), Text()),
    **dict.fromkeys(("began_at", "opened_at", "clear_since", "ended_at"), _INSTANT),
    said=JSONB(),
    returns=Integer(),
)
silence = _table("silence", key=Text(), title=Text(), until=_INSTANT, actor=Text(), reason=Text())
destination = _table(
    "destination", id=Text(), label=Text(), sent=ARRAY(_INSTANT), failures=Integer(), problem=Text(), test_by=Text()
)
announcement = _table("announcement", incident_id=BigInteger(), destination=Text(), told=Text(), at=_INSTANT)
duty = _table("duty", name=Text(), host=Text(), pid=Integer(), until=_INSTANT, done_at=_INSTANT)
