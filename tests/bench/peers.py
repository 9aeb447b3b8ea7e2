"""The scenarios in which jobyard meets other queues."""

from functools import partial

from tests.bench.redis_server import drain_on_redis
from tests.bench.scenario import Scenario, draining, enqueueing, stepping, times
from tests.bench.turns import in_turns

PEERS = ("pgqueuer", "graphile-worker", "procrastinate")

# The jobs to drain, the sizes near the best, and the other sizes. A size is how many jobs are taken at once: a batch,
# a local queue or a concurrency. docs/performance.md says which. The slow get fewer jobs, or they would take all day.
DRAIN = {
    "pgqueuer": (50_000, (500, 2000), (100, 5000)),
    "graphile-worker": (200_000, (5000, 10_000, 20_000), (500, 2000)),
    "procrastinate": (2000, (10,), (30, 100)),
}
GROUPS = {
    "jobyard": (40_000, (100,), (10, 200)),
    "pgqueuer": (15_000, (50, 100), (25, 200)),
    "graphile-worker": (3000, (10,), (4, 24)),
    "procrastinate": (1500, (30,), (10, 100)),
}


def sized(table, **how):
    """The runs near the best, and the others."""
    return [
        {f"{name} @{size}": draining(name, row[0], batch=size, **how) for name, row in table.items() for size in row[n]}
        for n in (1, 2)
    ]


def celery_pools(count, *best):
    """The same for Celery, whose size is a kind of pool and a concurrency."""
    others = [pool for pool in ("solo 1", "threads 4", "threads 32", "prefork 1", "prefork 2") if pool not in best]
    return [{f"celery @{pool}": partial(drain_on_redis, count, pool) for pool in pools} for pools in (best, others)]


def everybody(make):
    return {contender: make(contender) for contender in ("jobyard", *PEERS)}


def ahead_of_the_best(medians):
    rivals = medians.keys() - {"jobyard", "bare"}
    return times(medians, "jobyard", max(rivals, key=lambda peer: medians[peer]["rate"]), 1)


def quickest(medians):
    for cut in ("p50", "p99"):
        best = min(PEERS, key=lambda peer: medians[peer][cut])
        yield f"{cut}, jobyard / {best}", medians["jobyard"][cut] / medians[best][cut], "<=", 1


drains, other_drains = sized(DRAIN)
pools, other_pools = celery_pools(4000, "solo 1")
groups, other_groups = sized(GROUPS, groups=100)
at_defaults = {"jobyard": draining("jobyard", 200_000, batch=None)}

SCENARIOS = [
    Scenario(
        "drain",
        "No-op jobs: jobyard at its defaults, and the peers tuned",
        at_defaults | drains | pools | {"bare": draining("bare", 300_000)},
        lambda m: [
            times(m, "jobyard", "pgqueuer", 2),
            times(m, "jobyard", "graphile-worker", 1.3),
            ("jobyard's MB", m["jobyard"]["megabytes"], "<=", 100),
        ],
        other_drains | other_pools,
    ),
    Scenario(
        "defaults",
        "No-op jobs, all at default settings",
        at_defaults | {"pgqueuer": draining("pgqueuer", 20_000, batch=None)},
        lambda m: [times(m, "jobyard", "pgqueuer", 3)],
    ),
    Scenario(
        "groups",
        "Jobs in 100 groups",
        groups,
        lambda m: [times(m, "jobyard", "graphile-worker", 10), times(m, "jobyard", "pgqueuer", 2.5)],
        other_groups,
    ),
    Scenario(
        "enqueue",
        "Enqueue one at a time",
        dict.fromkeys(("jobyard", *PEERS)),
        lambda m: [times(m, "jobyard", "pgqueuer", 1.1), ahead_of_the_best(m)],
        together=in_turns,
    ),
    Scenario(
        "bulk",
        "Enqueue 1,000 at a time",
        everybody(lambda name: enqueueing(name, 30_000 if name == "procrastinate" else 120_000, size=1000)),
        lambda m: [ahead_of_the_best(m)],
    ),
    Scenario(
        "latency",
        "Enqueue to start on an idle worker, in ms",
        everybody(lambda contender: stepping(contender, "latency", count=400)),
        quickest,
    ),
]
