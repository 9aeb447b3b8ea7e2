"""The order of docs/waiting.md, with its worker killed after each statement and each effect in turn."""

import asyncio
import re
import signal
from collections import Counter
from contextlib import suppress
from itertools import count

import pytest

from jobyard import DatabaseUnavailable, Discard, Worker, WrongState
from jobyard.store.connect.database import Database
from tests.faults.shop import open_shop
from tests.support import reaches
from tests.waiting.helpers import waits_for

APPROVAL = {"parcels": [1, 2]}
END_THE_WAIT = "UPDATE jobyard.checkpoint SET until = jobyard.clock() WHERE job_id = $1 AND awaited AND kind = $2"
END_THE_LEASES = """
    UPDATE jobyard.worker SET state = 'lost' WHERE state <> 'stopped';
    SELECT jobyard.rescue_jobs(NULL, '-infinity', 'infinity')"""
_orders = count()


class Order:
    """One order, on workers of this process. A step is an effect, or a statement that writes.

    A kill after a statement that only reads leaves what a kill before it leaves.
    """

    def __init__(self, url, yard, sql, path, last_step=None):
        self.steps = []
        """Each is a name, with the number of earlier steps of that name. They are complete only with no `last_step`."""
        self.effects = []
        self.at_the_kill = None
        """The effects so far, and the names of the results that were kept."""
        self._url, self._yard, self._sql, self._path, self._last_step = url, yard, sql, path, last_step
        self._jobs = open_shop(self._effect)
        self._jammed, self._answered = path == "failed join", False
        self._one_at_a_time = asyncio.Lock()

    def made(self, what):
        return [about for effect, about in self.effects if effect == what]

    async def fulfil(self):
        self._id = (await self._yard.enqueue(self._jobs[0].bind(next(_orders)))).id
        for _ in range(10):
            if await self._run_a_worker():
                kept = await self._sql.fetch("SELECT name FROM jobyard.checkpoint WHERE job_id = $1", self._id)
                self.at_the_kill = list(self.effects), {name for (name,) in kept}
                await self._sql.execute(END_THE_LEASES)
                await self._try_to_ship_after_all()
            elif (job := await self._yard.get(self._id)).state == "completed":
                await self._try_to_ship_after_all()
                assert not await self._sql.fetchval("SELECT count(*) FROM jobyard.live_job WHERE state <> 'discarded'")
                await self._sql.execute("SELECT jobyard.delete_dead_letters(ARRAY(SELECT id FROM jobyard.live_job))")
                return job.result
            elif self._answered or self._path == "timeout":
                self._answered = True
                await self._sql.execute(END_THE_WAIT, self._id, "receive" if self._path == "timeout" else "sleep")
            else:
                self._answered = True
                await self._yard.send(self._id, "approval", APPROVAL)
        raise AssertionError(f"The order is stuck after {self.steps}")

    async def _try_to_ship_after_all(self):
        """The approval comes after its timeout, and an operator mends the jammed parcel and retries it."""
        with suppress(WrongState):
            if self._path == "timeout" and self._answered:
                await self._yard.send(self._id, "approval", APPROVAL)
            for (dead,) in await self._sql.fetch("SELECT id FROM jobyard.live_job WHERE state = 'discarded'"):
                self._jammed = False
                await self._yard.retry(dead)

    async def _run_a_worker(self):
        """Returns whether it was killed. From then on nothing that it does reaches the database or has an effect."""
        loop, killed = asyncio.get_running_loop(), asyncio.Event()
        self._killed = killed

        async def send(role, statement, arguments):
            async with self._one_at_a_time:
                if not killed.is_set():
                    rows = await self._carry_out(role, statement, arguments)
            if killed.is_set():
                raise DatabaseUnavailable("The worker has been killed.")
            return rows

        def from_any_thread(*request):
            return asyncio.shield(asyncio.wrap_future(asyncio.run_coroutine_threadsafe(send(*request), loop)))

        worker = Worker(self._url, jobs=self._jobs, concurrency=1, listen="never", keep_logs="none")
        worker.lent = Database(worker.address, "jobyard", from_any_thread)
        running, dying = asyncio.create_task(worker.run(once=True)), asyncio.create_task(killed.wait())
        await asyncio.wait([running, dying], return_when=asyncio.FIRST_COMPLETED)
        dying.cancel()
        while running.cancel():  # The first begins a graceful stop, and the next cuts that short.
            await asyncio.sleep(0)
        async with self._one_at_a_time:
            was_killed = killed.is_set()
            killed.set()
        if not was_killed:
            running.result()
        return was_killed

    async def _carry_out(self, role, statement, arguments):
        name = re.search(r"jobyard\.(\w+)", statement)[1]
        if role == "heartbeat" or (self._last_step and name != self._last_step[0]):
            return await self._sql.fetch(statement, *arguments)
        async with self._sql.transaction():
            rows = await self._sql.fetch(statement, *arguments)
            wrote = await self._sql.fetchval("SELECT pg_current_xact_id_if_assigned() IS NOT NULL")
        if wrote:
            self._step(name)
        return rows

    def _effect(self, what, about):
        if self._killed.is_set():
            raise asyncio.CancelledError
        if self._jammed and (what, about) == ("ship", 1):
            raise Discard
        self.effects.append((what, about))
        self._step(what)

    def _step(self, name):
        self.steps.append((name, sum(name == earlier for earlier, _ in self.steps)))
        if self.steps[-1] == self._last_step:
            self._killed.set()


