"""What pages do when there is more than fits, or more than there is time for."""

import html
import re

from jobyard.operations import dead_letters, snapshot
from jobyard_web.console import dead_letters as page_of_dead_letters
from tests.operations.scenes import bury, echo
from tests.web.test_server import scrape


async def walk(http, address):
    """The text of each page, following the pager."""
    pages = [(await http.get(address)).raise_for_status().text]
    while onward := re.search(r'rel="next" href="([^"]+)"', pages[-1]):
        pages.append((await http.get(html.unescape(onward[1]))).raise_for_status().text)
    return pages


def listed(pages):
    return [found for page in pages for found in re.findall(r'<tr id="job-([^"]+)"', page)]


async def test_a_groups_whole_line_can_be_read_in_order(http, yard):
    sent = await yard.enqueue_many(echo.bind(n).options(group="a&b") for n in range(60))
    pages = await walk(http, "/groups?key=a%26b")
    assert len(pages) == 2
    assert listed(pages)[-59:] == [str(each.id) for each in sent[1:]]
    for place in ("nonsense", "20260101T000000Z_" + "9" * 30):
        assert (await http.get("/groups", params={"key": "a&b", "after": place})).status_code == 400


async def test_a_search_of_dead_letters_says_how_far_it_looked_and_goes_on(http, yard, sql, monkeypatch):
    monkeypatch.setattr(dead_letters, "STRETCH", 2)
    monkeypatch.setattr(page_of_dead_letters, "time_limit_of", lambda _: 0)
    ids = await bury(yard, sql, map(echo.bind, ["needle", "hay", "hay", "hay", "needle"]))
    pages = await walk(http, "/dead-letters?q=NEEDLE")
    assert listed(pages) == [str(ids[4]), str(ids[0])]
    for words in ("after looking at 2 jobs", "Look further back", "older ones may match too", "Every match"):
        assert words in pages[0]
    assert "No match so far" in pages[1]


async def test_a_large_tables_causes_are_counted_once_and_again_after_an_action(http, yard, sql, monkeypatch):
    monkeypatch.setattr(snapshot, "QUICK_JOBS", 0)
    monkeypatch.setattr("jobyard_web.shared_causes.KEPT", 30)
    ids = await bury(yard, sql, map(echo.bind, range(3)))
    assert "All 3" in (await http.get("/dead-letters")).text
    await bury(yard, sql, map(echo.bind, range(3)))
    assert "All 3" in (await http.get("/dead-letters")).text
    await http.post("/dead-letters/retry", params={"id": str(ids[0])}, headers={"Sec-Fetch-Site": "same-origin"})
    assert "All 5" in (await http.get("/dead-letters")).text


async def test_a_paused_queue_has_no_backlog_to_scale_on(http, yard):
    await yard.enqueue_many(echo.bind().options(queue=queue) for queue in ("on", "off"))
    assert (await scrape(http))["jobyard_verdicts", "no_worker"] == 2
    await yard.pause("off")
    found = await scrape(http)
    assert [found["jobyard_queue_backlog_jobs", queue] for queue in ("on", "off")] == [1, 0]
    assert (found["jobyard_queue_jobs", "off", "available"], found["jobyard_verdicts", "no_worker"]) == (1, 1)


async def test_many_workers_are_paged_and_their_many_queues_folded(http, sql):
    await sql.execute(
        """INSERT INTO jobyard.worker (id, name, host, pid, version, state, concurrency, queues, types, lost_after)
           SELECT n, 'w' || n, 'h', n, '1', 'running', 1, '{"a":1,"b":1,"c":1,"d":1,"e":1,"f":1}', '{}', '1 day'
           FROM generate_series(1, 30) n"""
    )
    pages = await walk(http, "/workers")
    assert [(page.count('<tr id="worker-'), page.count("2 more queues")) for page in pages] == [(25, 25), (5, 5)]


async def test_a_flood_of_one_verdict_does_not_hide_another(http, yard, sql):
    await yard.enqueue_many(echo.bind().options(queue=f"q{n}") for n in range(12))
    await bury(yard, sql, [echo.bind()])
    shown, _, folded = (await http.get("/")).text.partition('id="more-verdicts"')
    assert re.findall(r'id="verdict-(\w+)', shown) == ["no_worker"] * 3 + ["dead_letters"]
    assert re.findall(r'id="verdict-(\w+)', folded) == ["no_worker"] * 9
