"""Exceptions from handlers, turned into a `Failure` that can be stored, logged and shown. This cannot fail."""

import gc
import logging
import traceback
from collections.abc import Callable
from functools import lru_cache

from jobyard.info import Failure
from jobyard.retry import names_of
from jobyard.security.masking import Masker
from jobyard.steering import Discard, Snooze
from jobyard.store.connect.url import Address
from jobyard.store.failures import MAX_MESSAGE, MAX_TRACEBACK, cleaner
from jobyard.telemetry.sentry.job_scope import Raised
from jobyard.worker.pickling import SCRIPT_IN_CHILD
from jobyard.worker.tracebacks import format_error

log = logging.getLogger("jobyard")


class RaisedInChild(Exception):
    """Stands in for what a handler raised in another process. Its class may not exist here, nor its value pickle."""

    def __init__(self, failure: Failure, kinds: set[str], for_sentry: Raised | None = None) -> None:
        super().__init__(failure, kinds)
        self.for_sentry = for_sentry
        self.failure = failure
        self.kinds = kinds


def unwrapped(error: BaseException) -> BaseException:
    """What the tasks of a TaskGroup raised, if that is one thing. Of several snoozes, the widest and longest holds."""
    if not isinstance(error, BaseExceptionGroup):
        return error
    members = [unwrapped(member) for member in error.exceptions]
    if len(members) == 1 or all(isinstance(member, Discard) for member in members):
        return members[0]
    snoozes = [member for member in members if isinstance(member, Snooze)]
    if len(snoozes) == len(members):
        return max(snoozes, key=lambda snooze: (snooze.whole_key, snooze.delay))
    return error


def drop_tracebacks(*errors: BaseException | None) -> None:
    """Free the locals of errors' frames now. Some frame nearly always holds an error, which makes a cycle."""
    seen: set[int] = set()
    waiting = list(errors)
    while waiting:
        each = waiting.pop()
        if each is not None and id(each) not in seen:
            seen.add(id(each))
            for frame, _ in traceback.walk_tb(each.__traceback__):
                # A frame is tracked once it has ended. Clearing any other would close a coroutine that is only
                # suspended, such as a connection's reader that passed the error on.
                if gc.is_tracked(frame):
                    frame.clear()
            BaseException.with_traceback(each, None)  # An assignment would fail for a frozen dataclass.
            members = each.exceptions if isinstance(each, BaseExceptionGroup) else ()
            waiting += (each.__cause__, each.__context__, *members)


def kinds_of(error: BaseException) -> set[str]:
    """The names by which a retry policy knows the error. The result is shared, so do not change it."""
    kind: type = type(error)
    return error.kinds if isinstance(error, RaisedInChild) else _kinds_of_class(kind)


@lru_cache(maxsize=256)
def _kinds_of_class(kind: type[BaseException]) -> set[str]:
    return set(map(_as_in_worker, names_of(kind)))


def note_lost_result(job: object, masker: Masker, error: BaseException, address: Address) -> str:
    note = describe(error, masker, address).message
    log.warning("Job %s completed, but its result was not kept: %r", job, note)
    return note


def describe(error: BaseException, masker: Masker, address: Address) -> Failure:
    if isinstance(error, RaisedInChild):
        return error.failure
    fit = cleaner(masker, address)

    def clean(make: Callable[[], str], limit: int) -> str:
        try:
            text = make()
        except BaseException:
            return "(the exception could not be turned into text)"
        return fit(text, limit)

    kind = type(error)
    name = kind.__qualname__ if kind.__module__ == "builtins" else f"{kind.__module__}.{kind.__qualname__}"
    return Failure(
        type=clean(lambda: _as_in_worker(name).replace("jobyard.steering.", "").replace("jobyard.errors.", ""), 255),
        message=clean(lambda: str(error), MAX_MESSAGE),
        traceback=clean(lambda: format_error(error), MAX_TRACEBACK),
    )


def _as_in_worker(name: str) -> str:
    return name.replace(f"{SCRIPT_IN_CHILD}.", "__main__.")
