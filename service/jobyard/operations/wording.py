"""Phrases that the console and the CLI share."""

from collections.abc import Mapping
from datetime import datetime

from jobyard.limit import Limit
from jobyard.operations.limits import Pause, figures
from jobyard.store.retry_obstacles import NOT_UNDONE
from jobyard.values.durations import format_duration

REASONS = {
    "exhausted": "It used all its attempts.",
    "not_retryable": "Its retry policy does not retry this error.",
    "discarded": "Its handler gave it up.",
    "bad_arguments": "Its arguments do not fit its handler.",
    "expired": "It expired before it could finish.",
    "overtaken": "It was waiting for a retry when its schedule made the next run, which took its place.",
    "stranded": "Its schedule moved to another queue or job type, and no worker was left to take this run.",
    "crashed": "Its worker died, and it must not restart after a crash.",
    "keeps_crashing": "It kept killing its workers.",
    "skipped": "It is a callback that did not apply.",
    "replaced": "A newer job with the same unique key took its place.",
    "workflow_cancelled": "Its workflow, or a step before it, was cancelled.",
}

RETRY_CULPRIT = "It keeps its turn and runs first, so order is kept. If it fails for good again, the group locks again."
SKIP_CULPRIT = (
    "The backlog runs in order without it. It stays a dead letter; if you retry it later, it runs out of order."
)
CANCEL_BACKLOG = (
    "The waiting jobs do not run. Steps of workflows end for good; others go to the end of the line if you retry them. "
    "The job whose turn it is stays, and so does a lock."
)
RETRY_AFTER_CALLBACK = NOT_UNDONE
CANCEL_WORKFLOW = (
    "No more of it starts, not even a callback, and running jobs are told to stop. "
    "It cannot resume, and its dead letters cannot be retried."
)
END_REMOVED = "Its end is removed, so it now lasts until somebody resumes it. To keep an end, pass --for."


def count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def steps_ended(steps: int) -> str:
    """The warning before jobs of workflows are cancelled or deleted."""
    return (
        f"It ends {count(steps, 'workflow step')} for good. A step cannot be retried after this, and what depends "
        "on it does not run. If it is a member of a batch, that sets off the failure callback, and a job "
        "that has joined it is told that the join has failed."
    )


def cancel_outcome(job: str, state: str) -> str | None:
    """For a job that is in this state just after a cancel. None if it is cancelled."""
    return {
        "active": f"{job} is running. Its worker has been told to stop it, but it may still complete.",
        "completed": f"{job} completed before it could be stopped.",
    }.get(state)


def span(seconds: float) -> str:
    """A length of time that is still passing, in whole seconds at most."""
    return format_duration(max(round(seconds), 1))


def relative(moment: datetime, now: datetime) -> str:
    ahead = (moment - now).total_seconds()
    if abs(ahead) < 1:
        return "just now"
    return f"in {span(ahead)}" if ahead > 0 else f"{span(-ahead)} ago"


def roughly(seconds: float) -> str:
    """A forecast, with no more figures than it can stand behind."""
    if seconds < 60:
        return "under a minute"
    unit = 60 if seconds < 3600 else 600 if seconds < 6 * 3600 else 3600 if seconds < 3 * 86400 else 86400
    return f"about {format_duration(round(seconds / unit) * unit)}"


def rate(number: float) -> str:
    return f"{round(number):,}" if number >= 10 else f"{round(number, 1):g}"


def share(part: float | None) -> str:
    return "\N{EN DASH}" if part is None else "under 0.1%" if 0 < part < 0.001 else f"{part:.1%}"


def tallied(by_state: Mapping[str, int]) -> str:
    return ", ".join(f"{number:,} {state}" for state, number in sorted(by_state.items()))


def pause(paused: Pause, now: datetime) -> str:
    """What follows the word "paused"."""
    by = f" by {paused.by}" if paused.by else ""
    why = f" (“{paused.reason}”)" if paused.reason else ""
    until = f", and resumes {relative(paused.until, now)}" if paused.until else ""
    return f"{relative(paused.at, now)}{by}{why}{until}"


def next_probe(at: datetime | None, now: datetime) -> str:
    """Of an open breaker."""
    if at is None or at <= now:
        return "It is trying one job, and closes if that succeeds."
    return f"It tries one job in {span((at - now).total_seconds())}, and closes if that succeeds."


def limit(rule: Limit) -> str:
    """What follows the words "limited to"."""
    return figures(rule.concurrency, rule.rate, rule.per.total_seconds())
