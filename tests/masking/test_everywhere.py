"""No secret reaches a page, a reply, a command's output, a search, a log or a stored error."""

import json
from contextlib import nullcontext

import pytest
from pydantic import SecretBytes, SecretStr

from jobyard import chain, cron, parallel
from jobyard.operations.criteria import JobCriteria
from jobyard.operations.jobs import list_jobs
from jobyard.telemetry import JobFilter, JsonFormatter
from tests.cli.test_operator_commands import run
from tests.operations.conftest import pool
from tests.operations.scenes import echo
from tests.support import eventually, reaches, secretive
from tests.support.secretive import Door, Grant, open_door, sign
from tests.web.serving import http, server

__all__ = ["http", "pool", "run", "server"]


@pytest.fixture
def shown(http, run, pool):
    """`await shown(*ids)` is all that people can see of these jobs."""

    async def everything(*ids):
        paths = ["/jobs", "/dead-letters", "/ojs/v1/admin/jobs"]
        paths += (form.format(each) for each in ids for form in ("/jobs/{}", "/ojs/v1/jobs/{}/progress"))
        replies = [(await http.get(path)).raise_for_status().text for path in paths]
        assert (await list_jobs(pool, JobCriteria(search="HUSH"))).items == []
        return "".join([*replies, *[await run("jobs", "show", each) for each in ids]])

    return everything


async def test_declared_arguments_are_masked_before_any_worker_and_from_any_producer(
    yard, sql, http, run, shown, start_worker, caplog
):
    call = open_door.bind("HUSH-word", "A-41235", Door("front", "HUSH-field"))
    grants = [Grant(owner="ann", value="HUSH-model")]
    sent = await yard.enqueue_many([call, sign.bind(SecretStr("HUSH-str"), SecretBytes(b"HUSH-\xff"), grants)])
    await yard.schedules.save(cron("yearly", "@yearly", call))
    await yard.schedules.pause("yearly")
    before = await shown(*(each.id for each in sent))
    before += await run("schedules", "show", "yearly") + (await http.get("/ojs/v1/cron")).text
    assert [text in before for text in ("HUSH", "A-41235", "front", "ann")] == [False, True, True, True]

    ids = [each.id for each in sent]
    ids.append(await sql.fetchval("""SELECT jobyard.enqueue('open', '{"word": "HUSH-sql", "order": "B-2"}')"""))
    for args in (["HUSH-position", "C-3"], [{"word": "HUSH-name", "order": "D-4"}]):
        job = {"type": "open", "args": args, "options": {"retry": {"max_attempts": 1}}}
        ids.append((await http.post("/ojs/v1/jobs", json=job)).json()["id"])
    caplog.handler.addFilter(mask := JobFilter())
    await start_worker(open_door, sign)
    errors = [(await reaches(yard, each, "discarded")).errors[0].message for each in ids]
    caplog.handler.removeFilter(mask)
    others = [f"tried {order} ••• None •••" for order in ("B-2", "C-3", "D-4")]
    assert errors == ["tried A-41235 ••• ••• •••", "tried ••• b'•••' •••", *others]
    after = await shown(*ids) + (await http.get("/ojs/v1/events")).text
    assert [text in after for text in ("HUSH", "B-2", "C-3", "D-4")] == [False, True, True, True]
    logged = [JsonFormatter().format(each) for each in caplog.records if each.name == "shop"]
    assert (len(logged), "It tried B-2 •••" in caplog.text) == (4, True)
    assert "HUSH" not in caplog.text + "".join(logged)


async def test_a_step_cannot_show_the_secrets_of_the_results_that_it_was_given(yard, http, shown, start_worker):
    parents = secretive.issue, secretive.issue_untyped, secretive.log_in
    children = secretive.use, secretive.use_in_child, secretive.repeat
    flow = await yard.enqueue(chain(*(parallel(each.bind() for each in row) for row in (parents, children))))
    ids = [step.job_id for step in (await yard.get_workflow(flow.id)).steps if step.job_id]
    await start_worker(*parents, *children)
    states = ["completed"] * 3 + ["discarded"] * 2 + ["completed"]
    *_, used, in_child, repeated = [await reaches(yard, each, state) for each, state in zip(ids, states, strict=True)]
    assert (used.errors[0].message, in_child.errors[0].message) == ("tried" + " •••" * 5, "tried" + " •••" * 4)
    assert repeated.result == "HUSH-annotated HUSH-marked HUSH-pydantic HUSH-guessed"

    # Over HTTP, an operator is a producer and gets whole results, unless they hold a declared secret.
    seen = await shown(*ids)
    assert [text in seen for text in ("HUSH-annotated", "HUSH-marked", "HUSH-pydantic", "HUSH-saved")] == [False] * 4
    assert "front" in seen
    again = await reaches(yard, await yard.enqueue(secretive.issue_untyped.bind()), "completed")
    ids.append(again.id)
    assert again.result["grant"] == {"owner": "ann", "value": "HUSH-pydantic"}
    assert "HUSH" not in "".join([(await http.get(f"/jobs/{each}")).text for each in ids])


