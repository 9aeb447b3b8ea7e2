"""Runs the contenders in turn on one PostgreSQL, and prints the medians."""

import json
import subprocess
import sys
import tempfile
from pathlib import Path
from statistics import median

import psycopg

from jobyard.cluster import PrivateCluster

ROUNDS = 3
COUNT = 50_000


def step(contender, name, **arguments):
    command = [sys.executable, "-m", "tests.bench.child", contender, name, json.dumps(arguments)]
    return json.loads(subprocess.run(command, stdout=subprocess.PIPE, check=True).stdout)


def drain(cluster, contender):
    with psycopg.connect(cluster.url, autocommit=True) as admin:
        admin.execute("DROP DATABASE IF EXISTS bench WITH (FORCE)")
        admin.execute("CREATE DATABASE bench")
        url = cluster.url.replace("/postgres?", "/bench?")
        step(contender, "prepare", url=url, count=COUNT)
        admin.execute("CHECKPOINT")
    return step(contender, "drain", url=url, count=COUNT, tuned=True)


def main():
    runs = {"jobyard": [], "pgqueuer": []}
    with (
        tempfile.TemporaryDirectory() as folder,
        PrivateCluster(Path(folder), settings={"shared_buffers": "512MB"}) as cluster,
    ):
        for _ in range(ROUNDS):
            for contender, results in runs.items():
                results.append(drain(cluster, contender))
    rates = {contender: median(run["rate"] for run in results) for contender, results in runs.items()}
    for contender, results in runs.items():
        print(f"{contender:10}{rates[contender]:10,.0f} jobs/s{max(run['megabytes'] for run in results):6.0f} MB")
    print(f"ratio     {rates['jobyard'] / rates['pgqueuer']:10.2f}")


main()
