"""The HTTP API's rates: one `jobyard web` on loopback, and 16 connections that each wait for every reply."""

import asyncio
import json
import re
from functools import cache, partial
from time import perf_counter

import psutil
import uvloop

from tests.bench.cpu import cpu_seconds
from tests.bench.scenario import Scenario, times
from tests.bench.stopwatch import pace
from tests.support.processes import Process
from tests.support.servers import run
from tests.upgrade import releases

CONNECTIONS = 16
WARM_UP = 500
JOB = {"type": "email.send", "args": [{"to": "user@example.com", "template": "welcome"}]}
_LENGTH = re.compile(rb"content-length: (\d+)")


class Line:
    """A kept-alive connection. A client library would take more of the machine than the server does."""

    def __init__(self, reader, writer):
        self._reader, self.writer = reader, writer

    async def post(self, path, body):
        sent = json.dumps(body).encode()
        head = f"POST /ojs/v1{path} HTTP/1.1\r\nHost: localhost\r\nContent-Type: application/json\r\n"
        self.writer.write(b"%sContent-Length: %d\r\n\r\n%s" % (head.encode(), len(sent), sent))
        headers = await self._reader.readuntil(b"\r\n\r\n")
        reply = await self._reader.readexactly(int(_LENGTH.search(headers)[1]))
        assert headers.startswith(b"HTTP/1.1 20"), reply
        return reply


async def enqueue(line):
    await line.post("/jobs", JOB)
    return 1


async def enqueue_batch(line):
    await line.post("/jobs/batch", {"jobs": [JOB] * 100})
    return 100


def work(count):
    async def fetch_and_ack(line):
        asked = {"queues": ["default"], "count": count, "worker_id": f"bench-{id(line)}"}
        jobs = json.loads(await line.post("/workers/fetch", asked))["jobs"]
        assert jobs, "The queue ran dry."
        for job in jobs:
            await line.post("/workers/ack", {"job_id": job["id"]})
        return len(jobs)

    return fetch_and_ack


async def deal_with(count, lines, turn):
    """Takes turns until they have dealt with at least so many jobs, and returns how many."""
    done = 0

    async def repeat(line):
        nonlocal done
        while done < count:
            jobs = await turn(line)
            done += jobs

    await asyncio.gather(*map(repeat, lines))
    return done


async def measure(track, url, server, turn, count):
    await server.says("http://")
    host, port = re.search(r"http://([\d.]+):(\d+)", server.output).groups()
    lines = [Line(*await asyncio.open_connection(host, int(port))) for _ in range(CONNECTIONS)]
    stored, process = "SELECT count(*) FROM jobyard.jobs", psutil.Process(server.pid)
    if turn not in (enqueue, enqueue_batch):
        await deal_with(count + 10 * WARM_UP, lines, enqueue_batch)
        run(url, "ANALYZE")
        stored += " WHERE state = 'completed'"
    await deal_with(WARM_UP, lines, turn)
    run(url, "CHECKPOINT")
    before, database, cpu, began = run(url, stored), track.database_cpu(), cpu_seconds(process), perf_counter()
    jobs = await deal_with(count, lines, turn)
    findings = pace(jobs, perf_counter() - began, cpu_seconds(process) - cpu)
    findings |= {"µs PostgreSQL": 1e6 * (track.database_cpu() - database) / jobs, "jobs": jobs}
    assert run(url, stored) - before == jobs, "The database does not have what the server answered for."
    for line in lines:
        line.writer.close()
    return findings


@cache
def unpacked(version, folder):
    return releases.released(version, folder / version) if version else releases.TREE


def serving(turn, count, track, version=None):
    release = unpacked(version, folder := track.cluster.directory)
    url = track.copy_of(release, release.migrate)
    server = Process(["web", "--port", 0], folder / "web.log", release.env | {"JOBYARD_DATABASE_URL": url}, folder)
    try:
        return uvloop.run(measure(track, url, server, turn, track.scaled(count)))
    finally:
        server.end()


SCENARIOS = [
    Scenario(
        "http",
        f"The HTTP API: one web process, {CONNECTIONS} connections, and an ack for each job fetched",
        {
            "enqueue": partial(serving, enqueue, 12_000),
            "batches of 100": partial(serving, enqueue_batch, 50_000),
            "fetch 1": partial(serving, work(1), 4000),
            "fetch 10": partial(serving, work(10), 10_000),
            "fetch 10 from 0.1.0": partial(serving, work(10), 5000, version="0.1.0"),
        },
        lambda m: [
            ("single enqueues a second", m["enqueue"]["rate"], ">=", 2000),
            times(m, "fetch 10", "fetch 10 from 0.1.0", 3),
        ],
    )
]
