"""Reasons to wait: why a waiting job is not running."""

from dataclasses import dataclass
from datetime import datetime, timedelta
from uuid import UUID

from sqlalchemy import select, tuple_

from jobyard.checkpoint_info import WAIT_NAMES
from jobyard.info import UNFINISHED, JobInfo
from jobyard.operations import wording
from jobyard.operations.backlog import in_line
from jobyard.operations.checkpoint_words import why_suspended
from jobyard.operations.checkpoints import Shown
from jobyard.operations.controls import get_breakers
from jobyard.operations.jobs import JobDetail
from jobyard.operations.limits import Allowance, allowance, get_pause
from jobyard.operations.reading import fetch, now
from jobyard.operations.wording import count, relative
from jobyard.operations.workers import WorkerInfo, list_workers, with_load
from jobyard.operations.workflows import blocking_step, earlier_run
from jobyard.store.actions import Scope
from jobyard.store.connect.database import Pool
from jobyard.store.counts import place_in_queue
from jobyard.store.limits import is_behind
from jobyard.store.schema.tables import live_job
from jobyard.values import checks, unfit

_MOST_AHEAD = 1000
_other = live_job.c


@dataclass(frozen=True)
class Wait:
    cause: str
    """Those of `Suspension`, and
    `expired`, `replacing`, `later_release`, `held`, `workflow`, `workflow_failed`, `backing_off`, `not_due`,
    `group_locked`, `behind`, `paused`, `tenant_paused`, `key_paused`, `breaker`, `no_worker`, `unknown_type`, `unfit`,
    `quiet`, `flagged`, `queue_limit`, `tenant_limit`, `key_limit`, `slots_busy`, `stalled` or, if nothing holds it
    back, `runnable`."""
    sentence: str
    blocker: UUID | None = None
    """The job of its group or its workflow that it waits for."""
    worker: WorkerInfo | None = None
    """A quiet worker that would take it."""
    checkpoint: Shown | None = None
    """The first that its handler waits at."""


@dataclass(frozen=True)
class Twin:
    id: UUID
    sentence: str


async def why_waiting(pool: Pool, job: JobDetail) -> Wait | None:
    """The first obstacle, in the order in which a job meets them. None if it is running or has finished."""
    info = job.info
    if info.state not in UNFINISHED or info.state == "active":
        return None
    moment = await now(pool)
    if info.expires_at and info.expires_at <= moment:
        return Wait("expired", f"It expired {relative(info.expires_at, moment)}, so no worker will start it.")
    if job.waits_for == "activation":
        return Wait("held", "It was enqueued as pending, and waits until its sender activates it.")
    if job.waits_for == "workflow":
        return await _workflow(pool, job)
    if job.waits_for == "replacing":
        return Wait("replacing", "It replaces an earlier job with its unique key, as soon as any worker looks.")
    if job.waits_for in WAIT_NAMES:
        cause, sentence, checkpoint = await why_suspended(pool, info.id, moment)
        return Wait(cause, sentence, checkpoint=checkpoint)
    if job.waits_for not in (None, "limit"):
        return Wait("later_release", f"It waits for {job.waits_for}, which only a later release of jobyard can see to.")
    workers = await list_workers(pool)
    able = [w for w in workers if w.serves(info.queue) and w.knows(info.type) and w.allows(info.flags)]
    untaken = None if able else _fleet(info, workers)
    return (
        _time(info, moment)
        or await _group(pool, job)
        or await _pause(pool, job, moment, untaken)
        or await _breaker(pool, job, moment)
        or untaken
        or await _set_limit(pool, "queue", info.queue, moment)
        or await _set_limit(pool, "tenant", info.tenant, moment)
        or await _key_limit(pool, job, able, moment)
        or await _slots(pool, job, able)
    )


async def twin_of(pool: Pool, job: JobDetail) -> Twin | None:
    """Another unfinished job with the same unique key. A key is checked on enqueue, and never by a retry."""
    if job.unique_key is None or job.info.state == "completed":
        return None
    twins = select(_other.id, _other.state).where(
        _other.unique_key == job.unique_key, _other.id != job.info.id, _other.finished_at.is_(None)
    )
    for twin, state in await fetch(pool, twins.order_by(_other.seq.desc()).limit(1)):
        outcome = "If you retry this one, both run." if job.info.finished_at else "Both will run unless you cancel one."
        doing = "running" if state == "active" else "waiting"
        sentence = f"Another job with the same unique key is {doing}. A key is checked only on enqueue. {outcome}"
        return Twin(UUID(bytes=twin.bytes), sentence)
    return None


