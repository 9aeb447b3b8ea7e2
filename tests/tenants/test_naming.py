"""How a job gets its tenant."""

from jobyard import job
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
