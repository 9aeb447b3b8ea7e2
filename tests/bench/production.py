"""The scenarios with a network and a disk between a worker and its jobs."""

from tests.bench.delays import delayed
from tests.bench.peers import ahead_of_the_best, at_defaults, celery_pools, sized
from tests.bench.scenario import Scenario

# As in peers.py. A delay favours larger sizes.
DRAIN = {
    "pgqueuer": (40_000, (2000, 5000), (500, 10_000)),
    "graphile-worker": (200_000, (10_000, 20_000), (2000, 5000)),
    "procrastinate": (300, (30,), (10, 100)),
}
GROUPS = {
    "jobyard": (20_000, (100,), (10, 200)),
    "pgqueuer": (10_000, (50, 100), (25, 200)),
    "graphile-worker": (2000, (24,), (10, 50, 80)),
    "procrastinate": (300, (30,), (10, 100)),
}
drains, other_drains = sized(DRAIN)
pools, other_pools = celery_pools(300, "prefork 1", "prefork 2")
groups, other_groups = sized(GROUPS, groups=100)

SCENARIOS = [
    Scenario(
        "production-drain",
        "No-op jobs, with 2 ms of round trip and 2 ms to commit",
        at_defaults | drains | pools,
        lambda m: [ahead_of_the_best(m)],
        other_drains | other_pools,
        setting=delayed,
    ),
    Scenario(
        "production-groups",
        "Jobs in 100 groups, with 2 ms of round trip and 2 ms to commit",
        groups,
        lambda m: [ahead_of_the_best(m)],
        other_groups,
        setting=delayed,
    ),
]
