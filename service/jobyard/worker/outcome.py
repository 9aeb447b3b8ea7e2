"""Rules that turn what a handler returned or raised into the attempt's outcome."""

import logging
from asyncio import CancelledError
from collections import Counter
from dataclasses import replace

import msgspec

from jobyard.errors import CheckpointRefused, ChildDied, InvalidInput, WorkNotRun
from jobyard.info import Failure
from jobyard.retry import names_of
from jobyard.steering import Discard, Snooze
from jobyard.store.connect.url import Address
from jobyard.store.failures import MAX_TRACEBACK, cleaner, snooze_reason
from jobyard.store.outcomes import Outcome, retry_or_give_up, timed_out
from jobyard.telemetry.logs import in_brief, log_dead_letter, log_retry
from jobyard.telemetry.sentry import client as sentry
from jobyard.values import storable
from jobyard.worker import exceptions
from jobyard.worker.attempt import Attempt

log = logging.getLogger("jobyard")

NO_KEY = "Snooze(whole_key=True) pauses the job's limit key, but this job has none. Enqueue it with limit=Limit(key)."
_DISCARD, _NOT_RUN, _CHECKPOINT_REFUSED = map(names_of, (Discard, WorkNotRun, CheckpointRefused))


def set_outcome(attempt: Attempt, result: object, error: BaseException | None, address: Address) -> None:
    """Set the attempt's outcome, or its result if it completed."""
    error = None if error is None else exceptions.unwrapped(error)
    outcome = attempt.outcome = _outcome(attempt, error, address)
    if outcome is None:
        _keep_result(attempt, result, address)
        return
    if attempt.done_items:
        attempt.remaining_args = _without_done_items(attempt)
    if outcome.error:
        outcome.checkpoints = attempt.waits.undecided
        outcome.max_attempts = attempt.max_attempts
        if not outcome.unfit_flag:
            log_failure(attempt, outcome, outcome.error)
    if outcome.reason and sentry.is_on():
        scope = attempt.sentry_scope(address)
        if isinstance(error, exceptions.RaisedInChild):
            scope.raised = error.for_sentry
        elif error is not None:
            scope.note(error, exceptions.kinds_of(error))


def report_failure(attempt: Attempt) -> None:
    """Tell Sentry, if the app uses it, that the attempt's outcome has failed its job for good."""
    if attempt.sentry and attempt.outcome and attempt.outcome.error:
        attempt.sentry.report(attempt.outcome.error, timed_out=attempt.outcome.outcome == "timed_out")


def log_unfit(attempt: Attempt, state: str | None) -> None:
    """For a job whose arguments did not fit, once the database has said what becomes of it."""
    assert attempt.outcome
    assert attempt.outcome.error
    if state == "available":
        log.info("Job %s is left for a worker with other code: %r", str(attempt), attempt.outcome.error.message[:200])
    elif state == "discarded":
        log_failure(attempt, attempt.outcome, attempt.outcome.error)


def _outcome(attempt: Attempt, error: BaseException | None, address: Address) -> Outcome | None:
    if (awaited := attempt.waits.awaited) is not None:
        # Whatever it made of being unwound. It has not got past its wait, so it cannot have completed.
        if isinstance(error, Exception):
            failure = exceptions.describe(error, attempt.text_masker, address)
            log.warning("Job %s raised %s on its way out to wait. It waits all the same.", attempt, in_brief(failure))
        return Outcome("waited", checkpoints=awaited)
    kinds = set() if error is None else exceptions.kinds_of(error)
    if isinstance(error, ChildDied) and error.final:
        return Outcome("failed", reason="crashed", error=exceptions.describe(error, attempt.text_masker, address))
    if error is not None and kinds >= _DISCARD:
        return Outcome("failed", reason="discarded", error=exceptions.describe(error, attempt.text_masker, address))
    if error is not None and (kinds >= _NOT_RUN or kinds >= _CHECKPOINT_REFUSED):
        # Another attempt would end the same way, and repeat whatever this one did do.
        return Outcome("failed", reason="not_retryable", error=exceptions.describe(error, attempt.text_masker, address))
    if error is None and attempt.returned and not attempt.stop_noticed:
        return None  # However late the worker heard of it.
    if attempt.stop == "timed_out":
        traceback = _where_it_timed_out(attempt, error, address)
        return timed_out(attempt.retry, attempt.row["attempt"], attempt.timeout or 0, traceback)
    # A thread that never learned that it should stop has done its work as usual.
    if attempt.stop is not None and attempt.stop_noticed:
        return Outcome(attempt.stop)
    if error is None:
        return None
    if isinstance(error, Snooze):
        return _snoozed(attempt, error, address)
    failed = Outcome("failed", error=exceptions.describe(error, attempt.text_masker, address))
    if attempt.kwargs is None:
        return replace(failed, reason="bad_arguments", unfit_flag=attempt.handler.unfit_flag)
    return retry_or_give_up(attempt.retry, attempt.row["attempt"], failed, kinds)


def _snoozed(attempt: Attempt, snooze: Snooze, address: Address) -> Outcome:
    delay = snooze.delay.total_seconds()
    if snooze.whole_key and "limit" not in attempt.options:
        failed = Outcome("failed", error=Failure(InvalidInput.__name__, NO_KEY))
        # The retry policy is for the handler's own errors, so its lists must not give the job up for this one.
        number, policy = attempt.row["attempt"], attempt.retry
        if number >= attempt.max_attempts:
            return replace(failed, reason="exhausted")
        return replace(failed, delay=max(delay, policy.delay_after(number).total_seconds()))
    return Outcome.snoozed(
        delay, snooze_reason(snooze.reason, attempt.text_masker, address), whole_key=snooze.whole_key
    )


def _where_it_timed_out(attempt: Attempt, error: BaseException | None, address: Address) -> str | None:
    stack = attempt.stack_at_timeout
    traceback = None if error is None else exceptions.describe(error, attempt.text_masker, address).traceback
    if stack is None or not stack.parts:
        return traceback
    stopped = error is not None and exceptions.kinds_of(error) >= names_of(CancelledError)
    if stopped and stack.only_waits:
        return traceback
    stopped |= isinstance(error, ChildDied)
    later = f"\nIt later ended with this error:\n{traceback}" if traceback and not stopped else ""
    return cleaner(attempt.text_masker, address)(f"At its timeout it was here.\n{stack.text()}{later}", MAX_TRACEBACK)


def _keep_result(attempt: Attempt, result: object, address: Address) -> None:
    # The work is done. Failing the job for its result would only do the work again.
    try:
        attempt.result = storable.result_json(result)
    except BaseException as error:
        attempt.note = exceptions.note_lost_result(attempt, attempt.text_masker, error, address)


def _without_done_items(attempt: Attempt) -> str:
    # Decoded afresh, because the handler may have changed its own copy of the list.
    name = attempt.options["items"]
    stored = msgspec.json.decode(attempt.row["args"])
    done = Counter(attempt.done_items)
    remaining = []
    for raw, item in zip(stored[name], attempt.handler.decode(attempt.row["args"])[name], strict=True):
        if done[key := storable.spelling(item)]:
            done[key] -= 1
        else:
            remaining.append(raw)
    return msgspec.json.encode(stored | {name: remaining}).decode()


def log_failure(attempt: Attempt, outcome: Outcome, failure: Failure) -> None:
    row, what = attempt.row, f"failed on attempt {attempt.row['attempt']}"
    if outcome.delay is None:
        log_dead_letter(row["id"], row["type"], attempt.queue, what, failure)
    else:
        log_retry(str(attempt), what, failure, outcome.delay)
