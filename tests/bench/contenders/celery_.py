"""Celery on Redis. With late acks, a job outlives its worker, as with the other contenders. It keeps no results."""

import multiprocessing
import os
import signal
from concurrent.futures import ThreadPoolExecutor
from time import perf_counter, sleep
from urllib.parse import urlsplit

import celery
import redis

SETTINGS = {
    "task_acks_late": True,
    "task_reject_on_worker_lost": True,
    "task_ignore_result": True,
    "task_protocol": 1,  # Its messages are smaller.
    "worker_prefetch_multiplier": 0,  # No limit.
    "worker_enable_remote_control": False,
    "worker_redirect_stdouts": False,
}


def app_with(url, tick=None):
    app = celery.Celery(broker=url, changes=SETTINGS)

    @app.task(name="noop", shared=False)
    def noop(n):
        tick()

    return app, noop


async def fill(url, count):
    app, noop = app_with(url)
    with app.producer_or_acquire() as producer:
        for n in range(count):
            noop.apply_async((n,), producer=producer)


async def drain(url, count, pool):
    """`pool` is its kind and its size. What the stopwatch keeps is shared, for the pool that forks."""
    started, began, all_started = multiprocessing.Value("i"), multiprocessing.RawValue("d"), multiprocessing.Event()

    def tick():
        with started.get_lock():
            started.value = number = started.value + 1
        if number == 1:
            began.value = perf_counter()
        if number == count:
            all_started.set()

    def time_the_last_ack():
        try:
            broker = redis.Redis(unix_socket_path=urlsplit(url).path)
            broker.ping()
            assert all_started.wait(600), "the jobs did not all start"
            while True:
                asked = perf_counter()
                if not broker.exists("celery", "unacked"):
                    return asked - began.value
                sleep(0.002)
        finally:
            os.kill(os.getpid(), signal.SIGTERM)

    kind, size = pool.split()
    quiet = dict.fromkeys(("quiet", "without_gossip", "without_mingle", "without_heartbeat"), True)
    worker = app_with(url, tick)[0].Worker(pool_cls=kind, concurrency=int(size), **quiet)
    with ThreadPoolExecutor(1) as thread:
        timing = thread.submit(time_the_last_ack)
        worker.start()
    assert started.value == count, "a job ran twice"
    return {"rate": count / timing.result(), "s": timing.result()}
