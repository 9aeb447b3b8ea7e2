"""`NewJob`: a call in the form that the database receives."""

import os
import time
from collections.abc import Iterator, Sequence
from datetime import datetime, timedelta
from functools import lru_cache
from typing import Any, Literal
from uuid import UUID

import msgspec

from jobyard.errors import InvalidInput
from jobyard.job import DEFAULT_QUEUE, Call
from jobyard.limit import Limit
from jobyard.retry import Retry
from jobyard.unique import Unique
from jobyard.values import storable
from jobyard.values.stored_options import NO_OPTIONS, StoredOptions


class NewJob(msgspec.Struct, omit_defaults=True, gc=False):
    """Mirrors the SQL type `new_job`. Durations are in seconds."""

    type: str
    queue: str
    args: msgspec.Raw
    id: UUID | None = None
    priority: int = 0
    delay: float | None = None
    run_at: datetime | None = None
    expires_at: datetime | None = None
    meta: dict[str, Any] | None = None
    options: StoredOptions | None = None
    restart_after_crash: bool | None = None
    group_key: str | None = None
    lock_on_failure: bool = False
    limit_key: str | None = None
    flags: Sequence[str] | None = None
    tags: Sequence[str] | None = None
    tenant: str | None = None
    parent_id: UUID | None = None
    workflow_id: UUID | None = None
    step: int | None = None
    waits_for: Literal["workflow", "activation"] | None = None
    unique_key: str | None = None
    unique_by: dict[str, Any] | None = None
    unique_formerly: list[dict[str, Any]] | None = None
    """Other forms of `unique_by`, under which the same job may be stored."""
    unique_period: float | None = None
    unique_states: Sequence[str] | None = None
    on_conflict: str | None = None


def describe(call: Call) -> NewJob:
    """Everything about a call but its id. Raises `InvalidInput` if its options contradict one another."""
    job = describe_options(call)
    apply_unique(job, call)
    return job


def describe_options(call: Call) -> NewJob:
    """The same but for uniqueness, which is the only option that depends on the arguments."""
    if not isinstance(call, Call):
        raise not_enqueueable(call)
    options = call.effective_options
    delay = options.get("delay")
    job = NewJob(
        type=call.type,
        queue=options.get("queue", DEFAULT_QUEUE),
        args=msgspec.Raw(call.encoded_args),
        priority=options.get("priority", 0),
        delay=delay.total_seconds() if delay else None,
        run_at=options.get("run_at"),
        expires_at=options.get("expires_at"),
        meta=dict(options.get("meta", ())) or None,
        options=_for_the_worker(call) or None,
        restart_after_crash=options.get("restart_after_crash"),
        group_key=options.get("group"),
        lock_on_failure=options.get("lock_on_failure", False),
        flags=tuple(options.get("flags", ())) or None,
        tags=tuple(options.get("tags", ())) or None,
        tenant=options.get("tenant"),
    )
    if isinstance(limit := options.get("limit"), Limit):
        job.limit_key = limit.key
        job.options = {**(job.options or NO_OPTIONS), "limit": limit.to_json()}
    if secrets := call.job.arguments.secret_paths:
        job.options = {**(job.options or NO_OPTIONS), "secrets": secrets}
    if job.meta:
        storable.to_json(job.meta, "meta")
    if job.lock_on_failure and job.group_key is None:
        raise InvalidInput(f"{call.type} has lock_on_failure but no group to lock. Give it one: group=...")
    if job.run_at and job.expires_at and job.expires_at <= job.run_at:
        raise InvalidInput(f"{call.type} would expire before it is due. Put expires_at after run_at.")
    return job


def not_enqueueable(value: object) -> InvalidInput:
    return InvalidInput(
        f"Only a call or a workflow can be enqueued, not a {type(value).__name__}. Make one with your_job.bind(...)."
    )


