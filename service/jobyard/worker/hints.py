"""Hints: which part of a worker acts on each."""

from collections.abc import Callable

from jobyard.store.channels import Channel
from jobyard.upkeep.promoter import Promoter
from jobyard.worker.heartbeat import Heartbeat
from jobyard.worker.lookout import Lookout
from jobyard.worker.slots import Slots


def route_hints(
    lookout: Lookout, promoter: Promoter, slots: Slots, heartbeat: Heartbeat
) -> dict[Channel, Callable[[str], None]]:
    """A function for each channel, which takes the payload."""

    def on_wake(payload: str) -> None:
        queue, _, ticket = payload.partition(" ")
        if queue:
            lookout.hear(queue, int(ticket) if ticket else None)
        else:
            promoter.wake_within(heartbeat.peers.delay())

    def on_call(payload: str) -> None:
        queue, caller, reach = payload.split()
        lookout.hear_call(queue, int(caller), int(reach))

    def on_pause(queue: str) -> None:
        if lane := slots.lanes.get(queue):
            slots.give_up(lane)

    def on_order(worker_id: str) -> None:
        if worker_id == str(heartbeat.lease.worker_id):
            heartbeat.beat_now()

    return {Channel.WAKE: on_wake, Channel.CALL: on_call, Channel.PAUSE: on_pause, Channel.WORKER: on_order}
