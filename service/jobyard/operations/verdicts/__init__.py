"""Verdicts: findings about health, worst first. No verdict means that all is well."""

from jobyard.operations.snapshot import Snapshot
from jobyard.operations.verdicts import database, handlers, queues, restraints, system, trends
from jobyard.operations.verdicts.verdict import CAUSES, Verdict

__all__ = ["CAUSES", "Verdict", "as_incidents", "verdicts"]

_JUDGES = (
    system.judge_counts,
    system.judge_locks,
    queues.judge_pauses,
    queues.judge_queues,
    restraints.judge_stoppages,
    trends.judge_trends,
    handlers.judge_stalls,
    handlers.judge_overdue,
    handlers.judge_hung,
    database.judge_refusals,
    database.judge_vacuum,
    system.judge_workers,
    system.judge_schedules,
    system.judge_workflows,
    system.judge_dead_letters,
)


def verdicts(snapshot: Snapshot) -> list[Verdict]:
    found = [verdict for judge in _JUDGES for verdict in judge(snapshot)]
    return sorted(found, key=lambda verdict: (verdict.level != "critical", CAUSES.index(verdict.cause)))


def as_incidents(snapshot: Snapshot) -> list[Verdict]:
    """The same, with some in finer parts than a page needs."""
    return [part for verdict in verdicts(snapshot) for part in system.by_type(verdict, snapshot)]
