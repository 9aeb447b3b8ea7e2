"""Verdicts about tenants and keys that are paused, broken or at their limits. More workers would help none of them."""

from collections.abc import Iterator
from datetime import datetime
from itertools import groupby

from jobyard.operations import wording
from jobyard.operations.counts import QueueCount
from jobyard.operations.criteria import JobCriteria
from jobyard.operations.limits import Pause
from jobyard.operations.objectives import DEFAULT_OBJECTIVE
from jobyard.operations.restraints import Longest, Name, Stoppage
from jobyard.operations.snapshot import QueueInfo, Snapshot
from jobyard.operations.verdicts.verdict import Counted, Verdict
from jobyard.operations.wording import count, relative, span

_MORE = {
    "breaker": "More keys have open breakers",
    "key_paused": "More keys are paused",
    "tenant_paused": "More tenants are paused",
}


def judge_stoppages(snapshot: Snapshot) -> Iterator[Verdict]:
    for cause, group in groupby(snapshot.counts.stoppages, lambda stoppage: stoppage.cause):
        named = list(group)
        yield from (_stopped(each, snapshot.now) for each in named)
        if more := named[0].in_all - len(named):
            jobs = Counted("Their jobs", JobCriteria(waiting="paused"))
            parts = f"There are {more:,} besides the {len(named)} oldest. ", jobs, " wait."
            yield Verdict("warning", cause, _MORE[cause], parts)


def _stopped(stoppage: Stoppage, now: datetime) -> Verdict:
    name, scope = stoppage.name, "tenant" if stoppage.cause == "tenant_paused" else "key"
    words = count(stoppage.jobs, "job")
    if not stoppage.exact:
        words = f"At least {words}" if stoppage.jobs else "Its jobs may be"
    jobs = Counted(words, _jobs_of(scope, name, "paused"))
    if stoppage.cause == "breaker":
        headline = f"The breaker of key {name.shown} is open"
        error = f" The last error was “{stoppage.why}”." if stoppage.why else ""
        opened = f"It opened {relative(stoppage.since, now)}, and {count(stoppage.failures or 0, 'attempt')} in a row"
        before = f"{opened} failed.{error} {wording.next_probe(stoppage.until, now)} "
    else:
        headline = f"{scope.capitalize()} {name.shown} is paused"
        before = f"Paused {wording.pause(Pause(stoppage.since, stoppage.until, stoppage.by, stoppage.why), now)}. "
    return Verdict("warning", stoppage.cause, headline, [before, jobs, " waiting."], subject=name.shown, job=name.job)


def judge_limits(queue: QueueInfo, counted: QueueCount) -> Iterator[Verdict]:
    """A limit is trouble once a job has waited for it as long as its queue's objective.

    A key with no figures has a line too, just after its pause. That only waits for workers.
    """
    for scope in ("key", "tenant"):
        longest = counted.longest.get(cause := f"{scope}_limit")
        if longest and longest.name and longest.limit and max(longest.wait, longest.others_wait) >= queue.objective:
            yield _limited(queue, scope, longest, longest.name, counted.waiting[cause])


def _limited(queue: QueueInfo, scope: str, longest: Longest, name: Name, in_all: int) -> Verdict:
    oldest = f" waiting, the oldest for {waited(max(longest.wait, longest.others_wait), queue)}. "
    assert longest.limit
    figures = f" is limited to {wording.limit(longest.limit)}, and"
    workers = " More workers would not help." if queue.oldest_age_seconds < queue.objective else ""
    own = Counted(f"{longest.jobs:,} of them", _jobs_of(scope, name, f"{scope}_limit", queue.name))
    every = Counted(count(max(in_all, longest.jobs), "job"), JobCriteria(queue=queue.name, waiting=f"{scope}_limit"))
    parts = every, f"{oldest}The {scope} {name.shown}{figures} holds back ", own, f".{workers}"
    if 2 * longest.jobs > in_all and longest.wait >= queue.objective:
        much = "most of" if 2 * longest.jobs > sum(queue.due.values()) else "jobs in"
        headline, subject = f"The limit of {scope} {name.shown} holds back {much} {queue.name}", name.shown
    else:
        headline, subject = f"The limits of {longest.others + 1:,} {scope}s hold back jobs in {queue.name}", None
    return Verdict("warning", f"{scope}_limit", headline, parts, queue.name, subject=subject, job=name.job)


def waited(seconds: float, queue: QueueInfo) -> str:
    against = "" if queue.objective == DEFAULT_OBJECTIVE else f", against an objective of {span(queue.objective)}"
    return span(seconds) + against


def _jobs_of(scope: str, name: Name, waiting: str, queue: str | None = None) -> JobCriteria:
    """A masked name cannot be in a link, which then leads to the jobs of all names that wait in this way."""
    if scope == "tenant":
        return JobCriteria(queue=queue, tenant=name.exact, waiting=waiting)
    return JobCriteria(queue=queue, limit_key=name.exact, waiting=waiting)
