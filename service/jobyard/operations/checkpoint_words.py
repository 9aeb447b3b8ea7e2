"""Phrases about checkpoints that the console and the CLI share, and why a job that its handler has suspended waits."""

from datetime import datetime
from typing import NamedTuple
from uuid import UUID

from jobyard.operations.checkpoints import Checkpoints, Shown, awaited_checkpoints
from jobyard.operations.wording import count, relative, span
from jobyard.store.connect.database import Pool
from jobyard.store.counts import wait_has_ended
from jobyard.values import checks
from jobyard.values.durations import format_duration

_NAMED = 3


class Suspension(NamedTuple):
    cause: str
    """`message`, `sleep`, `join` or, if its wait is over, `woken`."""
    sentence: str
    checkpoint: Shown | None


async def why_suspended(pool: Pool, job_id: UUID, moment: datetime) -> Suspension:
    found = await awaited_checkpoints(pool, job_id, _NAMED)
    if not found.awaited or not found.items or await wait_has_ended(pool, job_id):
        return Suspension("woken", "Its wait is over, and it goes on as soon as any worker looks.", None)
    waits = sorted(found.items, key=lambda each: each.kind)
    phrases = [_awaits(each, moment) for each in waits]
    if found.awaited > len(waits):
        phrases.append(f"has {count(found.awaited - len(waits), 'more wait')}")
    cause = "message" if waits[0].kind == "receive" else waits[0].kind
    return Suspension(cause, f"It {', and '.join(phrases)}.{_other_messages(found)}", waits[0])


def _awaits(wait: Shown, moment: datetime) -> str:
    name, end = checks.shown(wait.name), wait.until and relative(wait.until, moment)
    if wait.kind == "join":
        return f"waits for the jobs that it joined at {name}"
    if wait.kind == "sleep":
        return f"sleeps at {name}, which ends {end}"
    where = "" if wait.message == wait.name else f" at {name}"
    limit = f"which times out {end}" if end else "with no timeout"
    return f"waits{where} for the message {checks.shown(wait.message)}, {limit}"


def _other_messages(found: Checkpoints) -> str:
    """A misspelt name looks just like a message that has not come."""
    if not (found.messages and any(each.kind == "receive" for each in found.items)):
        return ""
    names = list(dict.fromkeys(checks.shown(each.name) for each in found.messages))[:_NAMED]
    return f" It has been sent {count(found.unreceived, 'message')} that it has not asked for: {', '.join(names)}."


def standing(checkpoint: Shown, job_finished: bool) -> str:
    """In a word or two."""
    if checkpoint.state == "completed":
        return {"run": "kept", "sleep": "slept", "receive": "received", "join": "joined"}[checkpoint.kind]
    if checkpoint.state == "waiting":
        return "left open" if job_finished else "sleeping" if checkpoint.kind == "sleep" else "waiting"
    return checkpoint.state.replace("_", " ")


def size(number: int) -> str:
    return f"{round(number / 1024):,} KiB"


def length(checkpoint: Shown, open_end: datetime) -> str:
    """How long it took, or has lasted until `open_end`."""
    if checkpoint.finished_at is None:
        return span((open_end - checkpoint.started_at).total_seconds())
    return format_duration(max((checkpoint.finished_at - checkpoint.started_at).total_seconds(), 0))
