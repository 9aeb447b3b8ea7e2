"""Phrases that the console and the CLI share."""

from datetime import datetime

from jobyard.durations import format_duration

REASONS = {
    "exhausted": "It used all its attempts.",
    "not_retryable": "Its retry policy does not retry this error.",
    "discarded": "Its handler gave it up.",
    "bad_arguments": "Its arguments do not fit its handler.",
    "expired": "It expired before it could finish.",
    "crashed": "Its worker died, and it must not restart after a crash.",
    "keeps_crashing": "It kept killing its workers.",
}

RETRY_CULPRIT = "It keeps its turn and runs first, so order is kept. If it fails for good again, the group locks again."
SKIP_CULPRIT = (
    "The backlog runs in order without it. It stays a dead letter; if you retry it later, it runs out of order."
)
CANCEL_BACKLOG = (
    "The waiting jobs do not run, and any that you retry later go to the end of the line. "
    "The job whose turn it is stays, and so does a lock."
)


def count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def span(seconds: float) -> str:
    """A length of time that is still passing, in whole seconds at most."""
    return format_duration(max(round(seconds), 1))


def relative(moment: datetime, now: datetime) -> str:
    ahead = (moment - now).total_seconds()
    if abs(ahead) < 1:
        return "just now"
    return f"in {span(ahead)}" if ahead > 0 else f"{span(-ahead)} ago"
