"""Every count of jobs on a page leads to just the jobs that it counted, in yards that are made at random."""

import html
import random
import re
from datetime import datetime
from urllib.parse import parse_qsl, urlsplit

import pytest

from jobyard import Limit
from jobyard.operations import jobs
from jobyard.operations.backlog import WAITS
from jobyard.operations.cache import Cached
from jobyard_web.background.loops import Background
from jobyard_web.console import jobs as page_of_jobs
from tests.operations.scenes import bury, echo
from tests.operations.test_waiting_agrees import QUEUES, Yard, common, some_step
from tests.support import seconds
from tests.web.test_large import listed, walk

SEEDS = range(4)
PAGES = ("/", "/queues", *(f"/queues?name={name}" for name in QUEUES), "/workers", "/groups", "/dead-letters", "/jobs")
PAGES += ("/tenants", "/keys")
LINK = re.compile(
    r'<a (?!class="(?:name|cause)")[^>]*?href="(/(?:jobs|dead-letters)\?[^"]+)"[^>]*>(.*?)</a>', re.DOTALL
)
FAILURES = """SELECT count(*) FROM jobyard.any_job, jsonb_array_elements(attempts) each
    WHERE id = $1 AND each ->> 'outcome' = 'failed' AND (each ->> 'finished_at')::timestamptz >= $2"""


@pytest.fixture(autouse=True)
def _nothing_moves_or_is_kept(monkeypatch):
    monkeypatch.setattr(Background, "start", lambda _: None)
    monkeypatch.setattr(Cached, "get", Cached.fresh)


def counts_on(page):
    """Each link to a list whose words hold a number, and the number. Jobs that are claimed ahead follow a plus."""
    for address, inner in LINK.findall(page):
        words = re.sub("<[^>]+>", "", inner)
        if first := re.search(r"\d+", words):
            yield html.unescape(address), int(first[0]) + sum(map(int, re.findall(r"\+(\d+)", words)))


async def make_yard(yard, sql, seed):
    dice = random.Random(seed)
    engine = Yard(sql, dice)
    for table in ("live_job", "finished_job", "worker", "queue", "job_limit", "rate_use", "tally", "rollup", "flow"):
        await sql.execute(f"DELETE FROM jobyard.{table}")
    await sql.execute("DELETE FROM jobyard.pause; DELETE FROM jobyard.breaker")
    for number in (1, 2):
        await engine.hire(number)
    # Before the charts' hour, within it, within the last five minutes, and long enough ago to be behind.
    for minute in (0, 50, 88, 90):
        moment = f"timestamptz '2030-01-07Z' + interval '{minute} minutes'"
        await sql.execute(f"CREATE OR REPLACE FUNCTION jobyard.clock() RETURNS timestamptz STABLE RETURN {moment}")
        await yard.enqueue_many([some_step(dice, 1) for _ in range(5)])
        await engine.upkeep()
        await engine.work()
    limited = common.bind().options(limit=Limit("solo", concurrency=1), priority=9)
    await yard.enqueue_many(limited.options(queue=name) for name in QUEUES * 2)
    await engine.claim()
    await engine.disturb()
    await sql.execute("UPDATE jobyard.worker SET concurrency = 1 WHERE id = 1")


async def test_each_count_opens_the_jobs_that_it_counted(http, yard, sql, monkeypatch):
    monkeypatch.setattr("jobyard.operations.verdicts.queues._FEWEST_ERRORS", 1)
    filters, causes = set(), set()
    for seed in SEEDS:
        await make_yard(yard, sql, seed)
        pages = [(await http.get(path)).raise_for_status().text for path in PAGES]
        causes.update(*(re.findall(r'id="verdict-([a-z_]+)', page) for page in pages))
        for address, number in sorted({count for page in pages for count in counts_on(page)}):
            query, ids = dict(parse_qsl(urlsplit(address).query)), listed(await walk(http, address))
            if "failed_since" in query:  # It counts attempts, of which one job can have several.
                since = datetime.fromisoformat(query["failed_since"])
                failures = [await sql.fetchval(FAILURES, job_id, since) for job_id in ids]
                assert (sum(failures), all(failures)) == (number, True), (seed, address)
            else:
                assert len(ids) == number, (seed, address)
            if number:
                filters.update(query, [query.get("waiting")])
    assert filters >= {"worker", "failed_since", "completed_since", "locks", "fingerprint"}
    assert filters >= WAITS.keys() - {"activation", "replacing", "message", "sleep", "join"}
    assert causes >= {"locked", "no_worker", "unknown_type", "flagged", "growing", "held_up", "failing", "paused"}


async def test_an_action_on_every_match_of_such_a_list_takes_only_its_jobs(http, yard):
    await yard.enqueue_many([echo.bind(), echo.bind(), echo.bind().options(delay=seconds(600))])
    page = (await http.get("/jobs?queue=mail&state=ready&waiting=due")).text
    cancel = html.unescape(re.search(r'formaction="([^"]+)" aria-label="Cancel every match"', page)[1])
    assert "Cancel 2 jobs" in (await http.post(cancel, headers={"Sec-Fetch-Site": "same-origin"})).text
    for query in ("waiting=soon", "worker=9999999999999999999", "failed_since=today", "completed_since=01/02/2030"):
        assert (await http.get(f"/jobs?{query}")).status_code == 400, query


async def test_a_search_and_a_count_look_past_newer_jobs_at_once(http, yard, sql, monkeypatch):
    monkeypatch.setattr(page_of_jobs, "QUICK_LOOK", 0)
    monkeypatch.setattr(page_of_jobs, "LONG_LOOK", 60)
    monkeypatch.setattr(jobs, "FIRST_STRETCH", 2)
    monkeypatch.setattr("jobyard.operations.dead_letters.STRETCH", 2)
    [dead] = await bury(yard, sql, [echo.bind("needle")])
    pending = await yard.enqueue(echo.bind().options(group="g"))
    await bury(yard, sql, map(echo.bind, range(9)))
    for address, found in {
        "/jobs?q=needle": dead,
        "/dead-letters?q=needle": dead,
        "/jobs?state=pending": pending.id,
    }.items():
        assert listed([(await http.get(address)).text]) == [str(found)], address


async def test_a_state_has_one_name_and_a_filter_takes_its_value_too(http, yard, sql):
    sent = await yard.enqueue_many(map(echo.bind, range(2)))
    await sql.execute("UPDATE jobyard.live_job SET state = 'retryable' WHERE id = $1", sent[1].id)
    for path in ("/", "/queues", "/jobs", *(f"/jobs/{each.id}" for each in sent)):
        words = re.sub("<[^>]+>", " ", (await http.get(path)).text)
        assert not re.search(r"(?i)\b(active|available|retryable)\b", words), path
    for each, spellings in zip(
        sent, (("available", "Ready"), ("retryable", " Backing off", "backing-off")), strict=True
    ):
        for state in spellings:
            assert listed([(await http.get("/jobs", params={"state": state})).text]) == [str(each.id)]
            [found] = (await http.get("/ojs/v1/admin/jobs", params={"state": state})).json()["items"]
            assert found["state"] == spellings[0]
