"""`jobyard.enqueue` in SQL takes, refuses and stores what Python does."""

import json
from datetime import UTC, datetime, timedelta
from uuid import UUID

import asyncpg
import pytest
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter

from jobyard import InvalidInput, Limit, Retry, Unique, job, migrate
from jobyard.store.schema.function_set import resolve_names
from jobyard.telemetry import tracing
from tests.support import reaches, seconds

MIB = 1024 * 1024
FUTURE = datetime(2999, 1, 1, tzinfo=UTC)
CENTURY = timedelta(days=36500)


def anything(ctx, **args):
    return args


def nested(levels):
    return [nested(levels - 1)] if levels else 0


def around(make, *values):
    return [make(value) for value in values]


def of_size(size):
    args = {"a": [None, 0] * 1000, "b": {"null": None}, "c": "\null , å"}
    return args | {"c": args["c"] + " " * (size - len(json.dumps(args, separators=",:", ensure_ascii=False).encode()))}


# Each is given to both, under SQL's names. They stand on either side of every limit.
CASES = [
    *around(lambda v: {"type": v}, "A:b-c_1.d", "x" * 255, "x" * 256, "", ".a", "a b", "a\n", "é", None),
    *around(lambda v: {"queue": v}, "_a.b-1", "q" * 128, "q" * 129, "", "Mail", "-a", "a\n"),
    *around(lambda v: {"args": v}, {"a": nested(64)}, {"a": nested(65)}, of_size(MIB), of_size(MIB + 1), [1], 7),
    *around(lambda v: {"meta": v}, {}, {"a": nested(63)}, {"a": nested(64)}, of_size(MIB), of_size(MIB + 1), [1]),
    *around(lambda v: {"priority": v}, -101, -100, 100, 101, 40_000),
    *around(lambda v: {"delay": v}, seconds(-1), seconds(0), seconds(1.5), CENTURY, CENTURY + seconds(1)),
    *around(lambda v: {"timeout": v}, seconds(0), seconds(0.001), CENTURY + seconds(1)),
    *around(lambda v: {"run_at": FUTURE.replace(year=v)}, 1899, 1900, 9998, 9999),
    *around(lambda v: {"expires_at": FUTURE.replace(year=v)}, 1899, 9998, 9999),
    *around(lambda v: {"run_at": FUTURE, "expires_at": FUTURE + seconds(v)}, 0, 1),
    {"delay": seconds(1), "run_at": FUTURE},
    *around(lambda v: {"restart_after_crash": v}, True, False),
    *around(lambda v: {"group_key": v, "lock_on_failure": True}, None, "", "å" * 512, "å" * 512 + "x"),
    *around(lambda v: {"tenant": v}, " Acme Ltd\n", "", " ", "å" * 512, "å" * 512 + "x"),
    *around(lambda v: {"flags": v}, [], ["b", "a", "B", "a"], [""], [None], ["x" * 1025]),
    *around(lambda v: {"flags": [str(n) for n in range(v)] * 2}, 100, 101),
    *around(lambda v: {"limit_key": v}, "api", "", "x" * 1025),
    *around(lambda v: {"limit_key": "api", "limit_concurrency": v}, 0, 1, 10**9, 10**9 + 1),
    *around(lambda v: {"limit_key": "api", "limit_rate": 5, "limit_per": seconds(v)}, 0, 60),
    {"limit_rate": 5},
    *around(lambda v: {"retry": {"max_attempts": v}}, None, 0, 1, 10**9, 10**9 + 1, 1.5, 2.0, "3", True),
    *around(lambda v: {"retry": {"backoff": v}}, "linear", "cubic", [], [0, 1.5], [-1], [None], [1] * 1001, 5),
    *around(lambda v: {"retry": {"factor": v}}, 0.5, 1, 1000, 1001, "2"),
    *around(lambda v: {"retry": {"initial": v, "max_delay": v}}, -1, 0, 0.25, 36500 * 86400, 1e10, "soon", []),
    *around(lambda v: {"retry": {"on": v, "never_on": ["a.B"]}}, ["ValueError"], [], "ValueError", [1]),
    *around(lambda v: {"retry": v}, {}, {"jitter": False}, {"jitter": 1}, {"attempts": 3}, [1]),
    *around(lambda v: {"is_unique": True, "args": v}, {}, {"bb": {"y": 1, "x": [None, "å\n", 1.0, 1e30]}, "a": 0.5}),
    *around(lambda v: {"unique_key": v}, "k", "", "x" * 1025),
    *around(lambda v: {"on_conflict": v}, "reject", "replace", "replace_keep_time", "append", "merge"),
    *around(lambda v: {"unique_args": v, "args": {"a": 1, "b": 2}}, [], ["a"], ["b", "c"], [""]),
    *around(lambda v: {"unique_meta": v, "unique_queue": True, "meta": {"a": 1, "b": 2}}, [], ["a", "c"]),
    *around(lambda v: {"unique_key": "k", **v}, {"unique_args": []}, {"unique_queue": True}, {"unique_meta": ["a"]}),
    *around(lambda v: {"unique_period": seconds(v)}, 0, 60),
    *around(lambda v: {"unique_states": v}, [], ["completed"], ["done"], [None]),
    *around(lambda v: {"on_conflict": "append", "args": v}, {"a": [1], "b": 2}, {"a": [1], "b": [2]}),
    *around(lambda v: {"on_conflict": "append", "unique_items": v, "args": {"a": [1], "b": [2], "c": 3}}, "b", "c"),
    {"unique_items": "a", "args": {"a": [1]}},
]


