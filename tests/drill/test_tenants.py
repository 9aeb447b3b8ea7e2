"""Drills in which a tenant or a key is the cause."""

import html

from jobyard import Limit, Retry, job
from tests.operations.scenes import echo
from tests.operations.test_costs import WORKER
from tests.support import eventually, seconds

TOKEN = "a-token-of-the-customer"
SAME_SITE = {"Sec-Fetch-Site": "same-origin"}


async def backlog_for_the_autoscaler(drill):
    series = 'jobyard_queue_backlog_jobs{queue="mail"} '
    return int((await drill.http.get("/metrics")).text.partition(series)[2].split()[0])


async def test_an_open_breaker_is_named_with_its_error_and_closes_at_a_press(drill, yard, sql, start_worker):
    down = [True]

    @job("hook", queue="mail", retry=Retry(initial=seconds(3600)))
    async def hook(ctx):
        if down:
            raise ConnectionError("503 from <b>the endpoint</b>")

    key = "hook:example.test/?a=1&b"
    await yard.enqueue_many([hook.bind().options(limit=Limit(key, concurrency=1, break_after=2))] * 6)
    await start_worker(hook)
    await eventually(lambda: _open(sql))
    [told] = [each for each in await drill.judge() if each["cause"] != "failing"]
    assert (told["cause"], told["title"]) == ("breaker", f"The breaker of key {key} is open")
    assert "ConnectionError: 503 from" in told["detail"]
    waiting = await sql.fetch("SELECT id FROM jobyard.live_job WHERE attempt = 0")
    assert await drill.jobs_behind(told) == {row[0] for row in waiting} != set()
    assert await backlog_for_the_autoscaler(drill) == 0
    for page in (await drill.http.get("/keys"), await drill.http.get("/keys", params={"name": key})):
        assert "breaker open" in page.text
        assert html.escape("503 from <b>the endpoint</b>") in page.text

    down.clear()
    await drill.http.post("/keys/resume", params={"key": key}, headers=SAME_SITE)
    await eventually(lambda: sql.fetchval("SELECT count(*) = 0 FROM jobyard.live_job WHERE attempt = 0"))
    assert [each["status"] for each in await drill.judge() if each["cause"] == "breaker"] == ["resolved"]


def _open(sql):
    """Its next probe is put off, so that it holds still."""
    return sql.fetchval(
        "UPDATE jobyard.breaker SET next_probe_at = now() + interval '1 day' WHERE opened_at IS NOT NULL RETURNING true"
    )


async def test_a_forgotten_pause_is_named_and_is_no_stuck_queue(drill, yard, sql, advance_clock):
    of_tenant = await yard.enqueue(echo.bind().options(tenant="acme"))
    of_key = await yard.enqueue(echo.bind(api_token=TOKEN).options(limit=Limit(f"api:{TOKEN}")))
    await yard.pause_tenant("acme", reason="migration")
    by_handler = "INSERT INTO jobyard.pause (scope, name, paused_at, job_id) VALUES ('key', $1, now(), $2)"
    await sql.execute(by_handler, f"api:{TOKEN}", of_key.id)
    assert await drill.judge(seconds(600)) == []
    [told] = await drill.judge()
    assert (told["title"], await drill.jobs_behind(told)) == ("Tenant acme is paused", {of_tenant.id})
    assert "(“migration”). 1 job waiting." in told["detail"]

    await advance_clock(minutes=6)
    [told] = await drill.judge()
    assert told["cause"] == "key_paused"
    assert of_key.id in await drill.jobs_behind(told)
    assert TOKEN not in str(told) + html.unescape((await drill.http.get("/")).text)
    assert await backlog_for_the_autoscaler(drill) == 0


async def test_a_flooders_own_backlog_is_told_from_a_queue_that_is_behind(drill, yard, sql, advance_clock):
    await sql.execute(WORKER)
    flood = await yard.enqueue_many([echo.bind().options(tenant="noisy")] * 20)
    await advance_clock(minutes=2)
    await yard.enqueue_many([echo.bind().options(tenant="small"), echo.bind()])
    [told] = await drill.judge()
    assert told["title"].startswith("Tenant noisy is behind in mail")
    assert await drill.jobs_behind(told) == {each.id for each in flood}

    await advance_clock(minutes=2)
    [told] = await drill.judge()
    assert (told["cause"], told["status"]) == ("growing", "firing")
    assert await backlog_for_the_autoscaler(drill) == 22
