"""Parsers for the values that people type in settings, flags and forms.

Each takes the value, as text or as its own type, and what to call it in an error.
"""

import os
import re
import tomllib
from collections.abc import Callable
from contextlib import suppress
from datetime import timedelta
from typing import Literal, TypeVar
from urllib.parse import urlsplit

from jobyard.errors import InvalidInput
from jobyard.values import checks, secret_names
from jobyard.values.durations import format_duration, parse_duration

T = TypeVar("T")
Reader = Callable[[object, str], T]
MAX_CONCURRENCY = 100_000
_NOT_IN_A_NAME = re.compile("[\"'`\u2018\u2019\u201c\u201d\ufeff\u200b\uff0c\uff1b\u3001\\[\\]{}();|$\\\\]|^#|\\s#")


def variable(name: str, *, secret: bool = False) -> str:
    """An environment variable, or "" if it is not set.

    Docker's --env-file leaves quotes in a value, and both it and systemd leave a comment that follows one.
    """
    value = os.environ.get(name, "").strip()
    if not secret and (bare := unquoted(value)) == value and re.search(r"(^|\s)#", bare):
        raise InvalidInput(
            f"{name} seems to end in a comment: {checks.shown(value)}. "
            "Put the comment on a line of its own or, if it is part of the value, quote the value."
        )
    return unquoted(value)


def unquoted(typed: str) -> str:
    found = re.fullmatch(r""""([^"]*)"|'([^']*)'""", typed.strip())
    return (typed if found is None else found[1] or found[2] or "").strip()


def listed(value: object, what: str, spaces: Literal["separate", "keep", "refuse"]) -> tuple[object, ...]:
    """The members of a list, or of text that has commas between names or is a JSON or TOML list.

    `spaces` says what a space inside such text means.
    """
    if not isinstance(value, str):
        return checks.items(value, what)
    typed = unquoted(value)
    if typed.startswith("["):
        with suppress(tomllib.TOMLDecodeError, RecursionError):
            return tuple(tomllib.loads(f"list = {typed}")["list"])
    names = [name.strip() for name in re.split(r"[,\s]" if spaces == "separate" else r"[,\r\n]", typed)]
    for name in names:
        if _NOT_IN_A_NAME.search(name) or (spaces == "refuse" and len(name.split()) > 1):
            raise InvalidInput(
                f"{what} has {checks.shown(name)}, which may not be one name. Put commas between plain names, "
                """as in a,b. To give a name exactly, write a list: ["a b"]."""
            )
    return tuple(filter(None, names))


def whole_number(low: int, high: int) -> Reader[int]:
    def read(value: object, what: str) -> int:
        if isinstance(value, str) and re.fullmatch(r"\s*[0-9]{1,19}\s*", value):
            value = int(value)
        return checks.integer(value, what, low, high)

    return read


def duration(at_least: float) -> Reader[timedelta]:
    def read(value: object, what: str) -> timedelta:
        length = checks.duration(parse_duration(value, what) if isinstance(value, str) else value, what)
        if length.total_seconds() < at_least:
            raise InvalidInput(f"{what} must be at least {format_duration(at_least)}.")
        return length

    return read


def retention(value: object, what: str, at_least: float = 1) -> timedelta:
    if isinstance(value, str) and re.fullmatch(r"[0-9.]+", value.strip()):
        number = value.strip()
        raise InvalidInput(f"{what} needs a unit, because what is older is deleted: {number}d, {number}h or {number}s.")
    return duration(at_least)(value, what)


def retention_by_type(value: object, what: str) -> dict[str, timedelta | None]:
    """Each type's retention, in which None stands for the general one."""
    advice = "as in mail.send=1h,ping=0,invoice=90d. To undo one, give it the value default."
    pairs: list[tuple[object, object]]
    if isinstance(value, dict):
        pairs = list(value.items())
    else:
        entries = re.split(r"[,\r\n]", unquoted(value)) if isinstance(value, str) else checks.items(value, what)
        parts = [str(entry).partition("=") for entry in entries if str(entry).strip()]
        pairs = [(name.strip(), length) for name, _, length in parts]
    found: dict[str, timedelta | None] = {}
    for name, length in pairs:
        job_type = checks.type_name(name)
        if isinstance(length, dict):
            raise InvalidInput(f"{what} has a table under {job_type}. Put quotes around a type's name that has a dot.")
        word = None if isinstance(length, timedelta) else str("default" if length is None else length).strip().lower()
        if job_type in found or word == "":
            raise InvalidInput(f"{what} must give {job_type} exactly one duration, {advice}")
        if word in ("default", "0"):
            found[job_type] = None if word == "default" else timedelta()
        else:
            found[job_type] = retention(length if word is None else str(length), f"The retention of {job_type}", 0)
    return found


