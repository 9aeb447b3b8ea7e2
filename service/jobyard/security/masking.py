"""The masker, which hides secrets in all that is shown, stored as a message, logged or exported.

For a text or a JSON value that belongs to no job, such as an operator's reason, call `mask`. For a job's, use its
`Masker`, which also knows the job's secrets where they are quoted with no name: `attempt.masker` in a worker, and
`Payloads(row).masker` for a page.
"""

import re
from base64 import b64decode
from collections.abc import Iterator
from contextlib import suppress
from decimal import Decimal
from typing import Any

from jobyard.security import names, patterns
from jobyard.security.known_secrets import KnownSecrets
from jobyard.values.secret_names import MASK as MASK
from jobyard.values.secret_names import Kind

_ONLY_A_NAME = re.compile(r"-{0,2}[A-Za-z][A-Za-z_-]{1,60}")
_NAME_KEYS = frozenset(("name", "key", "field", "header", "variable", "parameterkey", "parametername", "optionname"))
_VALUE_KEYS = frozenset(("value", "values", "val", "parametervalue"))
_ONE_WORD = re.compile(r".{0,5}|[A-Z]?[a-z]{1,11}", re.DOTALL)
_SETTING = re.compile(r"""(?<==)[^\s;,&"]+|(?<=")[^\s"]+(?=")""")
_FILE_NAME = re.compile(r"[\w/ .=-]{1,500}\.[a-z]{2,7}")
_NO_VALUE = frozenset(("default", "none", "null", "true", "false"))
_DEEPEST = 100


class _Pair(list[Any]):
    """A name and its value, in a list of such."""


def mask(value: Any) -> Any:
    """A copy of a text or a JSON value, with whatever looks secret in it masked."""
    return Masker(value).value(value)


