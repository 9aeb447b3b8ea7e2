"""A job's secrets: what a masker must learn from the job's stored JSON, by declaration and by look."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from decimal import Decimal
from typing import Any

import msgspec

from jobyard.security.masking import Masker
from jobyard.values import secret_paths
from jobyard.values.secret_paths import Path

UNREADABLE = "(this JSON cannot be decoded)"
_COLUMNS = ("args", "meta", "result", "saved", "progress")
# Decimal keeps every digit that was stored, where a float would round or overflow.
_DECODER = msgspec.json.Decoder(float_hook=Decimal)


def decoded(stored: str | bytes | None) -> Any:
    with suppress(msgspec.DecodeError, RecursionError, ArithmeticError):
        return _DECODER.decode(stored or "null")
    return UNREADABLE


def learn(masker: Masker, row: Mapping[str, Any], paths: Sequence[Path]) -> dict[str, Any]:
    """Returns those of the job's JSON columns that the row has, decoded, with only the declared secrets masked.

    The row may have `kept`, from the SQL function `kept_values`.
    """
    kept = decoded(row.get("kept")) if row.get("kept") else None
    for value, its_paths in kept if isinstance(kept, list) else ():
        learn_value(masker, value, its_paths)
    values, declared = {}, list[Any]()
    for name in _COLUMNS:
        if (stored := row.get(name)) is not None:
            values[name] = secret_paths.hide(name, value := decoded(stored), paths, declared)
            masker.learn(value)
    masker.learn(declared, secret=True)
    return values


def learn_value(masker: Masker, value: Any, paths: Sequence[Any] | None) -> Any:
    """The same for a checkpoint's value or a message, with its stored paths."""
    declared = list[Any]()
    hidden = secret_paths.hide("", value, [("", *path) for path in secret_paths.from_json(paths or ())], declared)
    masker.learn(value)
    masker.learn(declared, secret=True)
    return hidden


def learn_parents(masker: Masker, results: str, origins: str | None) -> None:
    """Both are as `claims.parent_results` gives them. A result may quote what any earlier job was given."""
    told = decoded(origins) or {}
    for job in told.get("earlier") or ():
        learn(masker, job, secret_paths.from_json(job["secrets"] or ()))
    values, declared, known = [decoded(results)], list[Any](), secret_paths.from_json(told.get("paths") or ())
    masker.learn(values)
    # A parallel step gives a list of its members' results, so any item at any depth may be one job's.
    while known and values:
        items = [item for value in values if isinstance(value, list) for item in value]
        for item in items:
            secret_paths.hide("result", item, known, declared)
        values = items
    masker.learn(declared, secret=True)
