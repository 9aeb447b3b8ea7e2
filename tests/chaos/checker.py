"""Holds a finished run against the promises. Each check yields a line for every breach that it finds."""

from collections import Counter, defaultdict
from dataclasses import dataclass
from itertools import pairwise
from typing import NamedTuple

from tests.chaos import tenant_checks, waiting_checks
from tests.chaos.faults import GIVEN_UP, ON_A_WORKER, Fault, Pause
from tests.chaos.jobs import NARROW, PACED, QUEUE, TENANT
from tests.chaos.load import MEMBERS, Load
from tests.chaos.record import Note, Run

THAT_WAIT = ("order", "inbox", "reserve")
# An HTTP worker has a lease per job, which runs out while its way to the database is broken.
ON_THE_WAY = ("crash_database", "fail_over", "drop", "lose_replies")
JUST_THAWED = 1.0
CLOCKS_AGREE = 0.99  # The record's clock and the database's may tick at slightly different rates.


class Claim(NamedTuple):
    name: str
    tenant: str | None
    key: str | None
    began: float
    """When its statement began."""
    at: float


@dataclass
class Evidence:
    load: Load
    faults: list[Fault]
    cancelled: set[str]
    runs: dict[str, list[Run]]
    """By job id, from the handlers' own record."""
    jobs: dict[str, tuple[str, str | None]]
    """By id, each job's state and the mark of the run whose result was accepted."""
    workflows: dict[str, str]
    effects: Counter
    totals: dict[str, tuple[float, float]]
    """What the console shows, and the truth."""
    notes: dict[str, dict[str, list[Note]]]
    claims: list[Claim]
    """Those of the queue that tenants share, in order."""
    pauses: list[Pause]
    waiting: dict[str, str]
    """By id, what each job that is still suspended waits for."""
    open_breakers: set[str]

    def completed(self, job_id):
        return self.jobs.get(job_id, (None, None))[0] == "completed"

    def left(self, job_id):
        return job_id in self.jobs and self.jobs[job_id][0] not in ("completed", "cancelled")

    def by_subject(self, kind):
        """The runs of the jobs named `kind/subject/...`, oldest first."""
        found = defaultdict(list)
        for runs in self.runs.values():
            its_kind, subject, *_ = runs[0].name.split("/")
            if its_kind == kind:
                found[subject] += runs
        return {subject: sorted(runs, key=lambda run: run.start) for subject, runs in found.items()}

    def hit(self, run, kinds, until):
        """The faults of these kinds that met the run's worker between its start and `until`."""
        return [
            f
            for f in self.faults
            if f.pid == run.pid and f.kind in kinds and f.start <= until and run.start <= f.end + JUST_THAWED
        ]

    def accepted(self, run):
        return self.jobs.get(run.job_id, (None, None))[1] == run.mark

    def zombie(self, run, until):
        return bool(self.hit(run, GIVEN_UP, until)) and not self.accepted(run)

    def ended_by(self, run):
        deaths = (fault.start for fault in self.faults if fault.pid == run.pid and fault.kind in ("kill", "terminate"))
        return run.end or min(deaths, default=float("inf"))


def nothing_lost(e):
    for job_id in e.load.acknowledged:
        state, mark = e.jobs.get(job_id, ("missing", None))
        if state == "completed" and not any(run.mark == mark for run in e.runs.get(job_id, ())):
            yield f"{job_id} is completed, but by no run that a handler recorded"
        elif state != "completed" and not (state == "cancelled" and job_id in e.cancelled):
            yield f"{job_id} was acknowledged, and is {state}"
    for flow in e.load.workflows:
        if e.workflows.get(flow) != "completed":
            yield f"workflow {flow} was acknowledged, and is {e.workflows.get(flow, 'missing')}"


def nothing_rolled_back_ran(e):
    return (f"{runs[0].name} was rolled back" for runs in e.runs.values() if runs[0].name in e.load.rolled_back)


def waited(run):
    """A wait cancels its handler. The checks of checkpoints judge what the next run repeats."""
    return run.ending == "stopped" and run.kind in THAT_WAIT


def repeats_are_explained(e):
    for runs in e.runs.values():
        for first, second in pairwise(runs):
            if first.ending == "raised" or e.hit(first, ON_A_WORKER, second.start) or e.zombie(second, second.start):
                continue
            if waited(first):
                continue
            outage = any(
                f.kind in ON_THE_WAY and f.start <= second.start and first.start <= f.end + 8 for f in e.faults
            )
            if not (first.name.startswith("http/") and outage):
                yield f"{first.name} ran again with no fault on its worker: {first}, {second}"


def outcomes_are_fenced(e):
    for runs in e.runs.values():
        for place, run in enumerate(runs[:-1]):
            # A worker that froze between its last look at its lease and the handler's first line starts late.
            later = [other for other in runs[place + 1 :] if not e.hit(other, GIVEN_UP, other.start)]
            if later and e.accepted(run):
                yield f"{run.name} kept the result of {run} although it had gone to {later[0]}"