class Masker:
    """It hides what looks secret, and every secret that it has learnt, wherever that is quoted."""

    def __init__(self, *values: object, also: "Masker | None" = None) -> None:
        """It learns from `values`, and shares what `also` has learnt."""
        self._names = names.configured()
        self.glance = patterns.glance_for(self._names)
        self._guessed, self._declared = KnownSecrets(), KnownSecrets()
        self._all_declared = (self._declared, also._declared) if also else (self._declared,)
        self._indexes = (*self._all_declared, self._guessed, *((also._guessed,) if also else ()))
        self._knows_nothing = also is None
        for value in values:
            self.learn(value)

    def learn(self, value: object, *, secret: bool = False) -> None:
        """Note what looks secret in a text or a JSON value. With `secret`, all of it is."""
        self._knows_nothing = False
        self._learn(value, "password" if secret else None, 0, declared=secret)

    def text(self, text: str) -> str:
        if self._knows_nothing and not self.glance.finds_hint(text):
            return text
        parts: list[str] = []
        done = 0
        for start, end in self.places(text):
            parts += (text[done:start], MASK)
            done = end
        return "".join((*parts, text[done:]))

    def places(self, text: str) -> list[tuple[int, int]]:
        """The start and end of what each mask in a text stands for, in order."""
        found = [each[:2] for each in patterns.find(text, self._names)]
        found += (place for index in self._indexes for place in index.find(text))
        merged: list[tuple[int, int]] = []
        for start, end in sorted(found):
            if start < end and merged and start <= merged[-1][1]:
                merged[-1] = merged[-1][0], max(merged[-1][1], end)
            elif start < end:
                merged.append((start, end))
        return merged

    def has_declared(self, text: str) -> bool:
        """Whether the text quotes a secret that was learnt with `secret`."""
        return any(place for index in self._all_declared for place in index.find(text))

    def value(self, value: Any, depth: int = 0) -> Any:
        """A masked copy of a JSON value. Anything else in it is left as it is."""
        if isinstance(value, str):
            return self.text(value)
        if not isinstance(value, dict | list | tuple):
            digits = str(value) if _is_number(value) else ""
            return MASK if len(digits) >= 6 and any(digits in index for index in self._indexes) else value
        if depth >= _DEEPEST:
            return MASK
        items = [
            (key, MASK if kind and not isinstance(item, bool | None) else self.value(item, depth + 1))
            for key, item, kind in self._items(value)
        ]
        return {self._key(key): item for key, item in items} if isinstance(value, dict) else [item for _, item in items]

    def _key(self, key: object) -> object:
        return self.text(key) if isinstance(key, str) and not key.replace("_", "").isalpha() else key

    def _learn(self, value: object, kind: Kind | None, depth: int, *, declared: bool) -> None:
        known = self._declared if declared else self._guessed
        if isinstance(value, dict | list | tuple):
            # Beside its password, an object of credentials has a user, a region and the like.
            inherited = "doubtful" if kind and isinstance(value, dict) and not declared else kind
            for _, item, own in self._items(value) if depth < _DEEPEST else ():
                self._learn(item, kind if declared else own or inherited, depth + 1, declared=declared)
        elif isinstance(value, str):
            if kind:
                _note(known, value, kind)
            if declared and len(value) >= 8:
                with suppress(ValueError):  # JSON holds bytes as Base64.
                    raw = b64decode(value, validate=True)
                    for spelling in (repr(raw)[2:-1], raw.hex(), raw.decode(errors="replace")):
                        known.add(spelling)
            for start, end, found in patterns.find(value, self._names):
                _note(known, value[start:end], found)
        elif kind and _is_number(value):
            _note(known, str(value), "password" if kind == "password" else "doubtful")

    def _items(self, value: dict[Any, Any] | list[Any] | tuple[Any, ...]) -> Iterator[tuple[Any, Any, Kind | None]]:
        """Each key and item, with the kind of secret that the item is named as."""
        kind_of = self._names.kind_of
        if isinstance(value, dict):
            # As in {"name": "DB_PASSWORD", "value": ...}.
            titles = [item for key, item in value.items() if isinstance(item, str) and str(key).lower() in _NAME_KEYS]
            titled = next(filter(None, map(kind_of, titles)), None)
            for key, item in value.items():
                kind = titled if titled and str(key).lower() in _VALUE_KEYS else kind_of(str(key))
                is_file = kind == "doubtful" and isinstance(item, str) and _FILE_NAME.fullmatch(item)
                yield key, item, None if is_file else kind
            return
        name = None
        among_pairs = all(isinstance(item, list | tuple) and len(item) == 2 for item in value)
        for index, item in enumerate(value):
            if among_pairs and isinstance(item[0], str):
                yield index, _Pair(item), None
                continue
            # As in ["Authorization", ...] or ["--password", ...], but not in a list of names: ["password", "email"].
            kind = kind_of(name) if isinstance(name, str) and _ONLY_A_NAME.fullmatch(name) else None
            if kind and isinstance(name, str):
                is_pair = isinstance(value, _Pair) or (len(value) == 2 and (name != name.lower() or "-" in name))
                is_flag = name[0] == "-" and not (isinstance(item, str) and item.startswith("-"))
                may_follow = name[0] != "-" and kind != "doubtful" and isinstance(item, str)
                kind = kind if is_pair or is_flag or (may_follow and not patterns.is_plain_words(item)) else None
            yield index, item, kind
            name = None if kind else item


def _note(known: KnownSecrets, secret: str, kind: Kind) -> None:
    harmless = _ONE_WORD.fullmatch(secret) if kind == "doubtful" else kind == "token" and secret.lower() in _NO_VALUE
    if not harmless and secret != MASK:
        known.add(secret)
    # One cookie of several, a field of JSON, or a line of a key.
    for part in (*_SETTING.findall(secret), *(secret.splitlines() if "\n" in secret else ())):
        if len(part) >= 8 and not patterns.is_plain_words(part):
            known.add(part)


def _is_number(value: object) -> bool:
    return isinstance(value, int | float | Decimal) and not isinstance(value, bool)
