"""Verdicts about queues: who takes their jobs, and how fast."""

from collections.abc import Iterable, Iterator
from functools import lru_cache

from jobyard.operations import wording
from jobyard.operations.counts import RECENT
from jobyard.operations.criteria import JobCriteria
from jobyard.operations.restraints import Longest, Name
from jobyard.operations.snapshot import QueueInfo, QueueSet, Snapshot
from jobyard.operations.verdicts.restraints import judge_limits, waited
from jobyard.operations.verdicts.verdict import Counted, Verdict
from jobyard.operations.wording import count, rate, span

_FAILING_SHARE = 0.25
_FEWEST_ERRORS = 5


def outlook(queue: QueueInfo) -> str:
    """Where a backlog is heading, as a phrase that follows "and"."""
    if queue.growth is None:
        return "it is too early to say when it clears"
    if seconds := queue.clears_in_seconds:
        at_best = queue.throttled or queue.beyond_limits  # A limit may hold back some of the backlog yet.
        return f"clears in {wording.roughly(seconds)}{' at best' if at_best else ''}"
    if queue.growth > (queue.growth + queue.out_rate) / 20:
        return f"growing by {rate(queue.growth)} a minute"
    return "not shrinking" if queue.out_rate else "not moving"


def judge_pauses(snapshot: Snapshot) -> Iterator[Verdict]:
    """A pause was asked for, and may be why the workers are gone, so their absence is told but is not critical."""
    for queue in _oldest_first(queue for queue in snapshot.queues if queue.pause):
        assert queue.pause
        untaken = list(_untaken(queue, snapshot.queue_set))
        headline = f"{queue.name} is paused{', and has no worker' * any(it.cause == 'no_worker' for it in untaken)}"
        parts = [f"Paused {wording.pause(queue.pause, snapshot.now)}. ", *_due(queue, snapshot.queue_set)]
        if untaken:
            parts.append(f" Resuming is not enough. {'. '.join(it.headline for it in untaken[:3])}.")
        yield Verdict("warning", "paused", headline, parts, queue.name, once_resumed=untaken)


def judge_queues(snapshot: Snapshot) -> Iterator[Verdict]:
    return iter(_of_queues(snapshot.queue_set))


@lru_cache(maxsize=1)
def _of_queues(queue_set: QueueSet) -> list[Verdict]:
    """None of these is worded by the time, so they can be kept."""
    return [verdict for queue in _oldest_first(queue_set.queues) for verdict in _queue(queue, queue_set)]


def _oldest_first(queues: Iterable[QueueInfo]) -> list[QueueInfo]:
    return sorted(queues, key=lambda queue: -queue.oldest_age_seconds)


def _queue(queue: QueueInfo, queue_set: QueueSet) -> Iterator[Verdict]:
    if queue.due and not queue.pause:
        limits = judge_limits(queue, queue_set.counted(queue.name))
        yield from list(_untaken(queue, queue_set)) or (*_pace(queue, queue_set), *limits, *_held_up(queue, queue_set))
    if fails_often(queue, but_for=queue_set.counts.type_trends.explained_errors[queue.name]):
        errors, attempts = queue.recent_errors, queue.recent_errors + queue.recent_completed
        since = RECENT.start(queue_set.counts.recent_at)
        words = f"{errors:,} of {count(attempts, 'attempt')} failed"
        parts = Counted(words, JobCriteria(queue=queue.name, failed_since=since)), f" in the last {RECENT.steps} min."
        yield Verdict("warning", "failing", f"{queue.name} is failing often", parts, queue.name)


def fails_often(queue: QueueInfo, *, but_for: int = 0) -> bool:
    errors = queue.recent_errors - but_for
    return errors >= _FEWEST_ERRORS and errors >= _FAILING_SHARE * (queue.recent_errors + queue.recent_completed)


