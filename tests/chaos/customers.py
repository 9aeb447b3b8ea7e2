"""The producers of jobs that wait. Each enqueues one job and then answers it, and repeats what gets no reply."""

import asyncio
from contextlib import suppress
from datetime import timedelta
from functools import partial

from jobyard import Unique, WrongState
from tests.chaos.transactions import ISOLATIONS, insisting, own_connection
from tests.chaos.waiting_jobs import MAILS, PARCELS, inbox, order, reserve

ROLLED_BACK = "rolled-back"
_ONCE = Unique(period=timedelta(days=1))
_PATIENCE = 0.3


class Customers:
    def __init__(self, yard, url, chance, acknowledged):
        self.sent = 0
        """How many messages were acknowledged."""
        self.cancelled = set()
        self._yard, self._url, self._chance, self._acknowledged = yard, url, chance, acknowledged
        self._tasks = set()

    def start(self, burst):
        """One of each kind. They go on in the background."""
        for task in [task for task in self._tasks if task.done()]:
            self._tasks.remove(task)
            task.result()
        isolation, delay = self._chance.choice(ISOLATIONS), timedelta(seconds=_PATIENCE)
        tenant = f"shop-{burst % 5}" if burst % 4 == 0 else None

        def an_order(kind, **args):
            return order.bind(f"order/{kind}/{burst}", **args).options(tenant=tenant)

        def around(seconds):
            return partial(self._after, self._chance.uniform(0, 2 * seconds))

        scripts = [
            self._approve(an_order("early").options(delay=delay), around(0)),
            self._approve(an_order("awaited"), self._until_it_waits),
            self._approve(an_order("racing", patience=_PATIENCE), around(_PATIENCE)),
            self._approve(an_order("jammed", jams=True), around(0.03)),
            self._approve(an_order("cancelled"), around(0.03), cancel=around(0.15)),
            self._enqueue(an_order("unanswered", patience=_PATIENCE)),
            self._write_to(inbox.bind(f"inbox/{burst}"), isolation),
            self._enqueue(reserve.bind(f"reserve/{burst}", isolation, fails_first=burst % 2 == 0)),
        ]
        self._tasks.update(map(asyncio.create_task, scripts))

    async def finish(self):
        await asyncio.gather(*self._tasks)

    async def _enqueue(self, call):
        sent = await insisting(lambda: self._yard.enqueue(call.options(unique=_ONCE)))
        self._acknowledged.add(str(sent.id))
        return str(sent.id)

    async def _approve(self, call, when, cancel=None):
        job_id = await self._enqueue(call)
        await when(job_id)
        with suppress(WrongState):
            await insisting(lambda: self._yard.send(job_id, "approval", PARCELS, idempotency_key="approval"))
            self.sent += 1
            if cancel:
                await cancel(job_id)
                self.cancelled.add(job_id)
                await insisting(lambda: self._yard.cancel(job_id))

    async def _write_to(self, call, isolation):
        """Each try starts from the top, so a message may be sent many times, and its key must make that once."""
        job_id = await self._enqueue(call)

        async def send_all():
            async with own_connection(self._url) as connection:
                for mail in MAILS:
                    for data, end in ((ROLLED_BACK, "ROLLBACK"), (mail, "COMMIT"), (mail, "COMMIT")):
                        await connection.execute(f"BEGIN ISOLATION LEVEL {isolation}")
                        await self._yard.send(job_id, "mail", data, idempotency_key=mail, conn=connection)
                        await connection.execute(f"SELECT pg_sleep(0.005); {end}")

        with suppress(WrongState):  # An operator has cancelled it, or it has ended too soon.
            await insisting(send_all)
            self.sent += len(MAILS)

    async def _after(self, seconds, _):
        await asyncio.sleep(seconds)

    async def _until_it_waits(self, job_id):
        """Or for some seconds, since a broken engine may never get it there."""
        for _ in range(25):
            await asyncio.sleep(0.2)
            if (await insisting(lambda: self._yard.get(job_id))).state in ("pending", "cancelled"):
                return
