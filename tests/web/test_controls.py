"""Forms for pauses, limits, rules and workers undo nothing that their page did not show."""

from pathlib import Path

import jobyard_web.console
from jobyard import cron, every
from jobyard.store import actions
from tests.cli.test_operator_commands import run
from tests.operations.scenes import echo
from tests.support import seconds
from tests.web.test_pages import addresses
from tests.web.test_stale import button

__all__ = ["run"]


async def form(http, address):
    """Where it posts to, as a function of its fields."""
    action = min(addresses((await http.get(address)).text, "action"), key=len)

    async def send(**fields):
        return (await http.post(action, data={"asked_at": address, **fields})).text

    return send


def test_no_form_posts_without_a_field_for_the_reason():
    for template in Path(jobyard_web.console.__file__).parent.glob("templates/**/*.html"):
        text = template.read_text(encoding="utf-8")
        forms = text.count('method="post"') - text.count("for-anybody")
        fields = sum(map(text.count, ('name="reason"', "controls/reason.html", "controls/length.html")))
        assert forms <= fields, template


async def test_a_pause_leaves_a_newer_one_alone_and_reports_the_end_that_it_has(http, yard, sql):
    await yard.schedules.save(cron("payouts", "@yearly", echo.bind()))
    for address, pause, name in (
        ("/queues/pause?queue=mail", yard.pause, "mail"),
        ("/schedules/pause?name=payouts", yard.schedules.pause, "payouts"),
    ):
        send = await form(http, address)
        await pause(name, reason="the relay is down")
        page = await send(duration="5m", reason="a deploy")
        for words in ("since you looked", "the relay is down", 'value="5m"', 'value="a deploy"'):
            assert words in page, address
    assert await sql.fetchval("SELECT count(*) FROM jobyard.audit WHERE via = 'console'") == 0
    assert "the relay is down" in (await http.get("/schedules")).text

    page = await (await form(http, "/queues/pause?queue=mail"))(duration="5m", reason="a deploy")
    assert "Paused mail until somebody resumes it." in page
    assert "Paused payouts for 2 d." in await (await form(http, "/schedules/pause?name=payouts"))(duration="2 Days")
    found = await yard.schedules.get("payouts")
    assert (found.paused_by, found.pause_reason) == (yard._by().name, "the relay is down")


async def test_a_limit_that_changed_since_is_neither_replaced_nor_removed(http, yard, sql, run):
    address = "/queues/limits?scope=queue&name=mial"
    await yard.enqueue(echo.bind())
    for since in ({"concurrency": 1}, {"rate": 3, "per": seconds(0.1)}, {}):
        send = await form(http, address)
        await yard.limit_queue("mial", **since)
        assert "since you looked" in await send(concurrency="9")
    await yard.limit_queue("mial", concurrency=1)
    remove = await button(http, "/queues/limits", "Remove")
    assert "Limited queue mial. No job or worker is using" in await (await form(http, address))(concurrency="2")
    assert "since you looked" in (await http.post(remove)).text
    assert await sql.fetchval("SELECT concurrency FROM jobyard.job_limit") == 2
    assert "Removed the limit" in (await http.post(await button(http, "/queues/limits", "Remove"))).text

    assert "Did you mean mail?" in await run("limits", "set", "queue", "mial", "--rate", 1)
    assert "No job or worker" not in await run("limits", "set", "queue", "mail", "--rate", 1)
    assert 'value="two words"' in (await http.get("/queues/limits?scope=queue&name=two+words")).text


async def test_resume_leaves_a_worker_that_was_quieted_anew(http, yard, sql, start_worker):
    await start_worker(echo)
    worker_id = await sql.fetchval("SELECT id FROM jobyard.worker")
    await actions.quiet_worker(yard._by(), worker_id, True)
    resume = await button(http, "/workers", "Resume")
    for quiet in (False, True):
        await actions.quiet_worker(yard._by(), worker_id, quiet)
    assert "stays quiet" in (await http.post(resume)).text
    assert "takes jobs again" in (await http.post(await button(http, "/workers", "Resume"))).text


async def test_a_rescheduled_schedule_goes_back_to_the_rule_in_its_code(http, yard, start_worker, run):
    await start_worker(echo, schedules=[cron("payouts", "0 3 29 2 *", echo.bind(), tz="Europe/Oslo")])
    in_code = await yard.schedules.get("payouts")
    page = "/schedules?name=payouts"

    async def in_console():
        await http.post(await button(http, page, "Use the code&#39;s rule"))

    for revert in (in_console, lambda: run("schedules", "revert", "payouts"), lambda: yard.schedules.revert("payouts")):
        changed = await yard.schedules.reschedule("payouts", "every 400d", tz="UTC")
        assert changed.code_rule == f"{in_code.words} (Europe/Oslo)"
        await revert()
        found = await yard.schedules.get("payouts")
        assert (found.rescheduled, found.tz, found.next_times) == (False, "Europe/Oslo", in_code.next_times)
    assert "already" in await run("schedules", "revert", "payouts")
    await yard.schedules.save(every("saved", seconds(86400), echo.bind()))
    assert "does not come from" in await run("schedules", "revert", "saved", exits=1)

    await yard.schedules.reschedule("payouts", "every 400d")
    stale = [
        await button(http, page, "Use the code&#39;s rule"),
        await button(http, "/schedules/reschedule?name=payouts&rule=@monthly", "Use the rule shown"),
        *addresses((await http.get("/schedules/delete?name=payouts")).text, "action"),
    ]
    await yard.schedules.reschedule("payouts", "every 500d")
    for address in stale:
        assert "another rule since you looked" in (await http.post(address)).text
    assert (await yard.schedules.get("payouts")).rule == "every 500 d"


async def test_a_question_that_is_fetched_never_acts(http, yard):
    await yard.schedules.save(cron("payouts", "@yearly", echo.bind()))
    assert "Delete schedule payouts?" in (await http.get("/schedules/delete?name=payouts&confirmed=yes")).text
    assert (await yard.schedules.get("payouts")).status == "active"


async def test_another_reason_keeps_a_pauses_end_or_says_that_it_does_not(http, yard, run, sql):
    await sql.execute("CREATE OR REPLACE FUNCTION jobyard.clock() RETURNS timestamptz RETURN timestamptz '2040-06-01Z'")
    await yard.schedules.save(cron("yearly", "@yearly", echo.bind()))
    for kind, pause, name in (("queue", yard.pause, "queue=mail"), ("schedule", yard.schedules.pause, "name=yearly")):
        address, name = f"/{kind}s/pause?{name}", name.partition("=")[2]
        await pause(name, duration=seconds(7200))
        stored = "reason FROM jobyard.pause" if kind == "queue" else "pause_reason FROM jobyard.schedule"
        read = f"SELECT paused_until, {stored} WHERE name = '{name}'"
        until, _ = await sql.fetchrow(read)
        assert 'name="duration" value="unchanged"' in (await http.get(address)).text
        await (await form(http, address))(duration="unchanged", reason="a note")
        assert tuple(await sql.fetchrow(read)) == (until, "a note")
        assert "Its end is removed" in await run(f"{kind}s", "pause", name, "--reason", "for good")
        assert 'name="duration" value=""' in (await http.get(address)).text
