"""Draining: the two waits after which a worker stops by itself. It has run all that is due, or a handler is hung."""

import asyncio
import logging
from contextlib import suppress
from time import monotonic

from jobyard.concurrency.loop import until
from jobyard.errors import DatabaseError, JobyardError
from jobyard.worker.engine import TO_OBEY, Engine

log = logging.getLogger("jobyard")


async def run_what_is_due(engine: Engine) -> None:
    """Return once the worker has no claimed job, and nothing that it could run is due.

    It raises if the worker is stuck, because nobody probes one that is expected to end.
    """
    draining = asyncio.create_task(_until_nothing_is_due(engine))
    try:
        while not draining.done():
            # Loops that only look stuck, because a handler has been blocking the event loop, will go on.
            if problem := engine.why_stuck(each for each in (*engine.loops, engine.heartbeat) if each.failing):
                raise JobyardError(f"The worker cannot work: {problem}. Its log says more.")
            await asyncio.wait([draining], timeout=0.25)
        draining.result()
    finally:
        draining.cancel()


async def make_way_when_hung(engine: Engine) -> None:
    """For a caller that can replace the process. Returns when a handler is hung, and the other jobs are safe."""
    engine.replaceable = True
    running, watchdog, completer = engine.slots.running, engine.watchdog, engine.completer
    await until(lambda: bool(watchdog.hung) and engine.heartbeat.state == "running", gap=0.1)
    log.warning("Only the end of its process ends a hung handler, so this worker drains and is then replaced.")
    engine.made_way = True
    engine.begin_draining()
    # The end of the grace period would make dead letters of these, for no fault of their own.
    precious = set()
    for attempt in running - watchdog.hung:
        with suppress(DatabaseError):
            if not await engine.services.may_restart(attempt):
                precious.add(attempt)
    await until(lambda: running <= watchdog.hung, engine.config.shutdown_grace)
    await until(lambda: precious & running <= watchdog.hung)
    engine.slots.interrupt("interrupted", lambda _: True)
    await until(lambda: running <= watchdog.hung, TO_OBEY)

    def all_written() -> bool:
        concluding = any(attempt.duration for attempt in running)
        return not (concluding or engine.heartbeat.problem) and (completer.idle or completer.refused_for > 0)

    await until(all_written)  # Nobody is waiting for this stop, so an outage need not cost any outcome.


async def _until_nothing_is_due(engine: Engine) -> None:
    await until(lambda: engine.flags.asked and not engine.registrar.starting)
    engine.scheduler.caught_up = False
    engine.scheduler.wake()
    await until(lambda: engine.scheduler.caught_up)
    await until(lambda: engine.heartbeat.lease.good_until > monotonic())  # Only a live worker may rescue.
    before = _finished(engine)
    while True:
        await until(lambda: engine.idle and engine.heartbeat.told_flags == engine.flags.forbidden)
        earlier, before = before, _finished(engine)
        if earlier != before:  # The looks below are at everything, so they wait until work has paused.
            await asyncio.sleep(0.02)
            continue
        with suppress(DatabaseError):
            more_to_rescue = await engine.rescuer.step() == 0
            moved, next_in = await engine.promoter.advance(at_once=True)
            more = await engine.lookout.look_for_work()
            more |= more_to_rescue or engine.promoter.failing or engine.rescuer.failing
            if not (moved or more) and next_in > 0 and engine.idle and _finished(engine) == before:
                return
        await asyncio.sleep(0.01)


def _finished(engine: Engine) -> int:
    return sum(lane.finished for lane in engine.slots.lanes.values())
