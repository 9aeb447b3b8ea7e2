"""What handlers saw, in files that owe nothing to the database. Times are on the machine's monotonic clock."""

import os
import time
from collections import defaultdict
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cache
from itertools import count

_serials = count()


@cache
def _file():
    return os.open(f"runs-{os.getpid()}", os.O_WRONLY | os.O_CREAT | os.O_APPEND)


@contextmanager
def recorded(job_id, name):
    """Notes a run's start and how it ended. Gives the run's own mark, which its handler returns as the result."""
    serial = next(_serials)
    os.write(_file(), f"{time.monotonic()} {serial} start {job_id} {name}\n".encode())
    ending = "stopped"
    try:
        yield f"{os.getpid()}.{serial}"
        ending = "returned"
    except Exception:
        ending = "raised"
        raise
    finally:
        os.write(_file(), f"{time.monotonic()} {serial} {ending}\n".encode())


@dataclass(slots=True)
class Run:
    job_id: str
    name: str
    pid: int
    mark: str
    start: float
    end: float | None = None
    ending: str | None = None


def read_runs(folder):
    """Every run, by job id, oldest first."""
    by_job = defaultdict(list)
    for path in folder.glob("runs-*"):
        pid, open_runs = int(path.name[5:]), {}
        with path.open() as lines:
            for at, serial, event, *about in (line.split() for line in lines if line.endswith("\n")):
                if event == "start":
                    run = open_runs[serial] = Run(*about, pid, f"{pid}.{serial}", float(at))
                    by_job[run.job_id].append(run)
                else:
                    run = open_runs.pop(serial)
                    run.end, run.ending = float(at), event
    for runs in by_job.values():
        runs.sort(key=lambda run: run.start)
    return by_job
