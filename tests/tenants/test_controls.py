"""Pauses and limits of keys and tenants, by operators and by handlers."""

import math

import asyncpg
import pytest

from jobyard import InvalidInput, Limit, Retry, Snooze, WrongState, job
from jobyard.operations.limits import get_limit, get_pause
from jobyard.store import actions
from jobyard.store.channels import Channel
from jobyard.store.schema.function_set import in_schema
from tests.support import eventually, reaches, seconds
from tests.tenants.keys import deliver, stage

__all__ = ["stage"]

HOOK = deliver.bind().options(limit="hook")


def snooze(length, reason="429"):
    return {"outcome": "snoozed", "delay": length, "pause_key_for": length, "snooze_reason": reason}


async def test_a_paused_key_holds_only_its_own_jobs_and_spends_no_attempts(yard, stage, sql):
    await yard.pause_key("hook", duration=seconds(60), reason="their maintenance")
    await yard.enqueue_many([*[HOOK] * 5, deliver.bind(), deliver.bind().options(limit="other")])
    assert len(await stage.claim()) == 2
    assert await sql.fetchval("SELECT count(*) FROM jobyard.live_job WHERE waits_for = 'limit' AND attempt = 0") == 5
    await stage.wait(59)
    assert await stage.claim() == []
    await stage.wait(1)
    assert len(await stage.claim()) == 5

    await yard.pause_tenant("acme")
    await stage.wait(86401)
    await sql.execute("SELECT jobyard.roll_up_stats()")
    assert await sql.fetchval("SELECT array_agg(name) FROM jobyard.pause") == ["acme"]


async def test_a_handler_can_lengthen_a_pause_but_never_shortens_one_or_takes_it_from_an_operator(yard, stage, pool):
    async def pause():
        found = await get_pause(pool, "hook", "key")
        return found.by, found.reason, found.until and (found.until - found.at).total_seconds()

    await yard.enqueue_many([HOOK] * 10)
    first, second, third, fourth, fifth = await stage.claim(5)
    await stage.settle(first, **snooze(60))
    await stage.settle(second, **snooze(5, "sooner"))
    assert (await stage.claim(), await pause()) == ([], ("deliver", "429", 60))

    await yard.pause_key("hook", duration=seconds(30))
    assert await pause() == (yard._actor, None, 60.0)
    await yard.pause_key("hook", reason="mine", duration=seconds(30))
    await stage.settle(third, **snooze(120))
    assert await pause() == (yard._actor, "mine", pytest.approx(120, abs=0.01))
    await yard.pause_key("hook")
    await stage.settle(fourth, **snooze(5))
    assert await pause() == (yard._actor, "mine", None)

    looked = (await get_pause(pool, "hook", "key")).at
    with pytest.raises(WrongState, match="paused anew"):
        await actions.resume(yard._by(), "key", "hook", seen=looked)
    await yard.resume_key("hook")
    await stage.settle(fifth, **snooze(0))
    assert len(await stage.claim()) == 6


async def test_a_key_that_handlers_keep_pausing_gets_one_entry_a_minute(yard, stage, run):
    await yard.enqueue_many([HOOK] * 3)
    for _ in range(7):
        await stage.settle(*await stage.claim(), **snooze(10))
        await stage.wait(10)
    assert await stage.trail() == ["key.pause"] * 2
    assert "Paused key hook for 10" in (await run("audit", "--via", "worker")).output


async def test_a_handler_snoozes_its_whole_key_and_one_with_no_key_is_told(yard, start_worker, pool):
    hits = []

    @job("post", retry=Retry(max_attempts=2, never_on=ValueError))
    async def post(ctx, token: str = "s3cr3t-t0ken-value"):
        hits.append(ctx.job_id)
        raise Snooze(seconds(600), f"429 for {token}", whole_key=True)

    sent = await yard.enqueue_many([post.bind("s3cr3t-t0ken-value").options(limit="hook")] * 50)
    await start_worker(post, concurrency=4)
    await reaches(yard, sent[-1], "pending")
    assert 1 <= len(hits) <= 4
    assert (await yard.get(hits[0])).attempt == 0
    assert "s3cr3t" not in await pool.value("SELECT p.reason || a.reason FROM jobyard.pause p, jobyard.audit a")

    keyless = await reaches(yard, await yard.enqueue(post.bind()), "retryable")
    assert "this job has none" in keyless.errors[0].message
    assert keyless.run_at - keyless.created_at >= seconds(600)


async def test_workers_of_every_queue_are_told_to_hand_back_when_a_tenant_is_paused_or_limited(yard, sql):
    told = []
    await sql.execute("INSERT INTO jobyard.queue (name) VALUES ('mail'), ('hooks')")
    await sql.add_listener(in_schema(Channel.PAUSE.value, "jobyard"), lambda *given: told.append(given[-1]))
    await yard.pause_key("hook")
    await yard.pause_tenant("acme")
    await yard.limit_tenant("acme", concurrency=1)
    await eventually(lambda: sorted(told) == ["hooks", "hooks", "mail", "mail"])


