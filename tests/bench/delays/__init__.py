"""A track with a network's round trip and a disk's flush. Both are in C, so that they leave the cores to others."""

import os
import subprocess
import tempfile
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from statistics import median
from time import perf_counter
from unittest.mock import patch
from urllib.parse import parse_qs, urlsplit

import psutil
import psycopg

from jobyard.processes.local_postgres import PrivateCluster
from tests.bench.cpu import cpu_seconds
from tests.bench.track import SETTINGS, Track
from tests.support.servers import run

MICROSECONDS = 2000


@dataclass
class DelayedTrack(Track):
    relay: Path | None = None

    @contextmanager
    def relayed(self, socket):
        """Yields a socket of the same name that leads to this one, and the process between them."""
        with tempfile.TemporaryDirectory(dir="/tmp") as folder:  # A socket's path must be short.
            command = [self.relay, near := Path(folder) / socket.name, socket, str(MICROSECONDS)]
            with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process:
                assert process.stdout.readline(), "the relay did not start"
                yield near, psutil.Process(process.pid)

    @contextmanager
    def distant(self, url):
        """Yields the URL by way of a relay, and the relay."""
        where = {name: value for name, [value] in parse_qs(urlsplit(url).query).items()}
        if url.startswith("redis"):
            socket = Path(urlsplit(url).path)
        else:
            socket = Path(where["host"]) / f".s.PGSQL.{where['port']}"
        with self.relayed(socket) as (near, process):
            yield url.replace(str(socket.parent), str(near.parent)), process

    def timed(self, contender, name, env=None, *, url, **arguments):
        with self.distant(url) as (url, relay):
            findings = super().timed(contender, name, env, url=url, **arguments)
            return findings | {"% of a core for the relay": 100 * cpu_seconds(relay) / findings["s"]}


def milliseconds(url, statement, connections):
    def repeat(_):
        with psycopg.connect(url, autocommit=True) as connection:
            for _ in range(50):
                began = perf_counter()
                connection.execute(statement)
                took.append(1000 * (perf_counter() - began))

    took = []
    with ThreadPoolExecutor(connections) as threads:
        list(threads.map(repeat, range(connections)))
    return took


def check(track):
    run(url := track.cluster.url, "CREATE TABLE probe (n int)")
    with track.distant(url) as (distant, _):
        for what, took in {
            "A round trip": milliseconds(distant, "SELECT", 1),
            "A commit alone": milliseconds(url, "INSERT INTO probe VALUES (1)", 1),
            "A commit beside seven others": milliseconds(url, "INSERT INTO probe VALUES (1)", 8),
        }.items():
            print(f"  {what} takes {median(took):.2f} ms, and at least {min(took):.2f}.", flush=True)
            assert min(took) >= MICROSECONDS / 1000, "The delay does not apply every time."


@contextmanager
def delayed(track):
    """Yields a track like this one, on a cluster of its own."""
    with tempfile.TemporaryDirectory() as name:
        (folder := Path(name)).chmod(0o755)  # The server may run as another user, and must load the library.
        relay, library, sources = folder / "relay", folder / "slow_sync.so", Path(__file__).parent
        subprocess.run(["cc", "-O2", "-o", relay, sources / "relay.c"], check=True)
        shared = ["-shared", "-fPIC", f"-DMICROSECONDS={MICROSECONDS}"]
        subprocess.run(["cc", *shared, "-o", library, sources / "slow_sync.c"], check=True)
        library.chmod(0o755)
        cluster = PrivateCluster(folder / "cluster", settings=SETTINGS | {"wal_sync_method": "fdatasync"})
        with patch.dict(os.environ, LD_PRELOAD=str(library)):
            cluster.start()
        try:
            check(slow := DelayedTrack(cluster, track.scale, relay=relay))
            yield slow
        finally:
            cluster.stop()
