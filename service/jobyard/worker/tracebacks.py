"""Traceback formatter. Its text is Python's own, but the frames of a place that has failed before are remembered.

Reading them from the source costs as much as the rest of a failed job, and an outage repeats a few places.
"""

import traceback
from pathlib import Path
from types import TracebackType

_WORKER_FOLDER = str(Path(__file__).parent)
_MOST_REMEMBERED = 256
_SAID_AT_LENGTH = (BaseExceptionGroup, SyntaxError, NameError, AttributeError, ImportError)
"""Python writes more of these than their type and message."""
_CAUSE = "\nThe above exception was the direct cause of the following exception:\n\n"
_CONTEXT = "\nDuring handling of the above exception, another exception occurred:\n\n"

_remembered: dict[tuple[object, ...], str] = {}


def format_error(error: BaseException) -> str:
    """With the errors that led to it, and without the worker's frames above the handler."""
    frames = error.__traceback__
    while frames and frames.tb_frame.f_code.co_filename.startswith(_WORKER_FOLDER):
        frames = frames.tb_next
    try:
        text = _plain_chain(error, frames)
    except Exception:  # from an error's `__str__`
        text = None
    return text or "".join(traceback.format_exception(type(error), error, frames))


def _plain_chain(error: BaseException, frames: TracebackType | None) -> str | None:
    """None if any of its errors has more to it than frames, a type and a message."""
    text, seen = "", set()
    while not (isinstance(error, _SAID_AT_LENGTH) or hasattr(error, "__notes__") or id(error) in seen):
        seen.add(id(error))
        kind, message = type(error), str(error)
        name = kind.__qualname__
        if kind.__module__ not in ("builtins", "__main__"):
            name = f"{kind.__module__}.{name}"
        text = f"{_frames_text(frames)}{name}{': ' if message else ''}{message}\n{text}"
        if error.__cause__ is not None:
            error, text = error.__cause__, _CAUSE + text
        elif error.__context__ is not None and not error.__suppress_context__:
            error, text = error.__context__, _CONTEXT + text
        else:
            return text
        frames = error.__traceback__
    return None


def _frames_text(frames: TracebackType | None) -> str:
    places: list[object] = []
    each = frames
    while each:
        code = each.tb_frame.f_code
        places += (code.co_filename, code.co_name, each.tb_lineno, each.tb_lasti)
        each = each.tb_next
    if (text := _remembered.get(key := tuple(places))) is None:
        if len(_remembered) >= _MOST_REMEMBERED:
            _remembered.clear()
        lines = "".join(traceback.format_tb(frames))
        text = _remembered[key] = lines and f"Traceback (most recent call last):\n{lines}"
    return text
