"""A button that runs work acts on what its page showed, however old the page is and however often it is pressed."""

import asyncio
import html
import re

import pytest

from jobyard import Retry, chain, cron
from tests.operations.scenes import echo, fail
from tests.support import eventually, seconds


async def button(http, address, label):
    page = (await http.get(address)).text
    return html.unescape(re.search(rf'action="([^"]+)">(?:\s*<button[^>]*>)?{label}<', page)[1])


async def test_run_now_does_not_revive_a_job_that_was_cancelled_meanwhile(http, yard):
    sent = await yard.enqueue(echo.bind().options(delay=seconds(600)))
    run_now = await button(http, f"/jobs/{sent.id}", "Run now")
    await yard.cancel(sent.id)
    assert "since you looked" in (await http.post(run_now)).text
    assert (await yard.get(sent.id)).state == "cancelled"


@pytest.mark.parametrize("ticked", [False, True])
async def test_a_second_click_does_not_cut_the_next_back_off_short(http, yard, start_worker, ticked):
    await start_worker(fail)
    sent = await yard.enqueue(fail.bind().options(retry=Retry(max_attempts=9, initial=seconds(600))))
    await eventually(lambda: has_failed(yard, sent.id, 1))
    run_now = await (button(http, "/jobs", "Run now ticked") if ticked else button(http, f"/jobs/{sent.id}", "Run now"))
    await http.post(run_now, data={"id": str(sent.id)})
    await eventually(lambda: has_failed(yard, sent.id, 2))
    await http.post(run_now, data={"id": str(sent.id)})
    job = await yard.get(sent.id)
    assert (job.state, job.attempt) == ("retryable", 2)


async def has_failed(yard, job_id, times):
    return len((await yard.get(job_id)).errors) == times


@pytest.mark.parametrize(
    ("page", "label"),
    [
        ("/jobs/{culprit}", "Retry"),
        ("/dead-letters", "Retry"),
        ("/groups", "Retry the culprit"),
        ("/groups?key=g", "Retry the culprit"),
        ("/jobs/{behind}", "Retry the culprit"),
        ("/workflows", "Retry"),
        ("/workflows/{workflow}", "Retry"),
        ("/workflows/{workflow}", "Retry the failed step"),
        ("/jobs/{next_step}", "Retry that step"),
    ],
)
async def test_a_second_click_does_not_retry_what_has_failed_again(http, yard, start_worker, page, label):
    await start_worker(echo, fail)
    flow = await yard.enqueue(chain(fail.bind().options(group="g", lock_on_failure=True), echo.bind()))
    _, culprit, next_step = (step.job_id for step in (await yard.get_workflow(flow.id)).steps)

    async def failed(times):
        return await has_failed(yard, culprit, times) and (await yard.get_workflow(flow.id)).state == "failed"

    await eventually(lambda: failed(1))
    behind = await yard.enqueue(echo.bind().options(group="g"))
    retry = await button(
        http, page.format(culprit=culprit, behind=behind.id, workflow=flow.id, next_step=next_step), label
    )
    await http.post(retry)
    await eventually(lambda: failed(2))
    await http.post(retry)
    job = await yard.get(culprit)
    assert (job.dead_letter, len(job.errors)) == (True, 2)


async def test_a_double_click_runs_a_schedule_once_and_a_new_page_runs_it_again(http, yard):
    await yard.schedules.save(cron("payouts", "@yearly", echo.bind(), overlap="allow"))
    run_now = await button(http, "/schedules", "Run now")
    replies = await asyncio.gather(
        http.post(run_now, follow_redirects=False), http.post(run_now, follow_redirects=False)
    )
    assert sorted("No%20second%20run" in reply.headers["Set-Cookie"] for reply in replies) == [False, True]
    await http.post(await button(http, "/schedules?name=payouts", "Run now"))
    assert len((await yard.schedules.get("payouts")).runs) == 2


@pytest.mark.parametrize("page", ["/", "/queues", "/queues?name=mail"])
async def test_resume_does_not_end_a_pause_that_its_page_did_not_show(http, yard, page):
    await yard.pause("mail", reason="a deploy")
    resume = await button(http, page, "Resume")
    await yard.pause("mail", reason="the relay is down")
    assert "stays paused" in (await http.post(resume)).text
    assert "Resumed mail." in (await http.post(await button(http, page, "Resume"))).text


@pytest.mark.parametrize(("since", "status"), [("pause", "paused"), ("delete", "deleted")])
async def test_resume_does_not_restart_a_schedule_that_was_stopped_since(http, yard, start_worker, since, status):
    await start_worker(echo, schedules=[cron("payouts", "@yearly", echo.bind())])
    await yard.schedules.pause("payouts", duration=seconds(600))
    resume = await button(http, "/schedules", "Resume")
    await getattr(yard.schedules, since)("payouts")
    assert f"stays {status}" in (await http.post(resume)).text
    assert (await yard.schedules.get("payouts")).status == status
    assert "Resumed payouts." in (await http.post(await button(http, "/schedules", "Resume"))).text


async def test_a_pause_for_an_hour_does_not_shorten_one_that_its_page_did_not_show(http, yard):
    await yard.schedules.save(cron("payouts", "@yearly", echo.bind()))
    for_an_hour = await button(http, "/schedules?name=payouts", "Pause for 1 h")
    await yard.schedules.pause("payouts")
    assert "already paused" in (await http.post(for_an_hour)).text
    found = await yard.schedules.get("payouts")
    assert (found.status, found.paused_until) == ("paused", None)
