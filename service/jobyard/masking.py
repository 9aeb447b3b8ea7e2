"""Keeps secret-looking values out of pages, logs, spans and recorded errors."""

import re
from collections.abc import Iterable, Iterator
from typing import Any

MASK = "•••"

_SECRET_NAME = re.compile(
    r"password|passwd|passphrase|secret|token(?!s(?:_|$)|i[sz]e)|credential|authorization|cookie"
    r"|(?:api|access|private|signing|encryption|session|auth)_?key|card_?number"
    r"|(?:^|_)(?:pwd|pass|pin|otp|jwt|auth|bearer|cvv|cvc|ssn|dsn|(?:access|refresh|api|auth)_tokens)(?:_|$)"
)
_URL_PASSWORD = re.compile(r"(://[^/\s:@]{0,200}:)([^/\s]{1,500})(?=@)")
_WORD_BREAK = re.compile(r"(?<=[a-z0-9])(?=[A-Z])|[^A-Za-z0-9]+")
_SHORTEST_SECRET = 3


def looks_secret(name: str) -> bool:
    """Whether a field of this name holds a secret: `password`, `apiToken`, `X-Api-Key` and the like."""
    return _SECRET_NAME.search(_WORD_BREAK.sub("_", name).lower()) is not None


def mask(value: Any) -> Any:
    """A copy of a JSON value, with secret-looking fields and the passwords in URLs masked."""
    if isinstance(value, dict):
        return {key: MASK if looks_secret(key) else mask(item) for key, item in value.items()}
    if isinstance(value, list):
        return [mask(item) for item in value]
    return _URL_PASSWORD.sub(rf"\1{MASK}", value) if isinstance(value, str) else value


def secrets_in(value: object, *, secret: bool = False) -> Iterator[str]:
    """Every piece of text that `mask` would hide."""
    if isinstance(value, dict):
        for key, item in value.items():
            yield from secrets_in(item, secret=secret or looks_secret(key))
    elif isinstance(value, list):
        for item in value:
            yield from secrets_in(item, secret=secret)
    elif secret and value is not None and not isinstance(value, bool):
        yield str(value)
    elif isinstance(value, str):
        yield from (found[2] for found in _URL_PASSWORD.finditer(value))


def scrub(text: str, secrets: Iterable[str]) -> str:
    """Mask the secrets wherever the text quotes them, as they are or as `repr` writes them."""
    spellings = {
        spelling for secret in secrets if len(secret) >= _SHORTEST_SECRET for spelling in (secret, repr(secret)[1:-1])
    }
    for spelling in sorted(spellings, key=len, reverse=True):
        text = text.replace(spelling, MASK)
    return _URL_PASSWORD.sub(rf"\1{MASK}", text)
