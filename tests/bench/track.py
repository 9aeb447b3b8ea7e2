"""One PostgreSQL, on which each measurement gets a fresh database and a process of its own."""

import json
import os
import subprocess
import sys
from pathlib import Path

from tests.support.processes import ROOT
from tests.support.servers import run

SETTINGS = {"shared_buffers": "512MB", "max_wal_size": "4GB"}
NODE_MODULES = ROOT / ".tools" / "bench" / "node_modules"


class Track:
    def __init__(self, cluster):
        self.cluster = cluster

    def url(self, database):
        return self.cluster.url.replace("/postgres?", f"/{database}?")

    def fresh(self, contender, database="bench"):
        run(self.cluster.url, f"DROP DATABASE IF EXISTS {database} WITH (FORCE)")
        run(self.cluster.url, f"CREATE DATABASE {database}")
        self.step(contender, "install", url=self.url(database))
        return self.url(database)

    def step(self, contender, name, env=None, **arguments):
        if contender == "graphile-worker":
            command = ["node", Path(__file__).parent / "contenders" / "graphile.cjs"]
        else:
            command = [sys.executable, "-m", "tests.bench.child", contender]
        environment = os.environ | {"NODE_PATH": str(NODE_MODULES)} | (env or {})
        done = subprocess.run(
            [*command, name, json.dumps(arguments)], env=environment, capture_output=True, timeout=900
        )
        assert done.returncode == 0, f"{contender}'s {name} failed:\n{done.stderr.decode()}"
        return json.loads(done.stdout)

    def drain(self, contender, count, *, url=None, groups=None, tenants=0, env=None, **how):
        """Fill the database, or a fresh one, and time the drain. `wal` is bytes a job, its enqueue included."""
        url, grouping = url or self.fresh(contender), {"groups": groups} if groups else {}
        start = run(url, "SELECT pg_current_wal_lsn()::text")
        self.step(contender, "fill", env, url=url, count=count, **grouping, **({"tenants": tenants} if tenants else {}))
        run(url, "ANALYZE")  # The peers' plans depend on it, and autovacuum would come too late.
        # A checkpoint now keeps one from falling into one contender's time and not another's.
        run(url, "CHECKPOINT")
        findings = self.step(contender, "drain", env, url=url, count=count, **grouping, **how)
        return findings | {"wal": float(run(url, f"SELECT pg_current_wal_lsn() - '{start}'")) / count}
