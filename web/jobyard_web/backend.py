"""Shared state of the web server: its pool, caches and background loops."""

from collections.abc import Awaitable, Callable, Sequence
from functools import lru_cache, partial
from typing import TypeVar

from prometheus_client.registry import Collector

from jobyard.incidents.watch import Watch
from jobyard.operations.cache import Cached
from jobyard.operations.counter import JobCounter
from jobyard.operations.criteria import DeadCriteria
from jobyard.operations.history import History, read_history
from jobyard.operations.key_ranking import describe_key, rank_keys
from jobyard.operations.snapshot import Snapshots
from jobyard.operations.tenants import get_tenant, rank_tenants
from jobyard.operations.throughput import Period
from jobyard.operations.types import WINDOWS, TypeDetail, Window, get_type, list_types
from jobyard.settings import NOTIFY
from jobyard.store.connect.database import AsyncPool, Database, Pool
from jobyard_web import settings
from jobyard_web.background.bulk_driver import BulkDriver
from jobyard_web.background.loops import Background
from jobyard_web.background.upkeep import Upkeep
from jobyard_web.metrics.database import Scrapes
from jobyard_web.shared_causes import SharedCauses

T = TypeVar("T")


class Backend:
    """It connects when a request first needs to, so it works where start-up hooks never run."""

    def __init__(
        self, database: Database, collectors: Sequence[Collector], notify: object, console_url: str | None
    ) -> None:
        self.pool = AsyncPool(database, "web", 6)
        self.counter = JobCounter(self.pool)
        self.upkeep = Upkeep(database)
        self.collectors = collectors
        self.snapshots = Snapshots(self.pool, self.counter)
        self.bulks = BulkDriver(self.pool, self.snapshots)
        self.watch = Watch(database, NOTIFY.find(notify) or (), console_url, self.snapshots)
        self.background = Background(self.counter, self.bulks, self.watch, *self.upkeep.loops)
        self.causes = lru_cache(maxsize=64)(self._causes)
        self.scrapes = Scrapes(self.pool, self.snapshots)
        self.trace_url = settings.TRACE_URL.find()
        self.history = lru_cache(maxsize=64)(self._history)
        self.types = {name: Cached(partial(list_types, self.pool, name), at_least=3) for name in WINDOWS}
        self.type = lru_cache(maxsize=64)(self._type)
        self.tenants, self.tenant = self._by_name(rank_tenants), self._by_name(get_tenant)
        self.keys, self.key = self._by_name(rank_keys), self._by_name(describe_key)

    def _by_name(self, read: Callable[[Pool, str], Awaitable[T]]) -> Callable[[str], Cached[T]]:
        """Open tabs share one read for each name or search."""
        return lru_cache(maxsize=32)(lambda name: Cached(partial(read, self.pool, name)))

    def _causes(self, wanted: DeadCriteria, _changes: int) -> SharedCauses:
        """Open tabs share one count. `Snapshots.changes` is in the key, so whoever has just acted sees the effect."""
        return SharedCauses(self.pool, self.snapshots, wanted)

    def _type(self, name: str, window: Window) -> Cached[TypeDetail]:
        return Cached(partial(get_type, self.pool, name, window), at_least=3)

    def _history(self, period: Period, queue: str, job_type: str) -> Cached[History]:
        return Cached(partial(read_history, self.pool, period, queue, job_type), at_least=3)
