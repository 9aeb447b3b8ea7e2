"""Workers that are only rows and their turns, so that nothing happens but what a test does."""

from itertools import count

from jobyard.store import claims
from jobyard.store.turns import Turns

FROM_THE_START = (101, None, 0, -101)
_HIRE = """
    INSERT INTO jobyard.worker (id, name, host, pid, version, state, concurrency, queues, types, lost_after)
    VALUES ($1, 'w', 'h', 1, '', 'running', 50, jsonb_build_object($2::text, 50), '{work}', '1 hour')"""
_FILL = """
    INSERT INTO jobyard.live_job (id, type, queue, args, created_at, run_at, state, tenant, priority)
    SELECT gen_random_uuid(), $3, 'default', '{}', now(), now(), 'available', tenant, $4
    FROM unnest($1::text[]) WITH ORDINALITY t (tenant, place), generate_series(1, $2) n ORDER BY place, n"""
_COMPLETE = """
    SELECT jobyard.complete_jobs(worker_id, array_agg(claim), array_agg(0.0), array_agg(0.0), '{}', '{}', '{}')
    FROM jobyard.live_job WHERE state = 'active' GROUP BY worker_id"""
_numbers = count(1)


class Claimer:
    def __init__(self, sql, queue):
        self.sql, self.queue, self.id, self.turns, self.rows = sql, queue, next(_numbers), Turns(), []
        self._claims = count(1, 10_000)

    async def claim(self, most, free=None):
        """The tenants of the jobs that it gets, in order."""
        self.rows, self.refused = await claims.claim(
            self.sql,
            self.id,
            first_claim=next(self._claims),
            queue=self.queue,
            types=["work"],
            no_restart_types=[],
            forbidden_flags=[],
            free=most if free is None else free,
            most=most,
            bounds=FROM_THE_START,
            turns=self.turns,
        )
        if self.rows and self.rows[-1]["turn"]:
            self.turns.move_on(self.rows)
        return [row["tenant"] for row in self.rows]

    async def waits(self):
        """Seconds until it could claim, or None."""
        return next((seen.wait for seen in await claims.find_work(self.sql, [self.queue], ["work"], [])), None)


async def hire(sql, queue="default"):
    claimer = Claimer(sql, queue)
    await sql.execute(_HIRE, claimer.id, queue)
    return claimer


async def fill(sql, tenants, each, *, priority=0, job_type="work"):
    """One tenant's jobs after another's, which is the worst order for the last."""
    await sql.execute(_FILL, list(tenants), each, job_type, priority)


async def hand_back(sql, claimer, rows):
    running = await sql.fetch("SELECT claim FROM jobyard.live_job WHERE worker_id = $1", claimer.id)
    kept = {claim for (claim,) in running} - {row["claim"] for row in rows}
    await claims.hand_back_unknown(sql, claimer.id, list(kept), 2**62, len(rows))


async def finish(sql):
    await sql.execute(_COMPLETE)


async def limit(sql, tenant, *, weight=None, concurrency=None, rate=None, per=3600):
    await sql.execute(
        "SELECT jobyard.set_limit('tenant', $1, $2, $3, $4, NULL, $5)", tenant, concurrency, rate, per, weight
    )


async def pause(sql, tenants):
    await sql.execute(
        "INSERT INTO jobyard.pause (scope, name, paused_at) SELECT 'tenant', unnest($1::text[]), now()", tenants
    )
