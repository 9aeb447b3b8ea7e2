import os
import pickle
import re
import signal

import httpx
import pytest
from prometheus_client.core import CounterMetricFamily, Exemplar, GaugeMetricFamily, HistogramMetricFamily

from jobyard.telemetry.merging import MergedMetrics
from tests.support import eventually, fleet, free_port, reaches
from tests.support.http_client import CLIENT_OPTIONS
from tests.support.processes import alive


@pytest.fixture
def supervise(spawn, url):
    """Leases are too long to run out in a test. `.get(path)` reads the supervisor's port."""

    def start(*flags, target=fleet.TARGET, url=url):
        port = free_port()
        usual = ("--processes=2", "--concurrency=1", "--lost-after=10m", "--shutdown-grace=10m")
        process = spawn("worker", target, *usual, f"--metrics-port={port}", *flags, url=url)
        process.get = lambda path: httpx.get(f"http://127.0.0.1:{port}{path}", **CLIENT_OPTIONS)
        return process

    return start


def count(process, name):
    return sum(map(float, re.findall(rf"^jobyard_jobs_{name}_total\S+ (\S+)", process.get("/metrics").text, re.M)))


async def started(folder, jobs):
    await eventually(lambda: len(fleet.read_record(folder, "start")) == jobs)
    return {entry.name: entry.pid for entry in fleet.read_record(folder, "start")}


async def test_a_dead_child_is_replaced_its_jobs_come_back_at_once_and_its_counts_stay(supervise, yard, tmp_path):
    process = supervise()
    again = await yard.enqueue(fleet.wait.bind("a"))
    careful = await yard.enqueue(fleet.wait.bind("b").options(restart_after_crash=False))
    pids = await started(tmp_path, 2)
    await eventually(lambda: count(process, "started") == 2)
    assert [process.get(path).status_code for path in ("/health", "/ready")] == [200, 200]

    for pid in pids.values():
        os.kill(pid, signal.SIGKILL)
    seen = []
    await eventually(lambda: seen.append(count(process, "started")) or seen[-1] == 3)
    assert set(seen) <= {2, 3}
    (tmp_path / "a").touch()
    done = await reaches(yard, again, "completed")
    assert [attempt.outcome for attempt in done.attempts] == ["crashed", "completed"]
    assert done.attempts[0].error.message == "The worker's process was killed by SIGKILL."
    assert (await reaches(yard, careful, "discarded")).reason == "crashed"
    await eventually(lambda: [count(process, name) for name in ("started", "completed", "failed")] == [3, 1, 1])
    assert process.output.count(f"{careful.id} was held by a worker that ended") == 1


async def test_a_signal_counts_once_whoever_gets_it_and_a_second_hurries(supervise, yard, tmp_path):
    process = supervise()
    first, second = await yard.enqueue_many([fleet.wait.bind("a"), fleet.wait.bind("b")])
    pids = await started(tmp_path, 2)
    os.killpg(process.pid, signal.SIGINT)  # as Ctrl-C does
    os.kill(pids["a"], signal.SIGTERM)  # as systemd does, beside the supervisor's
    await eventually(lambda: process.output.count("Stopping.") == 2)
    assert [process.get(path).status_code for path in ("/health", "/ready")] == [200, 503]
    (tmp_path / "a").touch()
    assert len((await reaches(yard, first, "completed")).attempts) == 1
    await eventually(lambda: not alive(pids["a"]) and count(process, "completed") == 1)
    assert not fleet.read_record(tmp_path, "cancelled")

    process.terminate()
    assert await process.exits() == 0
    assert (await yard.get(second.id)).state == "available"
    assert not alive(*pids.values())


async def test_quiet_reaches_every_child_and_a_replacement(supervise, yard, sql):
    process = supervise()
    await eventually(lambda: sql.fetchval("SELECT count(*) = 2 FROM jobyard.worker"))
    process.send_signal(signal.SIGUSR1)
    await eventually(lambda: process.output.count("Worker is quiet") == 2)
    sent = await yard.enqueue(fleet.count.bind("later"))
    os.kill(await sql.fetchval("SELECT min(pid) FROM jobyard.worker"), signal.SIGKILL)
    await eventually(lambda: process.output.count("Worker is quiet") == 3 and process.get("/ready").text == "quiet\n")
    assert (await yard.get(sent.id)).state == "available"
    process.send_signal(signal.SIGUSR2)
    await reaches(yard, sent, "completed")


async def test_once_drains_through_crashes_with_ever_longer_pauses(supervise, yard):
    jobs = await yard.enqueue_many([fleet.poison.bind(), *(fleet.count.bind(str(n)) for n in range(3))])
    process = supervise("--once", "--processes=1")
    assert await process.exits() == 0
    assert [(await yard.get(sent.id)).state for sent in jobs] == ["discarded", *3 * ["completed"]]
    assert re.findall(r"Starting another in (.*)\.", process.output)[:3] == ["100 ms", "200 ms", "400 ms"]


async def test_a_start_up_error_is_one_line_and_no_crash_loop(supervise, bare_url):
    for process, complaint in [
        (supervise(url=bare_url), "Run: jobyard migrate"),
        (supervise(target="missing:worker"), "no module 'missing'"),
    ]:
        assert await process.exits() == 1
        [line] = process.output.splitlines()
        assert complaint in line


def test_metrics_merge_by_type_and_only_counts_outlive_their_process():
    def report(n):
        histogram = HistogramMetricFamily("took", "")
        histogram.add_metric([], [("+Inf", n, Exemplar({"trace_id": str(n)}, 1, n))], n / 2)
        return pickle.dumps([CounterMetricFamily("ran", "", n, created=n), GaugeMetricFamily("busy", "", n), histogram])

    merged = MergedMetrics()
    for place, n in [(0, 1), (0, 8), (1, 2)]:
        merged.update(place, report(n))
    merged.retire(0)
    merged.update(0, report(4))
    samples = {(it.name, *it.labels.values()): it for family in merged.collect() for it in family.samples}
    assert {key: sample.value for key, sample in samples.items()} == {
        ("ran_total",): 14,
        ("ran_created",): 2,
        ("busy", "0"): 4,
        ("busy", "1"): 2,
        ("took_bucket", "+Inf"): 14,
        ("took_count",): 14,
        ("took_sum",): 7,
    }
    assert samples["took_bucket", "+Inf"].exemplar.labels == {"trace_id": "8"}
