"""Nothing that producers or a churning fleet do makes the number of series grow without end."""

import pickle

from jobyard import Retry, job
from jobyard.telemetry import process_metrics
from jobyard.telemetry.labels import MOST_SERIES
from jobyard.telemetry.merging import MergedMetrics, Total
from jobyard.telemetry.metrics import WorkerMetrics
from jobyard.telemetry.process import ProcessMetrics
from tests.support import eventually
from tests.telemetry.reading import collected, parsed


@job("varied", retry=Retry(max_attempts=1))
async def varied(ctx, n: int):
    raise ValueError(f"error {n}")


async def test_groups_keys_errors_and_departed_workers_add_no_series(yard, sql, http, start_worker):
    worker = await start_worker(varied)

    async def series(failed):
        await eventually(lambda: collected(worker.metrics)["jobs_failed_total", "default", "varied"] == failed)
        seen = parsed((await http.get("/metrics")).text) | collected(worker.metrics)
        return {labels for labels in seen if not labels[0].startswith(("database_errors", "database_round_trip"))}

    await yard.enqueue(varied.bind(-1))
    before = await series(1)
    await yard.enqueue_many(
        varied.bind(n).options(group=f"g{n}", unique=f"k{n}", lock_on_failure=True) for n in range(300)
    )
    await sql.execute("""
        INSERT INTO jobyard.live_job (id, created_at, run_at, state, type, queue, group_key, unique_key, args)
        SELECT gen_random_uuid(), now(), now() + '1 day', 'scheduled', 'varied', 'default', 'G' || n, 'K' || n, '{}'
        FROM generate_series(1, 5000) n;
        INSERT INTO jobyard.worker (
            id, name, host, pid, version, state, concurrency, queues, types, lost_after, metrics_address)
        SELECT n, 'w' || n, 'h' || n, n, 'v', 'stopped', 1, '{"default": 1}', '{}', '1 min', '127.0.0.1:' || n
        FROM generate_series(1, 500) n""")
    assert await series(301) == before
    assert (await http.get("/metrics/targets")).json() == []


async def test_made_up_queues_and_types_are_counted_together_and_crowd_out_no_served_queue(yard, http, start_worker):
    await start_worker(varied, queues=["zzz"])
    await yard.enqueue_many(job(f"t{n}", queue=f"q{n}")(varied.handler).bind(n) for n in range(2000))
    enqueued = {key: value for key, value in collected(process_metrics).items() if key[0] == "jobs_enqueued_total"}
    assert (len(enqueued), sum(enqueued.values())) == (MOST_SERIES + 1, 2000)

    seen = parsed((await http.get("/metrics")).text)
    backlogs = {key[1]: value for key, value in seen.items() if key[0] == "queue_backlog_jobs"}
    assert (len(backlogs), sum(backlogs.values()), backlogs["zzz"]) == (MOST_SERIES + 1, 2000, 0)
    assert len({label for key in seen if key[0].startswith("queue") for label in key[1:2]}) == MOST_SERIES + 1


def test_attempts_past_the_limit_are_counted_together_and_two_collectors_add_up():
    web, worker = WorkerMetrics(), WorkerMetrics()
    for n in range(MOST_SERIES + 8):
        web.series("q", f"t{n}").started += 1
    worker.series("q", "t0").started += 1
    seen = collected(Total([web, worker]))
    assert [seen["jobs_started_total", *kind] for kind in (("q", "t0"), ("q", "t1"), ("(other)",) * 2)] == [2, 1, 8]


def test_a_supervisor_stays_flat_through_500_processes_with_names_of_their_own():
    merged = MergedMetrics()
    for life in range(500):
        process = ProcessMetrics()
        for n in range(2):
            process.enqueues.get("q", f"t{life}.{n}").enqueued += 1
        merged.update(0, pickle.dumps([it for it in process.collect() if it.name != "jobyard_jobs_deduplicated"]))
        merged.retire(0)
    enqueued = [value for key, value in collected(merged).items() if key[0] == "jobs_enqueued_total"]
    assert (len(enqueued), sum(enqueued)) == (MOST_SERIES + 1, 1000)
