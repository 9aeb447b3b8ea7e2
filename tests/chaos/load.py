"""The producer, and its own record of what it was told."""

import asyncio
from collections import defaultdict, deque
from contextlib import suppress
from dataclasses import replace
from datetime import timedelta
from itertools import count

import asyncpg

from jobyard import DatabaseError, DatabaseUnavailable, Unique, batch, chain
from jobyard.store.connect.dialler import DRIVER_ERRORS
from tests.chaos import http_worker
from tests.chaos.customers import Customers
from tests.chaos.jobs import (
    FLOOD,
    HOOK,
    LINE,
    NARROW,
    PACED,
    QUEUE,
    SHARED,
    TENANT,
    deliver,
    gather,
    needs_operator,
    pay,
    work,
)
from tests.chaos.transactions import ISOLATIONS, MADE_TO_FAIL, STRICTER, own_connection

GROUPS = 200
MEMBERS = 5
_BURST = 12
_BURST_EVERY = 10  # batches


class Load:
    def __init__(self, yard, url, chance):
        self.acknowledged = set()
        """The ids of jobs."""
        self.workflows = set()
        self.rolled_back = set()
        """Names, as in the next."""
        self.uncertain = set()
        """The reply never came, so they may or may not exist."""
        self.once = defaultdict(set)
        """By key, the ids that rival producers were given."""
        self.items = {}
        """The id of the job that each acknowledged item of `gather` went into."""
        self.refused = self.conflicts = 0
        """How many enqueues the database refused, and how many transactions had a serialization failure."""
        self.recent = deque(maxlen=200)
        self.customers = Customers(yard, url, chance, self.acknowledged)
        self._yard, self._url, self._chance = yard, url, chance
        self._numbers, self._batches = count(), count()

    @property
    def size(self):
        return len(self.acknowledged) + len(self.workflows) * (MEMBERS + 3)

    async def send_until(self, size, pause):
        while self.size < size:
            burst, since_burst = divmod(next(self._batches), _BURST_EVERY)
            if not since_burst:
                if burst % 2 == 0:
                    self.customers.start(burst // 2)
                    await self.send([*self._hooks(burst), *self.flood(in_line=burst % 4)])
                await self.send(self._limited_calls(burst))
                await asyncio.gather(*(self._send_strictly(burst, isolation) for isolation in STRICTER))
            calls = [self._call(with_tenants=burst % 4 == 0) for _ in range(100)]
            if self._chance.random() < 0.05:
                await self._roll_back(calls)
            else:
                await self.send(calls, self._workflow())
            await asyncio.sleep(pause)

    async def send(self, calls, workflow=None):
        """Returns whether they were acknowledged."""
        try:
            async with asyncio.timeout(5):
                sent = await self._yard.enqueue_many([*calls, workflow] if workflow else calls)
        except (DatabaseUnavailable, TimeoutError):
            self.uncertain.update(call.args["name"] for call in calls)
            await asyncio.sleep(0.1)
            return False
        except DatabaseError as error:
            if MADE_TO_FAIL not in str(error):
                raise
            self.rolled_back.update(call.args["name"] for call in calls)
            self.refused += 1
            return False
        if workflow:
            self.workflows.add(str(sent.pop().id))
        self.acknowledged.update(str(each.id) for each in sent)
        self.recent.extend(each.id for each in sent)
        return True

    async def _roll_back(self, calls):
        self.rolled_back.update(call.args["name"] for call in calls)
        with suppress(*DRIVER_ERRORS):
            async with own_connection(self._url) as connection:
                await connection.execute("BEGIN")
                await self._yard.enqueue_many(calls, conn=connection)
                await connection.execute("ROLLBACK")

    async def _send_strictly(self, burst, isolation):
        """One of two rivals for the same unique keys. It repeats a transaction that has a serialization failure."""
        once = work.bind(f"once/{burst}").options(unique=Unique(period=timedelta(days=1)))
        with suppress(*DRIVER_ERRORS):
            async with own_connection(self._url) as connection:
                while True:
                    item = f"item-{next(self._numbers)}"
                    self.rolled_back.add(item)
                    try:
                        await connection.execute(f"BEGIN ISOLATION LEVEL {isolation}; SELECT pg_sleep(0.02)")
                        sent = await self._yard.enqueue_many([once, gather.bind(burst % 3, [item])], conn=connection)
                        self.rolled_back.remove(item)
                        await connection.execute("COMMIT")
                        break
                    except asyncpg.SerializationError:
                        self.rolled_back.add(item)
                        self.conflicts += 1
                        await connection.execute("ROLLBACK")
                self.acknowledged.update(str(each.id) for each in sent)
                self.once[str(burst)].add(str(sent[0].id))
                self.items[item] = str(sent[1].id)

    def _limited_calls(self, burst):
        """Enough at once to reach each limit. `narrow` spans two queues, and has jobs that carry no figures."""
        calls = []
        for _ in range(_BURST):
            n, key, fails_first = next(self._numbers), burst % 10, self._chance.random() < 0.05
            narrow, paced = (replace(limit, key=f"{limit.key}-{key}") for limit in (NARROW, PACED))
            bare = self._chance.random() < 0.25
            calls += [
                work.bind(f"narrow/{key}/{n}{'/bare' * bare}", 0.02, fails_first).options(
                    limit=narrow.key if bare else narrow, queue=self._chance.choice(["default", "other"])
                ),
                work.bind(f"paced/{key}/{n}", 0, fails_first).options(limit=paced),
                work.bind(f"limited/queue/{n}", 0.02, fails_first).options(queue=QUEUE.key),
                work.bind(f"metered/tenant/{n}", 0.02, fails_first).options(
                    tenant=TENANT.key, queue=self._chance.choice([SHARED, "other"])
                ),
            ]
        return calls

    def _hooks(self, burst):
        limit = replace(HOOK, key=f"{HOOK.key}-{burst}")
        return [deliver.bind(f"hook/{burst}/{n}").options(limit=limit) for n in range(_BURST // 2)]

    def flood(self, *, in_line):
        """One tenant's many jobs, and behind them one job of each small tenant."""
        number, options = next(self._numbers), {"queue": SHARED, "limit": LINE if in_line else None}
        return [
            *(work.bind(f"flood/{number}/{n}", 0.005).options(tenant="flooder", **options) for n in range(FLOOD)),
            *(work.bind(f"small/{number}/{n}").options(tenant=f"small-{n}", **options) for n in range(3)),
        ]

    def _call(self, with_tenants):
        n, draw = next(self._numbers), self._chance.random()
        if draw < 0.12:
            group = self._chance.randrange(GROUPS)
            name = f"group/{group}/{n}"
            call = needs_operator.bind(name) if draw < 0.0005 else work.bind(name, 0.005, draw < 0.002)
            tenant = f"shop-{n % 5}" if with_tenants else None
            return call.options(group=str(group), lock_on_failure=True, tenant=tenant)
        if draw < 0.14:
            key = self._chance.randrange(20)
            return work.bind(f"unique/{key}/{n}", 0.005).options(unique=str(key))
        if draw < 0.145:
            return pay.bind(f"pay/{n}", self._chance.choice(ISOLATIONS))
        if draw < 0.155:
            return work.bind(f"http/{n}").options(queue=http_worker.QUEUE)
        if draw < 0.156:
            return needs_operator.bind(f"plain/{n}")
        return work.bind(f"plain/{n}", 0.05 if draw > 0.97 else 0, fails_first=draw < 0.16)

    def _workflow(self):
        n = next(self._numbers)
        members = [work.bind(f"flow/{n}/member-{m}", 0.01, self._chance.random() < 0.02) for m in range(MEMBERS)]
        callbacks = {role: work.bind(f"flow/{n}/{role}") for role in ("on_success", "on_failure", "on_complete")}
        return chain(work.bind(f"flow/{n}/first"), batch(members, **callbacks))
