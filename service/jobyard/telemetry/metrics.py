"""A worker's counters and histograms.

They are plain numbers that only the worker's event loop changes, and become Prometheus's objects when
they are scraped. That costs a job a fraction of what prometheus-client's own locked metrics would.
"""

from bisect import bisect_left
from collections.abc import Iterable, Iterator
from itertools import accumulate

from prometheus_client.core import CounterMetricFamily, HistogramMetricFamily, Metric
from prometheus_client.registry import Collector
from prometheus_client.utils import floatToGoString

BUCKETS = (
    0.001,
    0.0025,
    0.005,
    0.01,
    0.025,
    0.05,
    0.1,
    0.25,
    0.5,
    1,
    2.5,
    5,
    10,
    30,
    60,
    120,
    300,
    900,
    1800,
    3600,
)
_LABELS = ("queue", "type")
_OVERFLOW = ("(other)", "(other)")
_COUNTERS = {
    "started": "Attempts that began.",
    "completed": "Jobs that succeeded.",
    "retried": "Attempts that failed and will be tried again.",
    "failed": "Jobs that failed for good and became dead letters.",
}
_HISTOGRAMS = {
    "duration": "How long attempts ran.",
    "wait": "How long attempts waited to start after they were due.",
}


class Histogram:
    __slots__ = ("counts", "sum")

    def __init__(self) -> None:
        self.counts = [0] * (len(BUCKETS) + 1)
        self.sum = 0.0

    def observe(self, seconds: float) -> None:
        self.counts[bisect_left(BUCKETS, seconds)] += 1
        self.sum += seconds

    def buckets(self) -> list[tuple[str, float]]:
        bounds = [*map(floatToGoString, BUCKETS), "+Inf"]
        return list(zip(bounds, accumulate(list(self.counts)), strict=True))


class Series:
    """The numbers of one job type in one queue."""

    __slots__ = ("completed", "duration", "failed", "retried", "started", "wait")

    def __init__(self) -> None:
        self.started = self.completed = self.retried = self.failed = 0
        self.duration = Histogram()
        self.wait = Histogram()

    def add(self, other: "Series") -> None:
        for name in _COUNTERS:
            setattr(self, name, getattr(self, name) + getattr(other, name))
        for own, more in ((self.duration, other.duration), (self.wait, other.wait)):
            own.counts = [a + b for a, b in zip(own.counts, more.counts, strict=True)]
            own.sum += more.sum


class WorkerMetrics(Collector):
    """A Prometheus collector, which an app can add to its own registry."""

    def __init__(self, most_series: int = 10_000) -> None:
        self._most_series = most_series
        self._series: dict[tuple[str, str], Series] = {}

    def series(self, queue: str, job_type: str) -> Series:
        """Asking for a series makes it appear, at zero: one first seen at 1 would have no rate."""
        found = self._series.get((queue, job_type))
        if found is None:
            # HTTP producers can make up any number of names.
            labels = (queue, job_type) if len(self._series) < self._most_series else _OVERFLOW
            found = self._series.setdefault(labels, Series())
        return found

    @classmethod
    def total(cls, parts: "Iterable[WorkerMetrics]") -> "WorkerMetrics":
        """One collector for several, whose families would otherwise clash in a registry."""
        whole = cls()
        for part in parts:
            for labels, series in part._series.copy().items():
                whole._series.setdefault(labels, Series()).add(series)
        return whole

    def collect(self) -> Iterator[Metric]:
        everything = sorted(self._series.copy().items())
        for name, meaning in _COUNTERS.items():
            counter = CounterMetricFamily(f"jobyard_jobs_{name}", meaning, labels=_LABELS)
            for labels, series in everything:
                counter.add_metric(labels, getattr(series, name))
            yield counter
        for name, meaning in _HISTOGRAMS.items():
            family = HistogramMetricFamily(f"jobyard_job_{name}_seconds", meaning, labels=_LABELS)
            for labels, series in everything:
                histogram: Histogram = getattr(series, name)
                family.add_metric(labels, histogram.buckets(), histogram.sum)
            yield family
