"""The scenarios about jobs that wait."""

from functools import partial

from tests.bench.scenario import Scenario, draining, times
from tests.support.servers import run

# Sync or async, workflows at once, seconds between polls, and connections. The last are its defaults.
DBOS_SETTINGS = [
    (sync, batch, poll, pool)
    for sync in (True, False)
    for batch, poll, pool in ((4, 0.005, 5), (20, 0.02, 20), (200, 0.02, 20), (200, 0.1, 50), (None, 1, 20))
]
# Half of them sleep, and half await a message with a timeout. Each has kept one result.
WAITING = """
    INSERT INTO jobyard.live_job (id, type, queue, args, created_at, run_at, state, waits_for)
    SELECT lpad(to_hex(n), 32, '0')::uuid, 'noop', 'default', json_build_object('n', n), now(), now(),
           'pending', CASE n % 2 WHEN 0 THEN 'sleep' ELSE 'message' END
    FROM generate_series(1, {}) n;
    INSERT INTO jobyard.checkpoint (job_id, number, name, kind, state, started_at, finished_at, value)
    SELECT id, 1, 'charge', 'run', 'completed', now(), now(), '1' FROM jobyard.live_job;
    INSERT INTO jobyard.checkpoint (job_id, number, name, kind, state, started_at, until, message, awaited)
    SELECT id, 2, 'approval', replace(waits_for, 'message', 'receive'), 'waiting', now(),
           now() + interval '1 day' + seq * interval '0.1 s', CASE waits_for WHEN 'message' THEN 'approval' END, true
    FROM jobyard.live_job"""


def with_waiting(track, waiting):
    run(url := track.fresh("jobyard"), WAITING.format(waiting))
    run(url, "VACUUM ANALYZE")
    run(url, "CHECKPOINT")
    return url


def drain_behind(waiting, count, track):
    return track.drain("jobyard", count, url=with_waiting(track, waiting))


def wake_behind(waiting, count, track):
    return track.step("jobyard_waits", "latency", url=with_waiting(track, waiting), count=count)


SCENARIOS = [
    Scenario(
        "checkpoints",
        "Drain jobs with three checkpoints: 30,000, or 600 for DBOS",
        {f"jobyard @{batch}": draining("jobyard_waits", 30_000, batch=batch) for batch in (100, 200, 1000)}
        | {
            f"dbos @{'sync' if sync else 'async'} {batch} {poll} {pool}": draining(
                "dbos", 600, batch=batch, sync=sync, poll=poll, pool=pool
            )
            for sync, batch, poll, pool in DBOS_SETTINGS
        },
        lambda m: [times(m, "jobyard", "dbos", 50)],
    ),
    Scenario(
        "waiting",
        "Drain 200,000 plain jobs behind a million that wait",
        {"a million": partial(drain_behind, 1_000_000, 200_000), "none": partial(drain_behind, 0, 200_000)},
        lambda m: [times(m, "a million", "none", 0.9)],
    ),
    Scenario(
        "messages",
        "Message to start on an idle worker, in ms",
        {"alone": partial(wake_behind, 0, 400), "among a million": partial(wake_behind, 1_000_000, 400)},
        lambda m: [(f"p50, {label}", m[label]["p50"], "<=", 10) for label in m],
    ),
]
