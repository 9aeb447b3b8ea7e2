"""Detection of a handler's effects: what Python's audit events and a recording client show of them."""

import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from functools import cache
from typing import Any

_noted: ContextVar[list[str] | None] = ContextVar("jobyard.effects", default=None)
# Nothing that may be a mere read is here, such as a connection.
_EVENTS = {
    "os.remove": "removed a file",
    "os.rename": "renamed a file",
    "os.system": "started a program",
    "subprocess.Popen": "started a program",
    "smtplib.send": "talked to a mail server",
}


@contextmanager
def noting(effects: list[str]) -> Iterator[None]:
    """Add to the list what this task or thread does, and those that inherit its context."""
    _listen()
    token = _noted.set(effects)
    try:
        yield
    finally:
        _noted.reset(token)


def note(effect: str) -> None:
    if (effects := _noted.get()) is not None:
        effects.append(effect)


@cache
def _listen() -> None:
    """Once, and only when needed, because a hook cannot be removed."""
    sys.addaudithook(_hear)


def _hear(event: str, arguments: tuple[Any, ...]) -> None:
    if event in _EVENTS:
        note(_EVENTS[event])
    elif event == "open" and arguments[2] & (os.O_WRONLY | os.O_RDWR):
        note(f"opened {arguments[0]} for writing")
