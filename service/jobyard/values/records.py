"""Records, which are values with named fields, and walks over a value beside its JSON."""

import dataclasses
from collections import deque
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from datetime import datetime
from decimal import Decimal
from functools import cache, partial
from typing import Any

import msgspec
from typing_extensions import is_typeddict

from jobyard.values import hooks, models
from jobyard.values.instants import format_instant

_MOST_ZEROS = 100


def has_fields(kind: type) -> bool:
    """Whether it is a record's class, a `TypedDict` or a named tuple."""
    return field_names(kind) is not None or is_typeddict(kind) or (issubclass(kind, tuple) and hasattr(kind, "_fields"))


@cache
def field_names(kind: Any) -> Sequence[str] | None:
    """None unless it is a dataclass, a Struct, an attrs class or a model."""
    if models.is_model(kind):
        return tuple(models.fields(kind))
    if dataclasses.is_dataclass(kind):
        return tuple(field.name for field in dataclasses.fields(kind))
    if hasattr(kind, "__attrs_attrs__"):
        return tuple(field.name for field in kind.__attrs_attrs__)
    return kind.__struct_fields__ if issubclass(kind, msgspec.Struct) else None


def defaults_of(kind: Any) -> object:
    """Something whose `repr` shows which fields may be left out."""
    if models.is_model(kind):
        return models.fields(kind)
    if dataclasses.is_dataclass(kind):
        return [(field.default, field.default_factory) for field in dataclasses.fields(kind)]
    names = ("__attrs_attrs__", "__struct_defaults__", "__struct_encode_fields__", "_field_defaults")
    return [getattr(kind, name, None) for name in names], sorted(getattr(kind, "__required_keys__", ()))


def parts(plain: Any, value: Any) -> Iterator[tuple[Any, Any]]:
    """Each key or index of a JSON object or array, with the part of the value that it stands for."""
    kind: Any = type(value)
    if field_names(kind) is not None:
        if isinstance(plain, dict):
            names = _names_by_key(kind)
            yield from ((key, getattr(value, name, None)) for key in plain if (name := names.get(key)))
        elif isinstance(value, msgspec.Struct):
            first = int(kind.__struct_config__.tag is not None)
            yield from zip(range(first, len(plain)), msgspec.structs.astuple(value), strict=False)
    elif isinstance(plain, dict) and isinstance(value, Mapping):
        if all(key in value for key in plain):
            yield from ((key, value[key]) for key in plain)
        elif len(plain) == len(value):
            yield from zip(plain, value.values(), strict=True)
    elif isinstance(plain, list) and isinstance(value, list | tuple | set | frozenset | deque):
        yield from zip(range(len(plain)), value, strict=False)


def left_out(plain: Any, value: Any) -> str | None:
    """A field of the JSON that the value decoded from it has no place for."""
    if not isinstance(plain, dict | list):
        return None
    value = _without_root(value)
    if isinstance(value, set | frozenset):  # It has lost the order, so an item is whole if it is so for any member.
        lacking = (item for item in plain if all(left_out(item, member) for member in value))
        return next((left_out(item, member) for item in lacking for member in value), None)
    if (own := _own_left_out(plain, value)) is not None:
        return own or '""'
    for key, part in parts(plain, value):
        if isinstance(plain[key], dict | list) and (found := left_out(plain[key], part)):
            return found
    return None


def by_value(plain: Any, value: Any) -> Any:
    """A value's JSON, respelled so that equal values have the same."""
    value = _without_root(value)
    if isinstance(plain, str):
        return _respelled(plain, value)
    if not isinstance(plain, dict | list):
        return plain
    if isinstance(plain, dict) and dataclasses.is_dataclass(value):
        plain = _with_defaults(plain, value)
    result: Any = plain.copy()
    for key, part in parts(plain, value):
        result[key] = by_value(plain[key], part)
    if isinstance(value, Mapping) and isinstance(plain, dict) and len(value) == len(plain):
        return {_respelled(key, own): item for (key, item), own in zip(result.items(), value, strict=True)}
    if isinstance(value, set | frozenset) and len(value) == len(plain):
        pairs = sorted(zip(value, result, strict=True), key=lambda pair: msgspec.json.encode(pair[1], order="sorted"))
        with suppress(TypeError, ArithmeticError):  # Stored keys have the members' own order, where there is one.
            pairs = sorted(pairs, key=lambda pair: pair[0])
        return [item for _, item in pairs]
    return result


