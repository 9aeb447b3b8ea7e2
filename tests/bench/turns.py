"""Single enqueues, timed in short turns on one core.

A client and its backend never work at the same time. On two cores each must wake the other's core, and how long a
virtual machine takes over that varies more than the contenders do. Short turns share out whatever else varies.
"""

import json
import random
from contextlib import ExitStack

import psutil

from tests.bench.cpu import on_one_core, postmaster

TURNS, SECONDS = 80, 0.02


def ask(process, seconds):
    print(seconds, file=process.stdin, flush=True)
    return json.loads(process.stdout.readline())


def in_turns(track, contenders):
    urls = {name: track.fresh(name, f"turns_{place}") for place, name in enumerate(contenders)}
    chance, turns = random.Random(1), {name: [] for name in contenders}
    with on_one_core(psutil.Process(), postmaster(track.cluster)), ExitStack() as stack:
        processes = {name: stack.enter_context(track.started(name, "turns", url=url)) for name, url in urls.items()}
        for seconds in (0, 0.2):  # All have started, and then all have warmed up.
            for process in processes.values():
                ask(process, seconds)
        before = track.database_cpu()
        for _ in range(track.scaled(TURNS)):
            for name in chance.sample(list(urls), len(urls)):
                turns[name].append(ask(processes[name], SECONDS))
        database = track.database_cpu() - before
        for process in processes.values():
            process.communicate(timeout=60)
    findings = {}
    for name, taken in turns.items():
        jobs, seconds, cpu = map(sum, zip(*taken, strict=True))
        findings[name] = {"rate": jobs / seconds, "s": seconds, "µs own": 1e6 * cpu / jobs}
        if len(turns) == 1:  # or it would be everybody's
            findings[name]["µs PostgreSQL"] = 1e6 * database / jobs
    return findings