def in_python(case):
    options = dict(case)

    def take(prefix):
        return {name.removeprefix(prefix): options.pop(name) for name in list(options) if name.startswith(prefix)}

    call = job(options.pop("type", "t"))(anything).bind(**options.pop("args", {}))
    policy = take("unique_") | {f"on_{name}": value for name, value in take("on_").items()}
    if options.pop("is_unique", False) or policy:
        options["unique"] = Unique(**policy)
    if limit := take("limit_"):
        options["limit"] = Limit(**limit)
    if "group_key" in options:
        options["group"] = options.pop("group_key")
    if isinstance(retry := options.get("retry"), dict):
        Retry(**dict.fromkeys(retry))  # from_json would ignore a field that it does not know.
        options["retry"] = Retry.from_json(retry)
    return call.options(**options)


def in_sql(sql, case):
    given = {"type": "t"} | case
    named = ", ".join(f"{name} => ${n}" for n, name in enumerate(given, 1))
    values = [json.dumps(value) if name in ("args", "meta", "retry") else value for name, value in given.items()]
    return sql.fetchval(f"SELECT jobyard.enqueue({named})", *values)


async def test_sql_and_python_refuse_the_same_and_store_the_same(yard, sql):
    # Both sides end at enqueue_jobs, so what reaches it is all that there is to compare.
    await sql.execute("""
        CREATE TABLE seen (job jsonb);
        CREATE OR REPLACE FUNCTION jobyard.elapsed() RETURNS interval RETURN interval '0';
        CREATE OR REPLACE FUNCTION jobyard.enqueue_jobs(
            batch json, workflows json DEFAULT NULL, users_transaction boolean DEFAULT false)
        RETURNS TABLE (place integer, id uuid, outcome text) LANGUAGE plpgsql AS $$ BEGIN
            INSERT INTO public.seen SELECT to_jsonb(j) - 'id' - 'unique_by' || jsonb_build_object(
                'key', jobyard.key_of(j.unique_key, j.unique_by, j.tenant), 'delay', coalesce(j.delay, 0))
            FROM json_populate_recordset(NULL::jobyard.new_job, batch) j;
        END $$""")

    async def outcome(send, case, refusal):
        try:
            await send(case)
        except refusal:
            return "refused"
        return json.loads(await sql.fetchval("DELETE FROM seen RETURNING job"))

    refusals = 0
    for case in CASES:
        # Some wrong shapes cannot even be written in Python.
        python = await outcome(lambda c: yard.enqueue(in_python(c), conn=sql), case, (InvalidInput, TypeError))
        own = await outcome(lambda c: in_sql(sql, c), case, asyncpg.InvalidParameterValueError)
        assert own == python, str(case)[:200]
        refusals += own == "refused"
    assert 50 < refusals < len(CASES) - 50


async def test_a_unique_job_from_sql_meets_pythons(yard, sql):
    @job("charge", unique=True)
    def charge(ctx, account: int, amount: float, note: str = ""): ...

    sent = await yard.enqueue(charge.bind(7, 5, ""))
    again = "SELECT jobyard.enqueue('charge', jsonb_build_object('amount', $1::numeric(9, 2), 'account', 7), {})"
    assert await sql.fetchval(again.format("is_unique => true"), 5) == sent.id
    other = await sql.fetchval(again.format("is_unique => true"), 50)
    assert (await yard.enqueue(charge.bind(7, 50))).id == other != sent.id
    with pytest.raises(asyncpg.UniqueViolationError, match=str(sent.id)):
        await sql.fetchval(again.format("on_conflict => 'reject'"), 5)


