"""One run: load and faults together, then time to settle, then the evidence."""

import asyncio
import random
from collections import Counter
from time import monotonic

import httpx
from prometheus_client.parser import text_string_to_metric_families

from jobyard import Client
from tests.chaos.checker import Claim, Evidence
from tests.chaos.faults import WEIGHTS, Faults
from tests.chaos.load import Load
from tests.chaos.record import read_notes, read_runs
from tests.chaos.rig import LEASE, Rig
from tests.chaos.transactions import insisting
from tests.support import servers
from tests.support.sql import open_sql

_SECONDS_A_FAULT = 2.5


def fault_plan(seed, count):
    """Every kind once, as far as `count` allows, and the rest by weight."""
    chance = random.Random(seed)
    kinds = [*WEIGHTS, *chance.choices(list(WEIGHTS), list(WEIGHTS.values()), k=count)][:count]
    chance.shuffle(kinds)
    return kinds


async def run(folder, *, seed, jobs, plan, sabotage=None, patience=15 * LEASE, say=lambda line: None):
    """Returns the evidence and the recovery times. `sabotage` is SQL that breaks the engine beforehand."""
    async with Rig(folder) as rig, Client(rig.client_proxy.url) as yard:
        if sabotage:
            servers.run(rig.primary.url, sabotage)
        await rig.start_everything()
        load = Load(yard, rig.client_proxy.url, random.Random(f"load {seed}"))
        faults = Faults(rig, load, yard, random.Random(f"faults {seed}"))
        pause = _SECONDS_A_FAULT * 100 * len(plan) / jobs / 2
        for done, kind in enumerate(plan, 1):
            async with asyncio.TaskGroup() as together:
                together.create_task(load.send_until(jobs * done / len(plan), min(pause, 0.2)))
                await asyncio.sleep(0.3)
                await getattr(faults, kind)()
            say(f"{done:4} {kind:15} {load.size:10,} jobs")
        await load.customers.finish()
        await insisting(lambda: yard.schedules.pause("tick"))
        await _settle(yard, faults, patience)
        return await _gather(rig, load, faults), faults.recoveries


async def _settle(yard, faults, patience):
    """Until no job is unfinished and no breaker open, or their number has stood still for `patience` seconds."""
    unfinished = """SELECT (SELECT count(*) FROM jobyard.live_job)
                         + (SELECT count(*) FROM jobyard.workflow WHERE finished_at IS NULL)
                         + (SELECT count(*) FROM jobyard.breaker WHERE opened_at IS NOT NULL)"""
    last, moved_at = None, monotonic()
    while (left := await insisting(lambda: yard._pool.value(unfinished))) and monotonic() < moved_at + patience:
        if left != last:
            last, moved_at = left, monotonic()
        await faults.retry_dead_letters()
        await asyncio.sleep(0.2)


async def _gather(rig, load, faults):
    sql = await open_sql(rig.primary.url)
    try:
        rows = await sql.fetch("SELECT id::text, state, result #>> '{}' FROM jobyard.any_job")
        jobs = {job_id: (state, mark) for job_id, state, mark in rows}
        states = Counter(state for state, _ in jobs.values())
        counted = await sql.fetchrow("SELECT sum(completed), sum(cancelled) FROM jobyard.stats")
        totals = {"completed": (counted[0], states["completed"]), "cancelled": (counted[1], states["cancelled"])}
        totals |= await _gauges(rig.web_url, states)
        workflows = dict(await sql.fetch("SELECT id::text, state FROM jobyard.workflow"))
        effects = Counter(name for (name,) in await sql.fetch("SELECT name FROM effect"))
        claims = await sql.fetch("SELECT name, tenant, key, began, at FROM claimed ORDER BY began, claim")
        waiting = await sql.fetch(
            "SELECT id::text, waits_for FROM jobyard.live_job WHERE waits_for IN ('message', 'sleep', 'join')"
        )
        open_breakers = await sql.fetchval("SELECT ARRAY(SELECT key FROM jobyard.breaker WHERE opened_at IS NOT NULL)")
    finally:
        await sql.close()
    return Evidence(
        *(load, faults.log, faults.cancelled | load.customers.cancelled, read_runs(rig.folder)),
        *(jobs, workflows, effects, totals, read_notes(rig.folder)),
        *([Claim(*row) for row in claims], faults.pauses, dict(waiting), set(open_breakers)),
    )


async def _gauges(url, states):
    """The console's counts are cached, so they get some time to catch up."""
    truth = {"jobyard_queue_jobs": states.total() - sum(states[s] for s in ("completed", "cancelled", "discarded"))}
    truth["jobyard_dead_letters"] = states["discarded"]
    async with httpx.AsyncClient(trust_env=False, timeout=30) as http:
        for _ in range(120):
            families = text_string_to_metric_families((await http.get(f"{url}/metrics")).text)
            shown = {family.name: sum(sample.value for sample in family.samples) for family in families}
            if all(shown.get(name) == count for name, count in truth.items()):
                break
            await asyncio.sleep(0.5)
    return {name: (shown.get(name), count) for name, count in truth.items()}
