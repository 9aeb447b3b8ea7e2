"""Conditions that pick the waiting jobs that `counts` counts, so that each count can lead to its list."""

from sqlalchemy import ColumnElement, FromClause, and_, any_, exists, select

from jobyard.checkpoint_info import WAIT_NAMES
from jobyard.operations.reading import in_state
from jobyard.operations.workers import IS_LIVE
from jobyard.store.expressions import CLOCK, restraint
from jobyard.store.schema.tables import checkpoint, ended_wait, group_holder, worker

WAITS = {
    "due": "due but not started",
    "backlog": "in the backlog",
    "held_up": "held up in a group",
    "locked": "behind a group's lock",
    "flagged": "held back by flags",
    "paused": "waiting for a paused tenant or key",
    "tenant_limit": "held back by a tenant's limit",
    "key_limit": "held back by a key's limit",
    "limited": "held back by a tenant's or a key's limit",
    "group": "pending for a group",
    "workflow": "pending for a workflow",
    "activation": "pending for activation",
    "limit": "pending for a key's limit",
    "replacing": "about to replace a job",
    **WAIT_NAMES,
}
"""The values of the filter `waiting`, each with what it means. From `workflow` on, they are those of `waits_for`."""
_RESTRAINTS = {"paused": ["tenant_paused", "key_paused"], "limited": ["tenant_limit", "key_limit"]}


def waits(jobs: FromClause, how: str) -> ColumnElement[bool]:
    job, holder = jobs.c, group_holder.c
    match how:
        case "due":
            return (_due(jobs) & ~waits(jobs, "paused")) | _woken(jobs)
        case "backlog":
            stuck = _behind(jobs, holder.locked | holder.stopped | (holder.queue != job.queue))
            return (_due(jobs, "") & ~stuck) | _woken(jobs)
        case "held_up":
            return _due(jobs, "") & _behind(jobs, ~holder.locked & (holder.stopped | (holder.queue != job.queue)))
        case "paused" | "limited" | "tenant_limit" | "key_limit":
            return _due(jobs, *_RESTRAINTS.get(how, [how])) & ~waits(jobs, "locked")
        case "locked":
            return _behind(jobs, holder.locked)
        case "flagged":
            return and_(waits(jobs, "due"), job.flags.is_not(None), _refused(jobs))
        case "group":
            return in_state(jobs, "pending") & job.waits_for.is_(None)
    return job.waits_for == how


def awaits_message(jobs: FromClause, name: str) -> ColumnElement[bool]:
    """Alone or beside other waits. As a value and not with EXISTS, so that it is looked up for each job."""
    its = checkpoint.c
    wait = select(its.awaited).where(its.job_id == jobs.c.id, its.awaited, its.message == name).limit(1)
    return jobs.c.waits_for.in_(("message", "join")) & wait.correlate_except(checkpoint).scalar_subquery()


def _due(jobs: FromClause, *restraints: str) -> ColumnElement[bool]:
    """With `restraints`, only those whose `restraint` is one of them."""
    job, unstarted = jobs.c, in_state(jobs, "scheduled", "available", "pending", "retryable")
    free = job.waits_for.is_(None) | (job.waits_for == "limit")
    due = and_(unstarted, job.run_at <= CLOCK, free, ~_behind(jobs, group_holder.c.suspended))
    return due & restraint(jobs).in_(restraints) if restraints else due


def _woken(jobs: FromClause) -> ColumnElement[bool]:
    return jobs.c.waits_for.in_(list(WAIT_NAMES)) & jobs.c.id.in_(select(ended_wait.c.job_id))


def in_line(jobs: FromClause) -> ColumnElement[bool]:
    """The job waits for its turn. This is the condition of the index of groups' lines."""
    in_line = jobs.c.waits_for.is_(None), jobs.c.finished_at.is_(None)
    return and_(jobs.c.group_key.is_not(None), ~jobs.c.holds_group, *in_line)


def _behind(jobs: FromClause, such: ColumnElement[bool]) -> ColumnElement[bool]:
    holder = exists().where(group_holder.c.group_key == jobs.c.group_key, such).correlate_except(group_holder)
    return in_line(jobs) & holder


def _refused(jobs: FromClause) -> ColumnElement[bool]:
    """Workers of its queue know its type, and each of them forbids one of its flags."""
    serving = select(worker).where(IS_LIVE, worker.c.state == "running", ~worker.c.quiet).correlate(None).subquery()
    knows = serving.c.types.is_(None) | (jobs.c.type == any_(serving.c.types))
    able = exists().where(serving.c.queues.has_key(jobs.c.queue), knows).correlate_except(serving)
    return able & ~able.where(~serving.c.forbidden_flags.overlap(jobs.c.flags))
