"""Checkpoints as they pass between a handler's process and the database. Values are JSON text."""

from datetime import datetime
from typing import Literal, NamedTuple, TypeAlias

import msgspec

Kind: TypeAlias = Literal["run", "sleep", "receive", "join"]


class Entry(msgspec.Struct, omit_defaults=True, gc=False):
    """A checkpoint that the handler has reached. Mirrors the SQL type of that name."""

    name: str
    kind: Kind
    value: str | None = None
    secrets: str | None = None
    ran_for: float | None = None
    seconds: float | None = None
    until: datetime | None = None
    message: str | None = None


class Kept(NamedTuple):
    """How a checkpoint stands."""

    state: Literal["waiting", "completed", "timed_out", "failed"]
    value: str | None = None
    secrets: str | None = None
    acted_on: bool = False
    age: float | None = None
    """Seconds since it began."""
    remaining: float | None = None
    """Seconds until a sleep ends or a receive times out."""


class Earlier(NamedTuple):
    """A checkpoint from an earlier run of the handler."""

    kind: Kind
    number: int
    try_again: bool
    kept: Kept


class Waits(NamedTuple):
    """What the attempt's outcome must say of its checkpoints."""

    awaited: list[str] | None = None
    """Those for which the job is suspended, if it is."""
    undecided: list[str] | None = None
    """The timeouts and failed joins that the handler has not acted on."""


NO_WAITS = Waits()
