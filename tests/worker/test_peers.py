"""Workers that take the same jobs share out the hints, and no job waits for one that cannot answer."""

import asyncio
from collections import Counter
from datetime import timedelta
from time import monotonic

import pytest

from jobyard import job
from jobyard.store import claims, upkeep
from jobyard.worker import lookout, peers, scan
from tests.support import eventually, reaches

HOUR = 3600.0
SIZE = 6


class Fleet:
    """Its workers poll only when a hint tells them to, and `_DELAYS` says which of them it tells."""

    def __init__(self):
        self.workers, self.started, self.go = [], [], asyncio.Event()
        self.job = job("work")(self._work)

    async def _work(self, ctx, hold: bool = False):
        self.started.append(ctx.job_id)
        if hold:
            await self.go.wait()

    async def agree(self, among):
        def agreed():
            for worker in self.workers:
                worker.engine.heartbeat.beat_now()
            lists = [(worker.engine.heartbeat.peers, worker.engine.listener.wanted) for worker in among]
            return all((each.others, each._listening) == (len(among) - 1, wanted) for each, wanted in lists)

        await eventually(agreed)

    async def asleep(self):
        await eventually(lambda: all(each.engine.claimer.working_at > monotonic() + 600 for each in self.workers))


@pytest.fixture
async def fleet(start_worker, monkeypatch):
    monkeypatch.setattr(lookout, "_FIRST_POLL", HOUR)
    monkeypatch.setattr(peers, "LONGEST_DELAY", HOUR)
    monkeypatch.setattr(lookout, "LONGEST_DELAY", HOUR)
    monkeypatch.setattr(peers, "_DELAYS", (0.0,))
    monkeypatch.setattr(scan, "_HELD_UP_BY", HOUR)
    made = Fleet()
    starting = (start_worker(made.job, concurrency=1, poll_interval=timedelta(hours=1)) for _ in range(SIZE))
    made.workers = await asyncio.gather(*starting)
    await made.agree(made.workers)
    await made.asleep()
    yield made
    made.go.set()


async def test_one_worker_answers_each_hint_and_a_full_one_calls_on_the_others(yard, fleet, monkeypatch):
    claimers, claim = Counter(), claims.claim

    def counted(connection, worker_id, **rest):
        claimers[worker_id] += 1
        return claim(connection, worker_id, **rest)

    monkeypatch.setattr(claims, "claim", counted)
    answered = set()
    for _ in range(15):
        await reaches(yard, await yard.enqueue(fleet.job.bind()), "completed")
        await fleet.asleep()
        assert len(claimers) == 1
        answered.add(claimers.popitem()[0])
    assert len(answered) > 1

    # One hint for more than a worker has room for, and then hints that nearly always pick a full worker.
    monkeypatch.setattr(peers, "_ALL_ANSWER_FOR", 0)
    sent = await yard.enqueue_many([fleet.job.bind(hold=True)] * 3)
    await eventually(lambda: len(fleet.started) == 18)
    for _ in range(SIZE - 3):
        await fleet.asleep()
        sent.append(await reaches(yard, await yard.enqueue(fleet.job.bind(hold=True)), "active"))
    sent.append(await yard.enqueue(fleet.job.bind()))
    await fleet.asleep()
    fleet.go.set()
    for each in sent:
        await reaches(yard, each, "completed")


async def test_the_next_worker_stands_in_for_a_dead_one_and_only_those_that_can_answer_are_peers(
    yard, fleet, start_worker, monkeypatch
):
    dead, quiet, *rest = fleet.workers
    quiet.engine.set_quiet(True)
    unlike = job("other")(fleet._work)
    others = await asyncio.gather(
        start_worker(unlike),
        start_worker(unlike, fleet.job, queues=["elsewhere"]),
        start_worker(fleet.job, queues=["elsewhere"]),
        start_worker(fleet.job, queues=["elsewhere"], listen="never"),
        start_worker(fleet.job, queues=["elsewhere"], forbidden_flags=["gpu"]),
    )
    fleet.workers, asleep = [*fleet.workers, *others], fleet.workers
    await eventually(lambda: quiet.engine.heartbeat.quiet and not quiet.engine.claimer.claiming)
    await fleet.agree([dead, *rest])
    for worker in others:
        await fleet.agree([worker])

    fleet.workers = asleep
    monkeypatch.setattr(peers, "_DELAYS", (0.0, 0.01))
    dead.engine.claimer.step = lambda: asyncio.sleep(0, HOUR)
    place, delay = dead.engine.heartbeat.peers.place, peers.Peers.delay
    monkeypatch.setattr(peers.Peers, "delay", lambda self, _ticket=0: delay(self, place))
    await fleet.asleep()
    await reaches(yard, await yard.enqueue(fleet.job.bind()), "completed")


