import re
from html import unescape

from jobyard import Client
from jobyard.security.masking import MASK
from jobyard_web.demo import endpoint, ledger
from tests.demo.local import column
from tests.support import eventually, reaches

DEAD = "SELECT id FROM jobyard.jobs WHERE dead_letter"
DAY_CLOSED = "name = 'Close the day' AND state = 'completed'"
HUNG = "SELECT id FROM jobyard.jobs WHERE type = 'prices.fetch' AND meta IS NOT NULL"
CHECKOUTS = "SELECT id FROM jobyard.jobs WHERE type = 'order.checkout'"
PER_ROUND = 13


async def page_with(running, path, words):
    page = await running.get(path)
    return page if words in page else None


async def a_round_of_dead_letters(url, besides=()):
    await eventually(lambda: len(set(column(url, DEAD)) - set(besides)) == PER_ROUND, 60)
    return column(url, DEAD)


async def test_the_demo_has_failures_to_investigate_and_retrying_mends_each(local, url, sql):
    running = await local("demo", url=url, DATABASE_URL=url).ready()
    own = running.demo_url
    async with Client(own) as yard:
        dead = [await yard.get(job_id) for job_id in await a_round_of_dead_letters(own)]
        kinds = {letter.errors[-1].type.rpartition(".")[2]: letter for letter in dead}
        assert kinds.keys() == {"DeliveryFailed", "Discard", "MissingRate", "EOFError", "TimeoutError", "TillMismatch"}
        assert all("jobyard_web/demo/" in letter.errors[-1].traceback for letter in dead)
        assert column(own, "SELECT id FROM jobyard.jobs WHERE state = 'retryable'")

        page = await running.get(f"/jobs/{kinds['DeliveryFailed'].id}")
        assert MASK in page
        assert endpoint.SECRET not in page

        [order, *_] = column(own, f"{CHECKOUTS} AND (args ->> 'parcels') = '5'")
        await eventually(lambda: page_with(running, "/jobs?message=approval", str(order)))
        await yard.send(order, "approval")

        culprit = kinds["MissingRate"]
        backlog = column(own, f"SELECT id FROM jobyard.jobs WHERE group_key = '{culprit.group}' AND state = 'pending'")
        assert len(backlog) >= 6
        assert await yard.retry_group(culprit.group) == culprit.id
        for letter in dead:
            if letter is not culprit:
                await yard.retry(letter.id, despite_callback=True)
        for job_id in [*(letter.id for letter in dead), *backlog]:
            await reaches(yard, job_id, "completed")
        await eventually(lambda: column(own, f"SELECT 1 FROM jobyard.workflow WHERE {DAY_CLOSED}"))

        [hung] = column(own, HUNG)
        await eventually(lambda: column(own, "SELECT 1 FROM jobyard.worker WHERE troubles::text LIKE '%prices.py%'"))
        overview = await eventually(lambda: page_with(running, "/", "A job of prices.fetch has hung"))
        assert not re.findall(r'id="verdict-(?:arrivals_\w+|type_failing|type_snoozing)', overview)
        assert "await answer.wait()" in await running.get(f"/jobs/{hung}/stack")
        page = await running.get(f"/jobs/{hung}")
        assert all(words in page for words in ("This job has run for", "Asking Harbour Spices"))
        await yard.cancel(hung)
        await reaches(yard, hung, "cancelled")
        await yard.retry(hung)
        await reaches(yard, hung, "completed")

        assert (await reaches(yard, order, "completed")).result == "shipped"
        await eventually(lambda: column(own, f"{CHECKOUTS} AND result::text = '\"refunded\"'"))

    story = column(own, "SELECT type FROM jobyard.jobs WHERE 'order:4711' = ANY (tags) ORDER BY 1")
    assert story == ["ledger.post", "order.fulfil", "webhook.deliver", "webhook.deliver"]
    assert column(own, "SELECT release FROM jobyard.deploy ORDER BY at") == ["v1.7.0", "v1.8.0", "v1.8.1", "v1.9.0"]
    incident = await running.get("/incidents/2")
    assert "was warning" in incident
    link = unescape(re.search(r'href="(/jobs\?[^"]*)"', incident)[1])
    past_job = re.search(r'href="(/jobs/[0-9a-f-]{36})"', await running.get(link))[1]
    for path in ("/incidents/2", past_job, "/types?name=webhook.deliver&period=24h"):
        page = await running.get(path)
        assert all(words in page for words in ("Sample data", "v1.8.0", "KeyError")), path

    metrics = await running.get("/metrics")
    assert re.search(r'jobyard_jobs_completed_total\{queue="ledger",type="ledger.post"\} [1-9]', metrics)
    assert column(own, "SELECT retention::text FROM jobyard.history") == ["01:00:00"]
    assert len(running.process.output.splitlines()) < 9
    assert await sql.fetchval("SELECT (SELECT count(*) FROM jobyard.jobs) + (SELECT count(*) FROM jobyard.worker)") == 0


async def test_workers_on_any_database_keep_one_round_of_incidents(spawn, url, yard, sql, advance_clock):
    retention = await sql.fetchval("SELECT retention FROM jobyard.history")
    for _ in range(2):
        spawn("worker", "jobyard_web.demo:worker", "--database-url", url, "--metrics-port=0")
    first = await a_round_of_dead_letters(url)

    await advance_clock(minutes=16)
    for job_id in first:
        await reaches(yard, job_id, "completed")
    assert len(await a_round_of_dead_letters(url, besides=first)) == PER_ROUND

    await eventually(lambda: sql.fetchval("SELECT max(line) >= 7 FROM jobyard.demo_posting"))
    balances = await sql.fetch(
        "SELECT balance, sum(euros) OVER (PARTITION BY account ORDER BY line) AS total FROM jobyard.demo_posting"
    )
    assert all(row["balance"] == row["total"] for row in balances)

    assert await sql.fetchval("SELECT count(*) FROM jobyard.deploy") == 1
    assert await sql.fetchval("SELECT min(at) > now() - interval '10 minutes' FROM jobyard.stats")
    assert not column(url, HUNG)

    trimmed = await reaches(yard, await yard.enqueue(ledger.trim.bind(keep=1)), "completed")
    assert trimmed.result["removed"] >= 6
    assert await sql.fetchval("SELECT retention FROM jobyard.history") == retention