def new_ids() -> Iterator[UUID]:
    """Rising UUIDv7s: the time to a fraction of a millisecond, then a counter that starts at random."""
    millisecond, rest = divmod(time.time_ns(), 1_000_000)
    stamp = millisecond << 80 | 7 << 76 | rest * 4096 // 1_000_000 << 64 | 2 << 62
    number = stamp | int.from_bytes(os.urandom(8)) >> 3
    while True:
        yield UUID(int=number)
        number += 1


def _for_the_worker(call: Call) -> StoredOptions:
    overrides, declared = call.overrides, call.job.declared
    stored: StoredOptions = {}
    if "retry" in overrides:
        stored["retry"] = overrides["retry"].to_json()
    if "timeout" in overrides:
        stored["timeout"] = overrides["timeout"].total_seconds() if overrides["timeout"] else None
    # The job type's are kept apart. A Python worker goes by its own code, so a deploy changes waiting jobs too.
    if "retry" in declared or declared.get("timeout"):
        stored["declared"] = _declared(declared.get("retry"), declared.get("timeout"))
    return stored


@lru_cache(maxsize=1024)
def _declared(retry: Retry | None, timeout: timedelta | None) -> StoredOptions:
    stored: StoredOptions = {"retry": retry.to_json()} if retry else {}
    if timeout:
        stored["timeout"] = timeout.total_seconds()
    return stored


def apply_unique(job: NewJob, call: Call) -> None:
    unique = call.overrides.get("unique", call.job.declared.get("unique"))
    if not isinstance(unique, Unique):
        return
    job.on_conflict = unique.on_conflict
    job.unique_states = unique.counted_states
    job.unique_period = unique.period.total_seconds() if unique.period else None
    items = _list_argument(call, unique) if unique.on_conflict == "append" else None
    if items:
        job.options = {**(job.options or NO_OPTIONS), "items": items}
    if unique.key is not None:
        job.unique_key = unique.key
        return

    arguments = call.job.arguments
    for name in () if isinstance(unique.args, bool) else unique.args:
        if not arguments.accepts(name):
            raise InvalidInput(f"Unique's args names {name!r}, but {call.type} has no such argument.")
    rest: dict[str, Any] = {"queue": job.queue} if unique.queue else {}
    if unique.meta:
        rest["meta"] = {name: (job.meta or {}).get(name) for name in unique.meta}

    spellings: list[dict[str, Any]] = []
    for form in arguments.identities(call.encoded_args):
        if (args := _counted(form, unique, items)) not in spellings:
            spellings.append(args)
    job.unique_by, *others = [
        {"type": name, "args": args, **rest} for name in (job.type, *call.job.aliases) for args in spellings
    ]
    job.args = msgspec.Raw(arguments.with_fields_filled(call.encoded_args))

    digests, fields = arguments.default_digests, arguments.set_fields(call.encoded_args)
    if digests or fields:
        counted = _counted(dict.fromkeys([*digests, *fields]), unique, items)
        # In the order of the parameters, since a schedule's digest is made from this JSON.
        left_out = {n: digest for n, digest in digests.items() if n not in spellings[0] and n in counted}
        set_fields = {f"{n}.set": digest for n, digest in fields.items() if n in counted}
        if left_out or set_fields:
            job.options = {**(job.options or NO_OPTIONS), "defaults": left_out | set_fields}
        if set_fields:  # A key's row remembers only its last job.
            others.append({**job.unique_by, "set": set_fields})
    job.unique_formerly = others or None


def _counted(by_name: dict[str, Any], unique: Unique, items: str | None) -> dict[str, Any]:
    """The arguments that the key is made of. `items` is the list to append to."""
    if unique.args is True:
        return {name: value for name, value in by_name.items() if name != items} if items else by_name
    return {name: by_name[name] for name in unique.args or () if name in by_name and name != items}


def _list_argument(call: Call, unique: Unique) -> str:
    lists = [name for name, value in call.args.items() if isinstance(value, list)]
    if unique.items in lists or (unique.items is None and len(lists) == 1):
        return unique.items or lists[0]
    raise InvalidInput(
        f"on_conflict='append' needs to know which list to add to, and this call to {call.type} has "
        f"{', '.join(lists) or 'none'}. Pass one list, or name it with Unique(items=...)."
    )
