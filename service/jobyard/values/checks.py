"""Checks on the plain values that users pass. Each returns the value or raises `InvalidInput`."""

import difflib
import re
from collections.abc import Collection, Iterable, Mapping, Sequence, Set
from datetime import UTC, datetime, timedelta
from typing import TypeVar
from uuid import UUID

from jobyard.errors import InvalidInput

F = TypeVar("F")
MAX_KEY_BYTES = 1024
MAX_TAGS = 100
MAX_DURATION = timedelta(days=36500)

_TYPE_NAME = re.compile(r"[A-Za-z0-9_][A-Za-z0-9_.:-]{0,254}")
_QUEUE_NAME = re.compile(r"[a-z0-9_][a-z0-9_.-]{0,127}")
UNSTORABLE = re.compile("[\x00\ud800-\udfff]")


def shown(value: object) -> str:
    """A value as an error message quotes it: short, and on one line."""
    text = repr(value[:80] if isinstance(value, str) else value)
    return text if len(text) <= 80 else text[:77] + "..."


def nearest(word: str, choices: Collection[str]) -> str:
    """A sentence that points from a misspelt word to the right one, or lists them all."""
    close = difflib.get_close_matches(word.lower(), choices, n=1)
    return f"Did you mean {close[0]!r}?" if close else f"Use one of: {', '.join(choices)}."


def type_name(value: object, what: str = "job type") -> str:
    if isinstance(value, str) and _TYPE_NAME.fullmatch(value):
        return value
    raise InvalidInput(
        f"{shown(value)} cannot name a {what}. Use up to 255 letters, digits and _ . : -, such as 'email.send'."
    )


def queue_name(value: object) -> str:
    if isinstance(value, str) and _QUEUE_NAME.fullmatch(value):
        return value
    raise InvalidInput(
        f"{shown(value)} cannot name a queue. "
        "Use up to 128 lower-case letters, digits and _ . -, such as 'mail', and start with no . or -."
    )


def text(value: str, what: str) -> str:
    """Text that PostgreSQL can store."""
    if found := UNSTORABLE.search(value):
        character = "a NUL character" if found[0] == "\x00" else "half of a surrogate pair"
        raise InvalidInput(f"{what} contains {character}, which PostgreSQL cannot store. Remove it, or pass bytes.")
    return value


def key(value: object, what: str) -> str:
    """Free text that names a group or a unique job."""
    if not isinstance(value, str) or not value:
        raise InvalidInput(f"{what} must be a string that is not empty, not {shown(value)}.")
    if len(value) > MAX_KEY_BYTES or len(text(value, what).encode()) > MAX_KEY_BYTES:
        raise InvalidInput(f"{what} is over the limit of 1 KiB. Use a shorter one, or a digest of it.")
    return value


def job_id(value: object) -> UUID:
    if isinstance(value, UUID):
        return value
    try:
        return UUID(str(value).strip())
    except ValueError:
        raise InvalidInput(f"{shown(value)} is not a job id. Pass the UUID that enqueue returned.") from None


def integer(value: object, what: str, low: int, high: int) -> int:
    if isinstance(value, int) and not isinstance(value, bool) and low <= value <= high:
        return value
    raise InvalidInput(f"{what} must be a whole number from {low:,} to {high:,}, not {shown(value)}.")


def boolean(value: object, what: str) -> bool:
    if isinstance(value, bool):
        return value
    raise InvalidInput(f"{what} must be True or False, not {shown(value)}.")


def choice(value: object, what: str, choices: Collection[str]) -> str:
    if isinstance(value, str) and value in choices:
        return value
    raise InvalidInput(f"{what} cannot be {shown(value)}. {nearest(str(value), choices)}")


def duration(value: object, what: str, *, zero: bool = True) -> timedelta:
    if not isinstance(value, timedelta):
        raise InvalidInput(f"{what} must be a timedelta, such as timedelta(seconds=30), not {shown(value)}.")
    if value < timedelta(0) or not (value or zero):
        raise InvalidInput(f"{what} must be {'zero or more' if zero else 'more than zero'}, not {value}.")
    if value > MAX_DURATION:
        raise InvalidInput(f"{what} must be at most 100 years, not {value.days:,} days.")
    return value


def instant(value: object, what: str) -> datetime:
    """An aware datetime, in UTC."""
    if not isinstance(value, datetime):
        raise InvalidInput(f"{what} must be a datetime, not {shown(value)}.")
    if value.utcoffset() is None:
        raise InvalidInput(f"{what} is a naive datetime. Give it a time zone, as datetime.now(UTC) does.")
    if not 1900 <= value.year <= 9998:
        raise InvalidInput(f"{what} must fall in the years 1900 to 9998, not {value.year}.")
    return value.astimezone(UTC)


def flags(value: object, what: str) -> tuple[str, ...]:
    listed = list(value) if isinstance(value, Iterable) and not isinstance(value, str) else items(value, what)
    return tuple(sorted({key(flag, "A flag") for flag in listed}))


def tag(value: object, what: str = "A tag") -> str:
    """Spaces and line ends around it are no part of it."""
    return key(value.strip(" \t\r\n") if isinstance(value, str) else value, what)


def tenant(value: object, what: str = "The tenant") -> str:
    """Spaces and line ends around it are no part of it."""
    return tag(value, what)


def weight(value: object, what: str = "The weight") -> float:
    """A tenant's share of the starts."""
    if isinstance(value, bool) or not isinstance(value, int | float) or not 0.001 <= value <= 1_000_000:
        raise InvalidInput(f"{what} must be a positive number, from 0.001 to 1,000,000, not {shown(value)}.")
    return float(value)


def tags(value: object, what: str) -> tuple[str, ...]:
    """In their order, without repeats. A set has no order that two processes would agree on, so it is sorted."""
    if not isinstance(value, Iterable) or isinstance(value, str | bytes | Mapping):
        raise InvalidInput(f"{what} must be a list of strings, such as ['order:4711'], not {shown(value)}.")
    found = dict.fromkeys(map(tag, value))
    if len(found) > MAX_TAGS:
        raise InvalidInput(f"A job can have up to {MAX_TAGS} tags, not {len(found):,}.")
    return tuple(sorted(found) if isinstance(value, Set) else found)


def functions(value: Sequence[F], what: str) -> tuple[F, ...]:
    if not all(map(callable, items(value, what))):
        raise InvalidInput(f"{what} must list functions that return context managers. Do not call them yourself.")
    return tuple(value)


def items(value: object, what: str) -> tuple[object, ...]:
    """The members of a list. A lone string is refused, or it would be taken letter by letter."""
    if isinstance(value, list | tuple | set | frozenset):
        return tuple(value)
    raise InvalidInput(f"{what} must be a list, not {shown(value)}.")
