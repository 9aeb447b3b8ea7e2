"""Holds what operators are told of waiting jobs against the engine, for waits and events that are made at random."""

import json
import random
from collections import Counter

from jobyard.operations.counts import read_counts
from jobyard.operations.jobs import get_job_detail
from jobyard.operations.waiting import why_waiting
from tests.operations.conftest import pool
from tests.operations.scenes import echo

__all__ = ["pool"]

JOBS = 40
WAITS = (
    {"name": "short", "kind": "sleep", "seconds": 600},
    {"name": "long", "kind": "sleep", "seconds": 86400},
    {"name": "yes", "kind": "receive", "message": "yes"},
    {"name": "soon", "kind": "receive", "message": "no", "seconds": 600},
    {"name": "later", "kind": "receive", "message": "no", "seconds": 86400},
)
CLAIM = "UPDATE jobyard.live_job SET state = 'active', worker_id = 1, claim = seq, claimed_at = now(), attempt = 1"
SUSPEND = "SELECT jobyard.settle_attempts(1, ARRAY[json_populate_record(NULL::jobyard.outcome, $1)])"


async def test_exactly_the_jobs_that_upkeep_would_wake_are_called_woken_and_counted_as_due(
    yard, sql, pool, advance_clock
):
    dice, causes = random.Random(1), {}
    await yard.enqueue_many([echo.bind()] * JOBS)
    for job_id, claim in await sql.fetch(f"{CLAIM} RETURNING id, claim"):
        waits = dice.sample(WAITS, dice.choice((1, 1, 2)))
        await sql.execute("SELECT jobyard.write_checkpoints(1, $1, $2)", [claim] * len(waits), json.dumps(waits))
        names = [each["name"] for each in waits]
        outcome = {"claim": claim, "outcome": "waited", "started": 0, "duration": 0, "checkpoints": names}
        await sql.execute(SUSPEND, json.dumps(outcome))
        causes[job_id] = None
        if name := dice.choice(("yes", "no", "other", None, None)):
            await yard.send(job_id, name)
    await advance_clock(hours=1)

    for job_id in causes:
        causes[job_id] = (await why_waiting(pool, await get_job_detail(pool, job_id))).cause
    counted = (await read_counts(pool)).queues["mail"]
    listed = {each.id for each in (await yard.list_jobs(waiting="backlog")).items}
    await sql.execute("SELECT jobyard.advance_jobs()")
    found = dict(await sql.fetch("SELECT id, coalesce(waits_for, 'woken') FROM jobyard.live_job"))
    assert causes == found
    assert listed == {job_id for job_id, cause in found.items() if cause == "woken"}
    assert counted.waiting == Counter(backlog=len(listed))
    assert set(found.values()) == {"woken", "message", "sleep"}
