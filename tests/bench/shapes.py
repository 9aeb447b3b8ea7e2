"""The scenarios that compare real work with plain jobs."""

from functools import partial

from tests.bench.scenario import Scenario, draining, enqueueing, times
from tests.support.servers import run

OURS = "jobyard_shapes"
CONCURRENCIES = (10, 100, 200, 1000)
# The jobs to drain, the concurrencies near the best, and the share of the plain rate to reach.
SHAPES = {
    "failing": (20_000, (10, 100), 0.2),
    "retried": (20_000, (10, 100), 0.2),
    "limits": (36_000, (100, 1000), 0.35),
    "chains": (24_000, (100,), 0.25),
    "sync": (50_000, (10, 100), 0.5),
}


def concurrencies(near_the_best):
    return {
        f"{shape} @{size}": draining(OURS, count, shape=shape, batch=size)
        for shape, (count, best, _) in ({"plain": (100_000, (10, 100), 1)} | SHAPES).items()
        for size in CONCURRENCIES
        if (size in best) == near_the_best
    }


def attempt(number, track):
    """Times one more failure of jobs that have really failed so often before."""
    count = track.scaled(18_000)

    def build(url):
        track.step(OURS, "install", url=url)
        track.step(OURS, "fill", url=url, count=count, shape="retried")
        if number > 1:
            track.step(OURS, "fail", url=url, count=count, times=number - 1)
        run(url, "UPDATE jobyard.live_job SET state = 'available', run_at = now()")
        run(url, "VACUUM ANALYZE")

    run(url := track.copy_of(("attempt", number, count), build), "CHECKPOINT")
    return track.timed(OURS, "drain", url=url, count=count, shape="retried", batch=100)


SCENARIOS = [
    Scenario(
        "shapes",
        "Jobs that fail for good, are retried, have 100 limit keys, are in chains of three, or have sync handlers",
        concurrencies(near_the_best=True),
        lambda m: [times(m, shape, "plain", share) for shape, (_, _, share) in SHAPES.items()],
        concurrencies(near_the_best=False),
    ),
    Scenario(
        "attempts",
        "Jobs that fail for the first time, and for the 20th",
        {"first": partial(attempt, 1), "20th": partial(attempt, 20)},
        lambda m: [times(m, "20th", "first", 0.5)],
    ),
    Scenario(
        "bulk-shapes",
        "Enqueue about 1,000 jobs at a time",
        {
            shape: enqueueing(OURS, count, size=1002, shape=shape)
            for shape, count in (("plain", 120_000), ("unique", 39_000), ("chains", 39_000))
        },
        lambda m: [times(m, shape, "plain", 0.3) for shape in ("unique", "chains")],
    ),
]
