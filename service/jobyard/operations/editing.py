"""Editing the arguments of a dead letter or a waiting job, which keeps its id, its turn and its workflow."""

from collections.abc import Collection
from dataclasses import dataclass
from datetime import datetime
from typing import Any

import msgspec

from jobyard.errors import InvalidInput, WrongState
from jobyard.info import state_name
from jobyard.operations.declared import Doubt
from jobyard.operations.job_rows import get_row
from jobyard.operations.originals import Original
from jobyard.store import by_hand, retry_obstacles
from jobyard.store.audit import Operator
from jobyard.store.connect.database import Row
from jobyard.store.new_job import NewJob
from jobyard.values import checks

STALE = "The job has run or been changed since you looked, so nothing was changed. Look at it again."
_MOST_NAMED = 20


@dataclass(frozen=True)
class Edited:
    fields: str
    """Those that changed, in words."""
    retried: bool
    cautions: list[str]


def refuse_unless_editable(row: Row) -> None:
    if row["state"] == "active":
        raise WrongState("A worker has claimed the job, so its arguments cannot be changed. Nothing was changed.")
    if row["finished_at"] and not row["dead_letter"]:
        raise WrongState(f"The job is {state_name(row['state'])}, so it cannot be edited. Run it again as a copy.")


def consequences(job: Original) -> list[str]:
    """What an edit does and does not do to the things that may have come from the old arguments."""
    row, found = job.row, []
    stays = [
        f"{what} {checks.shown(value)}"
        for what, value in (("tenant", row["tenant"]), ("group", row["group_key"]), ("limit key", row["limit_key"]))
        if value
    ]
    stays += ["tags"] * bool(row["tags"]) + ["own unique key"] * bool(job.policy and job.policy.key)
    if stays:
        listed = " and its ".join(filter(None, (", its ".join(stays[:-1]), stays[-1])))
        found.append(
            f"It keeps its {listed}, even if your code derived that from the old arguments. "
            "If the job is now about something else, enqueue a new one in its place."
        )
    elif job.type.newest.derives:
        found.append("It keeps the options that its type's defaults function worked out from the old arguments.")
    if job.loses_key:
        found.append("It loses its unique key, which cannot be made anew here. An equal job can then be enqueued too.")
    elif job.policy and not job.policy.key:
        found.append("Its unique key is made anew from the new arguments.")
    if row["kept"]:
        found.append("Its checkpoints stay, with what they made of the old arguments, unless you retry from one.")
    if row["schedule"]:
        found.append(f"Only this run changes, and not the schedule {row['schedule']}.")
    return found


async def edit_job(
    by: Operator,
    job: Original,
    typed: Any,
    *,
    retry: bool,
    forget: bool = False,
    despite: Collection[str] = (),
    seen: datetime | None = None,
    request: str | None = None,
) -> Edited | None:
    """`typed` is its draft, edited and parsed. Returns None if this request has been carried out before.

    `retry` makes it due now, `forget` drops what its attempts saved, and `despite` has the doubts that are overruled,
    or `callback`.
    """
    row = job.row
    refuse_unless_editable(row)
    if row["workflow_id"] and (retry or await retry_obstacles.of_cancelled_workflow(by.pool, [job.id])):
        await retry_obstacles.refuse_if_any(by, [job.id], "callback" in despite)
    revision = job.draft.revise(typed, ("meta",) if forget else ("meta", "saved", "progress"))
    if not revision.changed and not (forget and row["saved"]):
        raise InvalidInput("The arguments are as they were. Change one, or retry the job as it is.")
    cautions = job.type.cautions(row["queue"])
    if "check" not in despite:
        cautions += job.type.check(revision.args, revision.shown, row["queue"])
        job.type.check_key(revision.args, revision.shown, job.policy)

    keyed = job.keyed(job.policy, revision.args, row["queue"]) if job.policy else None
    keys = (await by_hand.keys_of(by.pool, [keyed]))[0] if keyed else []
    rekeyed = row["unique_key"] not in (None, *keys) and revision.changed
    old_keys = [row["unique_key"], *await by_hand.keys_leading_to(by.pool, job.id)] if rekeyed else []
    wanted = NewJob(row["type"], row["queue"], msgspec.Raw(revision.stored), job.id)
    wanted.options = job.options_with(revision, keyed)
    if keyed:
        wanted.unique_period, wanted.unique_states = keyed.unique_period, keyed.unique_states
    fields = ", ".join(revision.changed[:_MOST_NAMED]) + (" and more" if revision.changed[_MOST_NAMED:] else "")
    outcome, twin = await by_hand.edit(
        by,
        wanted,
        was=row["args"],
        seen=seen or row["changed_at"],
        keys=(old_keys, keys) if rekeyed else None,
        retry=retry,
        forget=forget,
        despite=despite if revision.changed else [*despite, "checkpoints"],
        request=request,
        detail={"fields": fields, "forgot": bool(forget and row["saved"]) or None},
    )
    if outcome == "late":
        raise Doubt(
            "late",
            "An HTTP worker never answered for an earlier attempt. If that is still running, with the old arguments, "
            "its answer could be taken for the edited job's.",
        )
    if outcome == "checkpoints":
        raise Doubt(
            "checkpoints",
            "The job has checkpoints from the old arguments, so it would finish with the new ones what it began with "
            "the old. To start afresh, end it and run a copy. To do only some steps again, save without a retry, and "
            "then retry from the first checkpoint that depends on the change.",
        )
    if outcome == "duplicate":
        raise Doubt("duplicate", f"With these arguments it would be a duplicate of job {twin}.", twin)
    if outcome == "refused":
        refuse_unless_editable(await get_row(by.pool, job.id))
        await retry_obstacles.refuse_if_any(by, [job.id], "callback" in despite)
    if outcome in ("refused", "stale"):
        raise WrongState(STALE)
    return None if outcome == "resent" else Edited(fields, outcome == "retried", cautions)
