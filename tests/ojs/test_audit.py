"""Every action over HTTP takes a reason, and the trail can be read there."""

import re

import httpx

from jobyard import chain, cron
from jobyard.store.connect.database import Database
from jobyard_web.app import create_app
from jobyard_web.ojs.exchange import PREFIX
from jobyard_web.ojs.openapi import is_action
from jobyard_web.ojs.routes import ROUTES
from tests.operations.scenes import bury, echo
from tests.support import seconds


async def test_every_action_takes_a_reason_in_its_body_or_its_query(api, yard, sql):
    dead = await bury(yard, sql, [echo.bind().options(queue=f"q{n}") for n in range(6)])
    later = await yard.enqueue(echo.bind().options(delay=seconds(600)))
    flow = await yard.enqueue(chain(echo.bind(), echo.bind()))
    pending = await api.enqueue(pending=True)
    await api("POST /workers/heartbeat", {"worker_id": "w", "queues": ["idle"]})
    sleeper = await yard.enqueue(echo.bind())
    await sql.execute("UPDATE jobyard.live_job SET state = 'pending', waits_for = 'sleep' WHERE id = $1", sleeper.id)
    await sql.execute(
        "INSERT INTO jobyard.checkpoint (job_id, number, name, kind, state, awaited, started_at, until)"
        " SELECT unnest($1::uuid[]), 1, 'nap', 'sleep', 'waiting', true, now(), now() + interval '1 day'",
        [sleeper.id, later.id],
    )

    def of_queue(name):
        return {"confirm": True, "filter": {"queue": name}}

    requests = [
        ("POST /queues/{}/pause", "mail", {}),
        ("POST /queues/{}/resume", "mail", None),
        ("PUT /admin/queues/{}/config", "mail", {"concurrency": 2}),
        ("PUT /admin/queues/{}/rate-limit", "mail", {"rate": 3}),
        ("PUT /rate-limits/{}", "k", {"rate": 3}),
        ("PUT /admin/tenants/{}/limits", "acme", {"weight": 3}),
        *((f"POST /admin/tenants/{{}}/{verb}", "acme", {}) for verb in ("pause", "resume")),
        *((f"POST /rate-limits/{{}}/{verb}", "k", {}) for verb in ("pause", "resume")),
        ("POST /admin/jobs/{}/retry", later.id, {}),
        ("DELETE /jobs/{}", later.id, None),
        ("POST /admin/jobs/{}/retry-from", later.id, {"checkpoint": "nap", "confirm": True}),
        ("POST /admin/jobs/{}/wake", sleeper.id, {}),
        ("POST /jobs/{}/activate", pending["id"], {}),
        ("DELETE /workflows/{}", flow.id, {}),
        ("POST /dead-letter/{}/retry", dead[0], {}),
        ("DELETE /dead-letter/{}", dead[1], None),
        ("DELETE /admin/dead-letter/{}", dead[2], {}),
        ("POST /admin/jobs/bulk/retry", "", of_queue("q3")),
        ("POST /admin/dead-letter/retry", "", of_queue("q4")),
        ("POST /admin/jobs/bulk/delete", "", of_queue("q5")),
        ("POST /admin/jobs/bulk/cancel", "", of_queue("q3")),
        ("POST /admin/jobs/bulk/erase", "", {"confirm": True, "tenant": "nobody"}),
        ("POST /cron", "", {"name": "s", "cron": "@yearly", "type": "test.job"}),
        ("PATCH /cron/{}", "s", {"enabled": False}),
        ("DELETE /cron/{}", "s", None),
        *((f"POST /admin/workers/{{}}/{verb}", "w", {}) for verb in ("quiet", "resume", "terminate")),
    ]
    for line, name, body in requests:
        method, path = line.format(name).split()
        how = {"params": {"reason": line}} if body is None else {"json": body | {"reason": line}}
        assert (await api.http.request(method, path, **how)).is_success, line
    trail = (await api("GET /admin/audit"))["items"]
    assert [entry.get("reason") for entry in reversed(trail)] == [line for line, _, _ in requests]

    def handlers(routes):
        return {route.handler for route in routes}

    def line_of(route):
        return f"{route.method} {re.sub('{.*}', '{}', route.path.removeprefix(PREFIX))}"

    tried = handlers(route for route in ROUTES if line_of(route) in {line for line, _, _ in requests})
    assert tried == handlers(filter(is_action, ROUTES))

    first = await api("GET /admin/audit?q=/QUEUES/&via=api&action=queue&limit=3")
    rest = await api(f"GET /admin/audit?q=/queues/&after={first['pagination']['next']}")
    assert (len(first["items"]), [entry["summary"] for entry in rest["items"]]) == (3, ["Paused queue mail"])


async def test_a_pause_says_who_why_and_until_when_and_a_bad_one_changes_nothing(api, yard):
    for body in ({"reason": "x" * 501}, {"reason": 7}, {"duration": "soon"}):
        assert (await api.refused("POST /queues/mail/pause", body, status=400))["details"]["field"] in body
    assert (await api("GET /admin/audit"))["items"] == []

    await yard.enqueue(echo.bind())
    await yard.schedules.save(cron("s", "@yearly", echo.bind()))
    pause = {"reason": "a deploy", "duration": "45m"}
    for paused in (await api("POST /queues/mail/pause", pause), await api("PATCH /cron/s", pause | {"enabled": False})):
        assert (paused["paused_by"], paused["pause_reason"], "paused_until" in paused) == ("local", "a deploy", True)
        assert "warning" not in paused
    assert "Did you mean mail?" in (await api("PUT /admin/queues/mial/config", {"concurrency": 1}))["warning"]


async def test_where_the_api_is_mounted_changes_only_its_addresses(url):
    app = create_app(Database.at(url))
    transport = httpx.ASGITransport(app, root_path="/admin/vår kø")
    async with app.app.lifespan(), httpx.AsyncClient(transport=transport, base_url="http://localhost") as client:
        for path, name in (("dead-letter", "jobs"), ("admin/dead-letter", "items"), ("admin/jobs", "items")):
            assert set((await client.get(f"/admin/vår kø/ojs/v1/{path}")).json()) == {name, "pagination"}
        made = await client.post("/admin/vår kø/ojs/v1/jobs", json={"type": "test.job", "args": []})
        assert made.headers["Location"].startswith("/admin/v%C3%A5r%20k%C3%B8/ojs/v1/jobs/")
