"""Conversion of OJS's retry, unique and rate-limit policies into jobyard's, and back."""

import re
import unicodedata
from datetime import timedelta
from functools import lru_cache
from typing import Any

import msgspec

from jobyard.info import UNFINISHED
from jobyard.limit import Limit
from jobyard.retry import DEFAULT, Retry
from jobyard.store.new_job import NewJob
from jobyard.upkeep.http_attempts import policy_in
from jobyard_web.ojs import values
from jobyard_web.ojs.errors import invalid, unsupported
from jobyard_web.ojs.messages import Rate, RateLimit, RetryPolicy, UniquePolicy

_DIMENSIONS = ("type", "queue", "args", "meta")
_CONFLICTS = {"replace": "supersede", "replace_except_schedule": "supersede_keep_time"}
_STANDARD_CAP = Retry(max_delay=timedelta(minutes=5))


def read_retry(given: dict[str, Any], field: str) -> tuple[dict[str, Any], bool]:
    """The policy as it is stored, and whether it asks for no dead letter.

    Every figure is set, so that a Python worker's own defaults do not come into it.
    """
    # The JavaScript SDK leaves a workflow step's policy in camelCase.
    named = {re.sub("([A-Z])", r"_\1", name).lower(): value for name, value in given.items() if value is not None}
    policy = values.convert(named, RetryPolicy, field)
    strategy = policy.backoff_strategy or policy.backoff_type or "exponential"
    if strategy == "polynomial":
        raise unsupported("polynomial backoff", f"{field}.backoff_strategy")
    initial = timedelta(seconds=values.seconds(policy.initial_interval, f"{field}.initial_interval"))
    longest = None
    if policy.max_interval is not None:
        longest = timedelta(seconds=values.seconds(policy.max_interval, f"{field}.max_interval"))
        if longest < initial and "initial_interval" in named:
            raise invalid(f"{field}.max_interval", "It is shorter than initial_interval. Raise it, or leave it out.")
        initial = min(initial, longest)
    retry = values.checked(
        field,
        lambda: Retry(
            max_attempts=max(policy.max_attempts, 1),
            backoff="linear" if strategy == "linear" else "exponential",
            initial=initial,
            factor=1 if strategy in ("constant", "none") else policy.backoff_coefficient,
            max_delay=longest,
            jitter=policy.jitter,
            never_on=policy.non_retryable_errors or None,
        ).over(_STANDARD_CAP),
    )
    return retry.to_json(), policy.on_exhaustion == "discard"


DEFAULT_RETRY = read_retry({}, "retry")


@lru_cache(maxsize=256)
def show_retry(own: bytes, declared: bytes, discard: bool) -> dict[str, Any]:
    """The result is shared, so do not change it."""
    stored: Any = {name: msgspec.json.decode(text) for name, text in (("retry", own), ("declared", declared)) if text}
    policy = DEFAULT.to_json() | policy_in(stored).to_json()
    shown = {
        "max_attempts": policy["max_attempts"],
        "initial_interval": values.iso_duration(policy["initial"]),
        "backoff_coefficient": float(policy["factor"]),
        "max_interval": values.iso_duration(policy["max_delay"]),
        "jitter": policy["jitter"],
        "non_retryable_errors": [name.removeprefix("builtins.") for name in policy.get("never_on", ())],
        "on_exhaustion": "discard" if discard else "dead_letter",
    }
    return shown | {"backoff_strategy": "linear"} if policy["backoff"] == "linear" else shown


def apply_unique(job: NewJob, policy: UniquePolicy, field: str) -> dict[str, Any]:
    """Set the job's uniqueness, and return the policy in the only spelling that every SDK can read back."""
    keys: list[str] = [*(policy.keys or ())]
    args_keys = policy.args_keys
    if policy.keys is None and policy.key:
        # Python's SDK puts dimensions here, and JavaScript's the names of arguments.
        keys, args_keys = (policy.key, args_keys) if set(policy.key) <= set(_DIMENSIONS) else (["args"], policy.key)
    keys = [name for name in _DIMENSIONS if name == "type" or name in keys]
    if "meta" in keys and not policy.meta_keys:
        raise invalid(f"{field}.meta_keys", "With meta among the keys, it must name the entries that count.")

    # The shape is that of a Python job's, so that the same job from either side has the same key.
    identity: dict[str, Any] = {"type": job.type, "args": _counted(job, args_keys, field) if "args" in keys else {}}
    if "queue" in keys:
        identity["queue"] = job.queue
    if "meta" in keys:
        identity["meta"] = {name: (job.meta or {}).get(name) for name in policy.meta_keys or ()}
    job.unique_by = _canonical(identity)
    job.unique_states = policy.states or UNFINISHED
    job.unique_period = None if policy.period is None else values.seconds(policy.period, f"{field}.period", zero=False)
    on_conflict = "ignore" if policy.on_conflict == "use_existing" else policy.on_conflict
    job.on_conflict = _CONFLICTS.get(on_conflict, on_conflict)
    period = job.unique_period and values.iso_duration(job.unique_period)
    shown = {"keys": keys, "args_keys": args_keys, "meta_keys": policy.meta_keys, "period": period}
    return values.present(shown | {"states": policy.states, "on_conflict": on_conflict})


def _counted(job: NewJob, names: list[str] | None, field: str) -> object:
    args = values.decode(job.args, list[Any], "args")
    named = args[0] if len(args) == 1 and isinstance(args[0], dict) else None
    if not names:
        return named if named is not None else args or {}
    named = next((item for item in args if isinstance(item, dict)), {})
    for name in names:
        if name not in named:
            raise invalid(f"{field}.args_keys", f"It names {name!r}, which the job's arguments do not have.")
    return {name: named[name] for name in names}


def _canonical(value: Any) -> Any:
    if isinstance(value, dict):
        return {_canonical(name): _canonical(item) for name, item in value.items()}
    if isinstance(value, list):
        return [_canonical(item) for item in value]
    if isinstance(value, float) and value.is_integer():
        return int(value)
    return unicodedata.normalize("NFC", value) if isinstance(value, str) else value


def read_limit(policy: RateLimit, default_key: str, field: str) -> Limit:
    if policy.on_limit == "drop":
        raise unsupported("dropping jobs at a rate limit", values.below(field, "on_limit"))
    if policy.expires_at is not None:
        raise unsupported("a rate limit that expires", values.below(field, "expires_at"))
    rate = policy.rate if isinstance(policy.rate, Rate | None) else Rate(policy.rate, policy.period or 1.0)
    if rate is None and policy.max_per_second:
        rate = Rate(policy.max_per_second)
    starts, per = (rate.limit, _period(rate, values.below(field, "rate"))) if rate else (None, 1.0)
    if policy.throttle:
        # One start at a time, spaced widely enough for the rate too.
        gap = _period(policy.throttle, values.below(field, "throttle")) / policy.throttle.limit
        starts, per = 1, max(gap, per / starts if starts else 0, 1e-6)
    key = default_key if policy.key is None else policy.key
    return values.checked(
        values.below(field, "key"),
        lambda: Limit(
            key, concurrency=policy.concurrency, rate=starts, per=timedelta(seconds=per), break_after=policy.break_after
        ),
    )


def _period(rate: Rate, field: str) -> float:
    unit = isinstance(rate.period, str) and rate.period.strip().isalpha()
    return values.seconds(f"1 {rate.period}" if unit else rate.period, f"{field}.period", zero=False)
