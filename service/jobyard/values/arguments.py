"""Codec for a handler's arguments: stored as JSON by name, decoded by annotation. Other languages store a list."""

import hashlib
import inspect
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from functools import cached_property
from typing import Any

import msgspec
from msgspec.structs import asdict

from jobyard.errors import InvalidInput
from jobyard.values import callables, checks, records, storable
from jobyard.values.arrival import Changed, Comparison, check_private_fields
from jobyard.values.decoders import ABSENT, Decoders
from jobyard.values.secret_paths import Path
from jobyard.values.shapes import Builder, Shape

_Kind = inspect.Parameter
_encode = msgspec.json.encode
_LENIENT = msgspec.json.Decoder(float_hook=float)  # A Decimal may be beyond the range of a float.


class _Respelled(bytes):
    """Stored arguments in which an untyped value has lost its type, and with that what it is equal to."""

    by_value: bytes


class Arguments:
    """Translates between one handler's parameters and their stored form."""

    def __init__(self, name: str, handler: Callable[..., object], mask: Callable[[str, str | bytes], str]) -> None:
        """`mask` takes an error's text and the stored arguments, and hides their secrets in the text."""
        self._name = name
        self._mask = mask
        self._handler = handler
        try:
            signature = inspect.signature(handler)
        except (TypeError, ValueError):
            raise InvalidInput(f"The handler of {name} has no signature. Wrap it: def handler(ctx, ...).") from None
        self._local_types = callables.local_types(handler)
        declared = list(signature.parameters.values())
        if not declared or declared[0].kind not in (_Kind.POSITIONAL_ONLY, _Kind.POSITIONAL_OR_KEYWORD):
            raise InvalidInput(
                f"The handler of {name} must take the context first: def handler(ctx, ...). "
                "A decorator shows the function's own parameters with functools.wraps."
            )
        parameters = declared[1:]
        for parameter in parameters:
            if parameter.kind in (_Kind.POSITIONAL_ONLY, _Kind.VAR_POSITIONAL):
                raise InvalidInput(
                    f"The handler of {name} takes {parameter.name!r} by position only, but arguments are "
                    "stored by name. Make it an ordinary parameter."
                )
        self._signature = signature.replace(parameters=parameters)
        self._named = {p.name: p for p in parameters if p.kind is not _Kind.VAR_KEYWORD}
        self.by_position = [p.name for p in parameters if p.kind is _Kind.POSITIONAL_OR_KEYWORD]
        self._rest = next((p.name for p in parameters if p.kind is _Kind.VAR_KEYWORD), None)

    def accepts(self, name: str) -> bool:
        return name in self._named or self._rest is not None

    @property
    def defaults(self) -> dict[str, Any]:
        return {name: p.default for name, p in self._named.items() if p.default is not p.empty}

    @cached_property
    def default_digests(self) -> dict[str, str]:
        """They show whether two programs have the same default, without storing what may be a secret."""
        digests = {}
        for name, default in self.defaults.items():
            with suppress(InvalidInput):  # No call can give a default that cannot be stored.
                digests[name] = digest_of(storable.spelling(default))
        return digests

    @cached_property
    def secret_paths(self) -> list[Path]:
        """Where the annotations declare secrets, in arguments that go by name."""
        return self._decoders.secrets_in_arguments()

    @cached_property
    def all_secret_paths(self) -> list[Path]:
        """Also in arguments that go by position, and in the result. Finding these may import modules."""
        places = {name: place for place, name in enumerate(self.by_position)}
        named = [path for path in self.secret_paths if path[0] == "args" and path[1] in places]
        by_position = (("args", places[str(name)], *rest) for _, name, *rest in named)
        return [*self.secret_paths, *by_position, *self._decoders.secrets_in_result()]

    @cached_property
    def stored_defaults(self) -> bytes:
        """Those that JSON can hold, as a call would store them."""
        plain = {}
        for name, default in self.defaults.items():
            with suppress(InvalidInput):
                plain[name] = storable.to_plain(default, "A default", reveal=True)
        return _encode(plain)

    def encode(self, args: Sequence[object], kwargs: Mapping[str, object]) -> bytes:
        """The stored form of a call, checked to reach the handler as it is now."""
        # The decoder finds missing and unknown names too, so the usual call needs no slower check.
        given = dict(zip(self.by_position, args), **kwargs)  # noqa: B905 (the keyword alone costs a tenth of a call)
        decoders = self._decoders
        if len(given) == len(args) + len(kwargs) and decoders.direct and (quick := storable.if_plainly_fine(given)):
            try:
                fields = decoders.named.decode(quick)
                # A record's own `==` may skip a field.
                if fields == decoders.shape(**given) and (
                    not decoders.with_fields
                    or _encode([getattr(fields, name) for name in given]) == _encode([*given.values()])
                ):
                    return quick
            except Exception:  # The slower way says why.
                pass
        return self._encode_step_by_step(args, kwargs)

    def _encode_step_by_step(self, args: Sequence[object], kwargs: Mapping[str, object]) -> bytes:
        try:
            values = self._signature.bind(*args, **kwargs).arguments
        except TypeError as error:
            raise InvalidInput(f"The arguments do not fit {self._name}: {error}.") from None
        if self._rest:
            values |= values.pop(self._rest, {})
        parameters = {name: self._decoders.parameter(name) for name in values}
        plain = {
            name: storable.to_plain(value, f"Argument {name!r}", sparse=parameters[name].has_models, reveal=True)
            for name, value in values.items()
        }
        what = f"The JSON of the arguments of {self._name}"
        encoded = storable.to_json(plain, what)
        comparison = Comparison()
        try:
            for name, parameter in parameters.items():
                if parameter.has_attrs:
                    check_private_fields(plain[name], values[name], name)
            for name, arrived in self.decode(encoded).items():
                comparison.check(values[name], arrived, parameters[name].hint, name)
        except Changed as change:
            raise InvalidInput(
                f"The arguments would not reach {self._name} as they are: {change}. "
                "Pass what the annotation names, or annotate what you pass."
            ) from None
        if not comparison.lost_types:
            return encoded
        respelled = _Respelled(encoded)
        respelled.by_value = _encode(records.by_value(plain, values))
        return respelled

    def decode(self, stored: str | bytes) -> dict[str, Any]:
        """The keyword arguments for the handler. Raises `InvalidInput` unless it can take them whole."""
        decoders = self._decoders
        try:
            values = asdict(decoders.named.decode(stored))
            for name in decoders.optional:
                if values[name] is ABSENT:
                    del values[name]
            if not decoders.direct:
                decoders.load_the_others(stored, values)
        except Exception as error:  # A validator or a __post_init__ may raise anything.
            given = msgspec.json.decode(stored)
            kind = "" if isinstance(error, ValueError | msgspec.DecodeError) else f"{type(error).__name__}: "
            cause = self._mask(f"{kind}{error}", stored)
        else:
            if decoders.with_fields:
                self._check_whole(stored, values)
            return values
        if isinstance(given, list):
            return self.decode(self._by_name(stored, given))
        raise InvalidInput(f"The arguments do not fit {self._name}: {cause}.")

    def identities(self, stored: bytes) -> list[dict[str, Any]]:
        """The forms in which a call may meet an equal one.

        The first is that of all equal calls, and leaves out the arguments at their defaults. The second keeps those
        that were given, for code that has other defaults. The third is the first as it was spelled.
        """
        given = self.decode(stored)
        if not isinstance(stored, _Respelled) and all(type(value) in (str, int) for value in given.values()):
            return [self._without_defaults(given), given]
        values = self.decode(stored.by_value) if isinstance(stored, _Respelled) else given
        whole = records.by_value(storable.to_plain(values, "An argument", reveal=True), values)
        forms = [{name: whole[name] for name in self._without_defaults(values)}, whole]
        with suppress(InvalidInput):  # A set whose members have no order.
            forms.append(storable.to_plain(self._without_defaults(given), "An argument", sort=True, reveal=True))
        return forms

    def set_fields(self, stored: bytes) -> dict[str, str]:
        """For each argument that has models, a digest of the fields that are set. It is empty if they all are."""
        digests = {}
        for name, value in (self.defaults | self.decode(stored) if self._decoders.with_fields else {}).items():
            if self._decoders.parameter(name).has_models:
                with suppress(InvalidInput):  # A default that cannot be stored.
                    sparse = storable.spelling(value, sparse=True)
                    digests[name] = "" if sparse == storable.spelling(value) else digest_of(sparse)
        return digests

    def with_fields_filled(self, stored: bytes) -> bytes:
        """A unique key has the defaults of a record's fields, so the job must not leave them to a worker."""
        if not self._decoders.with_fields:
            return stored
        given, values = _LENIENT.decode(stored), self.decode(stored)
        with suppress(InvalidInput, TypeError):  # A default that cannot be stored.
            if (filled := records.filled(given, values)) != given:
                whole = storable.to_json(storable.to_plain(filled, "An argument"), "An argument")
                if self.decode(whole) == values:  # A `__post_init__` may change a field again.
                    return whole
        return stored

    def prepare(self) -> None:
        """Raise `InvalidInput` now if an annotation cannot be decoded to."""
        _ = self._decoders

    @property
    def digest(self) -> str:
        """Handlers with the same digest take the same arguments."""
        return self._decoders.digest()

    @property
    def shape(self) -> Shape:
        """What it takes by name."""
        builder = Builder()
        shapes = {
            name: builder.of_parameter(each.hint, lax=not each.direct)
            for name in (*self._named, *filter(None, [self._rest]))
            if (each := self._decoders.parameter(name))
        }
        rest = shapes.pop(self._rest) if self._rest else None
        return Shape(
            "record", fields=shapes, required=[name for name in shapes if name not in self.defaults], rest=rest
        )

    def _without_defaults(self, values: dict[str, Any]) -> dict[str, Any]:
        return {name: value for name, value in values.items() if not self._is_default(name, value)}

    def _is_default(self, name: str, value: object) -> bool:
        if name not in self._named or value != (default := self._named[name].default):
            return False
        if value is default or isinstance(value, str) or name not in self.default_digests:
            return True
        return storable.booleans_in(value) == storable.booleans_in(default)

    def _check_whole(self, stored: str | bytes, values: dict[str, Any]) -> None:
        # Decoders skip a field that they do not know. None was skipped if the values give the same text again.
        try:
            if _encode(values) == (stored.encode() if isinstance(stored, str) else stored):
                return
        except (TypeError, ValueError):
            pass
        for name, plain in _LENIENT.decode(stored).items():
            if field := records.left_out(plain, values[name]):
                raise InvalidInput(
                    f"Argument {name!r} would reach {self._name} without its field {checks.shown(field)}, "
                    "which its annotation lacks. Add the field, or annotate it with the class that is sent."
                )

    def _by_name(self, stored: str | bytes, given: list[object]) -> bytes:
        """A list goes by position. A lone object in it goes by name, unless it names no parameter at all."""
        items = msgspec.json.decode(stored, type=list[msgspec.Raw])
        places = [name for name, p in self._named.items() if p.kind is _Kind.POSITIONAL_OR_KEYWORD]
        lone = given[0] if len(given) == 1 else None
        if isinstance(lone, dict) and (not lone or not places or any(map(self.accepts, lone))):
            return bytes(items[0])
        if len(items) > len(places):
            raise InvalidInput(
                f"The arguments do not fit {self._name}: it takes {len(places)} by position, not {len(items)}."
            )
        return msgspec.json.encode(dict(zip(places, items, strict=False)))

    @cached_property
    def _decoders(self) -> Decoders:
        # Built on first use, because an annotation may name a class further down the module.
        try:
            return Decoders(self._handler, self._signature, self._local_types)
        except Exception as error:  # Evaluating an annotation runs the user's code.
            raise InvalidInput(
                f"The annotations of {self._name} cannot be used to decode its arguments: {error}. "
                "Use types that JSON can tell apart, importable when the program runs."
            ) from None


def digest_of(spelling: bytes) -> str:
    return hashlib.sha256(spelling).hexdigest()[:16]


def as_list(stored: str) -> str:
    """Stored arguments as other languages' workers take them: those that go by name become a lone object."""
    return stored if stored.lstrip().startswith("[") else f"[{stored}]"
