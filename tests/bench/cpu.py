"""The CPU time of other processes, and the cores that they may use."""

import os
from contextlib import contextmanager, suppress

import psutil


def postmaster(cluster):
    return psutil.Process(int((cluster.directory / "data" / "postmaster.pid").read_text().split()[0]))


def cpu_seconds(process):
    """Of a process and its children, living or ended."""
    while True:
        with suppress(psutil.NoSuchProcess):
            children = process.children()
            # The first four are user and system time: its own, and that of the children that it has reaped.
            total = sum(sum(each.cpu_times()[:4]) for each in (process, *children))
            if children == process.children():
                return total
        assert process.is_running(), f"{process} has ended"


@contextmanager
def on_one_core(*processes):
    """Whatever these processes start meanwhile runs on one core."""
    cores = os.sched_getaffinity(0)
    for process in processes:
        process.cpu_affinity([min(cores)])
    try:
        yield
    finally:
        for process in processes:
            process.cpu_affinity(list(cores))
