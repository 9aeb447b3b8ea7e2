"""How a job gets its tenant."""

from jobyard import Unique, job
from jobyard.schedule.from_file import schedule_from
from jobyard.settings.config_file import Entry
from jobyard.store.new_job import describe
from tests.support import eventually


async def test_a_follow_up_inherits_the_tenant_unless_it_names_one_or_none(yard, sql, start_worker):
    @job("child")
    async def child(ctx, name: str):
        return ctx.tenant

    @job("parent", tenant="acme")
    async def parent(ctx):
        ctx.follow_up(child.bind("heir"))
        ctx.follow_up(child.bind("own").options(tenant=" globex\n"))
        ctx.follow_up(child.bind("nobody's").options(tenant=None))

    sent = await yard.enqueue(parent.bind())
    await start_worker(parent, child)
    done = """SELECT args ->> 'name', result #>> '{}', tenant FROM jobyard.jobs
              WHERE type = 'child' AND state = 'completed'"""

    async def all_done():
        return len(await sql.fetch(done)) == 3

    await eventually(all_done)
    assert sorted(map(tuple, await sql.fetch(done))) == [
        ("heir", "acme", "acme"),
        ("nobody's", None, None),
        ("own", "globex", "globex"),
    ]
    assert (await yard.get(sent.id)).tenant == "acme"


async def test_the_shell_a_copy_and_a_schedule_from_a_file_name_a_tenant(yard, run, tmp_path):
    first = (await run("jobs", "enqueue", "mail.send", "--tenant", " Acme ")).stdout.strip()
    assert "1 KiB" in (await run("jobs", "enqueue", "mail.send", "--tenant", "x" * 1025, exits=1)).stderr
    await yard.cancel(first)
    await run("jobs", "copy", first, "--yes")
    await run("jobs", "copy", first, "--yes", "--tenant", "globex")
    assert [each.tenant for each in (await yard.list_jobs()).items] == ["globex", "Acme", "Acme"]

    entry = Entry({"name": "n", "job": "mail.send", "every": "1h", "options": {"tenant": "Initech"}}, tmp_path)
    assert describe(schedule_from(entry, None).call).tenant == "Initech"


async def test_equal_unique_jobs_of_two_tenants_stay_apart_unless_they_share_a_key(yard, run, sql):
    @job("digest", unique=Unique(on_conflict="append"))
    async def digest(ctx, user: int, events: list[str]): ...

    for tenant, event in ("acme", "a1"), ("globex", "g1"), (None, "n1"), ("acme", "a2"):
        await yard.enqueue(digest.bind(7, [event]).options(tenant=tenant))
    found = {each.tenant: each.args["events"] for each in (await yard.list_jobs()).items}
    assert found == {"acme": ["a1", "a2"], "globex": ["g1"], None: ["n1"]}

    from_sql = """SELECT jobyard.enqueue('invoice', '{"order": 1}', is_unique => true, tenant => $1)"""
    acme, globex, again = [await sql.fetchval(from_sql, tenant) for tenant in ("acme", "globex", "acme")]
    assert acme == again != globex
    await run("jobs", "edit", str(acme), '{"order": 2}', "--no-check")
    assert await sql.fetchval(from_sql.replace(": 1", ": 2"), "acme") == acme

    shared = digest.bind(8, []).options(unique="everybody's")
    await yard.enqueue(shared.options(tenant="acme"))
    assert (await yard.enqueue(shared.options(tenant="globex"))).duplicate