def one_of(*choices: str) -> Reader[str]:
    return lambda value, what: checks.choice(str(value).strip().lower(), what, choices)


def switch(value: object, what: str) -> bool:
    yes, no = ("true", "yes", "on", "1"), ("false", "no", "off", "0")
    return one_of(*yes, *no)(value, what) in yes


def text(value: object, what: str) -> str:
    return checks.key(value.strip() if isinstance(value, str) else value, what)


def release(value: object, what: str) -> str:
    if isinstance(value, int) and not isinstance(value, bool):
        value = str(value)  # A build's number.
    name = text(value, what)
    if len(name) > 100 or not name.isprintable():
        raise InvalidInput(f"{what} must be one line of at most 100 characters, such as 1.4.2 or a commit's hash.")
    return name


def url(value: object, what: str) -> str:
    if not isinstance(value, str) or not value.strip():
        raise InvalidInput(f"{what} must be a URL such as postgresql://user:password@host/database.")
    return value.strip()


def schema(value: object, what: str) -> str:
    # Folded as PostgreSQL folds a bare name. Notification channels add to it, and hold only 63 bytes.
    name = text(value, what).lower()
    if not re.fullmatch(r"(?!pg_)[a-z_][a-z0-9_]{0,47}", name):
        raise InvalidInput(
            f"{what} cannot be {checks.shown(value)}. "
            "Use up to 48 letters, digits and underscores, and start with neither a digit nor pg_."
        )
    return name


def queues(value: object, what: str) -> dict[str, int | None]:
    pairs: list[tuple[object, object]]
    if isinstance(value, str):
        entries = map(str, listed(re.sub(r"\s*[=:]\s*", "=", value.lower()), what, "separate"))
        pairs = [(name, limit if sign else None) for name, sign, limit in (e.partition("=") for e in entries)]
        if any(str(name).isdigit() and limit is None for name, limit in pairs):
            raise InvalidInput(f"{what} has a number for a queue's name. Give a concurrency as in mail=5,reports.")
    elif isinstance(value, dict):
        pairs = list(value.items())
    else:
        pairs = [(name, None) for name in checks.items(value, what)]
    read_limit = whole_number(1, MAX_CONCURRENCY)
    limits = {
        checks.queue_name(name): None if limit is None else read_limit(limit, f"The concurrency of {name}")
        for name, limit in pairs
    }
    if not limits or len(limits) < len(pairs):
        raise InvalidInput(f"{what} must name at least one queue, and each only once, as in mail=5,reports.")
    return limits


def schedule_names(value: object, what: str) -> tuple[str, ...]:
    return tuple(checks.type_name(name, "schedule") for name in listed(value, what, "separate"))


def flags(value: object, what: str) -> object:
    if callable(value):
        return value
    found = checks.flags(listed(value, what, "refuse") if isinstance(value, str) else value, what)
    for flag in found:
        _check_alone(flag, what)
    return found


def host_and_port(value: object, what: str) -> str:
    address = text(value, what).lower()
    found = re.fullmatch(r"(?:[a-z0-9_.-]+|\[[0-9a-f]*:[0-9a-f:.]+\])(?::([1-9][0-9]{0,4}))?", address)
    with suppress(ValueError):  # from a port or an IPv6 address that cannot be
        if found and urlsplit(f"//{address}").port != 0:
            return address
    raise InvalidInput(f"{what} cannot be {checks.shown(value)}. Give a host, as in 10.0.0.5, web1:9464 or [fd00::5].")


def field_names(value: object, what: str) -> tuple[str, ...]:
    """A name is made of words, so beside a comma a space is part of it."""
    typed = listed(value, what, "keep" if "," in str(value) else "refuse")
    names = [_check_alone(str(name).strip(), what) for name in typed]
    return tuple(filter(None, map(secret_names.words, names)))


def _check_alone(name: str, what: str) -> str:
    if "," in name or name != name.strip():
        raise InvalidInput(f"""{what} lists {checks.shown(name)}. Give each name alone, as in ["a", "b"].""")
    return name
