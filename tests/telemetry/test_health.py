"""`/health` follows the loops, and `/ready` the database."""

import asyncio
import os
import signal
from contextlib import closing

import pytest

from jobyard.telemetry import process_metrics
from jobyard.telemetry.endpoint import Endpoint
from jobyard.upkeep.rescuer import Rescuer
from jobyard.worker import engine, listener
from jobyard_web.background import loops
from tests.support import eventually, reaches, seconds
from tests.telemetry import app
from tests.telemetry.reading import address_of, collected, get


async def answers(address, **statuses):
    async def so():
        return {path: (await get(address, f"/{path}")).status_code for path in statuses} == statuses

    await eventually(so)


async def test_an_outage_shows_in_readiness_and_metrics_but_not_in_health(yard, proxy, start_worker, monkeypatch):
    monkeypatch.setattr(listener, "_CHECK_EVERY", 0.5)
    # Polls are rare, so that it is the reconnection that finds the job enqueued during the outage.
    worker = await start_worker(app.plain, url=proxy.url, lost_after=seconds(6), poll_interval=seconds(60))

    def listener_is(state):
        return eventually(lambda: collected(worker.metrics)["worker_listener", state])

    with closing(Endpoint(worker, "127.0.0.1", 0)) as endpoint:
        await listener_is("listening")
        proxy.refusing = True
        proxy.drop()
        await listener_is("down")
        await answers(endpoint.address, health=200, ready=503)
        await eventually(lambda: worker.engine.listener.problem)
        # As if the outage had lasted an hour. Each loop's next failed try counts as progress.
        trying = [loop for loop in worker.engine.loops if loop.problem]
        for loop in trying:
            loop.working_at -= 3600
        await eventually(lambda: worker.why_unhealthy() is None)
        assert [collected(worker.metrics)[f"worker_{name}",] for name in ("healthy", "ready")] == [1, 0]
        assert collected(process_metrics)["database_errors_total", "claimer"] > 0
        unheard = await yard.enqueue(app.plain.bind(""))

        proxy.refusing = False
        await reaches(yard, unheard, "completed")
        await listener_is("listening")
        await answers(endpoint.address, health=200, ready=200)
        proxy.silence("claimer")
        errors = collected(process_metrics)["database_errors_total", "claimer"]
        await eventually(lambda: collected(process_metrics)["database_errors_total", "claimer"] > errors)
        await listener_is("listening")


@pytest.mark.parametrize("name", ["claimer", "scheduler", "rescuer"])
async def test_a_loop_that_hangs_while_heartbeats_go_on_fails_health(start_worker, monkeypatch, name):
    worker = await start_worker(app.plain)
    loop, hung = next(loop for loop in worker.engine.loops if loop.name == name), asyncio.Event()
    monkeypatch.setattr(loop, "step", lambda: hung.set() or asyncio.Event().wait())
    loop.wake()
    await hung.wait()
    assert worker.why_unhealthy() is None
    loop.working_at -= engine._STUCK_AFTER + 1
    with closing(Endpoint(worker, "127.0.0.1", 0)) as endpoint:
        answer = await get(endpoint.address, "/health")
    assert (answer.status_code, name in answer.text, collected(worker.metrics)["worker_healthy",]) == (503, True, 0)


async def test_the_web_servers_health_follows_its_loops_and_not_the_database(server, http, database_up, monkeypatch):
    address = server.url.removeprefix("http://")
    database_up(False)
    await answers(address, health=200, ready=503)
    database_up(True)
    with monkeypatch.context() as broken:
        broken.setattr(loops, "_STUCK_AFTER", 0.5)
        broken.setattr(Rescuer, "step", lambda _: 1 / 0)

        async def blamed():
            answer = await http.get("/health")
            return answer.status_code == 503 and "rescuer" in answer.text

        await eventually(blamed)
    await answers(address, health=200, ready=200)


async def test_a_supervisor_is_unhealthy_while_one_of_its_processes_is_frozen(url, sql, spawn):
    process = spawn("worker", app.TARGET, "--processes=1", "--metrics-port=0", "--lost-after=1s", url=url)
    address = await address_of(process)
    await answers(address, health=200, ready=200)
    pid = await sql.fetchval("SELECT pid FROM jobyard.worker LIMIT 1")
    os.kill(pid, signal.SIGSTOP)
    try:
        await answers(address, health=503, ready=503)
    finally:
        os.kill(pid, signal.SIGCONT)
    await answers(address, health=200, ready=200)
