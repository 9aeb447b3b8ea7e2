"""The scenarios about jobyard under strain."""

import os
import time
from functools import partial
from pathlib import Path

import psycopg

from tests.bench.scenario import Scenario, draining, times
from tests.bench.tenants import behind_a_flood, without_turns
from tests.support import fleet
from tests.support.otlp import Receiver
from tests.support.processes import Process
from tests.support.servers import run

BACKLOG = """
    INSERT INTO jobyard.live_job (id, type, queue, args, created_at, run_at, state, group_key)
    SELECT lpad(to_hex(n), 32, '0')::uuid, '{}', 'default', json_build_object('n', n), now(),
           now() + interval '{}', '{}', {}
    FROM generate_series(1, {}) n;"""
LOCK = """UPDATE jobyard.live_job SET state = 'discarded', finished_at = now(), lock_on_failure = true,
    holds_group = true WHERE seq = 1"""
HISTORY = """
    INSERT INTO jobyard.finished_job (id, seq, created_at, run_at, started_at, finished_at, attempt, crashes, priority,
                                      slot, lock_on_failure, state, type, queue, args)
    SELECT lpad(to_hex(n), 32, '0')::uuid, n, now(), now(), now(), now(), 1, 0, 0, 0, false, 'completed', 'noop',
           'default', json_build_object('n', n)
    FROM generate_series(1, 5000000) n"""
NO_WAKE_UPS = "CREATE OR REPLACE FUNCTION jobyard.wake_workers(queue text) RETURNS void LANGUAGE sql AS ''"


def behind(backlog, track):
    run(url := track.fresh("jobyard"), backlog)
    run(url, "VACUUM jobyard.live_job")  # now, rather than in the middle of the drain
    return track.drain("jobyard", 100_000, url=url)


def under_an_old_snapshot(contender, count, track, **how):
    with psycopg.connect(url := track.fresh(contender)) as report:
        report.execute("SET TRANSACTION ISOLATION LEVEL REPEATABLE READ; SELECT 1")
        return track.drain(contender, count, url=url, **how)


def with_a_long_history(track):
    if not run(track.cluster.url, "SELECT count(*) FROM pg_database WHERE datname = 'history'"):
        run(track.fresh("jobyard", "history"), HISTORY)
        run(track.url("history"), "VACUUM")
    return track.drain("jobyard", 500_000, url=track.url("history"))


def producing(wake_ups, track):
    url = track.fresh("jobyard")
    if not wake_ups:
        run(url, NO_WAKE_UPS)
    return track.step("jobyard", "enqueue_in_transactions", url=url, producers=32, each=track.scaled(200))


def traced(track):
    with Receiver() as collector:
        findings = track.drain("jobyard", 50_000, env={"OTEL_EXPORTER_OTLP_ENDPOINT": collector.url})
    return findings | {"dropped": findings["jobs"] - len(collector.named("process default"))}


def reacting(track):
    track.step("jobyard", "fill", url=(url := track.fresh("jobyard")), count=300_000)
    return track.step("jobyard", "react", url=url)


def idling(track, seconds=10):
    run(url := track.fresh("jobyard"), "ALTER DATABASE bench SET log_statement = 'all'")
    folder = track.cluster.directory
    worker = Process(["worker", fleet.TARGET], folder / "idle.log", {"JOBYARD_DATABASE_URL": url}, folder)

    def totals():
        times = Path(f"/proc/{worker.pid}/stat").read_text().rpartition(")")[2].split()[11:13]
        log = track.cluster.log.read_text()
        return sum(map(int, times)) / os.sysconf("SC_CLK_TCK"), log.count("LOG:  execute ") + log.count(
            "LOG:  statement: "
        )

    try:
        time.sleep(4)
        before = totals()
        time.sleep(seconds)
        cpu, statements = (later - earlier for earlier, later in zip(before, totals(), strict=True))
    finally:
        worker.end()
    return {"cpu": 100 * cpu / seconds, "statements": statements / seconds}


