"""A worker that a test moves by hand, so that it chooses the order of events."""

import itertools
import json

from jobyard import job
from jobyard.store import joins
from tests.support import eventually

WORKER = 1


@job("task")
async def task(ctx, name: str): ...


class Stage:
    """Jobs are known by the name that they were bound to. Of several, the newest counts."""

    def __init__(self, yard, sql, pool):
        self.yard, self.sql, self.pool = yard, sql, pool
        self._claims = itertools.count(1)

    async def row(self, name):
        return await self.sql.fetchrow(
            "SELECT * FROM jobyard.any_job WHERE args ->> 'name' = $1 ORDER BY seq DESC", name
        )

    async def id(self, name):
        return (await self.row(name))["id"]

    async def states(self, *names):
        return [(await self.row(name))["state"] for name in names]

    async def upkeep(self):
        async def no_event_is_left():
            await self.sql.execute("SELECT jobyard.advance_workflows(NULL); SELECT jobyard.advance_jobs()")
            return not await self.sql.fetchval("SELECT count(*) FROM jobyard.step_event")

        await eventually(no_event_is_left)

    async def claim(self, name):
        """Returns the claim of a job that is ready or running."""
        row = await self.row(name)
        assert row["state"] in ("available", "active"), f"{name} is {row['state']}"
        return await self.sql.fetchval(
            "UPDATE jobyard.live_job SET state = 'active', worker_id = $2, claim = coalesce(claim, $3),"
            " claimed_at = now() WHERE id = $1 RETURNING claim",
            *(row["id"], WORKER, next(self._claims)),
        )

    async def join(self, parent, name, item):
        claim = await self.claim(parent)
        batch = joins.batch_to_join(name, item, await self.row(parent))
        with batch.sending():
            return await joins.start_join(self.pool, WORKER, claim, name, batch)

    async def complete(self, name, result=None):
        sql = "SELECT jobyard.complete_jobs($1, $2, '{0}', '{0}', $3, '{}', '{}')"
        await self.sql.execute(sql, WORKER, [await self.claim(name)], [json.dumps(result)])
        await self.upkeep()

    async def settle(self, name, outcome="interrupted", **fields):
        """By default the job is ready again, as is one that has been woken."""
        await self.sql.execute(
            "SELECT jobyard.settle_attempts($1, ARRAY[json_populate_record(NULL::jobyard.outcome, $2)])",
            *(WORKER, json.dumps({"claim": await self.claim(name), "outcome": outcome, "duration": 0, **fields})),
        )
        await self.upkeep()

    async def fail(self, name, reason="exhausted"):
        await self.settle(name, "failed", reason=reason, error={"type": "OSError", "message": "no van"})

    async def checkpoint(self, name):
        state, value = await self.sql.fetchrow("SELECT state, value FROM jobyard.checkpoint WHERE name = $1", name)
        return state, json.loads(value or "null")

    async def mark(self, name, column):
        """What the engine notes of a failure: `acted_on` or `try_again`."""
        await self.sql.execute(f"UPDATE jobyard.checkpoint SET {column} = true WHERE name = $1", name)
