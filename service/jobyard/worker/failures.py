"""Turns whatever a handler raised into text that can be stored, logged and shown. It cannot fail."""

import traceback
from collections.abc import Callable
from pathlib import Path

import msgspec

from jobyard import masking, storable
from jobyard.info import Failure
from jobyard.store.address import Address
from jobyard.store.database import Row

MAX_MESSAGE = 2_000
MAX_TRACEBACK = 16_000
_WORKER_FOLDER = str(Path(__file__).parent)


def describe(error: BaseException, row: Row, address: Address) -> Failure:
    secrets = set(masking.secrets_in([_parsed(row["args"]), _parsed(row["meta"])]))

    def clean(make: Callable[[], str], limit: int) -> str:
        try:
            text = make()
        except BaseException:
            return "(the exception could not be turned into text)"
        # Masked before it is cut, so that no half of a secret is left.
        return _shorten(storable.escape(address.redact(masking.scrub(text, secrets))), limit)

    kind = type(error)
    name = kind.__qualname__ if kind.__module__ == "builtins" else f"{kind.__module__}.{kind.__qualname__}"
    return Failure(
        type=clean(lambda: name.replace("jobyard.context.", "").replace("jobyard.errors.", ""), 255),
        message=clean(lambda: str(error), MAX_MESSAGE),
        traceback=clean(lambda: _format(error), MAX_TRACEBACK),
    )


def _parsed(stored: str | None) -> object:
    try:
        return msgspec.json.decode(stored or "null")
    except (msgspec.DecodeError, RecursionError):
        return None


def _format(error: BaseException) -> str:
    frames = error.__traceback__
    while frames and frames.tb_frame.f_code.co_filename.startswith(_WORKER_FOLDER):
        frames = frames.tb_next
    return "".join(traceback.format_exception(type(error), error, frames))


def _shorten(text: str, limit: int) -> str:
    if len(text) <= limit:
        return text
    return f"{text[: limit // 2]} [... {len(text) - limit:,} characters left out ...] {text[-limit // 2 :]}"
