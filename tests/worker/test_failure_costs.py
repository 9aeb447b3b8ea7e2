"""Failures and acks share their work, and come out as they would one at a time."""

import json
import traceback
from collections import Counter

from jobyard.security.masking import mask
from jobyard.store import http_workers
from jobyard.store.connect.database import AsyncPool, Database
from jobyard.worker.tracebacks import format_error

RUNNING = """
    INSERT INTO jobyard.live_job (
        id, created_at, run_at, state, type, queue, args, attempt, worker_id, claim, claimed_at)
    SELECT gen_random_uuid(), now(), now(), 'active', 'pay', 'default', '{}', 1, 1, n, now()
    FROM generate_series(1, 90) n"""
SETTLE = """SELECT state FROM jobyard.settle_attempts(
    1, ARRAY(SELECT o FROM json_populate_recordset(NULL::jobyard.outcome, $1) o))"""


def failure(claim):
    message = f"No answer for order {claim + 100}."
    frames = f'Traceback (most recent call last):\n  File "/app/pay.py", line 3, in step{claim % 3}\n'
    error = {"type": "OSError", "message": message, "traceback": f"{frames}OSError: {message}\n"}
    return {"claim": claim, "outcome": "failed", "duration": 0.2, "error": error} | (
        {"delay": 60} if claim % 2 else {"reason": "exhausted"}
    )


async def test_a_batch_of_failures_writes_each_job_once_and_finds_each_cause_once(sql):
    await sql.execute(RUNNING)
    async with sql.transaction():
        await sql.execute("SET LOCAL track_functions = 'pl'")
        states = await sql.fetch(SETTLE, json.dumps([failure(claim) for claim in (*range(1, 92), 1)]))
        calls = "SELECT calls FROM pg_stat_xact_user_functions WHERE funcname LIKE $1 || '%'"
        assert await sql.fetchval(calls, "failure_cause") == 3
        assert await sql.fetchval(calls, "wake_for_job") == 1
        assert (
            await sql.fetchval("SELECT pg_stat_get_xact_tuples_updated(CAST($1::text AS regclass))", "jobyard.live_job")
            == 90
        )
    assert Counter(state for (state,) in states) == {"retryable": 45, "discarded": 45}
    own_cause = "SELECT bool_and(fingerprint = jobyard.fingerprint_of(type, attempts, reason)) FROM jobyard.live_job"
    assert await sql.fetchval(own_cause)
    counted = """SELECT count(*), sum(errors), sum(first_errors), sum(failed), sum(value::integer)
                 FROM jobyard.type_tally LEFT JOIN jsonb_each(causes) ON true WHERE errors + failed > 0"""
    assert tuple(await sql.fetchrow(counted)) == (4, 90, 90, 45, 90)
    compression = (
        "SELECT attcompression::text FROM pg_attribute WHERE attrelid = $1::text::regclass AND attname = 'attempts'"
    )
    has_lz4 = await sql.fetchval(
        "SELECT 'lz4' = ANY (enumvals) FROM pg_settings WHERE name = 'default_toast_compression'"
    )
    assert (await sql.fetchval(compression, "jobyard.live_job") == "l") == has_lz4


class SilentError(Exception):
    def __str__(self):
        raise RuntimeError


def raised(error, cause=..., context=None):
    try:
        try:
            raise context or KeyError("first")
        except Exception:
            if cause is ...:
                raise error  # noqa: B904
            raise error from cause
    except Exception as caught:
        return caught


def test_a_traceback_is_pythons_own_and_its_source_is_read_once(monkeypatch):
    noted, circular = OSError("noted"), raised(OSError("round"))
    noted.add_note("a note")
    circular.__context__.__context__ = circular
    for error in (
        *(
            raised(OSError("down"), cause)
            for cause in (..., None, ValueError(), raised(json.JSONDecodeError("x", "", 0)))
        ),
        *map(
            raised, (noted, SilentError(), ValueError("two\nlines"), ExceptionGroup("both", [OSError(), KeyError(1)]))
        ),
        raised(OSError(), context=SyntaxError("bad", ("f.py", 1, 2, "a b"))),
        circular,
    ):
        assert format_error(error) == "".join(traceback.format_exception(error))
    expected = "".join(traceback.format_exception(again := raised(OSError("down again"))))
    monkeypatch.delattr(traceback, "StackSummary")
    assert format_error(again) == expected


def test_remembered_frames_are_masked_wherever_they_stand():
    frames = 'Traceback (most recent call last):\n  File "a.py", line 1, in f\n    log_in(password="{}")\n'
    for before in ("", "token={0} failed\n"):
        text = f"{before}{frames}OSError: api_key={{0}}\n".replace("{}", "{0}")
        assert mask(text.format("s3cr3t-Value9")) == text.format(mask({"password": "x"})["password"])


async def test_one_statement_completes_the_acks_of_several_workers_and_waits_for_no_job(url, sql):
    await sql.execute(RUNNING)
    await sql.execute("UPDATE jobyard.live_job SET lease = 60, worker_id = claim")
    await sql.execute("UPDATE jobyard.live_job SET cancel_requested_at = now() WHERE claim = 3")
    pool = AsyncPool(Database.at(url), "api", 1)
    workers = [http_workers.HttpWorker(name, "host", "1", "caller") for name in ("a", "b")]
    for claim, worker in enumerate(workers, 1):
        await http_workers.look(pool, worker)
        await sql.execute("UPDATE jobyard.live_job SET worker_id = $1 WHERE claim = $2", worker.id, claim)
    ids = dict(await sql.fetch("SELECT claim, id FROM jobyard.live_job"))
    sent = [(1, None, None), (1, None, None), (2, workers[1].id, 1), (3, 3, 1), (4, 5, 1), (5, 5, 2), (6, 6, 1)]
    async with sql.transaction():
        await sql.execute("SELECT FROM jobyard.live_job WHERE claim = 6 FOR UPDATE")
        acks = [http_workers.Ack(ids[claim], *names, str(place)) for place, (claim, *names) in enumerate(sent)]
        rows = await http_workers.ack(pool, acks)
    pool.close()
    assert [place for place, row in enumerate(rows) if row] == [0, 2]
    kept = await sql.fetch("SELECT id, worker, result FROM jobyard.finished_job ORDER BY worker")
    assert list(map(tuple, kept)) == [(ids[1], "a", "0"), (ids[2], "b", "2")]
