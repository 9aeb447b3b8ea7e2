"""Lists and bulk actions by tenant and by limit key."""

import json

from jobyard import Limit
from jobyard.operations.criteria import JobCriteria
from jobyard.operations.jobs import find_jobs
from tests.finding.test_tags import listed
from tests.operations.scenes import bury, echo

ACME = "acme <b>&/ü"


async def test_every_list_and_bulk_action_takes_exactly_one_tenants_jobs(yard, sql, run, http):
    others = [echo.bind().options(tenant=near) for near in (f"{ACME}2", ACME.upper(), None)]
    await yard.enqueue_many(others)
    await bury(yard, sql, others)
    own = echo.bind().options(tenant=ACME)
    cancelled, ready = await yard.enqueue_many([own, own.options(limit=Limit("hook"))])
    await yard.cancel(cancelled.id)
    [dead] = await bury(yard, sql, [own])
    ids = {str(cancelled.id), str(ready.id), str(dead)}

    assert {str(each.id) for each in (await yard.list_jobs(tenant=ACME)).items} == ids
    assert [each.id for each in (await yard.list_dead_letters(tenant=f" {ACME}\n")).items] == [dead]
    assert [each.id for each in (await yard.list_jobs(limit_key="hook")).items] == [ready.id]
    assert set(listed(await http.get("/jobs", params={"tenant": ACME}))) == ids
    assert listed(await http.get("/jobs", params={"limit_key": "hook"})) == [str(ready.id)]
    by_http = await http.get("/ojs/v1/admin/jobs", params={"tenant": ACME})
    assert {each["id"] for each in by_http.json()["items"]} == ids
    exported = (await run("jobs", "export", "--tenant", ACME, "--format", "jsonl")).stdout
    assert [json.loads(line)["tenant"] for line in exported.splitlines()] == [ACME] * 3

    for slip in ("", " "):  # As from a variable that is not set.
        refused = await run("jobs", "cancel", "--queue", "mail", "--tenant", slip, "--yes", exits=2 - len(slip))
        assert "tenant" in refused.output
    await run("jobs", "cancel", "--tenant", ACME, "--yes")
    await run("dead", "delete", "--tenant", ACME, "--yes")
    assert await yard.count_jobs(tenant=ACME, state="cancelled") == await yard.count_jobs(tenant=ACME) == 2
    assert (await yard.count_jobs(state="available"), await yard.count_dead_letters()) == (3, 3)


async def test_a_small_tenants_old_job_is_found_in_the_first_stretch(yard, pool):
    sent = await yard.enqueue(echo.bind().options(tenant="small"))
    await yard.enqueue_many(echo.bind().options(tenant="large") for _ in range(1200))
    found = await find_jobs(pool, JobCriteria(tenant="small"), time_limit=0)
    assert (found.items, found.next) == ([sent.id], None)
