"""Pruner: the loop that rolls counts up into minutes, and drops what is past retention."""

from jobyard.concurrency.chore import Chore
from jobyard.concurrency.loop import Loop
from jobyard.store import upkeep
from jobyard.store.connect.database import Pool

_PRUNE_EVERY = 15.0


class Pruner(Loop):
    name = "pruner"

    def __init__(self, pool: Pool) -> None:
        super().__init__()
        self._pool = pool
        self._whole = {
            Chore("roll up counts"): upkeep.roll_up_stats,
            Chore("prune history"): self._prune_history,
            Chore("prune bulk actions"): upkeep.prune_bulks,
        }
        self._history_left = False
        self._in_batches = {
            Chore("prune job types with their own retention", 1000): self._prune_types,
            Chore("prune checkpoints", 5000): self._prune_checkpoints,
            Chore("prune unique keys", 2000): upkeep.prune_unique_keys,
            Chore("prune workflows", 500): upkeep.prune_workflows,
            Chore("prune the audit trail", 5000): upkeep.prune_audit,
            Chore("move progress into history", 2000): upkeep.prune_reports,
            Chore("move logs into history", 2000): upkeep.prune_logs,
        }
        self.chores = [*self._whole, *self._in_batches]

    async def step(self) -> float:
        more = False
        for chore, statement in self._whole.items():
            if chore.due:
                with chore.trying():
                    await statement(self._pool)
        for chore, prune in self._in_batches.items():
            if chore.due:
                with chore.trying() as most:
                    more |= await prune(self._pool, most)
                more |= chore.failing and most > 1
        return 0 if more else _PRUNE_EVERY

    async def _prune_history(self, pool: Pool) -> None:
        self._history_left = await upkeep.prune_history(pool)

    async def _prune_types(self, pool: Pool, most: int) -> bool:
        return self._history_left and await upkeep.prune_types(pool, most)

    async def _prune_checkpoints(self, pool: Pool, most: int) -> bool:
        return self._history_left and await upkeep.prune_checkpoints(pool, most)
