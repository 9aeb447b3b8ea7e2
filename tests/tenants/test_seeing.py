"""What operators see of tenants and limit keys."""

import html
import json
import re

import pytest

from jobyard import Limit
from jobyard.operations import restraints, tenants
from jobyard.operations.counts import read_counts
from jobyard.operations.jobs import get_job_detail
from jobyard.operations.key_ranking import rank_keys
from jobyard.operations.quick_counts import read_quick_counts
from jobyard.operations.snapshot import Snapshots
from jobyard.operations.tenants import ORDERS, rank_tenants
from jobyard.operations.verdicts import verdicts
from jobyard.operations.waiting import why_waiting
from tests.operations.scenes import bury, echo
from tests.operations.test_costs import WORKER, pages_of
from tests.support import seconds

__all__ = ["pages_of"]

ODD = "a/b?c=<i>&50%_é"
SAME_SITE = {"Sec-Fetch-Site": "same-origin"}
RAN = """
    INSERT INTO jobyard.finished_job (
        id, seq, slot, type, queue, args, state, tenant, created_at, run_at, started_at, finished_at, attempt, crashes,
        priority, lock_on_failure)
    SELECT gen_random_uuid(), n, 0, 'echo', 'mail', '{}', 'completed', $1, ended, ended, ended - $2::interval, ended,
           1, 0, 0, false
    FROM generate_series(1, $3) n, LATERAL (SELECT now() - $4::interval + n * interval '1 ms' AS ended) each"""
RUN = """
    UPDATE jobyard.live_job SET state = 'active', worker_id = 5, claim = seq, claimed_at = jobyard.clock()
    WHERE id IN (SELECT id FROM jobyard.live_job WHERE state = 'available' AND tenant = $1 ORDER BY seq LIMIT $2)"""


def of(tenant, jobs=1, **options):
    return [echo.bind().options(tenant=tenant, **options)] * jobs


async def test_tenants_are_ranked_alike_on_the_page_in_the_shell_and_over_http(yard, sql, pool, http, run, monkeypatch):
    await yard.enqueue_many([*of("flood", 5), *of(None, 9), *of("later", 9, delay=seconds(600)), *of(ODD)])
    await sql.execute("UPDATE jobyard.live_job SET run_at = run_at - interval '30 s' WHERE tenant = $1", ODD)
    await bury(yard, sql, of("failing", 2))
    await yard.limit_tenant("weighed", weight=3)
    for tenant, each, jobs, ago in (("hog", 30, 2, 60), ("flood", 1, 20, 120), (None, 1, 20, 120), ("old", 9, 9, 3600)):
        await sql.execute(RAN, tenant, seconds(each), jobs, seconds(ago))

    firsts = {"backlog": "flood", "wait": ODD, "share": "hog", "failures": "failing", "controls": "weighed"}
    ranking = await rank_tenants(pool, most=1)
    assert {by: ranking.by(by)[0].name for by in ORDERS} == firsts
    assert (ranking.total, ranking.by("share")[0].share) == (6, pytest.approx(0.6))
    for by, name in firsts.items():
        page = (await http.get("/tenants", params={"by": by})).text
        assert html.unescape(re.search(r'class="name key"[^>]*><bdi>(.*?)<', page)[1]) == name
    [by_http] = (await http.get("/ojs/v1/admin/tenants", params={"by": "failures", "limit": 1})).json()["items"]
    [in_shell] = json.loads((await run("tenants", "list", "--by", "failures", "--limit", 1, "--json")).stdout)["items"]
    assert by_http == in_shell
    assert (by_http["failures"], by_http["dead_letters"]) == (2, 2)
    assert re.search(r"^backlog +5$.*^echo +mail", (await run("tenants", "show", "flood")).stdout, re.S | re.M)
    assert (await http.get("/ojs/v1/admin/tenants/a%2Fb%3Fc=<i>&50%25_é")).json()["tenant"]["backlog"] == 1
    for search, found in (("%_É", [ODD]), ("f.ood", []), ("(", []), (" FLO ", ["flood"])):
        assert [each.name for each in (await rank_tenants(pool, search)).by("wait")] == found
    for query in ("by=size", "name=%20", f"name={'x' * 1025}", "q=%00"):
        assert (await http.get(f"/tenants?{query}")).status_code == 400, query

    monkeypatch.setattr(tenants, "MOST_COMPLETED", 1)
    ranking = await rank_tenants(pool)
    assert ranking.at - ranking.since < seconds(120)
    assert {each.name: each.completed for each in ranking.tenants if each.completed} == {"hog": 2}