async def _workflow(pool: Pool, job: JobDetail) -> Wait:
    assert job.info.workflow_id is not None
    assert job.step is not None
    ahead = await blocking_step(pool, job.info.workflow_id, job.step)
    if ahead is None and await earlier_run(pool, job.info.workflow_id):
        return Wait("workflow", "Its workflow starts once the earlier runs of its schedule have ended.")
    if ahead is None:
        return Wait("workflow", "The steps before it have ended, and its workflow goes on as soon as any worker looks.")
    step = f"step {ahead.step} of its workflow, {ahead.type}"
    if ahead.failed:
        return Wait("workflow_failed", f"It is held by {step}, which failed for good.", ahead.job_id)
    others = f", and for {count(ahead.others, 'other step')}" if ahead.others else ""
    return Wait("workflow", f"It waits for {step}{others}.", ahead.job_id)


def _time(job: JobInfo, moment: datetime) -> Wait | None:
    if job.run_at <= moment:
        return None
    due = relative(max(job.run_at, moment + timedelta(seconds=1)), moment)
    if job.expires_at and job.expires_at <= job.run_at:
        due += f", but it expires first, {relative(job.expires_at, moment)}"
    if job.state == "retryable":
        return Wait("backing_off", f"It is backing off after attempt {job.attempt} failed, and is due {due}.")
    if job.attempts and (last := job.attempts[-1]).outcome == "snoozed":
        why = f" (“{last.snooze_reason}”)" if last.snooze_reason else ""
        return Wait("not_due", f"Its handler snoozed it{why}, and it is due {due}.")
    return Wait("not_due", f"It is not due yet: its time comes {due}.")


async def _group(pool: Pool, job: JobDetail) -> Wait | None:
    if job.info.group is None or job.holds_group:
        return None
    members = select(_other.id, _other.type, _other.state).where(_other.group_key == job.info.group)
    earlier = members.where(in_line(live_job), tuple_(_other.run_at, _other.seq) < (job.info.run_at, job.seq))
    ahead = await fetch(pool, members.where(_other.holds_group, _other.id != job.info.id)) or await fetch(
        pool, earlier.order_by(_other.run_at, _other.seq).limit(1)
    )
    if not ahead:
        return None
    blocker, kind, group = UUID(bytes=ahead[0]["id"].bytes), ahead[0]["type"], checks.shown(job.info.group)
    if ahead[0]["state"] == "discarded":
        return Wait("group_locked", f"Its group {group} is locked by a {kind} job that failed for good.", blocker)
    return Wait("behind", f"It waits for its turn in group {group}, where a {kind} job comes first.", blocker)


async def _pause(pool: Pool, job: JobDetail, moment: datetime, untaken: Wait | None) -> Wait | None:
    paused = [
        (scope, f"Its {scope}, {_shown(scope, name)}, was paused {wording.pause(pause, moment)}.")
        for scope, name in (("queue", job.info.queue), ("tenant", job.info.tenant), ("key", job.limit_key))
        if name and (pause := await get_pause(pool, name, scope))
    ]
    if not paused:
        return None
    (scope, sentence), *others = paused
    also = [*(other for _, other in others), *([untaken.sentence] if untaken else [])]
    cause = "paused" if scope == "queue" else f"{scope}_paused"
    return Wait(cause, " ".join([sentence, "Resuming is not enough.", *also]) if also else sentence)


async def _breaker(pool: Pool, job: JobDetail, moment: datetime) -> Wait | None:
    """Once a probe is due, the job may be that probe, unless it is in the key's line."""
    if job.limit_key is None or (job.waits_for != "limit" and not (job.allowance and job.allowance.room == 0)):
        return None
    breaker = (await get_breakers(pool, [job.limit_key])).get(job.limit_key)
    if breaker is None or breaker.opened_at is None:
        return None
    error = f", the last with “{breaker.last_error}”" if breaker.last_error else ""
    failed = f"{count(breaker.failures, 'attempt')} in a row failed{error}"
    then = wording.next_probe(breaker.next_probe_at, moment)
    return Wait("breaker", f"The breaker of its key, {checks.shown(job.limit_key)}, is open: {failed}. {then}")


