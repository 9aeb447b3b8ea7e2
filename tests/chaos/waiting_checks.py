"""The checks of jobs that wait."""

from collections import Counter
from itertools import count, pairwise, takewhile

from tests.chaos.customers import ROLLED_BACK
from tests.chaos.faults import GIVEN_UP, ON_A_WORKER
from tests.chaos.waiting_jobs import MAILS, PARCELS


def _jobs(e, kind):
    """The id, the name and the notes of each job of this kind that has run."""
    return [(job_id, runs[0].name, e.notes[job_id]) for job_id, runs in e.runs.items() if runs[0].kind == kind]


def _values(notes):
    return sorted({note.value for note in notes})


def _by_the_living(e, notes):
    """A worker that was given up may get one step further before it finds that out."""
    return [note for note in notes if not e.hit(note, GIVEN_UP, note.start)]


def no_wake_up_is_lost(e):
    """By now every message has been sent, and every sleep and timeout is long over."""
    at_work = {
        runs[0].name.split("/")[1] for job_id, runs in e.runs.items() if runs[0].kind == "ship" and e.left(job_id)
    }
    for job_id, what in e.waiting.items():
        if what != "join" or (job_id not in at_work and e.notes[job_id]["ship"]):
            yield f"{e.runs[job_id][0].name} still waits for its {what}"


def messages_arrive_once_and_in_order(e):
    for job_id, name, notes in _jobs(e, "inbox"):
        received = list(takewhile(bool, (_values(notes[f"mail-{n}"]) for n in count())))
        sent = [[mail] for mail in MAILS]
        if any(ROLLED_BACK in values for values in received):
            yield f"{name} received a message that was rolled back"
        elif received != (sent if e.completed(job_id) else sent[: len(received)]):
            yield f"{name} was sent {sent}, and received {received}"
    for job_id, name, notes in _jobs(e, "order"):
        if notes["approval"] and "/unanswered/" in name:
            yield f"{name} received a message that nobody sent"
        elif e.completed(job_id) and not notes["approval"] and name.split("/")[1] not in ("racing", "unanswered"):
            yield f"{name} completed without its message"


def kept_checkpoints_never_run_again(e):
    for _, name, notes in _jobs(e, "order"):
        for step, given in (("charge", notes["charged"]), ("refund", notes["refunded"])):
            if len(values := _values(given)) > 1:
                yield f"{name} was given several results of its {step}: {values}"
            elif given and any(call.start > given[0].start for call in _by_the_living(e, notes[step])):
                yield f"{name} ran its {step} after that was kept"
            for first, second in pairwise(_by_the_living(e, notes[step])):
                if not e.hit(first, ON_A_WORKER, second.start):
                    yield f"{name} ran its {step} again with no fault on its worker: {first}, {second}"


def checkpoints_commit_with_their_writes(e):
    for job_id, name, _ in _jobs(e, "reserve"):
        if e.effects[name] not in ((1,) if e.completed(job_id) else (0, 1)):
            yield f"{name} has {e.effects[name]} effects"


def joined_jobs_are_made_once(e):
    made = Counter(name for _, name, _ in _jobs(e, "ship"))
    yield from (f"{name} was made {times} times" for name, times in made.items() if times > 1)
    for _, name, notes in _jobs(e, "order"):
        if notes["shipped"] and (parcels := _values(notes["ship"])) != PARCELS:
            yield f"{name} went past its join, and only {parcels} were shipped"


def nothing_ships_after_a_refund(e):
    for _, name, notes in _jobs(e, "order"):
        shipping = _by_the_living(e, notes["ship"])
        if notes["refund"] and (notes["shipped"] or any(it.start > notes["refund"][0].start for it in shipping)):
            yield f"{name} was refunded, and then shipped"


CHECKS = (
    no_wake_up_is_lost,
    messages_arrive_once_and_in_order,
    kept_checkpoints_never_run_again,
    checkpoints_commit_with_their_writes,
    joined_jobs_are_made_once,
    nothing_ships_after_a_refund,
)
