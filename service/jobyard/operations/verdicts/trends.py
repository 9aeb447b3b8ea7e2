"""Verdicts about job types that have left their own pasts."""

from collections.abc import Iterator
from dataclasses import replace
from datetime import datetime, timedelta

from jobyard.operations.criteria import JobCriteria
from jobyard.operations.snapshot import QueueInfo, Snapshot
from jobyard.operations.trends import Trend
from jobyard.operations.verdicts.queues import fails_often
from jobyard.operations.verdicts.verdict import Counted, Verdict
from jobyard.operations.wording import count, rate, span
from jobyard.values.durations import format_duration

_LIKELIEST_FIRST = ("errors", "snoozes", "surge", "slower", "silence")
_TOGETHER = timedelta(minutes=5)
_MOST_NAMED = 5


def judge_trends(snapshot: Snapshot) -> Iterator[Verdict]:
    """One verdict at most for a type, and one for the types that one cause has struck."""
    trends = snapshot.counts.type_trends.items
    queues = {queue.name: queue for queue in snapshot.queues} if trends else {}
    told: dict[str, Trend] = {}
    for trend in sorted(trends, key=lambda it: (not it.release, _LIKELIEST_FIRST.index(it.kind))):
        if trend.certain or any(_suffers(queues[name], trend) for name in trend.queues if name in queues):
            told.setdefault(trend.type, trend)
    groups: list[list[Trend]] = []
    for trend in sorted(told.values(), key=lambda it: (it.since.replace(second=0, microsecond=0), it.type)):
        if group := next((group for group in groups if _one_cause(group[0], trend)), None):
            group.append(trend)
        else:
            groups.append([trend])
    for first, *others in groups:
        verdict = _verdict(first, others, snapshot.now)
        yield replace(verdict, parts=[*verdict.parts, *_flooders(first, snapshot)])


def _flooders(trend: Trend, snapshot: Snapshot) -> Iterator[str]:
    for queue in sorted(trend.queues) if trend.kind == "surge" else ():
        if (flooder := snapshot.queue_set.counted(queue).flooder) and flooder.name:
            yield f" Tenant {flooder.name.shown} has most of the backlog of {queue}."


def _suffers(queue: QueueInfo, trend: Trend) -> bool:
    if trend.kind == "errors":
        return fails_often(queue)
    return queue.oldest_age_seconds >= queue.objective and not queue.pause


def _one_cause(one: Trend, other: Trend) -> bool:
    if (one.kind, one.release) != (other.kind, other.release):
        return False
    one_words, other_words = ((it.error and it.error.error.partition(":")[0], it.reason) for it in (one, other))
    return bool(one.release) or (one_words == other_words and other.since - one.since <= _TOGETHER)


def _verdict(trend: Trend, others: list[Trend], now: datetime) -> Verdict:
    name, lasted = trend.type, _length(now - trend.since)
    queue = min(trend.queues) if len(trend.queues) == 1 else None
    since = f" since release {trend.release}" if trend.release else ""
    also = _also(others)
    if trend.kind == "errors":
        words = Counted(count(trend.count, "failed attempt"), _jobs(trend))
        detail = f" in {lasted}, against {_percent(trend.usual)} before."
        if trend.error:
            detail += f" {'The new' if trend.new_error else 'The commonest'} error is “{trend.error.error}”."
        headline = f"{name} fails {_percent(trend.level)} of its attempts{since}"
        return Verdict("warning", "type_failing", headline, [words, detail, *also], queue, name)
    if trend.kind == "slower":
        words = Counted(count(trend.count, "job"), _jobs(trend))
        took = f"{format_duration(trend.level)} each, against {format_duration(trend.usual)} before."
        headline = f"{name} is {_times(trend)} slower{since}"
        detail = f" in {lasted} took about {took}"
        return Verdict("warning", "type_slower", headline, [words, detail, *also], queue, name)
    if trend.kind == "snoozes":
        words = Counted(count(trend.count, "snooze"), _jobs(trend))
        detail = f" in {lasted}: {_percent(trend.level)} of its runs, against {_percent(trend.usual)} before."
        key, reason = f" for key {trend.key}" if trend.key else "", f": “{trend.reason}”" if trend.reason else ""
        headline = f"{name} keeps snoozing{key}{since}{reason}"
        return Verdict("warning", "type_snoozing", headline, [words, detail, *also], queue, name)
    if trend.kind == "surge":
        words = Counted(f"About {count(trend.count, 'job')}", _jobs(trend))
        detail = f" came in {lasted}: {rate(trend.level)} a minute, against {rate(trend.usual)} before."
        headline = f"Arrivals of {name} have risen {_times(trend)}"
        return Verdict("warning", "arrivals_rose", headline, [words, detail, *also], queue, name)
    words = Counted("The last jobs", _jobs(trend))
    detail = f" came {lasted} ago, at {rate(trend.usual)} a minute. On other days they went on at this time."
    return Verdict("warning", "arrivals_stopped", f"{name} has stopped arriving", [words, detail, *also], queue, name)


def _jobs(trend: Trend) -> JobCriteria:
    since = trend.since.replace(second=0, microsecond=0)
    return {
        "errors": JobCriteria(type=trend.type, failed_since=since, release=trend.only_release),
        "slower": JobCriteria(type=trend.type, completed_since=since, release=trend.only_release),
        "snoozes": JobCriteria(type=trend.type, state="scheduled"),
        "surge": JobCriteria(type=trend.type, since=since),
        "silence": JobCriteria(type=trend.type),
    }[trend.kind]


def _also(others: list[Trend]) -> Iterator[str | Counted]:
    for place, trend in enumerate(others[:_MOST_NAMED]):
        yield ", " if place else " The same has happened to "
        yield Counted(trend.type, _jobs(trend))
    if others:
        yield f" and {count(more, 'other type')}." if (more := len(others) - _MOST_NAMED) > 0 else "."


def _length(passed: timedelta) -> str:
    return span(max(round(passed.total_seconds() / 60), 1) * 60)


def _percent(share: float) -> str:
    return "none" if not share else "under 1%" if share < 0.01 else f"{share:.0%}"


def _times(trend: Trend) -> str:
    return f"{round(trend.level / trend.usual):,} times"
