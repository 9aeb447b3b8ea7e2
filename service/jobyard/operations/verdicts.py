"""What is wrong, worst first. No verdict means that all is well."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Literal

from jobyard.operations.snapshot import RECENT_MINUTES, QueueInfo, Snapshot
from jobyard.operations.wording import count, relative, span

SLOW_AFTER = 60.0
_FAILING_SHARE = 0.25
_FEWEST_ERRORS = 5
_NEWS_FOR = 600.0
_SCHEDULE_TROUBLES = {
    "broken": "A broken schedule does not fire until its rule or its job is mended.",
    "late": "A tick has been due for over a minute, and nothing has fired it.",
    "undeclared": "A schedule from code does not fire while no live worker declares it.",
}


@dataclass(frozen=True)
class Verdict:
    level: Literal["critical", "warning"]
    """Critical: some work will not go on until somebody acts, and nobody asked for that."""
    cause: str
    headline: str
    detail: str
    queue: str | None = None
    type: str | None = None


def verdicts(snapshot: Snapshot) -> list[Verdict]:
    found = [verdict for judge in _JUDGES for verdict in judge(snapshot)]
    return sorted(found, key=lambda verdict: verdict.level != "critical")


def _locks(snapshot: Snapshot) -> Iterator[Verdict]:
    if locked := snapshot.locked_groups:
        headline = f"{count(locked, 'group')} {'is' if locked == 1 else 'are'} locked"
        waiting = count(snapshot.jobs_behind_locks, "job")
        yield Verdict("critical", "locked", headline, f"{waiting} waiting until you retry or skip what failed.")


def _queues(snapshot: Snapshot) -> Iterator[Verdict]:
    for queue in sorted(snapshot.queues, key=lambda queue: -queue.oldest_age_seconds):
        yield from _flow(queue, snapshot)
        errors, attempts = queue.recent.errors, queue.recent.attempts
        if errors >= _FEWEST_ERRORS and errors >= _FAILING_SHARE * attempts:
            detail = f"{errors:,} of {count(attempts, 'attempt')} failed in the last {RECENT_MINUTES} min."
            yield Verdict("warning", "failing", f"{queue.name} is failing often", detail, queue.name)


def _flow(queue: QueueInfo, snapshot: Snapshot) -> Iterator[Verdict]:
    name, age = queue.name, queue.oldest_age_seconds
    waiting = f"{count(sum(queue.due.values()), 'job')} waiting" + (f", the oldest for {span(age)}" if age else "")
    serving = [worker for worker in snapshot.workers if worker.serves(name)]
    if queue.paused_at:
        detail = f"Paused {relative(queue.paused_at, snapshot.now)}. {waiting}."
        yield Verdict("warning", "paused", f"{name} is paused", detail, name)
    elif queue.due and not queue.workers:
        yield Verdict("critical", "no_worker", f"{name} has no worker", f"{waiting}.", name)
    elif unknown := sorted(kind for kind in queue.due if not any(worker.knows(kind) for worker in serving)):
        for kind in unknown:
            detail = f"{count(queue.due[kind], 'job')} waiting for a worker that has this type."
            yield Verdict("critical", "unknown_type", f"No worker on {name} knows {kind}", detail, name, kind)
    elif age >= SLOW_AFTER:
        detail = f"{waiting}. {queue.recent.completed:,} completed in the last {RECENT_MINUTES} min."
        yield Verdict("warning", "slow", f"{name} is behind", detail, name)


def _workers(snapshot: Snapshot) -> Iterator[Verdict]:
    for worker in snapshot.workers:
        if worker.stalled:
            detail = f"A handler has blocked its event loop for {span(worker.stalled_seconds)}."
            yield Verdict("warning", "stalled", f"Worker {worker.name} is stalled", detail)
    silences = [(snapshot.now - w.heartbeat_at).total_seconds() for w in snapshot.workers if w.state == "lost"]
    if lost := [silence for silence in silences if silence < _NEWS_FOR]:
        detail = f"Last heard from {span(min(lost))} ago. A live worker takes back any jobs left behind."
        yield Verdict("warning", "lost", f"{count(len(lost), 'worker')} lost", detail)


def _dead_letters(snapshot: Snapshot) -> Iterator[Verdict]:
    if snapshot.dead_letters:
        worst = max(snapshot.queues, key=lambda queue: queue.dead_letters)
        share = "All" if worst.dead_letters == snapshot.dead_letters else f"{worst.dead_letters:,}"
        detail = f"{share} in {worst.name}. They are kept until you retry or delete them."
        yield Verdict("warning", "dead_letters", count(snapshot.dead_letters, "dead letter"), detail)


def _schedules(snapshot: Snapshot) -> Iterator[Verdict]:
    for standing, detail in _SCHEDULE_TROUBLES.items():
        if number := snapshot.schedules[standing]:
            headline = f"{count(number, 'schedule')} {'is' if number == 1 else 'are'} {standing}"
            yield Verdict("warning" if standing == "undeclared" else "critical", "schedules", headline, detail)


_JUDGES = (_locks, _queues, _workers, _schedules, _dead_letters)
