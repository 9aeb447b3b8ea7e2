"""The faults. Each is over, and its victim replaced or freed, by the time that it returns."""

import asyncio
import signal
from contextlib import asynccontextmanager, contextmanager, suppress
from dataclasses import dataclass
from datetime import timedelta
from itertools import count
from time import monotonic, time
from typing import NamedTuple

from jobyard import NotFound, WrongState
from tests.chaos import jobs
from tests.chaos.rig import LEASE, WORKERS
from tests.chaos.transactions import insisting
from tests.support import eventually

WEIGHTS = {
    "kill": 8,
    "freeze": 3,
    "terminate": 5,
    "cut_off": 2,
    "crash_database": 3,
    "fail_over": 1,
    "drop": 8,
    "half_open": 5,
    "lose_replies": 8,
    "fail_statements": 4,
    "block_loop": 2,
    "operate": 4,
    "pause": 3,
}
GIVEN_UP = ("freeze", "cut_off")
ON_A_WORKER = ("kill", "terminate", *GIVEN_UP)


@dataclass
class Fault:
    kind: str
    pid: int | None
    start: float
    end: float = float("inf")


class Pause(NamedTuple):
    """When a tenant or a key was surely paused, on the database's clock."""

    name: str
    start: float
    end: float


class Faults:
    def __init__(self, rig, load, yard, chance):
        self.log = []
        self.cancelled = set()
        self.recoveries = []
        self.pauses = []
        self._rig, self._load, self._yard, self._chance = rig, load, yard, chance
        self._numbers = count()

    async def kill(self):
        async with self._lingering_job() as (slot, _):
            with self._noting("kill", slot):
                self._rig.workers[slot].end()
        await self._rig.start_worker(slot)

    async def terminate(self):
        slot = self._chance.randrange(WORKERS)
        with self._noting("terminate", slot):
            self._rig.workers[slot].terminate()
            assert await self._rig.workers[slot].exits() == 0
        await self._rig.start_worker(slot)

    async def freeze(self):
        async with self._lingering_job() as (slot, gate):
            with self._noting("freeze", slot):
                self._rig.workers[slot].send_signal(signal.SIGSTOP)
                await self._until_another_runs_it(gate)
                self._rig.workers[slot].send_signal(signal.SIGCONT)
            await self._let_the_first_run_report(slot, gate)

    async def cut_off(self):
        async with self._lingering_job() as (slot, gate):
            proxy = self._rig.worker_proxies[slot]
            with self._noting("cut_off", slot):
                proxy.swallowing = True
                proxy.silence()
                await self._until_another_runs_it(gate)
                proxy.swallowing = False
                await self._let_the_first_run_report(slot, gate)
            proxy.drop_silent()

    async def crash_database(self):
        with self._noting("crash_database"):
            await asyncio.to_thread(self._rig.primary.stop, immediate=True)
            await asyncio.sleep(self._chance.choice([0, 1, LEASE + 1]))
            await asyncio.to_thread(self._rig.primary.start)
        await self._recovery()

    async def fail_over(self):
        await self._rig.add_replica()
        await asyncio.sleep(0.5)
        with self._noting("fail_over"):
            await self._rig.fail_over()
        await self._recovery()

    async def drop(self):
        with self._noting("drop"):
            for proxy in self._chance.sample(self._rig.proxies, 3):
                proxy.drop()
                await asyncio.sleep(0.1)

    async def half_open(self):
        proxy = self._chance.choice(self._rig.worker_proxies)
        with self._noting("half_open"):
            proxy.silence()
            await asyncio.sleep(LEASE / 2)
        proxy.drop_silent()

    async def lose_replies(self):
        with self._noting("lose_replies"):
            for proxy in self._chance.sample(self._rig.proxies, 3):
                for link in proxy.links:
                    link.lose_next_reply = True
            await asyncio.sleep(0.5)

    async def fail_statements(self):
        with self._noting("fail_statements"):
            await self._rig.let_writes_fail(True)
            refused, until = self._load.refused, monotonic() + LEASE / 2
            while self._load.refused == refused or monotonic() < until:
                await self._send(jobs.work.bind(f"plain/failing-{next(self._numbers)}"))
                await asyncio.sleep(0.02)
            await self._rig.let_writes_fail(False)

    async def block_loop(self):
        with self._noting("block_loop"):
            await self._send(jobs.block_loop.bind(f"block/{next(self._numbers)}", LEASE + 1))

    async def operate(self):
        with self._noting("operate"):
            await insisting(lambda: self._yard.pause("default"))
            for job_id in list(self._load.recent)[::7]:
                await self._cancel(job_id)
            await asyncio.sleep(0.3)
            await insisting(lambda: self._yard.resume("default"))
            for job_id in await self._ids("active"):
                await self._cancel(job_id)
            await self.retry_dead_letters()

    async def pause(self):
        """The operator resumes the tenant, and lets the key's pause run out. Both get new jobs meanwhile."""
        with self._noting("pause"):
            await insisting(lambda: self._yard.pause_tenant("flooder"))
            paused_at = time()
            await insisting(lambda: self._yard.pause_key(jobs.LINE.key, duration=timedelta(seconds=1.5)))
            self.pauses.append(Pause(jobs.LINE.key, time(), paused_at + 1.5))
            await self._load.send([*self._load.flood(in_line=False), *self._load.flood(in_line=True)])
            await asyncio.sleep(0.7)
            self.pauses.append(Pause("flooder", paused_at, time()))
            await insisting(lambda: self._yard.resume_tenant("flooder"))

    async def retry_dead_letters(self):
        """A jammed parcel's retry is refused once its order may have been refunded. Then the operator deletes it."""
        for job_id in await self._ids("discarded"):
            with suppress(WrongState, NotFound):
                try:
                    await insisting(lambda job_id=job_id: self._yard.retry(job_id))
                except WrongState:
                    await insisting(lambda job_id=job_id: self._yard.delete(job_id))

    def _ids(self, state):
        sql = """SELECT ARRAY(SELECT id FROM jobyard.live_job
                              WHERE state = $1 AND (workflow_id IS NULL OR state = 'discarded') LIMIT $2)"""
        return insisting(lambda: self._yard._pool.value(sql, state, 10 if state == "active" else 1000))

    async def _cancel(self, job_id):
        self.cancelled.add(str(job_id))
        with suppress(WrongState, NotFound):
            await insisting(lambda: self._yard.cancel(job_id))

    async def _send(self, call):
        await self._load.send([call.options(priority=100)])

    async def _recovery(self):
        """Notes how long after the database's return the first job starts."""
        returned = monotonic()
        async with self._lingering_job():
            self.recoveries.append(monotonic() - returned)

    @asynccontextmanager
    async def _lingering_job(self):
        """Has a grouped job running, with another behind it. Gives the slot of its worker, and its gate."""
        number = next(self._numbers)
        gate, options = f"gate-{number}", {"group": f"linger-{number}", "priority": 100}
        for n in count(0, 2):
            first, second = (f"group/linger-{number}/{n + offset}" for offset in (0, 1))
            if await self._load.send(
                [jobs.linger.bind(first, gate).options(**options), jobs.work.bind(second).options(**options)]
            ):
                break
        try:
            [pid] = await eventually(lambda: self._running(gate), 120)
            yield [worker.pid for worker in self._rig.workers].index(pid), gate
        finally:
            (self._rig.folder / f"{gate}.all").touch()

    def _running(self, gate):
        return [int(path.suffix[1:]) for path in self._rig.folder.glob(f"{gate}.running.*")]

    async def _until_another_runs_it(self, gate):
        await eventually(lambda: len(self._running(gate)) > 1, 120)

    async def _let_the_first_run_report(self, slot, gate):
        worker = self._rig.workers[slot]
        (self._rig.folder / f"{gate}.{worker.pid}").touch()
        losses = sum(fault.pid == worker.pid for fault in self.log)
        await eventually(lambda: worker.output.count("This worker lost its lease") >= losses, 60)
        await asyncio.sleep(0.5)

    @contextmanager
    def _noting(self, kind, slot=None):
        self.log.append(fault := Fault(kind, None if slot is None else self._rig.workers[slot].pid, monotonic()))
        yield
        fault.end = monotonic()
