"""What handlers saw, in files that owe nothing to the database. Times are on the machine's monotonic clock."""

import os
import time
from collections import defaultdict
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cache
from itertools import count
from typing import NamedTuple

_serials = count()


@cache
def _file(kind="runs"):
    return os.open(f"{kind}-{os.getpid()}", os.O_WRONLY | os.O_CREAT | os.O_APPEND)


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


def note(job_id, what, value=None):
    """Notes something that a handler did or was given. Returns the value, which by default is a new mark."""
    value = value or f"{os.getpid()}.{next(_serials)}"
    os.write(_file("notes"), f"{time.monotonic()} {job_id} {what} {value}\n".encode())
    return value


class Note(NamedTuple):
    start: float
    pid: int
    value: str


def read_notes(folder):
    """By job id, and then by what was noted, oldest first."""
    lines = [
        (float(at), int(path.name[6:]), *rest)
        for path in folder.glob("notes-*")
        for at, *rest in map(str.split, path.read_text().split("\n")[:-1])
    ]
    by_job = defaultdict(lambda: defaultdict(list))
    for at, pid, job_id, what, value in sorted(lines):
        by_job[job_id][what].append(Note(at, pid, value))
    return by_job


@dataclass(slots=True)
class Run:
    job_id: str
    name: str
    pid: int
    mark: str
    start: float
    end: float | None = None
    ending: str | None = None

    @property
    def kind(self):
        return self.name.partition("/")[0]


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
