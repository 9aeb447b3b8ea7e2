"""Connections that drop, go silent or lose their replies."""

import asyncio
import logging
import signal
from collections import Counter

import pytest

from jobyard import Client, DatabaseUnavailable, job
from jobyard.store.connect import database
from jobyard.store.connect.database import Connection, Database
from jobyard.worker import listener
from tests.support import eventually, fleet, free_port, reaches, seconds
from tests.support.proxy import Proxy


class Webhook:
    def __init__(self):
        self.sent = Counter()
        self.go = asyncio.Event()
        self.go.set()
        self.job = job("webhook")(self.send)

    async def send(self, ctx, n: int = 0):
        self.sent[n] += 1
        await self.go.wait()


@pytest.fixture
def webhook():
    return Webhook()


async def test_while_outcomes_cannot_be_written_the_write_is_retried_and_claims_stop(
    yard, connect, start_worker, webhook
):
    worker = await start_worker(webhook.job, concurrency=5)
    blocker = await connect()
    await blocker.execute("BEGIN; LOCK jobyard.finished_job IN SHARE MODE")
    first = await yard.enqueue_many(map(webhook.job.bind, range(5)))
    waiting = f"FROM pg_stat_activity WHERE {blocker.get_server_pid()} = ANY (pg_blocking_pids(pid))"
    watcher = await connect()

    async def fail_a_write():
        await eventually(lambda: watcher.fetchval(f"SELECT bool_or(pg_terminate_backend(pid)) {waiting}"))

    await fail_a_write()
    await eventually(lambda: worker.engine.completer.problem and not worker.engine.claimer.in_flight)
    later = await yard.enqueue(webhook.job.bind(99))
    for _ in range(3):
        await fail_a_write()
    assert (await yard.get(later.id)).state == "available"
    await blocker.execute("ROLLBACK")
    for sent in (*first, later):
        assert (await reaches(yard, sent, "completed")).attempt == 1
    assert set(webhook.sent.values()) == {1}


async def test_a_completion_whose_reply_is_lost_is_repeated_harmlessly(yard, sql, proxy, start_worker, webhook):
    worker = await start_worker(webhook.job, url=proxy.url)
    await reaches(yard, await yard.enqueue(webhook.job.bind(0)), "completed")
    await eventually(lambda: worker.engine.completer.idle)
    proxy.of("completer")[0].lose_next_reply = True
    await yard.enqueue(webhook.job.bind(1))
    await eventually(lambda: worker.metrics.series("default", "webhook").completed == 2)
    assert (proxy.lost_replies, webhook.sent) == (1, {0: 1, 1: 1})
    assert await sql.fetchval("SELECT sum(completed) FROM jobyard.stats") == 2


async def test_jobs_whose_claim_was_never_heard_of_are_handed_back_uncharged(
    yard, sql, proxy, start_worker, webhook, caplog
):
    worker = await start_worker(webhook.job, url=proxy.url)
    await reaches(yard, await yard.enqueue(webhook.job.bind(0)), "completed")
    link, claim = proxy.of("claimer")[0], worker.engine.claimer._claim

    async def claim_and_lose_the_reply(*arguments):
        link.lose_next_reply = True
        try:
            return await claim(*arguments)
        finally:
            link.lose_next_reply = False

    worker.engine.claimer._claim = claim_and_lose_the_reply
    done = await reaches(yard, await yard.enqueue(webhook.job.bind(1).options(restart_after_crash=False)), "completed")
    assert (done.attempt, len(done.attempts), webhook.sent[1], proxy.lost_replies) == (1, 1, 1, 1)
    assert "Handed back 1 jobs" in caplog.text


async def test_a_worker_frozen_in_the_middle_of_a_large_reply_does_not_keep_its_jobs_locked(
    yard, sql, url, proxy, spawn, start_worker, tmp_path
):
    await yard.pause("default")
    frozen = spawn("worker", fleet.TARGET, "--lost-after=2s", url=url)
    await frozen.says("Worker started")
    sent = await yard.enqueue_many([fleet.count.bind("big").options(meta={"padding": "x" * 900_000})] * 5)
    ours = "FROM pg_stat_activity WHERE application_name = 'jobyard claimer' AND datname = current_database()"
    async with sql.transaction():
        # Holds the claim up just before it takes its jobs, so that the worker can be frozen in the middle of it.
        await sql.execute("LOCK jobyard.rate_use")
        await yard.limit_queue("default", rate=100)
        await yard.resume("default")
        await eventually(
            lambda: yard._pool.value(f"SELECT true {ours} AND wait_event_type = 'Lock' AND query ~ 'claim_jobs'")
        )
        frozen.send_signal(signal.SIGSTOP)
    await eventually(lambda: sql.fetchval(f"SELECT true {ours} AND wait_event = 'ClientWrite'"))
    spawn("worker", fleet.TARGET, url=url)
    for each in sent:
        await reaches(yard, each, "completed")


