"""Encoders for JSON and text that PostgreSQL is sure to accept, and that read back as they were written."""

import math
import re
from functools import partial
from typing import Any

import msgspec

from jobyard.errors import InvalidInput
from jobyard.values import checks, hooks, records, secret_paths

MAX_BYTES = 1024 * 1024
MAX_DEPTH = 64
_DOUBTFUL = re.compile(rb"null|\\u0000")  # msgspec writes nan and inf as null
_HOOKS = {(s, r): partial(hooks.dump, sparse=s, reveal=r) for s in (False, True) for r in (False, True)}


class SecretResult(str):
    """The JSON of a result whose own classes declare secrets. Their paths must be stored when it is."""

    paths: frozenset[secret_paths.Path]


def escape(text: str) -> str:
    """Spell out the characters that PostgreSQL cannot store."""
    if text.isascii() and "\0" not in text:
        return text
    return checks.UNSTORABLE.sub(lambda found: ascii(found[0])[1:-1], text)


def to_plain(
    value: object, what: str, *, mend: bool = False, sort: bool = False, sparse: bool = False, reveal: bool = False
) -> Any:
    """Reduce a value to JSON's types, or raise `InvalidInput`.

    `mend` escapes text instead of refusing it, and `sparse` leaves out the fields of models that were never set.
    `reveal` takes Pydantic's secrets, for a caller that sees to it that they are masked.
    """
    try:
        order: Any = "deterministic" if sort else None
        plain = msgspec.to_builtins(value, str_keys=True, enc_hook=_HOOKS[sparse, reveal], order=order)
    except RecursionError:
        raise _too_deep(what) from None
    except (TypeError, ValueError, OverflowError, msgspec.EncodeError) as error:
        cause = str(error)
    else:
        return _Walk(what, mend).visit(plain, 0)
    raise InvalidInput(f"{what} cannot be stored as JSON: {cause}. Pass plain data, or an id to look up.")


def to_json(plain: object, what: str) -> bytes:
    """Encode what `to_plain` returned, within the size limit."""
    try:
        encoded = msgspec.json.encode(plain)
    except ValueError:
        raise InvalidInput(f"{what} has an integer with too many digits. Pass it as a string.") from None
    if len(encoded) > MAX_BYTES:
        raise _too_large(what)
    return encoded


def if_plainly_fine(value: object) -> bytes | None:
    """The JSON of a value that a glance shows to be within the rules. None means that `to_plain` must say."""
    try:
        encoded = msgspec.json.encode(value)
    except (TypeError, ValueError, OverflowError, RecursionError, msgspec.EncodeError):
        return None
    if len(encoded) > MAX_BYTES or _DOUBTFUL.search(encoded):
        return None
    return encoded if len(encoded) < 2 * MAX_DEPTH or encoded.count(b"[") + encoded.count(b"{") <= MAX_DEPTH else None


def result_json(result: object) -> str | None:
    """What a handler returned, as it is stored. Text that PostgreSQL cannot hold gets visible escapes."""
    if result is None or type(result) is SecretResult:
        return result
    plain = to_plain(result, "The result", mend=True, reveal=True)
    text = to_json(plain, "The result").decode()
    if (type(plain) is type(result) and plain == result) or not (paths := set(secret_paths.held_by(plain, result))):
        return text
    marked = SecretResult(text)
    marked.paths = frozenset(("result", *path) for path in paths)
    return marked


def spelling(value: object, *, sparse: bool = False) -> bytes:
    """Bytes that are equal for equal values."""
    plain = to_plain(value, "An item", sparse=sparse, reveal=True)
    return msgspec.json.encode(records.by_value(plain, value), order="sorted")


def booleans_in(value: object) -> list[bool]:
    """Which of its leaves are booleans. To Python `True` equals 1, but a handler can tell them apart."""
    leaves, rest = [], [msgspec.json.decode(spelling(value))]
    while rest:
        if isinstance(part := rest.pop(), dict | list):
            rest.extend(part.values() if isinstance(part, dict) else part)
        else:
            leaves.append(isinstance(part, bool))
    return leaves


class _Walk:
    """Checks each part of a value, and gives up as soon as their sizes pass the limit."""

    __slots__ = ("mend", "room", "what")

    def __init__(self, what: str, mend: bool) -> None:
        self.what = what
        self.mend = mend
        self.room = MAX_BYTES

    def visit(self, value: object, depth: int) -> object:
        self.room -= len(value) if isinstance(value, str) else 1
        if self.room < 0:
            raise _too_large(self.what)
        if isinstance(value, str):
            return escape(value) if self.mend else checks.text(value, self.what)
        if isinstance(value, float) and not math.isfinite(value):
            raise InvalidInput(f"{self.what} contains {value}, which JSON cannot hold. Pass None or a string.")
        if not isinstance(value, dict | list | tuple):
            return value
        if depth >= MAX_DEPTH:
            raise _too_deep(self.what)
        if isinstance(value, dict):
            return {self.visit(key, 0): self.visit(item, depth + 1) for key, item in value.items()}
        return [self.visit(item, depth + 1) for item in value]


def _too_deep(what: str) -> InvalidInput:
    return InvalidInput(f"{what} is nested over {MAX_DEPTH} levels deep, or contains itself. Flatten it.")


def _too_large(what: str) -> InvalidInput:
    return InvalidInput(f"{what} is over the limit of 1 MiB. Store the data elsewhere, and pass its address.")