async def test_bad_figures_and_names_are_refused_and_change_nothing(yard, sql, run):
    for weight in (0, -1, math.nan, math.inf, True, "3"):
        with pytest.raises(InvalidInput, match="weight must be a positive number"):
            await yard.limit_tenant("acme", weight=weight)
    for act in (yard.pause_tenant, yard.resume_tenant, yard.limit_tenant, yard.pause_key, yard.limit_key):
        with pytest.raises(InvalidInput, match="1 KiB"):
            await act("é" * 513)
    with pytest.raises(InvalidInput, match="break_after"):
        Limit("hook", break_after=0)
    for words, why in {
        "tenant acme --weight 0": "positive number",
        "tenant acme --weight lots": "positive number",
        "queue mail --weight 2": "Only a tenant",
        "tenant acme --break-after 2": "Only a limit key",
    }.items():
        assert why in (await run("limits", "set", *words.split(), exits=1)).output
    for call, why in {
        "limit_tenant('acme', 'NaN')": "positive number",
        "limit_tenant(' ', 2)": "not empty",
        "pause('tenants', 'acme')": "queue, tenant or key",
        "pause('queue', 'No Such')": "cannot name a queue",
        "resume('key', repeat('k', 1025))": "1 KiB",
        "enqueue('deliver', limit_break_after => 2)": "needs a limit_key",
    }.items():
        with pytest.raises(asyncpg.InvalidParameterValueError, match=why):
            await sql.execute(f"SELECT jobyard.{call}")
    assert await sql.fetch("SELECT FROM jobyard.audit UNION ALL SELECT FROM jobyard.job_limit") == []


async def test_python_sql_the_shell_and_http_control_alike(yard, sql, pool, run, api):
    name, why = "acme/eu", "a migration"
    ways = {
        "python": [
            lambda: yard.limit_tenant(f" {name} ", weight=2.5, concurrency=4),
            lambda: yard.pause_tenant(name, duration=seconds(3600), reason=why),
            lambda: yard.pause_key(name),
            lambda: yard.resume_tenant(name),
            lambda: yard.resume_key(name),
            lambda: yard.limit_tenant(name),
        ],
        "sql": [
            lambda: sql.execute("SELECT jobyard.limit_tenant($1, weight => 2.5, concurrency => 4)", f" {name} "),
            lambda: sql.execute("SELECT jobyard.pause('tenant', $1, '1 hour', $2)", name, why),
            lambda: sql.execute("SELECT jobyard.pause('key', $1)", name),
            lambda: sql.execute("SELECT jobyard.resume('tenant', $1)", name),
            lambda: sql.execute("SELECT jobyard.resume('key', $1)", name),
            lambda: sql.execute("SELECT jobyard.limit_tenant($1)", name),
        ],
        "cli": [
            lambda: run("limits", "set", "Tenant", f" {name} ", "--weight", "2.5", "--concurrency", "4"),
            lambda: run("tenants", "pause", name, "--for", "1h", "--reason", why),
            lambda: run("keys", "pause", name),
            lambda: run("tenants", "resume", name),
            lambda: run("keys", "resume", name),
            lambda: run("limits", "remove", "tenant", name),
        ],
        "api": [
            lambda: api(f"PUT /admin/tenants/{name}/limits", {"weight": 2.5, "concurrency": 4}),
            lambda: api(f"POST /admin/tenants/{name}/pause", {"duration": "1h", "reason": why}),
            lambda: api(f"POST /rate-limits/{name}/pause"),
            lambda: api(f"POST /admin/tenants/{name}/resume"),
            lambda: api(f"POST /rate-limits/{name}/resume"),
            lambda: api(f"PUT /admin/tenants/{name}/limits"),
        ],
    }
    for via, steps in ways.items():
        for step in steps[:3]:
            await step()
        assert (await get_limit(pool, "tenant", name)).words == "4 at once and a weight of 2.5"
        assert (await get_pause(pool, name, "tenant")).reason == why
        for step in steps[3:] * 2:
            await step()
        assert await sql.fetch("SELECT FROM jobyard.pause UNION ALL SELECT FROM jobyard.job_limit") == []
        assert [entry["summary"] for entry in (await api(f"GET /admin/audit?via={via}"))["items"]][::-1] == [
            "Limited tenant acme/eu to 4 at once and a weight of 2.5",
            "Paused tenant acme/eu for 1 h",
            "Paused key acme/eu",
            "Resumed tenant acme/eu",
            "Resumed key acme/eu",
            "Removed the limit of tenant acme/eu",
        ]
    assert "No unfinished job has this tenant" in (await run("tenants", "pause", "Acme")).output
    await api.refused("PUT /admin/tenants/acme/limits", {"wieght": 3}, status=400)
    public = "SELECT has_function_privilege('public', oid, 'EXECUTE') FROM pg_proc WHERE proname = ANY ($1)"
    assert [may for (may,) in await sql.fetch(public, ["pause", "resume", "limit_tenant"])] == [False] * 3


async def test_every_producer_gives_a_breaker_and_an_http_worker_can_open_it_or_snooze_its_key(sql, run, api):
    await sql.execute("SELECT jobyard.enqueue('deliver', limit_key => 'sql', limit_break_after => 1)")
    await run("jobs", "enqueue", "deliver", "--no-check", "--limit-key", "cli", "--break-after", "1")
    await api.enqueue(rate_limit={"key": "http", "break_after": 1})
    for leased in await api.fetch(count=3):
        await api.nack(leased)
    opened = "SELECT array_agg(key ORDER BY key) FROM jobyard.breaker WHERE opened_at IS NOT NULL"
    assert await sql.fetchval(opened) == ["cli", "http", "sql"]

    for options in ({}, {"rate_limit": {"key": "hook"}}, {"rate_limit": {"key": "hook"}}):
        await api.enqueue(queue="hooks", **options)
    keyless, keyed = await api.fetch("hooks", count=2)
    told = {"snooze": {"delay": "10m", "reason": "429", "whole_key": True}}
    refusal = await api.refused("POST /workers/nack", told | {"job_id": keyless["id"]}, status=400)
    assert (refusal["details"]["field"], await api.state(keyless)) == ("snooze.whole_key", "active")
    reply = await api("POST /workers/nack", told | {"job_id": keyed["id"]})
    assert (reply["state"], reply["attempt"], reply["retry_delay_ms"]) == ("scheduled", 0, 600_000)
    assert await api.fetch("hooks") == []