def effects_happen_once(e):
    paid = {runs[0].name for subject, runs in e.by_subject("pay").items() if any(map(e.accepted, runs))}
    for name in paid | {name for name in e.effects if name.startswith("pay/")}:
        if e.effects[name] != (name in paid):
            yield f"{name} has {e.effects[name]} effects, and is {'' if name in paid else 'not '}completed"


def groups_keep_their_order(e):
    for group, runs in e.by_subject("group").items():
        runs = [run for run in runs if not e.zombie(run, run.end or float("inf"))]
        for first, second in pairwise(runs):
            if e.ended_by(first) > second.start:
                yield f"group {group} overlapped: {first}, {second}"
        numbers = [int(run.name.split("/")[2]) for run in runs if run.name not in e.load.uncertain]
        if numbers != sorted(numbers):
            yield f"group {group} ran out of order"


def unique_jobs_never_coincide(e):
    for key, runs in e.by_subject("unique").items():
        runs = [run for run in runs if run.job_id not in e.cancelled and not e.zombie(run, run.end or float("inf"))]
        for first, second in pairwise(runs):
            if e.ended_by(first) > second.start:
                yield f"two jobs with key {key} ran at once: {first}, {second}"


def rival_producers_make_one_job(e):
    ran = e.by_subject("once")
    for key in ran.keys() | e.load.once.keys():
        if len(ids := {*e.load.once[key], *(run.job_id for run in ran.get(key, ()))} - e.cancelled) > 1:
            yield f"key {key} made {len(ids)} jobs"


def appended_items_arrive(e):
    holders = defaultdict(set)
    for runs in e.by_subject("gather").values():
        for run in runs:
            for item in run.name.split("/")[2].split(","):
                holders[item].add(run.job_id)
    yield from (f"{item} was rolled back" for item in holders.keys() & e.load.rolled_back)
    for item, job_id in e.load.items.items():
        if holders[item] != {job_id} and job_id not in e.cancelled:
            yield f"{item} went into {job_id}, and ran in {sorted(holders[item])}"


def _under_limits(e):
    """Each limit with the runs that it counts. A worker that was given up may run a job beyond it."""
    for limit in (NARROW, PACED, QUEUE, TENANT):
        for subject, runs in e.by_subject(limit.key).items():
            yield f"{limit.key}/{subject}", limit, [run for run in runs if not e.zombie(run, run.end or float("inf"))]


def concurrency_limits_hold(e):
    for name, limit, runs in _under_limits(e):
        running = []
        for run in runs:
            running = [*(other for other in running if e.ended_by(other) > run.start), run]
            if len(running) > limit.concurrency and not all(other.name.endswith("/bare") for other in running):
                yield f"{name} had {len(running)} at once: {running}"


def rate_limits_hold(e):
    """A window may also have the starts of jobs that were claimed before it, which the concurrency bounds."""
    for name, limit, runs in _under_limits(e):
        if limit.rate:
            most = limit.rate + limit.concurrency
            for first, last in zip(runs, runs[most:], strict=False):
                if last.start - first.start < limit.per.total_seconds() * CLOCKS_AGREE:
                    yield f"{name} had {most + 1} starts in {last.start - first.start:.3f} s, from {first}"


def ticks_and_callbacks_are_made_once(e):
    ticks = e.by_subject("tick")
    if not ticks:
        yield "the schedule never fired"
    yield from (f"tick {at} made several jobs" for at, runs in ticks.items() if len({r.job_id for r in runs}) > 1)
    for flow, runs in e.by_subject("flow").items():
        done = [run for run in runs if e.accepted(run)]
        steps = [run.name.split("/")[2].partition("-")[0] for run in done]
        in_order = steps[: MEMBERS + 1] == ["first", *["member"] * MEMBERS]
        if not in_order or sorted(steps[MEMBERS + 1 :]) != ["on_complete", "on_success"]:
            yield f"workflow {flow} completed {steps}"
        elif len({run.job_id for run in runs}) != len(done) or max(r.end for r in done[:-2]) > done[-2].start:
            yield f"workflow {flow} ran a step too many, or a callback too early"


def nothing_is_left(e):
    left = Counter(state for state, _ in e.jobs.values() if state not in ("completed", "cancelled"))
    return (f"{count} jobs are left {state}" for state, count in left.items())


def the_console_tells_the_truth(e):
    return (f"{what} shows as {shown}, and is {true}" for what, (shown, true) in e.totals.items() if shown != true)


CHECKS = (
    nothing_lost,
    nothing_rolled_back_ran,
    repeats_are_explained,
    outcomes_are_fenced,
    effects_happen_once,
    groups_keep_their_order,
    unique_jobs_never_coincide,
    rival_producers_make_one_job,
    appended_items_arrive,
    concurrency_limits_hold,
    rate_limits_hold,
    ticks_and_callbacks_are_made_once,
    *tenant_checks.CHECKS,
    *waiting_checks.CHECKS,
    nothing_is_left,
    the_console_tells_the_truth,
)


def breaches(evidence):
    """By check, for those that failed."""
    return {check.__name__: found for check in CHECKS if (found := list(check(evidence)))}
