"""Serializer that turns a job's row into OJS's JSON."""

from collections.abc import Iterator, Mapping
from datetime import UTC, datetime
from typing import Any, Literal

import msgspec
from msgspec import Raw

from jobyard.operations.payloads import Payloads
from jobyard.security import job_secrets
from jobyard.store.new_job import NewJob
from jobyard.values.arguments import as_list
from jobyard_web.ojs import policies, values

Unmasked = Literal["nothing", "result", "everything"]

_USED_UP = ("failed", "timed_out", "cancelled")


class _Options(msgspec.Struct):
    retry: Raw = msgspec.field(default_factory=Raw)
    discard: bool = False
    timeout: float | msgspec.UnsetType | None = msgspec.UNSET
    declared: Raw = msgspec.field(default_factory=Raw)
    lease: float | None = None
    ojs: Raw = msgspec.field(default_factory=Raw)


class _Record(msgspec.Struct):
    attempt: int
    outcome: str
    started_at: datetime
    finished_at: datetime
    error: dict[str, Any] | None = None


_OPTIONS = msgspec.json.Decoder(_Options)
_RECORDS = msgspec.json.Decoder(list[_Record])
_FIELDS = msgspec.json.Decoder(dict[str, Raw])


def dual(fields: dict[str, Any], name: str = "job") -> dict[str, Any]:
    """Some SDKs read the top level and some the wrapped object."""
    return {**fields, name: fields}


def state_of(row: Mapping[str, Any]) -> str:
    """A job that a limit holds back is available to OJS. A leased one that is cancelled can no longer complete."""
    if row.get("waits_for") == "limit":
        return "available"
    return "cancelled" if row.get("cancel_requested_at") and row.get("lease") else str(row["state"])


def job(row: Mapping[str, Any], *, unmasked: Unmasked) -> dict[str, Any]:
    """From a row of `live_job` or `any_job`. Whatever else looks secret is masked."""
    get, state = row.get, state_of(row)
    options = _OPTIONS.decode(row["options"] or "{}")
    retry = policies.show_retry(bytes(options.retry), bytes(options.declared), options.discard)
    timeout = options.timeout
    if timeout is msgspec.UNSET:
        timeout = _OPTIONS.decode(options.declared).timeout or None if options.declared else None
    fields = {
        "specversion": "1.0",
        "id": str(row["id"]),
        "type": row["type"],
        "queue": row["queue"],
        "state": state,
        "waits_for": get("waits_for") if state == "pending" else None,
        "priority": row["priority"],
        "attempt": row["attempt"],
        "max_attempts": retry["max_attempts"],
        "retry": retry,
        "timeout_ms": timeout and round(timeout * 1000),
        "visibility_timeout_ms": (lease := get("lease") or options.lease) and round(lease * 1000),
        "created_at": row["created_at"],
        "enqueued_at": row["created_at"],
        "scheduled_at": row["run_at"] if row["run_at"] != row["created_at"] else None,
        "expires_at": row["expires_at"],
        "started_at": get("started_at"),
        "cancel_requested_at": get("cancel_requested_at"),
        "worker_id": get("worker") or get("claimed_by"),
        "workflow_id": (flow := get("workflow_id")) and str(flow),
        "cron_name": get("schedule"),
        "tags": get("tags"),
        "parent_id": (parent := get("parent_id")) and str(parent),
        "tenant": get("tenant"),
        "group": row["group_key"],
        "lock_on_failure": row["lock_on_failure"] or None,
        "reason": get("reason"),
    }
    shown = None if unmasked == "everything" else Payloads(row)
    if get("attempts"):
        fields |= _history(row, state, shown)
    if state in ("completed", "cancelled", "discarded"):
        fields |= _ending(row, state)
    kept = bytes(options.ojs)
    if shown is None:
        return _whole(row, kept) | values.present(fields)
    return _masked(row, kept, shown, unmasked) | values.present(fields)


def new_job(added: NewJob, now: datetime, run_at: datetime) -> dict[str, Any]:
    """A job as it was when it was inserted, without reading it back."""
    waits = "scheduled" if run_at > now else "pending" if added.group_key else "available"
    row = msgspec.structs.asdict(added) | {
        "state": "pending" if added.waits_for else waits,
        "attempt": 0,
        "created_at": now,
        "run_at": run_at,
        "args": bytes(added.args).decode(),
        "meta": added.meta and values.encode(added.meta).decode(),
        "options": values.encode(added.options),
    }
    return job(row, unmasked="everything")


def _whole(row: Mapping[str, Any], kept: bytes) -> dict[str, Any]:
    texts = {"args": as_list(row["args"]), "meta": row["meta"] or "{}"}
    for name, column in (("result", "result"), ("parent_results", "parent_results"), ("last_checkpoint", "saved")):
        if text := row.get(column):
            texts[name] = text
    return (_FIELDS.decode(kept) if kept else {}) | {name: Raw(text) for name, text in texts.items()}


def _masked(row: Mapping[str, Any], kept: bytes, shown: Payloads, unmasked: Unmasked) -> dict[str, Any]:
    shown.masker.learn(unknown := job_secrets.decoded(kept))
    fields: dict[str, Any] = shown.masker.value(unknown) if isinstance(unknown, dict) else {}
    args = shown["args"]
    fields |= {"args": args if isinstance(args, list) else [args], "meta": shown["meta"] or {}}
    if row.get("saved"):
        fields["last_checkpoint"] = shown["saved"]
    if row.get("result"):
        whole = unmasked == "result" and not shown.result_has_declared_secret
        fields["result"] = Raw(row["result"]) if whole else shown["result"]
    return fields


def _history(row: Mapping[str, Any], state: str, shown: Payloads | None) -> dict[str, Any]:
    records = list(_since_last_revival(row))[::-1]
    errors = [_error(each, shown.masker.value(each.error) if shown else each.error) for each in records if each.error]
    fields: dict[str, Any] = {"errors": errors or None}
    if errors and state != "completed":
        fields["error"] = errors[-1]
    if records and state in ("retryable", "cancelled", "discarded"):
        fields["started_at"] = row.get("started_at") or records[-1].started_at.astimezone(UTC)
    if records and records[-1].error and row["run_at"] >= records[-1].finished_at:
        fields["retry_delay_ms"] = round((row["run_at"] - records[-1].finished_at).total_seconds() * 1000)
    if state == "retryable":
        fields["next_attempt_at"] = row["run_at"]
    return fields


def _since_last_revival(row: Mapping[str, Any]) -> Iterator[_Record]:
    """Newest first. To OJS, a dead letter that is retried starts with no errors."""
    used = row["attempt"] - (row["state"] in ("active", "completed"))
    for record in reversed(_RECORDS.decode(row["attempts"])):
        if record.attempt > used + (record.outcome not in _USED_UP):
            return
        used = record.attempt - 1
        yield record


def _error(record: _Record, error: dict[str, Any]) -> dict[str, Any]:
    at = record.finished_at.astimezone(UTC)
    trace = error.pop("traceback", None)
    code = "timeout" if record.outcome == "timed_out" else "handler_error"
    extra = {"attempt": record.attempt, "occurred_at": at, "timestamp": at, "backtrace": trace and trace.splitlines()}
    return {"code": code, "message": "", **error, **values.present(extra)}


def _ending(row: Mapping[str, Any], state: str) -> dict[str, Any]:
    at = row["finished_at"] or row["cancel_requested_at"]
    if state == "discarded":
        return {"discarded_at": at, "completed_at": at if row["attempt"] else None, "dead_letter": row["dead_letter"]}
    return {f"{state}_at": at}
