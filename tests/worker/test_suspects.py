"""A job that has been through several crashes waits, claimed, until it can run alone."""

import asyncio

import pytest

from jobyard import job
from jobyard.worker import claimer
from tests.support import eventually, reaches


@job("hangs", queue="long")
async def hangs(ctx):
    await asyncio.Event().wait()


@job("quick")
async def quick(ctx):
    pass


@pytest.fixture
def forbidden():
    return []


@pytest.fixture
async def suspect(yard, sql, start_worker, forbidden):
    worker = await start_worker(hangs, quick, forbidden_flags=lambda: forbidden)
    await yard.enqueue(hangs.bind())
    await eventually(lambda: worker.engine.slots.running and worker.engine.listener.listening)
    async with sql.transaction():
        sent = await yard.enqueue(quick.bind().options(flags=["risky"]), conn=sql)
        await sql.execute("UPDATE jobyard.live_job SET crashes = 3 WHERE id = $1", sent.id)
    await eventually(lambda: worker.engine.slots.suspect)
    return sent


async def test_cancelling_it_lets_the_worker_go_on(yard, suspect):
    await yard.cancel(suspect.id)
    assert (await reaches(yard, suspect, "cancelled", 10)).attempt == 0
    await reaches(yard, await yard.enqueue(quick.bind()), "completed")


async def test_pausing_its_queue_hands_it_back(yard, suspect):
    await yard.pause("default")
    assert (await reaches(yard, suspect, "available", 10)).attempt == 0
    await reaches(yard, await yard.enqueue(quick.bind().options(queue="long")), "completed")


async def test_forbidding_its_flag_hands_it_back(yard, suspect, forbidden):
    forbidden.append("risky")
    assert (await reaches(yard, suspect, "available", 10)).attempt == 0
    await reaches(yard, await yard.enqueue(quick.bind()), "completed")


@pytest.fixture
def impatient(monkeypatch):
    monkeypatch.setattr(claimer, "SUSPECT_PATIENCE", 0.5)


async def test_an_endless_job_does_not_keep_the_other_slots_idle_for_it(
    yard, impatient, suspect, start_worker, forbidden
):
    await reaches(yard, await yard.enqueue(quick.bind()), "completed")
    assert (await yard.get(suspect.id)).attempts == ()
    forbidden.append("risky")  # Or the two workers would race for it.
    await start_worker(quick)
    assert (await reaches(yard, suspect, "completed")).attempt == 1
