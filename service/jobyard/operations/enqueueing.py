"""Enqueueing by hand: a new job of a type that workers declare, or a copy of a finished one."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from typing import Any
from uuid import UUID

import msgspec

from jobyard.errors import InvalidInput, WrongState
from jobyard.info import state_name
from jobyard.limit import Limit
from jobyard.operations import wording
from jobyard.operations.audit import AuditCriteria, AuditEntry, list_audit
from jobyard.operations.declared import DeclaredType, Doubt
from jobyard.operations.drafts import refuse_masks
from jobyard.operations.originals import Original
from jobyard.operations.payloads import Payloads, as_json
from jobyard.options import merge
from jobyard.store import by_hand
from jobyard.store.audit import Operator
from jobyard.store.connect.database import Pool
from jobyard.store.new_job import NewJob, describe, new_ids
from jobyard.store.schema.job_columns import GIVEN
from jobyard.unique import Unique
from jobyard.values import exact_json, unfit
from jobyard.values.durations import format_duration

_OF_ITS_TRACE = ("traceparent", "tracestate")
_ON_CONFLICT = {
    "replace": ", by which it replaces an equal waiting job",
    "replace_keep_time": ", by which it replaces an equal waiting job",
    "append": ", by which it adds its items to an equal waiting job",
}


@dataclass(frozen=True)
class Sent:
    id: UUID
    outcome: str
    """As of `Enqueued`, or `rejected`, or `resent` for a request that has been carried out before."""
    queue: str
    cautions: list[str]


def policies(declared: DeclaredType) -> list[str]:
    """The options of its type that a new job gets, in words."""
    options: Any = declared.newest.options
    lengths = {name: options[name].total_seconds() for name in ("timeout", "delay") if options.get(name)}
    found = [f"a {name} of {format_duration(seconds)}" for name, seconds in lengths.items()]
    if retry := options.get("retry"):
        most = retry.max_attempts
        found.append(f"at most {wording.count(most, 'attempt')}" if most else "its retry policy")
    if unique := options.get("unique"):
        found.append(f"a unique key{_ON_CONFLICT.get(unique.on_conflict, '')}")
    found += ["a lock on its group if it fails"] * options.get("lock_on_failure", False)
    found += ["no restart after a crash"] * (options.get("restart_after_crash") is False)
    return found + [f"its {name}" for name in ("limit", "flags", "tags", "meta", "expires_at") if options.get(name)]


def gaps(declared: DeclaredType) -> list[str]:
    """What a job from Python would get, and one by hand may not."""
    if not declared.by_worker:
        return ["The options of its type are not known here. Give its queue, and any group or unique key, yourself."]
    found = []
    if declared.newest.derives:
        found.append(
            f"{declared.name} works out options from its arguments, such as a tenant, a group or a unique key. "
            "That code does not run here, so give those yourself."
        )
    if any(each.plain_options != declared.newest.plain_options for each in declared.by_worker.values()):
        found.append("Live workers differ in its options. Those of the latest to start apply.")
    return found


async def enqueue_job(
    by: Operator,
    declared: DeclaredType,
    args: dict[str, Any],
    options: Mapping[str, object],
    *,
    despite: Collection[str] = (),
    request: str | None = None,
) -> Sent:
    """`args` is from `exact_json`. `options` go over the type's, and `despite` has the doubts that are overruled."""
    if "masks" not in despite:
        refuse_masks(args)
    call = declared.newest.call(stored := exact_json.to_store(args), options)
    queue, policy = call.effective_options.get("queue", declared.queue), call.effective_options.get("unique")
    cautions = declared.cautions(queue)
    if "check" not in despite:
        shown = Payloads({"args": stored, "secrets": as_json(declared.newest.secrets)})["args"]
        cautions += declared.check(args, shown, queue)
        declared.check_key(args, shown, policy if isinstance(policy, Unique) else None)
    # A worker that knows the type only by this name, which newer ones have as an alias, must still be able to take it.
    job = describe(call)
    job.type = declared.name
    return await _send(by, job, cautions, despite, request)


def refuse_unless_finished(job: Original) -> None:
    if not job.row["finished_at"]:
        raise WrongState(f"The job is {state_name(job.row['state'])}. Only a finished job can be run again as a copy.")