SCENARIOS = [
    Scenario(
        "blocked",
        "Free jobs behind a backlog that cannot run",
        {
            "free": partial(behind, "SELECT"),
            "locked group": partial(behind, BACKLOG.format("noop", "0", "pending", "'g'", 50_001) + LOCK),
            "scheduled": partial(behind, BACKLOG.format("noop", "1 day", "scheduled", "NULL", 1_000_000)),
            "unknown type": partial(behind, BACKLOG.format("unknown", "0", "available", "NULL", 50_000)),
        },
        lambda m: [times(m, backlog, "free", 0.8) for backlog in m if backlog != "free"],
    ),
    Scenario(
        "snapshot",
        "Drain 300,000 while an old snapshot is held",
        {"held": partial(under_an_old_snapshot, "jobyard", 300_000), "not held": draining("jobyard", 300_000)},
        lambda m: [times(m, "held", "not held", 0.85)],
    ),
    Scenario(
        "snapshot-lines",
        "One group, and one key with a concurrency of 4, while an old snapshot is held: 600 jobs, and 6,000",
        {
            f"{shape}, {count:,}": partial(under_an_old_snapshot, "jobyard_shapes", count, shape=shape, batch=10)
            for shape in ("one group", "one key")
            for count in (600, 6000)
        },
        lambda m: [times(m, f"{shape}, 6,000", f"{shape}, 600", 0.8) for shape in ("one group", "one key")],
    ),
    Scenario(
        "history",
        "Drain 500,000 with 5 million in history",
        {"long": with_a_long_history, "short": draining("jobyard", 100_000)},
        lambda m: [times(m, "long", "short", 0.85), ("MB", m["long"]["megabytes"], "<=", 100)],
    ),
    Scenario(
        "producers",
        "32 producers inside their own transactions",
        {"wake-ups on": partial(producing, True), "off": partial(producing, False)},
        lambda m: [times(m, "wake-ups on", "off", 0.8)],
    ),
    Scenario(
        "io",
        "20 ms I/O-bound jobs at concurrency 200",
        {"jobyard": draining("jobyard", 50_000, seconds=0.02)},
        lambda m: [("share of the ideal", m["jobyard"]["rate"] / 10_000, ">=", 0.9)],
    ),
    Scenario(
        "traced",
        "Every job traced and exported",
        {"traced": traced, "pgqueuer": draining("pgqueuer", 50_000, batch=500)},
        lambda m: [times(m, "traced", "pgqueuer", 0.4), ("spans dropped", m["traced"]["dropped"], "<=", 0)],
    ),
    Scenario(
        "logs",
        "Jobs that log three lines each, until all are stored",
        {"logging": draining("jobyard", 200_000, logs=True), "plain": draining("jobyard", 200_000)},
        lambda m: [times(m, "logging", "plain", 0.5)],
    ),
    Scenario(
        "fairness",
        "Worst of 5 reactions under full load, in ms",
        {"jobyard": reacting},
        lambda m: [(what, m["jobyard"][what], "<=", 250) for what in ("priority", "pause")],
    ),
    Scenario(
        "tenants",
        "Drain 200,000 jobs of so many tenants",
        {"plain": draining("jobyard", 200_000, batch=None), "plain, without turns": partial(without_turns, 200_000)}
        | {f"{n:,} tenants": draining("jobyard", 200_000, tenants=n, batch=None) for n in (100, 1000, 100_000)},
        lambda m: [
            times(m, "1,000 tenants", "plain", 0.5),
            times(m, "100,000 tenants", "100 tenants", 0.8),
            times(m, "plain", "plain, without turns", 0.97),
        ],
    ),
    Scenario(
        "flood",
        "Worst of 10 first starts behind another tenant's million jobs, in ms",
        {"jobyard": partial(behind_a_flood, 1_000_000)},
        lambda m: [(what, m["jobyard"][what], "<=", 100) for what in ("quick", "held")],
    ),
    Scenario(
        "idle",
        "An idle worker",
        {"jobyard": idling},
        lambda m: [
            ("% of a core", m["jobyard"]["cpu"], "<=", 1),
            ("statements a second", m["jobyard"]["statements"], "<=", 5),
        ],
    ),
]
