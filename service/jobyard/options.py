"""The options of a job type or a call."""

from collections.abc import Callable, Iterable, Mapping
from datetime import datetime, timedelta
from typing import Any, TypedDict, cast

from jobyard.errors import InvalidInput
from jobyard.limit import Limit
from jobyard.retry import Retry
from jobyard.unique import Unique
from jobyard.values import checks, storable


class Options(TypedDict, total=False):
    """A call's options win over those from `defaults`, which win over the decorator's. None unsets one."""

    queue: str
    """Default: `default`."""
    priority: int
    """From -100 to 100. Higher runs first. Default: 0."""
    delay: timedelta | None
    """How long after the enqueue the job is due, by the database's clock."""
    run_at: datetime | None
    """When the job is due."""
    expires_at: datetime | None
    """After this, no attempt starts."""
    timeout: timedelta | None
    """How long one attempt may take. None means no limit. Default: the worker's `timeout`."""
    retry: Retry
    """Inherits each field that it leaves open."""
    tenant: str | None
    """Whom the job is for. The tenants of a queue share it fairly."""
    group: str | None
    """Jobs of one group run one at a time, in order."""
    lock_on_failure: bool
    """Whether the job's final failure stops its group until an operator frees it."""
    unique: bool | str | Unique | None
    """True, a key, or a full policy."""
    limit: str | Limit | None
    """A limit on concurrency or rate that the job shares with others, or just its key."""
    flags: Iterable[str]
    """Labels by which a worker can leave the job for now."""
    tags: Iterable[str]
    """Labels by which the job is found, such as `order:4711`. A call's are added to its type's."""
    meta: Mapping[str, Any]
    """JSON data that travels with the job, merged entry by entry."""
    restart_after_crash: bool
    """False makes the job a dead letter, not to be run again unasked, if its worker dies after claiming it."""


def merge(base: Options, given: Mapping[str, object]) -> Options:
    """`base` with the given options checked and laid over it."""
    merged: dict[str, Any] = dict(base)
    if given.get("delay") is not None and given.get("run_at") is not None:
        raise InvalidInput("delay and run_at both say when the job is due. Give only one.")
    if "delay" in given or "run_at" in given:
        merged.pop("delay", None)
        merged.pop("run_at", None)
    for name, value in given.items():
        if name not in _CHECKS:
            raise InvalidInput(f"There is no option {checks.shown(name)}. {checks.nearest(str(name), _CHECKS)}")
        checked = None if value is None and name in _UNSETTABLE else _CHECKS[name](value, name)
        if name == "retry" and name in merged:
            checked = cast(Retry, checked).over(merged[name])
        elif name == "meta" and name in merged:
            checked = merged[name] | checked
        elif name == "tags" and name in merged:
            checked = checks.tags(merged[name] + checked, name)
        merged[name] = checked
    return cast(Options, merged)


def _retry(value: object, what: str) -> Retry:
    if not isinstance(value, Retry):
        raise InvalidInput(f"{what} must be a Retry, such as Retry(max_attempts=5), not {checks.shown(value)}.")
    return value


def _unique(value: object, what: str) -> Unique | None:
    if isinstance(value, bool):
        return _BY_ARGUMENTS if value else None
    if isinstance(value, str):
        return Unique(value)
    if not isinstance(value, Unique):
        raise InvalidInput(f"{what} must be True, a key or a Unique, not {checks.shown(value)}.")
    return value


def _limit(value: object, what: str) -> Limit:
    if not isinstance(value, str | Limit):
        raise InvalidInput(f"{what} must be a key or a Limit, such as Limit('api', rate=5), not {checks.shown(value)}.")
    return Limit(value) if isinstance(value, str) else value


def _flags(value: object, what: str) -> tuple[str, ...]:
    flags = checks.flags(value, what)
    checks.integer(len(flags), "The number of flags", 0, 100)
    return flags


def _meta(value: object, what: str) -> object:
    if not isinstance(value, Mapping):
        raise InvalidInput(f"{what} must be a dict, not {type(value).__name__}.")
    return storable.to_plain(dict(value), what)


_BY_ARGUMENTS = Unique()
_UNSETTABLE = {"delay", "run_at", "expires_at", "timeout", "tenant", "group", "unique", "limit"}
_CHECKS: dict[str, Callable[[object, str], object]] = {
    "queue": lambda value, _: checks.queue_name(value),
    "priority": lambda value, what: checks.integer(value, what, -100, 100),
    "delay": checks.duration,
    "run_at": checks.instant,
    "expires_at": checks.instant,
    "timeout": lambda value, what: checks.duration(value, what, zero=False),
    "retry": _retry,
    "tenant": checks.tenant,
    "group": checks.key,
    "lock_on_failure": checks.boolean,
    "unique": _unique,
    "limit": _limit,
    "flags": _flags,
    "tags": checks.tags,
    "meta": _meta,
    "restart_after_crash": checks.boolean,
}
