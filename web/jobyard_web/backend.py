"""What all requests share."""

from collections.abc import Sequence
from functools import partial

from prometheus_client.registry import Collector

from jobyard.operations.cache import Cached
from jobyard.operations.schedules import measure_schedules
from jobyard.operations.snapshot import Snapshots
from jobyard.operations.throughput import PERIODS, throughput
from jobyard.store.database import Database, Pool
from jobyard_web.background import Background


class Backend:
    """It connects when a request first needs to, so it works where start-up hooks never run."""

    def __init__(self, database: Database, collectors: Sequence[Collector]) -> None:
        self.pool = Pool(database, "web", 4)
        self.background = Background()
        self.collectors = collectors
        self.snapshots = Snapshots(self.pool)
        self.schedules = Cached(partial(measure_schedules, self.pool))
        self.throughput = {name: Cached(partial(throughput, self.pool, period)) for name, period in PERIODS.items()}