async def copies_of(pool: Pool, job: Original) -> list[AuditEntry]:
    """The latest first."""
    entries = await list_audit(pool, AuditCriteria(action="job.copy", target=str(job.id)))
    return [entry for entry in entries.items if not entry.made(job.id)]


def consequences_of_copy(job: Original, copies: Sequence[AuditEntry]) -> list[str]:
    row = job.row
    found = [f"{entry.actor} has already run a copy of it: {entry.subject}." for entry in copies[:1]]
    if row["state"] == "completed":
        found.append("This job has completed, so the copy does its work a second time. That cannot be undone.")
    if row["dead_letter"]:
        locks = ", and its group stays locked, so the copy waits there" if row["holds_group"] else ""
        found.append(f"This job stays a dead letter{locks}. If it is retried too, both run.")
    if row["workflow_id"]:
        found.append("The copy is outside the workflow: it gets no earlier step's result, and starts no later step.")
    if row["kept"]:
        found.append("The copy has no checkpoints or messages, and new idempotency keys, so it repeats all the work.")
    if row["saved"]:
        found.append("The copy starts without the state that this job saved.")
    if job.loses_key:
        found.append("The copy has no unique key, because this job's cannot be made anew here.")
    return found


async def copy_job(
    by: Operator,
    original: Original,
    typed: Any,
    options: Mapping[str, object],
    *,
    despite: Collection[str] = (),
    request: str | None = None,
) -> Sent:
    """`typed` is the original's draft, parsed. `options` may have its queue, priority, tenant, group, limit and time.

    A copy never replaces or joins another job, whatever its unique policy says: its arguments may be long out of date.
    """
    refuse_unless_finished(original)
    row, given = original.row, merge({}, options)
    revision = original.draft.revise(typed, ("meta",))
    queue, policy = given.get("queue", row["queue"]), original.policy
    cautions = original.type.cautions(queue)
    if "check" not in despite:
        cautions += original.type.check(revision.args, revision.shown, queue)
        original.type.check_key(revision.args, revision.shown, policy if revision.changed else None)

    keyed = original.keyed(policy, revision.args, queue) if policy else None
    job = msgspec.structs.replace(
        keyed or NewJob(row["type"], queue, msgspec.Raw()),
        **{name: row[name] for name in (*GIVEN, "priority", "lock_on_failure")},
    )
    job.queue, job.args, job.parent_id, job.expires_at = queue, msgspec.Raw(revision.stored), original.id, None
    job.on_conflict = "reject" if keyed else None
    job.options = original.options_with(revision, keyed, without=("delay", "intended_at"))
    meta = exact_json.read_stored(row["meta"] or "{}")
    job.meta = {name: value for name, value in meta.items() if name not in _OF_ITS_TRACE} or None
    job.flags = [flag for flag in row["flags"] or () if not unfit.flags_among([flag])] or None
    _lay_over(job, given)
    sent = await _send(by, job, cautions, despite, request, original.id)
    if sent.outcome == "rejected":
        raise duplicate(sent)
    return sent


def duplicate(sent: Sent) -> Doubt:
    return Doubt("duplicate", f"Job {sent.id} has the same unique key, so none was added.", sent.id)


def _lay_over(job: NewJob, given: Any) -> None:
    job.priority, job.group_key = given.get("priority", job.priority), given.get("group", job.group_key)
    job.tenant = given.get("tenant", job.tenant)
    job.run_at, job.delay = given.get("run_at"), given["delay"].total_seconds() if given.get("delay") else None
    if "limit" in given:
        job.limit_key = given["limit"] and given["limit"].key
    if job.limit_key:
        job.options = {"limit": Limit(job.limit_key).to_json(), **(job.options or {})}
    elif job.options:
        job.options.pop("limit", None)
    if job.lock_on_failure and not job.group_key:
        raise InvalidInput("This job locks its group on failure, so its copy needs a group too.")


async def _send(
    by: Operator,
    job: NewJob,
    cautions: list[str],
    despite: Collection[str],
    request: str | None,
    copy_of: UUID | None = None,
) -> Sent:
    job.id = next(new_ids())
    if "duplicate" in despite and job.on_conflict:
        # It keeps its key, so that later requests meet it.
        [[job.unique_key, *_]] = await by_hand.keys_of(by.pool, [job])
        job.on_conflict = None
    return Sent(*await by_hand.enqueue(by, job, request, copy_of), job.queue, cautions)
