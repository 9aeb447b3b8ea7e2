import asyncio
import logging
from contextlib import asynccontextmanager
from time import perf_counter

from jobyard import Client, Context, Worker, job, migrate
from tests.bench.stopwatch import Latency, Stopwatch, enqueue_rate, lots, take_turns
from tests.support.sql import open_sql, resolved

TUNED = 200
log = logging.getLogger("shop.orders")


def noop_job(tick=None, seconds=0, logs=False):
    async def noop(ctx: Context, n: int) -> None:
        tick()

    async def waits(ctx: Context, n: int) -> None:
        tick()
        await asyncio.sleep(seconds)

    async def logs_three_lines(ctx: Context, n: int) -> None:
        tick()
        log.info("Looking up order %d.", n)
        log.info("Charged %s for order %d.", "19.90 EUR", n)
        log.info("Sent the receipt.")

    return job("noop")(waits if seconds else logs_three_lines if logs else noop)


def sender(yard, groups=0, tenants=0):
    noop = noop_job()

    async def send(numbers):
        if groups:
            await yard.enqueue_many(noop.bind(n).options(group=str(n % groups)) for n in numbers)
        elif tenants:
            await yard.enqueue_many(noop.bind(n).options(tenant=f"customer-{n % tenants}") for n in numbers)
        elif len(numbers) == 1:
            await yard.enqueue(noop.bind(numbers[0]))
        else:
            await yard.enqueue_many(map(noop.bind, numbers))

    return send


@asynccontextmanager
async def working(url, noop, concurrency=None, **options):
    worker = Worker(url, jobs=[noop], concurrency=concurrency, **options)
    running = asyncio.create_task(worker.run())
    yield worker
    worker.stop()
    await running


async def install(url):
    await migrate(url)


async def fill(url, count, groups=0, tenants=0):
    async with Client(url) as yard:
        for numbers in lots(count):
            await sender(yard, groups, tenants)(numbers)


async def drain(url, count, batch=TUNED, groups=0, seconds=0, logs=False):
    watch, sql = Stopwatch(count), await open_sql(url)
    completed = resolved("SELECT coalesce(sum(completed), 0) FROM jobyard.stats")
    before = await sql.fetchval(completed)
    done = f"SELECT ({completed}) >= {before + count}"
    if logs:  # The drain is over once every line is stored too.
        lines = "SELECT sum(line_count) FROM jobyard.job_log"
        done = f"SELECT CASE WHEN ({done}) THEN ({lines}) = {3 * count} END"
    async with working(url, noop_job(watch.tick, seconds, logs), batch):
        return await watch.rate(url, done)


async def enqueue(url, count, size):
    async with Client(url) as yard:
        return await enqueue_rate(sender(yard), count, size)


async def turns(url):
    async with Client(url) as yard:
        await take_turns(sender(yard))


async def latency(url, count):
    clock = Latency()
    async with Client(url) as yard, working(url, noop_job(clock.tick)):
        return await clock.measure(sender(yard), count)


async def enqueue_in_transactions(url, producers, each):
    listener, *connections = [await open_sql(url) for _ in range(producers + 1)]
    await listener.execute("CREATE TABLE purchase (n int)")
    await listener.add_listener('"jobyard".wake', lambda *_: None)
    yard, noop = Client(url), noop_job()

    async def produce(connection, count):
        for n in range(count):
            async with connection.transaction():
                await connection.execute("INSERT INTO purchase VALUES ($1)", n)
                await yard.enqueue(noop.bind(n), conn=connection)

    await asyncio.gather(*(produce(connection, 1) for connection in connections))
    began = perf_counter()
    await asyncio.gather(*(produce(connection, each) for connection in connections))
    return {"rate": producers * each / (perf_counter() - began)}


async def react(url):
    """Under full load: the longest wait for an urgent job to start, and for a pause to stop all starts."""
    last_start, urgent_started = 0, asyncio.Queue()

    @job("noop")
    async def noop(ctx: Context, n: int) -> None:
        nonlocal last_start
        last_start = perf_counter()
        if n < 0:
            urgent_started.put_nowait(last_start)

    urgent, paused = [], []
    async with Client(url) as yard, working(url, noop, TUNED):
        for _ in range(5):
            await asyncio.sleep(0.3)
            began = perf_counter()
            await yard.enqueue(noop.bind(-1).options(priority=1))
            urgent.append(await urgent_started.get() - began)
            began = perf_counter()
            assert began - last_start < 0.1, "the backlog ran out"
            await yard.pause("default")
            await asyncio.sleep(0.5)
            paused.append(last_start - began)
            await yard.resume("default")
    return {"priority": max(urgent) * 1000, "pause": max(paused) * 1000}


async def first_start(url, tries=10):
    """Behind a flood, the longest wait of a new tenant's first job.

    `quick`: from its enqueue, among no-op jobs that are claimed ahead. `held`: from when the only slot is freed.
    """
    started, gate, holding, blocked = asyncio.Queue(), asyncio.Semaphore(0), False, asyncio.Event()

    @job("noop")
    async def noop(ctx: Context, n: int) -> None:
        if n < 0:
            started.put_nowait(perf_counter())
        elif holding:
            blocked.set()
            await gate.acquire()

    quick, held = [], []
    async with Client(url) as yard:
        await yard.list_queues()  # so that opening a connection is not timed
        async with working(url, noop, TUNED):
            for n in range(tries):
                await asyncio.sleep(0.2)
                began = perf_counter()
                await yard.enqueue(noop.bind(-1).options(tenant=f"quick-{n}"))
                quick.append(await started.get() - began)
        holding = True
        async with working(url, noop, 1):
            for n in range(tries):
                await asyncio.wait_for(blocked.wait(), 10)  # It times out if the flood has run out.
                blocked.clear()
                await yard.enqueue(noop.bind(-1).options(tenant=f"held-{n}"))
                await asyncio.sleep(0.3)  # By then, what was claimed ahead at the pace of quick jobs is handed back.
                began = perf_counter()
                gate.release()
                held.append(await asyncio.wait_for(started.get(), 10) - began)
            holding = False
            gate.release()
    return {"quick": max(quick) * 1000, "held": max(held) * 1000}
