"""The series that come from the database. Every console reports the same ones, so aggregate them with `max`."""

from collections.abc import Iterator

from prometheus_client.core import GaugeMetricFamily, Metric
from prometheus_client.registry import Collector

from jobyard.operations.snapshot import Snapshot


class DatabaseMetrics(Collector):
    """With no snapshot it reports only that the database is down, because zeros would say that all is well."""

    def __init__(self, snapshot: Snapshot | None) -> None:
        self._snapshot = snapshot

    def collect(self) -> Iterator[Metric]:
        snapshot = self._snapshot
        yield GaugeMetricFamily("jobyard_database_up", "1 if the database could be read.", snapshot is not None)
        if snapshot is None:
            return

        census = snapshot.census
        jobs = GaugeMetricFamily("jobyard_queue_jobs", "Unfinished jobs.", labels=("queue", "state"))
        age, paused, dead, workers = (
            GaugeMetricFamily(name, meaning, labels=("queue",))
            for name, meaning in (
                ("jobyard_queue_oldest_age_seconds", "How long the oldest ready job has been due."),
                ("jobyard_queue_paused", "1 if the queue is paused."),
                ("jobyard_dead_letters", "Jobs that failed for good and wait for an operator."),
                ("jobyard_queue_workers", "Live workers that take jobs from the queue."),
            )
        )
        for queue in snapshot.queues:
            for state, count in queue.jobs.items():
                jobs.add_metric((queue.name, state), count)
            age.add_metric((queue.name,), queue.oldest_age_seconds)
            paused.add_metric((queue.name,), queue.paused_at is not None)
            dead.add_metric((queue.name,), queue.dead_letters)
            workers.add_metric((queue.name,), queue.workers)
        yield from (paused, workers)
        yield GaugeMetricFamily("jobyard_workers", "Live workers.", len(snapshot.live_workers))
        yield GaugeMetricFamily("jobyard_workflows_failed", "Workflows held by a failure.", census.failed_workflows)
        if not census.exact:  # An alert on an estimate could fire or clear for nothing.
            return
        since = (snapshot.now - census.at).total_seconds()
        yield GaugeMetricFamily("jobyard_counts_age_seconds", "How long ago the jobs were counted.", since)
        yield from (jobs, age, dead)
        yield GaugeMetricFamily("jobyard_groups_locked", "Groups stopped by a failure.", snapshot.locked_groups)
        yield GaugeMetricFamily(
            "jobyard_groups_blocked_jobs", "Jobs that wait in locked groups.", snapshot.jobs_behind_locks
        )