def _shown(scope: str, name: str) -> str:
    return name if scope == "queue" else checks.shown(name)


def _fleet(job: JobInfo, workers: list[WorkerInfo]) -> Wait:
    """Why none of the workers would take it."""
    there = [worker for worker in workers if worker.could_serve(job.queue)]
    knowing = [worker for worker in there if worker.knows(job.type)]
    if not there:
        return Wait("no_worker", f"No live worker serves its queue, {job.queue}.")
    if not knowing:
        return Wait("unknown_type", f"No worker that serves {job.queue} knows the type {job.type}.")
    if tried := unfit.flags_among(job.flags):
        knowing = [worker for worker in knowing if worker.forbidden_flags is None or worker.allows(tried)]
        if not knowing:
            return Wait("unfit", "No live worker can take its arguments. It becomes a dead letter unless one starts.")
    if quiet := next((worker for worker in knowing if worker.allows(job.flags)), None):
        return Wait("quiet", "Every worker that could run it is quiet, and so claims nothing.", worker=quiet)
    if all(worker.forbidden_flags is None for worker in knowing):
        return Wait("flagged", "It has flags, and its workers take no flagged job while their forbidden_flags fails.")
    flags = ", ".join(checks.shown(flag) for flag in job.flags if not all(w.allows([flag]) for w in knowing))
    return Wait("flagged", f"Every worker that could run it forbids one of its flags for now: {flags}.")


async def _set_limit(pool: Pool, scope: Scope, name: str | None, moment: datetime) -> Wait | None:
    if name and (allowed := await allowance(pool, scope, name)) and not allowed.room:
        return Wait(f"{scope}_limit", f"Its {scope}, {_shown(scope, name)}, {_used_up(allowed, moment)}.")
    return None


async def _key_limit(pool: Pool, job: JobDetail, able: list[WorkerInfo], moment: datetime) -> Wait | None:
    if job.limit_key is None:
        return None
    key = checks.shown(job.limit_key)
    if job.allowance and not job.allowance.room:
        return Wait("key_limit", f"Its key, {key}, {_used_up(job.allowance, moment)}.")
    if job.waits_for != "limit":
        for worker in able:
            if not await is_behind(pool, job.info.id, worker.types, worker.forbidden_flags):
                return None
    return Wait("key_limit", f"It is in line for its key, {key}, whose limit lets jobs go in order as it has room.")


def _used_up(allowed: Allowance, moment: datetime) -> str:
    frees = (
        f"allows another start {relative(allowed.frees_at, moment)}" if allowed.frees_at else "that many are running"
    )
    return f"is limited to {wording.limit(allowed.limit)}, and {frees}"


async def _slots(pool: Pool, job: JobDetail, able: list[WorkerInfo]) -> Wait:
    name = job.info.queue
    with_room = [worker for worker in await with_load(pool, able) if worker.has_room(name)]
    if any(not worker.stalled for worker in with_room):
        return Wait("runnable", "Nothing holds it back, and a worker has room for it.")
    if with_room:
        return Wait("stalled", "Every worker that has room for it is stalled: a handler blocks its event loop.")
    some = " Some workers cannot take its arguments." if unfit.flags_among(job.info.flags) else ""
    return Wait("slots_busy", f"Every slot that could run it is busy.{some} {await _place(pool, job.info)}")


async def _place(pool: Pool, job: JobInfo) -> str:
    def many(number: int, noun: str) -> str:
        return "over " * (number > _MOST_AHEAD) + count(min(number, _MOST_AHEAD), noun)

    higher, own, tenants = await place_in_queue(pool, job.id, _MOST_AHEAD + 1)
    if not tenants:
        place = f"behind {many(higher + own, 'job')}" if higher + own else "next"
        return f"It is {place} in {job.queue}."
    place = f"behind {many(own, 'job')}" if own else "the next job"
    whose = "of its tenant" if job.tenant else "with no tenant"
    first = f" It also waits for {many(higher, 'job')} of a higher priority." if higher else ""
    return f"It is {place} {whose} in {job.queue}, and takes turns with {many(tenants, 'other tenant')}.{first}"
