"""After an erasure, a dump of the database holds nothing of what was planted."""

import asyncio
import json
import logging
import re
import subprocess
from uuid import uuid4

import pytest

from jobyard import Limit, Retry, Snooze, Unique, chain, job
from jobyard.operations.criteria import DeadCriteria, JobCriteria
from jobyard.operations.selection import Subject, count_bulk
from jobyard.processes.local_postgres import find_programs
from jobyard.store import actions, incidents
from tests.operations.scenes import bury, echo
from tests.operations.test_bulk import carry_out
from tests.support import eventually, reaches, seconds

# The name and the value share a word, and neither holds the other. So no table is cleared by the name alone.
MARK, NAME, VALUE = "planted", "planted (inc.)", "ann.planted@example.test"
KEY = f"hook:{VALUE}"

PLANTED_IN = {
    *("live_job", "finished_job", "job_log", "attempt_report", "doubtful_attempt", "deferred_enqueue", "checkpoint"),
    *("message", "unique_key", "group_wakeup", "workflow", "workflow_step", "step_event"),
    *("job_limit", "rate_use", "limit_wakeup", "pause", "breaker", "key_bookmark"),
    *("tally", "cause", "type_rollup", "incident", "silence", "audit", "bulk"),
}
HOLD_NO_VALUE_OF_A_JOB = {
    *("audit_jobs", "bulk_batch", "job_wakeup", "unfit_job", "schedule_run", "announcement"),  # ids, states and times
    *("rollup", "flow", "queue_total", "queue", "queue_bound", "deploy"),  # by queue, type and release
    *("worker", "worker_declaration", "schedule_declaration", "declared_secret", "stack_request"),  # about the code
    *("pending_append",),  # empty but for open transactions
    *("schedule",),  # a definition, which the docs tell the operator to delete
    *("login", "login_failure", "console_user", "console_session", "api_token", "destination", "duty"),
    *("history", "history_slot", "audit_retention", "schema_version", "function_set"),
}


def dump(url):
    """The rows of each table, with those of its partitions."""
    program = (find_programs() / "postgres").resolve().with_name("pg_dump")
    text = subprocess.check_output([program, "--data-only", "--load-via-partition-root", url], text=True)
    tables = {}
    for table, rows in re.findall(r"^COPY \w+\.(\w+) [^\n]*\n(.*?)^\\\.$", text, re.MULTILINE | re.DOTALL):
        tables[table] = tables.get(table, "") + rows
    return tables


@job("deliver", retry=Retry(max_attempts=1))
async def deliver(ctx, how: str = "complete", to: str = "nobody"):
    logging.getLogger("shop").warning("Writing to %s", to)
    ctx.progress(0.5, to)
    await ctx.save({"to": to})
    if how == "fail":
        raise ValueError(f"{to} is unknown")
    if how == "snooze":
        raise Snooze(seconds(600), reason=f"{to} is busy")
    return to


async def run_jobs(yard, sql, start_worker, own, other):
    """Jobs that a real worker has left in each state. Returns the one that waits."""

    def call(how="complete", **options):
        return deliver.bind(how, VALUE).options(meta={"to": VALUE}, **own, **options)

    worker = await start_worker(deliver)
    limit = Limit(KEY, rate=50, per=seconds(3600))
    done, dead, snoozed, flow = await yard.enqueue_many(
        [
            call(unique=Unique(VALUE, period=seconds(3600))),
            call("fail", group=VALUE, lock_on_failure=True),
            call("snooze", limit=limit),
            chain(call(), call(), call(queue="unserved"), name=f"for {VALUE}"),
        ]
    )
    for sent, state in ((done, "completed"), (dead, "discarded"), (snoozed, "scheduled"), (other, "scheduled")):
        await reaches(yard, sent, state)
    await reaches(yard, (await yard.get_workflow(flow.id)).steps[3].job_id, "available")
    await sql.execute("SELECT jobyard.fold_tally()")
    await yard.retry_group(VALUE, reason=f"{VALUE} wrote in")
    await reaches(yard, dead, "discarded")
    await eventually(lambda: sql.fetchval("SELECT count(DISTINCT job_id) = 6 FROM jobyard.job_log"))
    worker.stop()
    await worker.task
    await yard.enqueue(call(group=VALUE))
    return snoozed.id, flow.id