def filled(plain: Any, value: Any) -> Any:
    """The JSON that a value was decoded from, with the fields that it left out. Those of a model stay unset."""
    if not isinstance(plain, dict | list) or models.is_model(type(value)):
        return plain
    result: Any = plain.copy()
    for key, part in parts(plain, value):
        result[key] = filled(plain[key], part)
    kind: Any = type(value)
    if isinstance(plain, dict) and field_names(kind) is not None and len(plain) < len(_names_by_key(kind)):
        whole = msgspec.to_builtins(value, str_keys=True, enc_hook=partial(hooks.dump, sparse=True, reveal=True))
        return (_with_defaults(whole, value) if dataclasses.is_dataclass(value) else whole) | result
    return result


def _with_defaults(plain: dict[str, Any], record: Any) -> dict[str, Any]:
    """msgspec leaves a default in the class when it decodes a dataclass, and then skips that field when it encodes."""
    whole = plain.copy()
    for field in dataclasses.fields(record):
        if field.init and field.name not in plain:
            with suppress(TypeError):  # A default that cannot be stored.
                whole[field.name] = msgspec.to_builtins(getattr(record, field.name), str_keys=True, enc_hook=hooks.dump)
    return whole


def _respelled(text: str, value: object) -> str:
    if isinstance(value, Decimal) and value.is_finite():
        # Not `normalize`, which rounds to the context's precision.
        sign, digits, exponent = value.as_tuple()
        kept = "".join(map(str, digits)).rstrip("0")
        power = int(exponent) + len(digits) - len(kept)
        shortest = Decimal(f"{'-' * sign}{kept}E{power}" if kept else 0)
        return f"{shortest:f}" if 0 < power <= _MOST_ZEROS else str(shortest)
    if isinstance(value, datetime) and value.utcoffset():
        with suppress(OverflowError):
            return format_instant(value)
    return text


def _without_root(value: Any) -> Any:
    return _without_root(value.root) if getattr(type(value), "__pydantic_root_model__", False) else value


def _own_left_out(plain: Any, value: Any) -> str | None:
    kind: Any = type(value)
    if isinstance(plain, list):
        if not isinstance(value, msgspec.Struct):
            return None
        room = len(kind.__struct_fields__) + (kind.__struct_config__.tag is not None)
        return f"[{room}]" if len(plain) > room else None
    if field_names(kind) is None:
        if not isinstance(value, dict) or len(value) >= len(plain):
            return None
        return str(next(key for key in plain if key not in value))
    unknown = [key for key in plain if key not in _names_by_key(kind)]
    config = getattr(kind, "model_config", None) or getattr(kind, "__pydantic_config__", {})
    if not unknown or config.get("extra") in ("ignore", "allow"):
        return None
    # What a model writes itself, as a computed field or with its own serializer, is not news to it.
    if models.is_model(kind):
        aliases = {field.serialization_alias for field in models.fields(kind).values()}
        written = set(value.model_dump(by_alias=True)) - aliases
        unknown = [key for key in unknown if key not in written]
    return next(iter(unknown), None)


@cache
def _names_by_key(kind: Any) -> Mapping[str, str | None]:
    if models.is_model(kind):
        return models.names_by_key(kind)
    if issubclass(kind, msgspec.Struct):
        tag = kind.__struct_config__.tag_field
        return {
            **({tag: None} if tag else {}),
            **dict(zip(kind.__struct_encode_fields__, kind.__struct_fields__, strict=True)),
        }
    return {name: name for name in field_names(kind) or ()}
