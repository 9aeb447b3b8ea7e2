"""Decoders for one handler's parameters, built from their annotations."""

import inspect
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, get_args

import msgspec

from jobyard.values import annotations, callables, hooks, models, records, secret_paths

ABSENT = object()
"""The value of a parameter that was left out."""
_BY_NAME = msgspec.json.Decoder(dict[str, msgspec.Raw])


@dataclass(frozen=True)
class Parameter:
    hint: Any
    classes: list[type]
    load: Callable[[msgspec.Raw], object]
    direct: bool
    """Whether msgspec can decode it, and so in one pass with the others."""

    @property
    def has_models(self) -> bool:
        return any(map(models.is_model, self.classes))

    @property
    def has_attrs(self) -> bool:
        return any(hasattr(kind, "__attrs_attrs__") for kind in self.classes)


class Decoders:
    def __init__(
        self, handler: Callable[..., object], signature: inspect.Signature, local_types: Mapping[str, object]
    ) -> None:
        self._module = getattr(callables.source_of(handler), "__globals__", {})
        self._named: dict[str, Parameter] = {}
        self._rest: Parameter | None = None
        preset = callables.preset_by(handler)
        fields: list[Any] = []
        for name, declared in signature.parameters.items():
            try:
                written = Any if declared.annotation is declared.empty else declared.annotation
                parameter = _parameter(annotations.resolve(written, self._module, local_types), local_types)
            except Exception as error:
                if name not in preset:
                    raise
                parameter = _never_given(str(error))  # It is a partial's client or the like, and no argument.
            if declared.kind is declared.VAR_KEYWORD:
                self._rest = parameter
                continue
            self._named[name] = parameter
            default = () if declared.default is declared.empty else (ABSENT,)
            fields.append((name, parameter.hint if parameter.direct else msgspec.Raw, *default))
        self._fields = fields
        self.optional = [name for name, _, *default in fields if default]
        self._returns, self._local_types = signature.return_annotation, local_types
        self._all = [*self._named.values(), *([self._rest] if self._rest else [])]
        self.shape = msgspec.defstruct("Arguments", fields, kw_only=True, forbid_unknown_fields=not self._rest)
        self.named: msgspec.json.Decoder[Any] = msgspec.json.Decoder(self.shape, dec_hook=hooks.load)
        self.direct = not self._rest and all(each.direct for each in self._all)
        """Whether `named` decodes everything."""
        self.with_fields = any(records.has_fields(kind) for each in self._all for kind in each.classes)
        """Whether decoding could skip a field."""

    def parameter(self, name: str) -> Parameter:
        found = self._named.get(name, self._rest)
        assert found
        return found

    def load_the_others(self, stored: str | bytes, values: dict[str, Any]) -> None:
        """Complete what `named` gave. Raises `ValueError`."""
        for name, raw in _BY_NAME.decode(stored).items():
            if name not in self._named or not self._named[name].direct:
                try:
                    values[name] = self.parameter(name).load(raw)
                except (ValueError, msgspec.DecodeError) as error:
                    raise ValueError(f"{error} - in `{name}`") from None

    def secrets_in_arguments(self) -> list[secret_paths.Path]:
        """For arguments that go by name."""
        roots: list[tuple[secret_paths.Path, Any]] = [(("args", name), each.hint) for name, each in self._named.items()]
        roots.append((("args", tuple(self._named)), self._rest.hint if self._rest else Any))
        return [(*root, *path) for root, hint in roots for path in secret_paths.declared_by(hint)]

    def secrets_in_result(self) -> list[secret_paths.Path]:
        with suppress(Exception):  # Nothing else needs this annotation, so it may name what is not there.
            hint = annotations.resolve(self._returns, self._module, self._local_types)
            annotations.classes_in(hint, self._local_types)
            return [("result", *path) for path in secret_paths.declared_by(hint)]
        return []

    def digest(self) -> str:
        described = self._fields, [each.hint for each in self._all]
        classes = [kind for each in self._all for kind in each.classes]
        return annotations.digest(described, classes, [self._module.get("__name__", "")])


def loader(hint: object) -> Callable[[msgspec.Raw], object]:
    """Decodes JSON as a parameter with this annotation is decoded."""
    return _parameter(annotations.resolve(hint, {}, {}), {}).load


def _parameter(hint: Any, local_types: Mapping[str, object]) -> Parameter:
    classes = annotations.classes_in(hint, local_types)
    of_pydantic = [kind for kind in classes if models.is_pydantic(kind)]
    within_models = {
        inner for kind in of_pydantic if models.is_model(kind) for inner in annotations.classes_in(kind, local_types)
    }
    # Pydantic's other types, such as AwareDatetime, stand for values that are not their instances.
    if all(kind in within_models or models.plain_secret(kind) for kind in of_pydantic):
        try:
            return Parameter(hint, classes, msgspec.json.Decoder(hint, dec_hook=hooks.load).decode, direct=True)
        except TypeError:
            if not (of_pydantic or _names_pydantic(hint)):
                raise
    return Parameter(hint, classes, models.loader(hint), direct=False)


def _names_pydantic(hint: Any) -> bool:
    """For what is not a class, such as JsonValue."""
    return getattr(hint, "__module__", "").startswith("pydantic.") or any(map(_names_pydantic, get_args(hint)))


def _never_given(why: str) -> Parameter:
    def refuse(_: msgspec.Raw) -> object:
        raise ValueError(f"Its annotation cannot be used ({why})")

    return Parameter(Any, [], refuse, direct=False)