async def leave_traces(yard, sql, by, own, waiting, flow):
    """What operators leave, and rows that last only a moment while a worker runs."""
    await yard.send(waiting, "note", VALUE)
    await yard.limit_key(KEY, rate=5)
    await actions.pause(by.because(f"{VALUE} asked"), "key", KEY)
    if "tenant" in own:
        await actions.pause(by, "tenant", NAME)
        await actions.set_limit(by, "tenant", Limit(NAME, concurrency=3))
    await yard.pause("default", reason=f"Until {NAME} is gone")
    await bury(yard, sql, [echo.bind(VALUE).options(**own)], f"'no {VALUE}'")
    await carry_out(
        by, await count_bulk(by.pool, "delete", DeadCriteria(JobCriteria(type="echo", search=VALUE, **of(own))))
    )
    await count_bulk(by.pool, "cancel", JobCriteria(search=VALUE))
    await count_bulk(by.pool, "erase", Subject.of(own.get("tenant"), of(own).get("tag")))

    text = json.dumps(VALUE)
    follow_up = {"id": str(uuid4()), "type": "deliver", "queue": "default", "args": [VALUE], "parent_id": str(waiting)}
    for statement, *values in (
        ("attempt_report SELECT $1, $2, $2", waiting, text),
        ("doubtful_attempt (job_id, claim, worker_id, noted_at, kept) SELECT $1, 1, 1, now(), $2", waiting, text),
        ("deferred_enqueue (jobs) SELECT $1", json.dumps([follow_up | own])),
        ("step_event (workflow_id, step, state, result) SELECT $1, 2, 'completed', $2", flow, text),
        (
            "tally (at, queue, type, error, snoozed_key) SELECT now(), 'default', 'deliver', $1, $2",
            *(f"ValueError: {VALUE} is unknown", KEY),
        ),
        ("limit_wakeup SELECT $1, now()", KEY),
        ("key_bookmark VALUES ($1, DEFAULT, now(), '', false, -101, now(), 0)", KEY),
        (
            "breaker (key, failures, break_after, failed_at, last_error, job_id) SELECT $1, 1, 5, now(), $2, $3",
            *(KEY, VALUE, waiting),
        ),
        (
            "checkpoint (job_id, number, started_at, name, kind, state, value)"
            " SELECT $1, 1, now(), $2, 'run', 'completed', $3",
            *(waiting, VALUE, text),
        ),
    ):
        await sql.execute(f"INSERT INTO jobyard.{statement}", *values)
    for cause, kind, subject, words in (
        ("type_failing", "deliver", None, f"The new error is “ValueError: {VALUE} is unknown”."),
        ("type_snoozing", "deliver", None, f"deliver keeps snoozing for key {KEY}"),
        ("key_limit", None, KEY, f"{KEY} holds back 9 jobs"),
        ("key_limit", None, None, f" waiting. The key {KEY} is limited to 5 a second, and holds back "),
        ("slow", None, None, f"Tenant {NAME} waits"),
        ("slow", None, None, "Another tenant waits"),
    ):
        incident = await sql.fetchval(
            """INSERT INTO jobyard.incident (key, cause, type, subject, level, said, began_at, opened_at)
               VALUES (md5($4), $1, $2, $3, 'warning', $4::jsonb, now(), now()) RETURNING id""",
            *(cause, kind, subject, json.dumps([{"level": "warning", "title": words, "parts": [{"words": words}]}])),
        )
        await incidents.silence(by, incident, seconds(60))


def of(own):
    return {"tenant": NAME} if "tenant" in own else {"tag": NAME}


@pytest.mark.parametrize("own", [{"tenant": NAME}, {"tags": ["eu", NAME]}], ids=["tenant", "tag"])
async def test_a_dump_holds_none_of_a_planted_value(url, yard, sql, by, start_worker, own):
    other = await yard.enqueue(deliver.bind("snooze", "bob@example.test").options(tenant="other", tags=["eu"]))
    await leave_traces(yard, sql, by, own, *await run_jobs(yard, sql, start_worker, own, other))

    before = await asyncio.to_thread(dump, url)
    assert before.keys() == PLANTED_IN | HOLD_NO_VALUE_OF_A_JOB, (
        "Plant a value in the new table, and have erasure take it."
    )
    assert {table for table, rows in before.items() if MARK in rows} == PLANTED_IN
    assert await yard.erase(**of(own), reason=f"{NAME} has left") == 8

    after = await asyncio.to_thread(dump, url)
    assert [(table, row) for table, rows in after.items() for row in rows.split("\n") if MARK in row] == []
    assert [job.id for job in (await yard.list_jobs()).items] == [other.id]
    assert all("bob@example.test" in after[table] for table in ("live_job", "job_log", "type_rollup"))
    assert "Another tenant waits" in after["incident"]
    assert "[erased] has left" in after["audit"]
