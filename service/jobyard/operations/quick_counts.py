"""Quick counts: what indexes tell in a moment. They bring a large table's old counts up to date for verdicts."""

from collections import Counter, defaultdict
from dataclasses import dataclass, replace
from datetime import datetime

from jobyard.operations.counts import RECENT, Counts, QueueCount, count_failed_workflows, read_trends
from jobyard.operations.reading import now
from jobyard.operations.restraints import Stoppage, read_stoppages
from jobyard.store.connect.database import Pool, Row
from jobyard.store.counts import count_locks, count_schedules, sample_ready_jobs

_FIRST_OF_A_QUEUE = 20
_NEWEST = 1000
_MOST_LOCKS = 2000


@dataclass(frozen=True, eq=False)
class QuickCounts:
    at: datetime
    ready: dict[str, list[Row]]
    """By queue, the rows of sample_ready_jobs.sql."""
    locks: Counter[str]
    locking_types: Counter[str]
    trends: dict[str, tuple[list[int], list[int]]]
    schedules: Counter[str]
    failed_workflows: int
    stoppages: list[Stoppage]

    def over(self, counts: Counts) -> Counts:
        """The counts with these laid over them. The numbers of jobs by state stay as they were counted."""
        if self.at <= counts.at:
            return counts
        names = {*counts.queues, *self.ready, *self.locks, *self.trends}
        return replace(
            counts,
            queues={name: self._queue(name, counts.queues.get(name) or QueueCount()) for name in names},
            schedules=self.schedules,
            failed_workflows=self.failed_workflows,
            locking_types=self.locking_types
            | (counts.locking_types if self.locks.total() >= _MOST_LOCKS else Counter()),
            recent_at=self.at,
            stoppages=self.stoppages,
        )

    def _queue(self, name: str, counted: QueueCount) -> QueueCount:
        locks = self.locks[name] if self.locks.total() < _MOST_LOCKS else max(self.locks[name], counted.locks)
        completed, errors = map(sum, self.trends.get(name, ([], [])))
        count = replace(counted, locks=locks, locks_changed=locks != counted.locks, recent=(completed, errors))

        rows = self.ready.get(name, ())
        seen = Counter({row["type"]: row["jobs"] for row in rows if row["jobs"]})
        age = max(((self.at - row["oldest"]).total_seconds() for row in rows if row["jobs"]), default=0)
        # The sample has neither pending jobs nor those that a tenant's or a key's limit holds back.
        unseen = counted.waiting_for.keys() & {"group", "limit"} or counted.waiting.keys() - {"backlog"}
        if all(row["whole"] for row in rows) and not unseen:
            count.due, count.waiting = seen, Counter(backlog=seen.total())
            count.oldest, count.beyond_limits = {"backlog": age} if seen else {}, 0
            count.flagged = Counter({it: min(jobs, seen[it[0]]) for it, jobs in counted.flagged.items()})
        elif more := seen - counted.due:
            count.due, count.waiting = counted.due + more, counted.waiting + Counter(backlog=more.total())
            count.oldest = counted.oldest | {"backlog": max(age, counted.oldest.get("backlog", 0))}
            count.sampled = set(more)
        return count


async def read_quick_counts(pool: Pool) -> QuickCounts:
    moment, ready = await now(pool), defaultdict(list)
    for row in await sample_ready_jobs(pool, _FIRST_OF_A_QUEUE, _NEWEST):
        ready[row["queue"]].append(row)
    return QuickCounts(
        moment,
        dict(ready),
        *await count_locks(pool, _MOST_LOCKS),
        await read_trends(pool, RECENT, moment),
        await count_schedules(pool),
        await count_failed_workflows(pool),
        await read_stoppages(pool),
    )