async def test_a_secret_stays_masked_however_results_pass_it_on(yard, http, start_worker, caplog):
    first = parallel(secretive.greet.bind(SecretStr("HUSH-word"), "HUSH-token"), secretive.issue.bind())
    onward = chain(secretive.forward.bind(), parallel(chain(secretive.forward.bind())))
    flow = await yard.enqueue(chain(first, onward, secretive.complain.bind()))
    ids = [step.job_id for step in (await yard.get_workflow(flow.id)).steps if step.job_id]
    await start_worker(secretive.greet, secretive.issue, secretive.forward, secretive.complain)
    [error] = (await reaches(yard, ids[-1], "discarded")).errors
    assert error.message == "tried [{'given': [{'given': ['in with ••• and •••', {'word': '•••'}]}]}]"
    assert "HUSH" not in "".join([(await http.get(f"/jobs/{each}")).raise_for_status().text for each in ids])
    assert "HUSH" not in "".join(each.getMessage() for each in caplog.records if each.name == "jobyard")


async def test_an_http_workers_error_cannot_show_its_parents_secret(yard, http, start_worker):
    await yard.enqueue(chain(secretive.issue.bind(), echo.bind().options(queue="remote")))
    await start_worker(secretive.issue)

    async def fetched():
        return (await http.post("/ojs/v1/workers/fetch", json={"queues": ["remote"]})).json()["jobs"]

    [job] = await eventually(fetched)
    assert job["parent_results"] == [{"word": "HUSH-annotated"}]
    told = await http.put(f"/ojs/v1/jobs/{job['id']}/progress", json={"data": {"x": "HUSH-annotated"}})
    assert told.json()["data"] == {"x": "•••"}
    await http.post("/ojs/v1/workers/nack", json={"job_id": job["id"], "error": {"message": "no HUSH-annotated"}})
    assert (await yard.get(job["id"])).errors[0].message == "no •••"


async def test_a_secret_result_of_the_handlers_own_transaction_is_masked(yard, connect, run, start_worker):
    own = await connect()
    await start_worker(secretive.issue_in_transaction, deps=lambda ctx: nullcontext(own))
    done = await reaches(yard, await yard.enqueue(secretive.issue_in_transaction.bind()), "completed")
    assert (done.result, (await run("jobs", "show", done.id, "--json"))["result"]) == ("HUSH-committed", "•••")


async def test_an_error_that_was_stored_with_a_secret_is_masked_when_it_is_read(yard, sql, shown):
    sent = await yard.enqueue(echo.bind({"headers": [["Authorization", "Bearer HUSH-old"]]}))
    times = dict.fromkeys(("started_at", "finished_at"), "2020-01-01T00:00:00Z")
    error = {"type": "KeyError", "message": "refused HUSH-old", "traceback": "KeyError: refused HUSH-old"}
    attempts = [{"attempt": 1, "outcome": "failed", "error": error, **times}]
    await sql.execute("UPDATE jobyard.live_job SET attempt = 1, attempts = $1", json.dumps(attempts))
    seen = await shown(sent.id)
    assert ("HUSH" in seen, "refused •••" in seen) == (False, True)


async def test_a_password_in_a_reason_is_never_stored_and_one_that_was_is_not_shown(run, sql):
    await run("queues", "pause", "mail", "--reason", reason := "SMTP password is HUSH-1, see INC-4711")
    stored = await sql.fetchrow("SELECT a.reason, p.reason FROM jobyard.audit a, jobyard.pause p WHERE name = 'mail'")
    assert list(stored) == ["SMTP password is •••, see INC-4711"] * 2

    await sql.execute("UPDATE jobyard.audit SET reason = $1", reason)
    await sql.execute("UPDATE jobyard.pause SET reason = $1", reason)
    seen = json.dumps([await run("audit", "--json"), await run("queues", "list", "--json")])
    assert (seen.count("INC-4711"), "HUSH" in seen) == (2, False)


async def test_a_reason_cannot_quote_the_secrets_of_what_it_acts_on(yard, run, sql):
    call, reason = open_door.bind("HUSH-word", "A-1"), "sent HUSH-word by mistake"
    alone, keyed = await yard.enqueue_many([call, call.options(unique=True)])
    flow = await yard.enqueue(chain(call, call.options()))
    await yard.enqueue_many([call.options(group="g")] * 2)
    await yard.schedules.save(cron("yearly", "@yearly", call), reason=reason)
    await yard.cancel(alone.id, reason=reason)
    await yard.retry(alone.id, reason=reason)
    assert await yard.cancel_by_key(call.options(unique=True), reason=reason) == [keyed.id]
    await yard.schedules.pause("yearly", reason=reason)
    for command in (("workflows", "cancel", flow.id), ("groups", "cancel-backlog", "g")):
        await run(*command, "--yes", "--reason", reason)
    await run("jobs", "cancel", "--type", "open", "--yes", "--reason", reason)
    stored = await sql.fetch("SELECT reason FROM jobyard.audit UNION ALL SELECT pause_reason FROM jobyard.schedule")
    assert [text for (text,) in stored if text] == ["sent ••• by mistake"] * 9
