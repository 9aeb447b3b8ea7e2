"""A worker that is only a row, and a clock that stands still, so that nothing happens but what a test does."""

import json

import pytest

from jobyard import job

_SETUP = """
    CREATE TABLE public.time AS SELECT now() AS at;
    ALTER TABLE public.time REPLICA IDENTITY FULL;
    CREATE OR REPLACE FUNCTION jobyard.clock() RETURNS timestamptz STABLE RETURN (SELECT at FROM public.time);
    INSERT INTO jobyard.worker (id, name, host, pid, version, state, concurrency, queues, types, lost_after)
    VALUES (1, 'w', 'h', 1, '', 'running', 50, '{"default": 50}', '{deliver}', '1 hour')"""
_CLAIM = """
    SELECT claim FROM jobyard.claim_jobs(
        1, nextval('jobyard.leased_claim'), 'default', NULL, '{}', '{}', $1, $1, 101::int2, NULL, 0)
    WHERE claim IS NOT NULL ORDER BY claim"""
_SETTLE = """
    SELECT jobyard.settle_attempts(1, ARRAY(SELECT o FROM json_populate_recordset(NULL::jobyard.outcome, $1) o))"""
_COMPLETE = "SELECT jobyard.complete_jobs(1, ARRAY[$1::bigint], '{0}', ARRAY[$2::float8], '{}', '{}', '{}', false)"
FAILED = {"outcome": "failed", "delay": 0, "error": {"type": "HTTPError", "message": "503\nfrom the endpoint"}}


@job("deliver")
async def deliver(ctx): ...


class Stage:
    def __init__(self, sql):
        self._sql = sql

    async def wait(self, seconds):
        await self._sql.execute("UPDATE public.time SET at = at + $1 * interval '1 second'", seconds)

    async def look(self):
        await self._sql.execute("SELECT jobyard.advance_jobs(), jobyard.advance_limits(at_once => true)")

    async def claim(self, most=50):
        """After a look by upkeep. It takes a millisecond."""
        await self.wait(0.001)
        await self.look()
        return [claim for (claim,) in await self._sql.fetch(_CLAIM, most)]

    async def settle(self, *claims, **outcome):
        """They fail, unless `outcome` says otherwise."""
        ending = {"duration": 0, **({} if "outcome" in outcome else FAILED), **outcome}
        await self._sql.execute(_SETTLE, json.dumps([{"claim": claim, **ending} for claim in claims]))

    async def complete(self, claim, duration=0, conn=None):
        await (conn or self._sql).execute(_COMPLETE, claim, duration)

    async def breaker(self):
        """Its failures and whether it is open, or None if the key has no row."""
        row = await self._sql.fetchrow("SELECT failures, opened_at IS NOT NULL FROM jobyard.breaker")
        return row and tuple(row)

    async def trail(self):
        return [action for (action,) in await self._sql.fetch("SELECT action FROM jobyard.audit ORDER BY id")]


@pytest.fixture
async def stage(sql):
    await sql.execute(_SETUP)
    return Stage(sql)