async def test_a_tenants_and_a_keys_controls_work_from_their_pages(yard, sql, http, run):
    async def press(page, label, **fields):
        """Follow a link or press a button. If a form comes, send it."""
        found = re.search(rf'(href|formaction)="([^"]+)"[^>]*>{label}<', page.text)
        address = html.unescape(found[2])
        if found[1] == "href":
            address = html.unescape(
                re.search(r'confirm" method="post" action="([^"]+)"', (await http.get(address)).text)[1]
            )
        return await http.post(address, data=fields, headers=SAME_SITE)

    sent = await yard.enqueue(*of(ODD, limit=Limit(ODD, rate=5)))
    for scope, figure, words in (("tenant", "weight", "a weight of 3"), ("key", "break_after", "after 3 failures")):
        page = await press(await http.get(f"/{scope}s", params={"name": ODD}), "Pause…", duration="1h", reason="moving")
        assert "(“moving”), and resumes in" in page.text
        assert "<i>" not in page.text
        assert f"jobyard {scope}s resume '{ODD}'" in (await run("jobs", "show", sent.id)).stdout
        assert "It is paused" not in (await press(await http.get(f"/jobs/{sent.id}"), f"Resume the {scope}")).text
        assert not await sql.fetch("SELECT FROM jobyard.current_pause")
        assert words in (await press(page, "Limit[a-z ]*…", concurrency="2", **{figure: "3"})).text
        assert "must be" in (await press(page, "Limit[a-z ]*…", **{figure: "0"})).text
    assert "2 at once" in (await run("keys", "list")).stdout
    assert "flowing" in (await run("keys", "show", ODD)).stdout
    assert (await http.get("/ojs/v1/admin/keys")).json()["items"][0]["break_after"] == 3


async def test_a_limited_tenants_jobs_are_backlog_only_as_far_as_workers_would_help(yard, sql, pool, advance_clock):
    async def seen():
        snapshot = await Snapshots(pool).take()
        [queue] = snapshot.queues
        return queue.backlog - queue.beyond_limits, [verdict.headline for verdict in verdicts(snapshot)]

    await yard.enqueue_many(of("acme", 30))
    await yard.limit_tenant("acme", concurrency=4)
    await advance_clock(minutes=2)
    assert await seen() == (4, ["mail has no worker"])
    await sql.execute(WORKER)
    held = 0, ["The limit of tenant acme holds back most of mail"]
    assert await seen() == held  # Between two of its jobs.
    await sql.execute(RUN, "acme", 4)
    assert await seen() == held
    await yard.limit_tenant("acme", concurrency=12)
    await sql.execute(RUN, "acme", 5)
    backlog, [headline] = await seen()
    assert (backlog, headline.startswith("Tenant acme is behind in mail")) == (3, True)


async def test_a_quick_count_makes_no_backlog_of_what_is_paused_and_hides_none_behind_it(yard, pool):
    await yard.enqueue_many([*of("paused", 30), *of("other", 2)])
    await yard.pause_tenant("paused")
    counts = await read_counts(pool)
    assert (await read_quick_counts(pool)).over(counts).queues["mail"].waiting == {"backlog": 2}


async def test_a_job_says_with_how_many_tenants_it_takes_turns(yard, sql, pool):
    await sql.execute(WORKER)
    await yard.enqueue_many([*of("flood", 40), *of("other"), *of(None), *of("low", priority=-1), *of("paused")])
    first, second = await yard.enqueue_many(of("small", 2))
    await yard.pause_tenant("paused")
    await sql.execute(RUN, "flood", 9)
    said = [(await why_waiting(pool, await get_job_detail(pool, each.id))).sentence for each in (first, second)]
    assert [sentence.removeprefix("Every slot that could run it is busy. ") for sentence in said] == [
        f"It is {place} of its tenant in mail, and takes turns with 3 other tenants."
        for place in ("the next job", "behind 1 job")
    ]


async def test_many_paused_keys_make_few_verdicts_and_broken_ones_head_the_list(yard, sql, pool, monkeypatch):
    monkeypatch.setattr(restraints, "MOST_NAMED", 2)
    for number in range(5):
        await yard.pause_key(f"paused{number}")
    await yard.enqueue_many(echo.bind().options(limit=Limit(key)) for key in ("a", "long", "long", "long", "z"))
    await sql.execute(
        f"""{WORKER}; UPDATE jobyard.live_job SET state = 'pending', waits_for = 'limit';
        INSERT INTO jobyard.breaker (
            key, failures, break_after, failed_at, job_id, opened_at, next_probe_at, counts_from)
        SELECT key, 5, 5, now(), gen_random_uuid(), now(), now(), now() FROM unnest('{{z, gone}}'::text[]) key"""
    )
    assert [verdict.headline for verdict in verdicts(await Snapshots(pool).take())] == [
        *("The breaker of key z is open", "Key paused0 is paused", "Key paused1 is paused", "More keys are paused")
    ]
    names = [key.name for key in (await rank_keys(pool)).keys]
    assert names == ["z", "gone", *(f"paused{number}" for number in range(5)), "long", "a"]


async def test_a_small_tenants_page_and_a_quick_count_do_not_read_a_flood(yard, sql, pool, pages_of):
    await yard.enqueue_many(of("small"))
    await yard.pause_tenant("flood")
    await sql.execute(
        """INSERT INTO jobyard.live_job (id, type, queue, args, created_at, run_at, state, tenant)
        SELECT lpad(to_hex(n), 32, '0')::uuid, 'echo', 'mail', to_json(repeat('x', 1000)), now(), now(),
               'available', 'flood'
        FROM generate_series(1, 15000) n; ANALYZE jobyard.live_job"""
    )
    whole = await pages_of(rank_tenants(pool))
    assert await pages_of(tenants.get_tenant(pool, "small")) < whole / 5
    assert await pages_of(read_quick_counts(pool)) < whole / 3
