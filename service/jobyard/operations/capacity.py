"""Changes of capacity: when workers, pauses or limits last changed how fast each queue can go."""

from collections import Counter
from collections.abc import Iterator, Sequence
from datetime import datetime

from jobyard.operations.counts import Counts
from jobyard.operations.flow import WINDOWS
from jobyard.operations.reading import DEADLINE
from jobyard.operations.workers import WorkerInfo
from jobyard.store.connect.database import Pool

# A large fleet always has a worker coming or going, and would otherwise never get a forecast.
_SHARE_THAT_MATTERS = 0.2
# A pause that runs out, and a worker that is back from a long silence, leave no entry in the trail.
_EVENTS = """
    SELECT at, action, target FROM jobyard.audit WHERE at >= $1 AND action IN (
        'queue.resume', 'queue.limit', 'queue.unlimit', 'key.limit', 'key.unlimit', 'worker.quiet', 'worker.resume')
    UNION ALL SELECT paused_until, 'queue.resume', name FROM jobyard.pause WHERE scope = 'queue' AND paused_until >= $1
    UNION ALL SELECT reconnected_at, 'worker.resume', id::text FROM jobyard.worker WHERE reconnected_at >= $1"""


async def last_changes(pool: Pool, workers: Sequence[WorkerInfo], counts: Counts, now: datetime) -> dict[str, datetime]:
    """By queue, for those that have had one within the time over which rates are taken."""
    since = WINDOWS[-1].start(counts.at)
    by_id = {str(worker.id): worker for worker in workers}
    changes: list[tuple[datetime, str]] = []
    moves = [(worker.started_at, worker, 1) for worker in workers]
    moves += ((worker.heartbeat_at, worker, -1) for worker in workers if not (worker.live or worker.quiet))
    for at, action, target in await pool.fetch(_EVENTS, since, deadline=DEADLINE):
        if action.startswith("queue."):
            changes.append((at, target))
        elif action.startswith("key."):
            changes += ((at, name) for name, count in counts.queues.items() if count.waiting_for["limit"])
        elif target in by_id:
            moves.append((at, by_id[target], 1 if action == "worker.resume" else -1))
    changes += _of_slots(workers, [move for move in moves if since <= move[0] <= now])
    return {name: at for at, name in sorted(changes) if at <= now}


def _of_slots(
    workers: Sequence[WorkerInfo], moves: list[tuple[datetime, WorkerInfo, int]]
) -> Iterator[tuple[datetime, str]]:
    """The times before which a queue had many more or fewer slots than it has now."""
    slots: Counter[str] = Counter()
    for worker in workers:
        if moves and worker.live and not worker.quiet:
            slots.update(worker.queues)
    gained: Counter[str] = Counter()
    for at, worker, sign in sorted(moves, key=lambda move: move[0], reverse=True):
        for name, own in worker.queues.items():
            gained[name] += sign * own
            if abs(gained[name]) > _SHARE_THAT_MATTERS * slots[name]:
                yield at, name
