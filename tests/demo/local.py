"""`jobyard demo` or `jobyard dev`, seen from outside."""

import re
import shlex
import subprocess

import psycopg

from jobyard.processes.local_postgres import PrivateCluster
from tests.support import eventually
from tests.support.http_client import http_client

TASKS = """
import time
from jobyard import Worker, job

@job("echo")
async def echo(ctx, text: str):
    return text

@job("stubborn")
def stubborn(ctx):
    print("never stopping")
    time.sleep(3600)

worker = Worker(jobs=[echo, stubborn])
"""


def column(url, query):
    with psycopg.connect(url) as connection:
        return [row[0] for row in connection.execute(query)]


def processes():
    """The parent and the command line of every live process, by id."""
    listing = subprocess.check_output(["ps", "-Aww", "-o", "pid=,ppid=,stat=,args="], text=True, errors="replace")
    rows = (line.split(None, 3) for line in listing.splitlines())
    return {int(row[0]): (int(row[1]), row[-1]) for row in rows if not row[2].startswith("Z")}


class Local:
    def __init__(self, process, folder):
        self.process = process
        self._folder = folder

    async def ready(self):
        await self.process.says("Worker started")
        return self

    async def stop(self):
        self.process.terminate()
        assert await self.process.exits() == 0

    async def get(self, path):
        address = re.search(r"The console is at (\S+)", self.process.output)[1]
        async with http_client() as http:
            return (await http.get(address + path)).raise_for_status().text

    @property
    def exported(self):
        """The variables that `dev` tells its user to set."""
        [line] = re.findall(r"^\s*export (.*)", self.process.output, re.MULTILINE)
        return dict(word.split("=", 1) for word in shlex.split(line))

    @property
    def demo_url(self):
        [folder] = (self._folder / "tmp").iterdir()
        return PrivateCluster(folder).url

    def descendants(self):
        everything, found = processes(), {self.process.pid: ""}
        while more := {pid: line for pid, (parent, line) in everything.items() if parent in found and pid not in found}:
            found |= more
        return found

    async def has_started(self, *programs):
        """Wait for a descendant that runs one of the programs, and return them all."""

        def once_it_runs():
            found = self.descendants()
            return found if any(name in line for line in found.values() for name in programs) else None

        return await eventually(once_it_runs, 60)
