"""Steady mixed work with no faults: `make soak`. It fails if memory, connections or the engine's tables grow."""

import argparse
import asyncio
import random
import sys
import tempfile
from pathlib import Path
from statistics import median
from time import monotonic

import uvloop

from jobyard import Client
from tests.chaos.faults import Faults
from tests.chaos.load import Load
from tests.chaos.rig import Rig

# For each measure, by how much the last quarter's median may exceed the second's: a share, and an amount.
# Passing rows are waits, wake-ups, breakers and pauses.
ALLOWED = {"worker MB": (0.05, 1), "connections": (0.1, 2), "live table MB": (0.25, 1), "passing rows": (0.5, 30)}
_DATABASE = """
    SELECT (SELECT count(*) FROM pg_stat_activity WHERE application_name LIKE 'jobyard %'),
           pg_total_relation_size('jobyard.live_job') / 1e6::float8,
           (SELECT count(*) FROM jobyard.checkpoint WHERE awaited) + (SELECT count(*) FROM jobyard.job_wakeup)
           + (SELECT count(*) FROM jobyard.limit_wakeup) + (SELECT count(*) FROM jobyard.breaker)
           + (SELECT count(*) FROM jobyard.pause)"""


def resident_megabytes(pid):
    status = dict(line.split(":") for line in Path(f"/proc/{pid}/status").read_text().splitlines())
    return int(status["VmRSS"].split()[0]) / 1024


async def soak(folder, minutes, rate):
    samples = []
    async with Rig(folder, lease=30) as rig, Client(rig.client_proxy.url) as yard:
        await rig.start_everything()
        load = Load(yard, rig.client_proxy.url, random.Random(1))
        operator = Faults(rig, load, yard, random.Random(1))
        began = monotonic()
        while (elapsed := monotonic() - began) < minutes * 60:
            await load.send_until(elapsed * rate, 0)
            await operator.retry_dead_letters()
            if elapsed > len(samples) * 5:
                memory = max(resident_megabytes(worker.pid) for worker in rig.workers)
                samples.append((memory, *(await yard._pool.fetch(_DATABASE))[0]))
                if len(samples) % 6 == 0:
                    await operator.pause()
            await asyncio.sleep(0.2)
        await load.customers.finish()
    return load.size, samples


def main():
    parser = argparse.ArgumentParser(prog="make soak", description=__doc__)
    parser.add_argument("--minutes", type=float, default=20)
    parser.add_argument("--rate", type=int, default=300, help="jobs a second")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        jobs, samples = uvloop.run(soak(Path(folder), options.minutes, options.rate))

    print(f"{jobs:,} jobs in {options.minutes:g} minutes. Medians by quarter:")
    size, grew = len(samples) // 4, False
    for (name, (share, amount)), values in zip(ALLOWED.items(), zip(*samples, strict=True), strict=True):
        quarters = [median(values[n * size : (n + 1) * size]) for n in range(4)]
        flat = quarters[3] <= quarters[1] * (1 + share) + amount
        grew |= not flat
        print(f"{name:15}", *(f"{value:8.1f}" for value in quarters), "  flat" if flat else "  GREW")
    sys.exit(grew)


if __name__ == "__main__":
    main()
