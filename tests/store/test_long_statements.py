"""`jobyard.enqueue` may be called long after the caller's statement began."""

import asyncio

import pytest

from jobyard import Worker, job
from tests.support import eventually, seconds


async def test_a_triggers_group_keeps_the_order_in_which_the_row_changed(url, sql, connect):
    await sql.execute("""
        CREATE TABLE account AS SELECT 0 AS version;
        CREATE FUNCTION publish() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN
            PERFORM jobyard.enqueue('publish', to_jsonb(NEW), group_key => 'account');
            RETURN NULL;
        END $$;
        CREATE TRIGGER publish AFTER UPDATE ON account FOR EACH ROW EXECUTE FUNCTION publish()""")
    change, waiter, watcher = "UPDATE account SET version = version + 1", await connect(), await connect()
    async with sql.transaction():
        await sql.execute("SELECT FROM account FOR UPDATE")
        began_first = asyncio.create_task(waiter.execute(change))
        await eventually(lambda: watcher.fetchval("SELECT pg_blocking_pids($1)", waiter.get_server_pid()))
        await sql.execute(change)
    await began_first

    published = []
    await Worker(url, jobs=[job("publish")(lambda ctx, version: published.append(version))]).run(once=True)
    assert published == [1, 2]


async def test_a_delay_counts_from_the_call_and_a_job_without_one_is_available(sql):
    await sql.execute("""DO $$ BEGIN
        PERFORM pg_sleep(0.05);
        CREATE TABLE called AS SELECT clock_timestamp() AS at;
        PERFORM jobyard.enqueue('later', delay => '1 hour'), jobyard.enqueue('now');
    END $$""")
    later, now = await sql.fetch("SELECT state, run_at - at AS wait FROM jobyard.jobs, called ORDER BY type")
    assert (later["state"], now["state"]) == ("scheduled", "available")
    assert later["wait"] >= seconds(3600)


@pytest.mark.parametrize("on_conflict", ["replace", "replace_keep_time"])
async def test_a_trigger_that_repeats_one_request_for_every_row_does_not_rewrite_the_job_each_time(sql, on_conflict):
    async with sql.transaction():
        await sql.execute(
            "SELECT jobyard.enqueue('reindex', delay => '1 hour', is_unique => true, on_conflict => $1)"
            " FROM generate_series(1, 500)",
            on_conflict,
        )
        rewrites, tenths = await sql.fetchrow(
            "SELECT pg_stat_get_xact_tuples_updated('jobyard.live_job'::regclass),"
            " date_part('epoch', clock_timestamp() - now()) * 10"
        )
    assert rewrites <= tenths
    assert await sql.fetchval("SELECT count(*) FROM jobyard.jobs") == 1