async def test_lists_from_both_sides_are_appended(yard, sql):
    await in_sql(sql, {"args": {"ids": [1, 2]}, "on_conflict": "append"})
    sent = await yard.enqueue(in_python({"args": {"ids": []}, "on_conflict": "append"}))
    await in_sql(sql, {"args": {"ids": [3]}, "on_conflict": "append"})
    assert (await yard.get(sent.id)).args == {"ids": [1, 2, 3]}


@pytest.mark.parametrize(
    ("option", "why"),
    [
        ("delay => '1 month'", "no fixed length"),
        ("""retry => '{"initial": "P1M"}'""", "no fixed length"),
        ("""retry => '{"initial": "1M"}'""", "minutes or months"),
        ("""retry => '{"initial": "1h", "max_delay": 60}'""", "shorter than initial"),
        ("""retry => '{"backoff": [5], "factor": 2}'""", "would do nothing"),
    ],
)
async def test_an_option_that_could_be_misread_is_refused(sql, option, why):
    with pytest.raises(asyncpg.InvalidParameterValueError, match=why):
        await sql.execute(f"SELECT jobyard.enqueue('t', {option})")


async def test_a_number_that_no_worker_could_read_is_refused(sql):
    for number in ("1e5000", "1" + "0" * 400 + ".5"):
        with pytest.raises(asyncpg.InvalidParameterValueError, match="too many digits"):
            await sql.execute(f"""SELECT jobyard.enqueue('t', '{{"n": [{number}]}}')""")


async def test_a_trigger_enqueues_with_its_row_and_its_trace(yard, sql, start_worker, monkeypatch):
    provider, spans = TracerProvider(), InMemorySpanExporter()
    provider.add_span_processor(SimpleSpanProcessor(spans))
    monkeypatch.setattr(tracing, "current_tracer", lambda: provider.get_tracer("jobyard"))
    await sql.execute("""
        CREATE TABLE orders (id integer, traceparent text);
        CREATE FUNCTION ship() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN
            PERFORM jobyard.enqueue('ship', jsonb_build_object('id', NEW.id), group_key => 'orders',
                retry => '{"initial": "5 minutes"}', meta => jsonb_build_object('traceparent', NEW.traceparent));
            RETURN NULL;
        END $$;
        CREATE TRIGGER ship AFTER INSERT ON orders FOR EACH ROW EXECUTE FUNCTION ship()""")
    await sql.execute("BEGIN; INSERT INTO orders VALUES (1); ROLLBACK")
    await sql.execute("INSERT INTO orders VALUES (2, $1), (3, NULL)", f"00-{'ab' * 16}-{'cd' * 8}-01")
    ids = await sql.fetchval("SELECT array_agg(id ORDER BY id) FROM jobyard.jobs")

    await start_worker(job("ship")(anything))
    assert [(await reaches(yard, each, "completed")).result for each in ids] == [{"id": 2}, {"id": 3}]
    assert [UUID(str(each)).version for each in ids] == [7, 7]
    links = [[f"{link.context.trace_id:x}" for link in span.links] for span in spans.get_finished_spans()]
    assert links == [["ab" * 16], []]


async def test_an_applications_role_needs_three_grants_and_gets_no_more(url, sql):
    await migrate(url, schema="yard")
    role = await sql.fetchval("SELECT 'app_' || current_database()")
    await sql.execute(f"CREATE ROLE {role}; GRANT USAGE ON SCHEMA yard TO {role}")
    await sql.execute(f"SET ROLE {role}")
    with pytest.raises(asyncpg.InsufficientPrivilegeError):
        await sql.execute("SELECT yard.enqueue('t')")

    await sql.execute("RESET ROLE")
    await sql.execute(f"GRANT EXECUTE ON FUNCTION yard.enqueue TO {role}; GRANT SELECT ON yard.jobs TO {role}")
    await sql.execute(f"SET ROLE {role}")
    sent = await sql.fetchval("SELECT yard.enqueue('t', is_unique => true, group_key => 'g')")
    assert await sql.fetchval("SELECT state FROM yard.jobs WHERE id = $1", sent) == "pending"
    append = """SELECT yard.enqueue('many', '{"items": [1]}', on_conflict => 'append') FROM generate_series(1, 110)"""
    await sql.execute(append)
    assert (
        await sql.fetchval("SELECT json_array_length(args::json -> 'items') FROM yard.jobs WHERE type = 'many'") == 110
    )
    for forbidden in (
        "SELECT FROM yard.live_job",
        "DELETE FROM yard.unique_key",
        resolve_names("SELECT jobyard.cancel_by_key('k', NULL)", "yard"),
    ):
        with pytest.raises(asyncpg.InsufficientPrivilegeError):
            await sql.execute(forbidden)