def _untaken(queue: QueueInfo, queue_set: QueueSet) -> Iterator[Verdict]:
    """Due jobs that no worker would take, however much room it had."""
    name = queue.name
    if not queue.workers:
        if any(worker.could_serve(name) for worker in queue_set.workers):
            yield Verdict("critical", "quiet", f"Every worker of {name} is quiet", _due(queue, queue_set), name)
        else:
            yield Verdict("critical", "no_worker", f"{name} has no worker", _due(queue, queue_set), name)
        return
    serving = [worker for worker in queue_set.workers if worker.serves(name)]
    unknown = [kind for kind in sorted(queue.due) if not any(worker.knows(kind) for worker in serving)]
    for kind in unknown:
        jobs = _jobs(queue.due[kind], queue, "due", kind, at_least=kind in queue_set.counted(name).sampled)
        parts = jobs, " waiting for a worker that has this type."
        yield Verdict("critical", "unknown_type", f"No worker on {name} knows {kind}", parts, name, kind)
    refused = sum(
        jobs
        for (kind, flags), jobs in queue_set.counted(name).flagged.items()
        if kind not in unknown and not any(worker.knows(kind) and worker.allows(flags) for worker in serving)
    )
    if refused:
        parts = _jobs(refused, queue, "flagged"), " waiting with a flag that every worker forbids for now."
        yield Verdict("warning", "flagged", f"Flags hold back jobs in {name}", parts, name)


def _pace(queue: QueueInfo, queue_set: QueueSet) -> Iterator[Verdict]:
    if queue.oldest_age_seconds < queue.objective:
        return
    counted = queue_set.counted(queue.name)
    flooder = counted.flooder
    if flooder and flooder.name and flooder.wait >= queue.objective:
        yield _tenant_behind(queue, flooder, flooder.name)
        if flooder.others_wait < queue.objective:
            return
    parts = (
        _jobs(queue.backlog, queue, "backlog", at_least=bool(counted.sampled)),
        f" waiting, the oldest for {waited(queue.oldest_age_seconds, queue)}. {_rates(queue)}",
    )
    headline = f"{queue.name} is behind, and {outlook(queue)}"
    yield Verdict("warning", "slow" if queue.clears_in_seconds else "growing", headline, parts, queue.name)


def _tenant_behind(queue: QueueInfo, flooder: Longest, name: Name) -> Verdict:
    """Tenants take turns, so one's flood delays only itself. The queue is behind only if others wait long too."""
    others = f"Other jobs have waited for up to {span(flooder.others_wait)}" if flooder.others else "No other job waits"
    parts = (
        Counted(count(flooder.jobs, "job"), JobCriteria(queue=queue.name, tenant=name.exact, waiting="backlog")),
        f" of its own waiting, the oldest for {waited(flooder.wait, queue)}. {others}. {_rates(queue)}",
    )
    headline = f"Tenant {name.shown} is behind in {queue.name}, and {outlook(queue)}"
    return Verdict("warning", "tenant_behind", headline, parts, queue.name, subject=name.shown)


def _rates(queue: QueueInfo) -> str:
    limited = f" The queue is limited to {wording.limit(queue.limit)}." if queue.limit else ""
    if queue.growth is None:
        return f"Its workers, its limits or its pause have just changed.{limited}"
    return f"{rate(queue.growth + queue.out_rate)} in and {rate(queue.out_rate)} out a minute.{limited}"


def _held_up(queue: QueueInfo, queue_set: QueueSet) -> Iterator[Verdict]:
    counted = queue_set.counted(queue.name)
    if (age := counted.oldest.get("held_up", 0)) >= queue.objective:
        parts = (
            _jobs(counted.waiting["held_up"], queue, "held_up"),
            f" waiting, the oldest for {span(age)}. The job whose turn it is in their group is backing off or snoozed,"
            " has run for over a minute, waits for its tenant or key, or is in another queue.",
        )
        yield Verdict("warning", "held_up", f"Jobs in {queue.name} are held up in their groups", parts, queue.name)


def _due(queue: QueueInfo, queue_set: QueueSet) -> list[str | Counted]:
    """For a queue from which nothing is taken, and which therefore grows by all that arrives."""
    if not queue.due:
        return ["0 jobs waiting."]
    age = max(queue_set.counted(queue.name).oldest.values())
    growth = f", growing by {rate(queue.in_rate)} a minute" if queue.in_rate else ""
    jobs = _jobs(sum(queue.due.values()), queue, "due", at_least=bool(queue_set.counted(queue.name).sampled))
    return [jobs, f" waiting, the oldest for {span(age)}{growth}."]


def _jobs(number: int, queue: QueueInfo, waiting: str, kind: str | None = None, *, at_least: bool = False) -> Counted:
    words = "At least " * at_least + count(number, "job")
    return Counted(words, JobCriteria(queue=queue.name, type=kind, waiting=waiting))
