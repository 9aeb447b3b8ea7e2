"""The shape of a job's `options` column. The options that have columns of their own are not in it."""

from typing import Any, NotRequired, TypedDict

import msgspec


class StoredLimit(TypedDict):
    concurrency: int | None
    rate: int | None
    per: float
    break_after: NotRequired[int]


class StoredOptions(TypedDict, total=False):
    """A key that is not set is absent, and durations are in seconds. SQL functions read and write these too.

    A schedule's digest is made from this JSON, so writing a new key by default would change every digest.
    """

    retry: dict[str, Any]
    """The fields that the call's own policy sets, from `Retry.to_json`."""
    timeout: float | None
    """The call's own timeout. Null means no limit, whatever the job type says."""
    declared: "StoredOptions"
    """The job type's `retry` and `timeout` at the enqueue, for HTTP workers. A schedule's digest omits it."""
    limit: StoredLimit
    """The figures that the job brings for its `limit_key`."""
    items: str
    """For `on_conflict="append"`, the name of the list argument."""
    defaults: dict[str, str]
    """For the arguments that a unique key leaves out, digests of the defaults, and under `NAME.set`, which
    fields of an argument's models are set. A schedule's digest omits it."""
    secrets: list[Any]
    """The paths to the secrets that its arguments' annotations declare. A schedule's digest omits it."""
    delay: float
    """For a workflow's step or a pending job, how long after its release it is due."""
    intended_at: str
    """For a schedule's job, its tick, in ISO 8601."""
    lease: float
    """How long an HTTP worker's lease on the job lasts."""
    discard: bool
    """True if a job that fails for good goes to history, and does not become a dead letter."""
    ojs: object
    """A JSON object of what the HTTP API only shows again: the unique policy, a step's id, unknown fields."""


NO_OPTIONS: StoredOptions = {}
"""It is shared, so do not change it."""
_DECODER: msgspec.json.Decoder[Any] = msgspec.json.Decoder(dict[str, Any])


def read_options(stored: str | None) -> StoredOptions:
    """Nothing is checked, so a key that a later release adds or changes troubles only the code that reads it."""
    options: StoredOptions = _DECODER.decode(stored) if stored else {}
    return options


def may_have_limit(stored: str | None) -> bool:
    """A quick guess at whether the job has a limit key, for choices that bear only on speed."""
    return stored is not None and '"limit"' in stored
