"""Names of 128 characters, with no place to break, on every page at a desktop's and a phone's width."""

from jobyard import Limit, Retry, batch, chain, cron, job
from jobyard.store import actions
from jobyard.store.audit import Operator
from jobyard_web.console import PAGES
from tests.browser.test_accessibility import kind_of
from tests.operations.conftest import pool
from tests.operations.scenes import hold
from tests.support import eventually, reaches, seconds

__all__ = ["pool"]

QUEUE, PAUSED, UNSERVED, TYPE, GROUP, SCHEDULE, WORKER, KEY, ACTOR = (letter.ljust(128, "w") for letter in "qputgsoka")
# What reaches out of its box, but for what is cut off on purpose or scrolls; and text that others have squeezed.
BROKEN = """() => [...document.querySelectorAll("html, main :is(.card, .callout, th, td, li, p, h2, dd)")]
    .filter((box) => !box.closest(".unseen, .graph") && box.clientWidth > 0)
    .filter((box) => box.scrollWidth > box.clientWidth + 1 && getComputedStyle(box).overflowX !== "hidden"
        || box.clientWidth < 70 && box.clientHeight > 150 && box.textContent.includes("wwww"))
    .map((box) => box.outerHTML.replace(/w{9,}/g, "w…").replaceAll("\\n", "").slice(0, 160))"""


@job(TYPE, queue=QUEUE, retry=Retry(max_attempts=1))
async def fails(ctx):
    raise ValueError(KEY)


async def test_a_long_name_breaks_no_layout(page, yard, pool, sql, start_worker):
    call, by = fails.bind().options(tenant=KEY), Operator(pool, ACTOR, "cli").because(KEY)
    await start_worker(
        fails, hold, queues=[QUEUE, PAUSED], release=KEY[:100], schedules=[cron(SCHEDULE, "@yearly", call, tags=[KEY])]
    )
    await actions.pause(by, "queue", PAUSED)
    await actions.set_limit(by, "key", Limit(KEY, concurrency=1))
    await actions.set_limit(by, "queue", Limit(QUEUE, concurrency=9))
    await yard.schedules.pause(SCHEDULE, reason=KEY)
    await yard.schedules.reschedule(SCHEDULE, "every 400d")
    locking = call.options(group=GROUP, lock_on_failure=True)
    dead, behind = await yard.enqueue_many([locking] * 2)
    flow = await yard.enqueue(chain(batch(call, call.options(), on_failure=call), call.options(), name=KEY))
    await reaches(yard, dead, "discarded")
    await eventually(lambda: sql.fetchval("SELECT count(*) = 4 FROM jobyard.jobs WHERE dead_letter"))
    await reaches(yard, await yard.enqueue(hold.bind().options(queue=QUEUE, limit=Limit(KEY), group=KEY)), "active")
    waiting = await yard.enqueue_many(
        call.options(queue=queue, limit=Limit(KEY)) for queue in (QUEUE, PAUSED, UNSERVED)
    )
    await yard.enqueue(call.options(delay=seconds(600)))
    await actions.pause(by, "tenant", KEY)
    await actions.pause(by, "key", KEY)
    await sql.execute("UPDATE jobyard.worker SET name = $1, host = $1", WORKER)
    # A page that is out of sight does not poll, and so holds still while it is examined.
    await page.add_init_script("Object.defineProperty(document, 'hidden', { value: true })")

    faults = []

    async def examine():
        for width in (1280, 360):
            await page.set_viewport_size({"width": width, "height": 800})
            faults.extend(f"{kind_of(page.url)} at {width}: {box}" for box in await page.evaluate(BROKEN))

    for address in (
        *(each.path for each in PAGES),
        *(f"/jobs/{sent.id}" for sent in (dead, behind, *waiting)),
        *(f"/workflows/{flow.id}{rest}" for rest in ("", "/cancel")),
        *(f"{path}?queue={QUEUE}&type={TYPE}&group={GROUP}" for path in ("/jobs", "/dead-letters")),
        *(f"/queues?name={QUEUE}{rest}" for rest in ("", f"&type={TYPE}")),
        *(f"/types?name={TYPE}{rest}" for rest in ("", "&since=3d")),
        *(f"{path}?name={KEY}" for path in ("/tenants", "/keys")),
        "/zone?back=/jobs",
        *(f"/queues/pause?queue={queue}" for queue in (PAUSED, QUEUE)),
        *(f"/queues/limits{rest}" for rest in ("", f"?scope=key&name={KEY}")),
        *(f"/groups{rest}?key={GROUP}&culprit={dead.id}" for rest in ("", "/skip", "/cancel-backlog")),
        *(f"/schedules{rest}?name={SCHEDULE}&rule=@daily" for rest in ("", "/pause", "/reschedule", "/delete")),
    ):
        assert (await page.goto(address)).status == 200, address
        await examine()
    await page.goto(f"/dead-letters?queue={QUEUE}&type={TYPE}&group={GROUP}")
    for button in ("Delete every match", "Delete for good"):
        async with page.expect_navigation():
            await page.get_by_role("button", name=button).click()
        await examine()
    for address in ("/bulk", "/bulk?id=1", "/audit"):
        await page.goto(address)
        await examine()
    assert not faults, "\n".join(faults)
