"""Metrics of each queue. They are written as text, because the client library takes 10 µs for each sample."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass

from prometheus_client.core import Metric
from prometheus_client.registry import Collector

from jobyard.info import UNFINISHED
from jobyard.operations.snapshot import QueueInfo, Snapshot
from jobyard.operations.verdicts import Verdict
from jobyard.telemetry.labels import MOST_SERIES, OTHER

Encoder = Callable[[Collector], bytes]


@dataclass(frozen=True)
class _Gauge:
    name: str
    meaning: str
    value: Callable[[QueueInfo], float]
    fold: Callable[[Iterable[float]], float] = sum
    """Makes one value of the queues beyond `MOST_SERIES`."""


_SETTINGS = (
    _Gauge("queue_paused", "1 if the queue is paused.", lambda q: q.pause is not None, max),
    _Gauge("queue_workers", "Live workers that take jobs from the queue.", lambda q: q.workers, min),
    _Gauge("queue_objective_seconds", "How long a due job may wait.", lambda q: q.objective, min),
)
_COUNTS = (
    _Gauge(
        "queue_backlog_jobs",
        "Due jobs that workers can clear by themselves. 0 while the queue is paused.",
        lambda q: 0 if q.pause else q.backlog - q.beyond_limits,
    ),
    _Gauge(
        "queue_oldest_age_seconds",
        "How long the oldest job of the backlog has been due.",
        lambda q: q.oldest_age_seconds,
        max,
    ),
    _Gauge("queue_arrivals_per_second", "Jobs that lately became due.", lambda q: q.in_rate / 60),
    _Gauge("queue_departures_per_second", "Attempts that lately completed or failed.", lambda q: q.out_rate / 60),
    _Gauge("dead_letters", "Jobs that failed for good and wait for an operator.", lambda q: q.dead_letters),
)
_ESCAPES = str.maketrans({"\\": r"\\", '"': r"\"", "\n": r"\n"})


class QueueMetrics:
    """Samples are spelt alike in Prometheus's text format and in OpenMetrics. The encoder writes what differs."""

    def __init__(self, snapshot: Snapshot, verdicts: list[Verdict], cancelled: dict[str, int]) -> None:
        self._exact = snapshot.counts.exact
        self._cancelled = cancelled
        self._unknown_types = defaultdict(list)
        for verdict in (each for found in verdicts for each in (found, *found.once_resumed)):
            if verdict.cause == "unknown_type" and verdict.type:
                self._unknown_types[verdict.queue].append(verdict.type)
        # Queues that somebody has served or paused come first, so that made-up names cannot crowd them out.
        ranked = sorted(snapshot.queues, key=lambda q: (not (q.workers or q.pause), -q.backlog - q.dead_letters))
        self._queues, self._rest = sorted(ranked[:MOST_SERIES], key=lambda queue: queue.name), ranked[MOST_SERIES:]
        self._labels = [_label(queue.name) for queue in self._queues] + [_label(OTHER)] * bool(self._rest)

    def written(self, encode: Encoder) -> bytes:
        """It goes before the other series, which bring the format's ending."""
        return b"".join(
            encode(_Heading(family)).removesuffix(b"# EOF\n") + "".join(samples).encode()
            for family, samples in self._families()
        )

    def _families(self) -> Iterator[tuple[Metric, list[str]]]:
        gauges = [*_SETTINGS]
        if self._exact:  # An alert on an estimate could fire or clear for nothing.
            meaning = "Due jobs of a type that no worker of the queue has."
            gauges += *_COUNTS, _Gauge("queue_unknown_type_jobs", meaning, self._of_unknown_types)
            by_state = (self._samples(_jobs_in(state), f',state="{state}"') for state in UNFINISHED)
            yield Metric("jobyard_queue_jobs", "Unfinished jobs.", "gauge"), ["".join(each) for each in by_state]
        for gauge in gauges:
            yield Metric(f"jobyard_{gauge.name}", gauge.meaning, "gauge"), self._samples(gauge)

        # The sum of the rest would fall whenever a queue left it, so past the limit there is none.
        labels = dict(zip((queue.name for queue in self._queues), self._labels, strict=False))
        name = "jobyard_queue_cancelled_jobs"
        samples = [
            f"{name}_total{{{labels.get(queue) or _label(queue)}}} {self._cancelled.get(queue, 0)}\n"
            for queue in [*dict.fromkeys([*labels, *self._cancelled])][:MOST_SERIES]
        ]
        yield Metric(name, "Jobs cancelled by anybody, or that expired unrun.", "counter"), samples

    def _samples(self, gauge: _Gauge, more_labels: str = "") -> list[str]:
        values = [*map(gauge.value, self._queues), *([gauge.fold(map(gauge.value, self._rest))] if self._rest else ())]
        before, after = f"jobyard_{gauge.name}{{", f"{more_labels}}} "
        # The sign turns a bool into a number.
        return [f"{before}{label}{after}{+value}\n" for label, value in zip(self._labels, values, strict=True)]

    def _of_unknown_types(self, queue: QueueInfo) -> int:
        return sum(map(queue.due.__getitem__, self._unknown_types.get(queue.name, ())))


class _Heading(Collector):
    def __init__(self, family: Metric) -> None:
        self._family = family

    def collect(self) -> Iterator[Metric]:
        yield self._family


def _jobs_in(state: str) -> _Gauge:
    return _Gauge("queue_jobs", "", lambda queue: queue.jobs[state])


def _label(queue: str) -> str:
    return f'queue="{queue.translate(_ESCAPES)}"'