async def test_every_call_on_a_silent_socket_keeps_to_its_deadline(proxy):
    connection = Connection(Database.at(proxy.url), "test")
    await connection.fetch("SELECT")
    proxy.silence()
    proxy.swallowing = True
    for _ in ("the query", "the reconnection"):
        with pytest.raises(DatabaseUnavailable, match="no answer in time"):
            await connection.fetch("SELECT", deadline=0.2)
    proxy.swallowing = False
    assert await connection.fetch("SELECT 1") == [(1,)]
    proxy.silence()
    call = asyncio.create_task(connection.fetch("SELECT", deadline=600))
    await asyncio.sleep(0)
    call.cancel()
    with pytest.raises(asyncio.CancelledError):
        await call
    connection.close()


async def test_work_resumes_after_a_partition_without_waiting_for_dead_sockets(
    yard, proxy, start_worker, webhook, monkeypatch
):
    # So only the heartbeat can notice, and the rest must take its word.
    for owner in (database.Connection, database.Pool):
        monkeypatch.setitem(owner.fetch.__kwdefaults__, "deadline", 600)
    monkeypatch.setattr(listener, "_CHECK_EVERY", 600)
    webhook.go.clear()
    worker = await start_worker(webhook.job, url=proxy.url)
    running = await yard.enqueue(webhook.job.bind(0))
    await eventually(lambda: webhook.sent)
    proxy.silence()
    proxy.swallowing = True
    webhook.go.set()
    meanwhile = await yard.enqueue(webhook.job.bind(1))
    await eventually(lambda: worker.why_not_ready() == "not connected to the database")
    assert worker.why_unhealthy() is None
    proxy.swallowing = False
    for sent in (running, meanwhile):
        await reaches(yard, sent, "completed")
    await eventually(lambda: worker.engine.listener.listening and worker.why_not_ready() is None)
    assert webhook.sent == {0: 1, 1: 1}


async def test_a_worker_shuts_down_while_its_database_is_silent(yard, proxy, start_worker, webhook):
    webhook.go.clear()
    worker = await start_worker(webhook.job, url=proxy.url, shutdown_grace=seconds(0))
    await yard.enqueue(webhook.job.bind())
    await eventually(lambda: webhook.sent)
    proxy.silence()
    proxy.swallowing = True
    worker.stop()
    await eventually(worker.task.done, patience=database.DEADLINE - 3)
    assert worker.task.result() is None


async def test_a_listener_whose_socket_has_gone_silent_subscribes_again(
    yard, proxy, start_worker, webhook, monkeypatch
):
    monkeypatch.setattr(listener, "_CHECK_EVERY", 0.5)
    monkeypatch.setitem(Connection.fetch.__kwdefaults__, "deadline", 2)  # A poll may meet the silence first.
    worker = await start_worker(webhook.job, url=proxy.url)
    await eventually(lambda: worker.engine.listener.listening)
    proxy.silence("claimer")
    await reaches(yard, await yard.enqueue(webhook.job.bind()), "completed")
    await eventually(lambda: worker.engine.listener.listening and not all(link.silent for link in proxy.of("claimer")))


async def test_an_outage_longer_than_the_lease_doubles_no_job(yard, proxy, start_worker, webhook, caplog):
    caplog.set_level(logging.INFO, "jobyard")
    webhook.go.clear()
    workers = [await start_worker(webhook.job, url=proxy.url, concurrency=1, lost_after=seconds(3)) for _ in range(3)]
    sent = await yard.enqueue_many(map(webhook.job.bind, range(3)))
    await eventually(lambda: len(webhook.sent) == 3)
    proxy.refusing = True
    proxy.drop()
    await asyncio.sleep(4)
    proxy.refusing = False
    await eventually(lambda: all(worker.why_not_ready() is None for worker in workers))
    webhook.go.set()
    assert [(await reaches(yard, each, "completed")).crashes for each in sent] == [0] * 3
    assert set(webhook.sent.values()) == {1}


async def test_a_host_that_refuses_or_never_answers_does_not_hide_the_next(url, proxy):
    async with Proxy(url) as black_hole:
        black_hole.swallowing = True
        hosts = ",".join(f"127.0.0.1:{port}" for port in (free_port(), black_hole.port, proxy.port))
        async with Client(proxy.url.replace(f"127.0.0.1:{proxy.port}", hosts) + "&connect_timeout=2") as yard:
            assert (await yard.get((await yard.enqueue(fleet.count.bind("a"))).id)).state == "available"


async def test_a_search_for_unknown_claims_that_arrives_late_leaves_later_claims_alone(
    yard, sql, start_worker, webhook
):
    claimer = (await start_worker(webhook.job)).engine.claimer
    fetch, delayed = claimer._connection.fetch, []

    async def give_up_on_the_first_search(statement, *arguments):
        if "hand_back_unknown" in statement and not delayed:
            delayed.extend([statement, *arguments])
            raise DatabaseUnavailable("No answer in time.")
        return await fetch(statement, *arguments)

    claimer._connection.fetch, claimer._check_claims_at = give_up_on_the_first_search, 0
    await eventually(lambda: delayed)
    webhook.go.clear()
    sent = await yard.enqueue(webhook.job.bind().options(restart_after_crash=False))
    await eventually(lambda: webhook.sent)
    assert await sql.fetchval(*delayed) == 0  # The network delivers it after all.
    webhook.go.set()
    await reaches(yard, sent, "completed")
    assert webhook.sent == {0: 1}