@pytest.mark.timeout(200)
@pytest.mark.parametrize(
    ("path", "parts_at", "endings", "repeated"),
    [
        ("approval", "claim_jobs", {"shipped"}, {"charge", "ship"}),
        ("timeout", "settle_attempts", {"refunded"}, {"refund"}),
        ("failed join", "start_join", {"refunded", "shipped"}, {"ship", "refund"}),
    ],
)
async def test_no_kill_repeats_a_kept_charge_or_ships_after_a_refund(url, yard, sql, path, parts_at, endings, repeated):
    """The other paths are the same as the first up to `parts_at`."""
    whole = Order(url, yard, sql, path)
    seen, twice = {await whole.fulfil()}, set()
    assert max(Counter(whole.effects).values()) == 1
    for step in whole.steps[whole.steps.index((parts_at, 0)) :]:
        order = Order(url, yard, sql, path, step)
        seen.add(ending := await order.fulfil())
        story = step, order.effects, order.at_the_kill
        before, kept = order.at_the_kill or ([], set())
        after = [what for what, _ in order.effects[len(before) :]]
        twice.update(what for (what, _), times in Counter(order.effects).items() if times > 1)

        assert not kept.intersection(after), story
        assert Counter(order.effects) <= Counter(set(order.effects)) + Counter(set(before)), story
        assert len(set(order.made("charge"))) == 1, story  # A repeat has the same idempotency key.
        assert bool(order.made("refund")) == (ending == "refunded"), story
        if ending == "refunded":
            names = [what for what, _ in order.effects]
            assert "ship" not in names[names.index("refund") :], story
        else:
            assert set(order.made("ship")) == {1, 2}, story
    # So kills did fall between each effect and its record, and on both sides of the decision to refund.
    assert (seen, twice) == (endings, repeated)


async def test_an_order_whose_process_is_killed_in_its_refund_is_not_shipped(url, yard, sql, spawn, tmp_path):
    effects = []
    fulfil, ship = open_shop(lambda what, _: effects.append(what))
    sent = await yard.enqueue(fulfil.bind(1))
    process = spawn("worker", "tests.faults.shop:worker", "--metrics-port=0", url=url)
    await waits_for(sql, sent, "message")
    await sql.execute(END_THE_WAIT, sent.id, "receive")
    await sql.execute("SELECT jobyard.wake_workers('')")
    assert await process.exits() == -signal.SIGKILL

    await yard.send(sent.id, "approval", APPROVAL)
    await sql.execute(END_THE_LEASES)
    await Worker(url, jobs=[fulfil, ship]).run(once=True)
    assert (await reaches(yard, sent, "completed")).result == "refunded"
    assert ((tmp_path / "effects").read_text().split(), effects) == (["charge", "refund"], ["refund"])
