"""One PostgreSQL, on which each measurement gets a fresh database and a process of its own."""

import json
import math
import os
import subprocess
import sys
import tempfile
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path

from jobyard.processes.local_postgres import PrivateCluster
from tests.bench.cpu import cpu_seconds, postmaster
from tests.support.processes import ROOT
from tests.support.servers import run

SETTINGS = {"shared_buffers": "512MB", "max_wal_size": "4GB"}
NODE_MODULES = ROOT / ".tools" / "bench" / "node_modules"


@dataclass
class Track:
    cluster: PrivateCluster
    scale: float = 1
    templates: dict = field(default_factory=dict)

    def scaled(self, count):
        return math.ceil(count * self.scale)

    def url(self, database):
        return self.cluster.url.replace("/postgres?", f"/{database}?")

    def fresh(self, contender, database="bench"):
        return self.copy_of(contender, lambda url: self.step(contender, "install", url=url), database)

    def copy_of(self, key, build, database="bench"):
        """A copy of what `build(url)` made of an empty database, the first time that `key` was asked for."""
        if key not in self.templates:
            self.templates[key] = f"template_{len(self.templates)}"
            run(self.cluster.url, f"CREATE DATABASE {self.templates[key]}")
            build(self.url(self.templates[key]))
        run(self.cluster.url, f"DROP DATABASE IF EXISTS {database} WITH (FORCE)")
        run(self.cluster.url, f"CREATE DATABASE {database} TEMPLATE {self.templates[key]}")
        return self.url(database)

    @contextmanager
    def started(self, contender, name, env=None, **arguments):
        """Yields the process of a step, which must succeed."""
        if contender == "graphile-worker":
            command = ["node", Path(__file__).parent / "contenders" / "graphile.cjs"]
        else:
            command = [sys.executable, "-m", "tests.bench.child", contender]
        environment = os.environ | {"NODE_PATH": str(NODE_MODULES)} | (env or {})
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
        # Its log goes to a file, because reading a pipe would take CPU from it.
        with (
            tempfile.TemporaryFile() as log,
            subprocess.Popen([*command, name, json.dumps(arguments)], env=environment, stderr=log, **pipes) as process,
        ):
            try:
                yield process
            finally:
                process.kill()
                if process.wait():
                    log.seek(max(log.seek(0, os.SEEK_END) - 5000, 0))
                    raise AssertionError(f"{contender}'s {name} failed:\n{log.read().decode(errors='replace')}")

    def step(self, contender, name, env=None, **arguments):
        with self.started(contender, name, env, **arguments) as process:
            return json.loads(process.communicate(timeout=900)[0].splitlines()[-1])

    def database_cpu(self):
        return cpu_seconds(postmaster(self.cluster))

    def timed(self, contender, name, env=None, *, count, **arguments):
        """A step that deals with `count` jobs. PostgreSQL's CPU includes what its start and its end cost."""
        before = self.database_cpu()
        findings = self.step(contender, name, env, count=count, **arguments)
        return findings | {"µs PostgreSQL": 1e6 * (self.database_cpu() - before) / count, "jobs": count}

    def drain(self, contender, count, *, url=None, tenants=0, env=None, **how):
        """Fill the database, or a fresh one, and time the drain. `wal` is bytes a job, its enqueue included."""
        url, count = url or self.fresh(contender), self.scaled(count)
        kind = {name: how[name] for name in ("groups", "shape") if name in how}
        start = run(url, "SELECT pg_current_wal_lsn()::text")
        self.step(contender, "fill", env, url=url, count=count, **kind, **({"tenants": tenants} if tenants else {}))
        run(url, "ANALYZE")  # The peers' plans depend on it, and autovacuum would come too late.
        # A checkpoint now keeps one from falling into one contender's time and not another's.
        run(url, "CHECKPOINT")
        findings = self.timed(contender, "drain", env, url=url, count=count, **how)
        return findings | {"wal": float(run(url, f"SELECT pg_current_wal_lsn() - '{start}'")) / count}