async def test_one_promoter_answers_a_hint_for_upkeep(yard, fleet, monkeypatch):
    pools, advance = set(), upkeep.advance_jobs
    for worker in fleet.workers:
        worker.engine.promoter._poll_interval = HOUR
        worker.engine.promoter.wake()
    await eventually(lambda: all(each.engine.promoter.working_at > monotonic() + 600 for each in fleet.workers))
    monkeypatch.setattr(upkeep, "advance_jobs", lambda pool, *sizes: pools.add(pool) or advance(pool, *sizes))
    await reaches(yard, await yard.enqueue(fleet.job.bind().options(group="g")), "completed")
    assert len(pools) == 1


async def test_when_claims_are_held_up_the_first_two_peers_get_a_backlog_of_quick_jobs(sql, fleet, monkeypatch):
    monkeypatch.setattr(scan, "_HELD_UP_BY", -1)
    monkeypatch.setattr(lookout, "_QUICK_JOB", HOUR)
    await sql.execute("SET jobyard_hints.withheld = on; SELECT jobyard.enqueue('work') FROM generate_series(1, 300)")
    for worker in fleet.workers:
        worker.engine.lookout.hint("default")
    await eventually(lambda: len(fleet.started) == 300)
    in_order = sorted(fleet.workers, key=lambda worker: worker.engine.heartbeat.peers.place)
    ran = [worker.engine.slots.lanes["default"].finished for worker in in_order]
    assert max(ran[2:]) <= 1

    # One that is held up again as soon as it is back stays away for longer.
    last = in_order[-1].engine
    last.claimer._scans["default"].held_up = True
    last.lookout._back_at["default"] = monotonic()
    assert last.lookout.stands_aside(last.slots.lanes["default"])
    assert last.lookout._aside_until["default"] > monotonic() + 2 * HOUR


@pytest.mark.parametrize(("own_cpu", "held_up"), [(0.001, True), (0.049, False)])
def test_a_claim_is_not_held_up_by_the_time_that_the_worker_s_handlers_take(monkeypatch, own_cpu, held_up):
    cpu, each = iter([0, 0, 0, own_cpu]), scan.Scan()
    monkeypatch.setattr(scan, "process_time", lambda: next(cpu))
    row = {"turn": None, "options": None, "tenant": None, "priority": 0, "run_at": None, "seq": 1}
    for began, took in ((0, 0.001), (0.01, 0.05)):
        each.begin(began)
        each.end([row], free=1, most=1, now=began + took)
    assert each.held_up == held_up


async def test_a_sixth_peer_leaves_routine_upkeep_to_the_others_until_one_of_them_goes(fleet, monkeypatch):
    monkeypatch.setattr(peers, "_STANDBY_REST", HOUR)
    first, *others, last = sorted(fleet.workers, key=lambda worker: worker.engine.heartbeat.peers.place)

    def resting(worker):
        loops = worker.engine.promoter, worker.engine.rescuer, worker.engine.scheduler
        return {loop.working_at > monotonic() + 600 for loop in loops}

    for worker in fleet.workers:
        worker.engine.on_lease()
    await eventually(lambda: resting(last) == {True})
    assert [resting(worker) for worker in (first, *others)] == [{False}] * 5
    assert last.engine.scheduler.stretch(0.05) == 0.05
    first.engine.set_quiet(True)
    await fleet.agree([*others, last])
    await eventually(lambda: resting(last) == {False})
