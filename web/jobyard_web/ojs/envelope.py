"""Parser for a job in a request. It turns any SDK's form into the store's."""

from dataclasses import dataclass
from datetime import datetime
from typing import Any
from uuid import UUID

import msgspec

from jobyard.job import DEFAULT_QUEUE
from jobyard.store.new_job import NewJob
from jobyard.values import checks
from jobyard.values.stored_options import StoredOptions
from jobyard_web.ojs import policies, values
from jobyard_web.ojs.errors import invalid
from jobyard_web.ojs.messages import Envelope, Options, Template

# What the server says about a job. A sender's values for these are ignored, and any other field is kept.
_NOT_KEPT = {
    *Envelope.__struct_fields__,
    *("specversion", "state", "attempt", "max_attempts", "worker_id", "result", "error", "errors", "progress"),
    *("created_at", "enqueued_at", "started_at", "completed_at", "cancelled_at", "discarded_at", "next_attempt_at"),
    *("cancel_requested_at", "retry_delay_ms", "parent_results", "workflow_id", "cron_name", "last_checkpoint"),
    *("dead_letter", "reason", "job", "deduplicated", "step_id"),
}
_NO_OPTIONS = Options()


@dataclass(slots=True)
class Incoming:
    job: NewJob
    expires_in: float | None
    """An expiry that counts from now, which only the database's clock can turn into a time."""
    callback: str | None


class _Settings:
    """A job's options: those in `options` win over those at its top, and those over its workflow's."""

    __slots__ = ("sources",)

    def __init__(self, given: Template, inherited: Options | None, field: str) -> None:
        self.sources = (
            (given.options or _NO_OPTIONS, field, "options."),
            (given, field, ""),
            (inherited, "", "options."),
        )

    def find(self, *names: str) -> tuple[Any, str]:
        """The value that is set under one of the names, and its field. None if there is none."""
        for options, parent, prefix in self.sources:
            for name in names:
                if options is not None and (value := getattr(options, name)) is not None:
                    return value, values.below(parent, prefix + name)
        return None, ""

    def seconds(self, name: str) -> float | None:
        """0 means no value."""
        value, field = self.find(f"{name}_ms", name)
        if value is None:
            return None
        return (value / 1000 if field.endswith("_ms") else values.seconds(value, field)) or None


def read_job(raw: bytes | msgspec.Raw, field: str = "") -> Incoming:
    given = values.decode(raw, Envelope, field)
    if bytes(memoryview(given.args)[:1]) != b"[":
        raise invalid(values.below(field, "args"), "It must be an array. To pass arguments by name, wrap the object.")
    incoming = _read(given, _unknown_fields(raw, field), None, field)
    incoming.job.id = UUID(given.id) if given.id else None
    return incoming


def read_template(
    raw: bytes | msgspec.Raw, field: str, *, inherited: Options | None = None, kept: dict[str, Any] | None = None
) -> Incoming:
    """`kept` goes with the job in the place of its unknown fields."""
    given = values.decode(raw, Template, field)
    args = bytes(given.args)
    if not args.startswith(b"["):
        given.args = msgspec.Raw(b"[]" if args in (b"", b"null") else b"[%s]" % args)
    return _read(given, _unknown_fields(raw, field) if kept is None else kept, inherited, field)


def _unknown_fields(raw: bytes | msgspec.Raw, field: str) -> dict[str, Any]:
    fields = values.decode(raw, dict[str, msgspec.Raw], field)
    return {name: value for name, value in fields.items() if name not in _NOT_KEPT}


def _read(given: Template, kept: dict[str, Any], inherited: Options | None, field: str) -> Incoming:
    settings = _Settings(given, inherited, field)
    job = NewJob(
        type=given.type,
        queue=settings.find("queue")[0] or DEFAULT_QUEUE,
        args=msgspec.Raw(values.stored_json(given.args, values.below(field, "args"))),
        priority=settings.find("priority")[0] or 0,
        meta=_meta(given, field),
        restart_after_crash=settings.find("restart_after_crash")[0],
        waits_for="activation" if settings.find("pending")[0] else None,
    )
    retry, at = settings.find("retry", "retry_policy")
    policy, discard = policies.read_retry(retry, at) if retry else policies.DEFAULT_RETRY
    options: StoredOptions = {"retry": policy}
    if discard:
        options["discard"] = True
    if timeout := settings.seconds("timeout"):
        options["timeout"] = timeout
    if lease := settings.seconds("visibility_timeout"):
        options["lease"] = lease
    expires_in = _set_times(job, settings)
    if job.waits_for and job.delay:
        options["delay"], job.delay = job.delay, None
    _set_group(job, settings, discard)

    limit, at = settings.find("rate_limit")
    if limit:
        shared = policies.read_limit(limit, f"queue:{job.queue}", at)
        job.limit_key, options["limit"] = shared.key, shared.to_json()
    unique, at = settings.find("unique")
    if unique:
        kept["unique"] = policies.apply_unique(job, unique, at)
    tags, at = settings.find("tags")
    if tags:
        job.tags = values.checked(at, checks.tags, tags, "It")
    tenant, at = settings.find("tenant")
    if tenant is not None:
        job.tenant = values.checked(at, checks.tenant, tenant, "It")
    if kept:
        options["ojs"] = msgspec.Raw(values.stored_json(values.encode(kept), values.below(field, "(other fields)")))
    job.options = options
    return Incoming(job, expires_in, settings.find("callback_type")[0])


def _meta(given: Template, parent: str) -> dict[str, Any] | None:
    meta: dict[str, Any] = {}
    nested = (given.options or _NO_OPTIONS).metadata
    for raw, name in ((given.metadata, "metadata"), (nested, "options.metadata"), (given.meta, "meta")):
        if raw and raw != msgspec.Raw(b"null"):
            field = values.below(parent, name)
            meta |= values.decode(values.stored_json(raw, field), dict[str, Any], field)
    return meta or None


def _set_times(job: NewJob, settings: _Settings) -> float | None:
    start, at = settings.find("delay_until", "scheduled_at", "delay")
    if start is not None:
        when = values.seconds(start, at) if at.endswith("delay") else values.moment_or_offset(start, at)
        job.run_at, job.delay = (when, None) if isinstance(when, datetime) else (None, when)
    end, at = settings.find("expires_at")
    expiry = None if end is None else values.moment_or_offset(end, at)
    if isinstance(expiry, datetime):
        job.expires_at = expiry
        return None
    return expiry


def _set_group(job: NewJob, settings: _Settings, discard: bool) -> None:
    group, at = settings.find("group")
    if group is not None:
        job.group_key = values.checked(at, checks.key, group, "It")
    lock, at = settings.find("lock_on_failure")
    if lock and group is None:
        raise invalid(at, "There is no group to lock. Give the job one in options.group.")
    if lock and discard:
        raise invalid(at, "Only a dead letter can lock a group, so on_exhaustion cannot be discard.")
    job.lock_on_failure = bool(lock)
