"""Commands for jobs that wait: `jobyard jobs send`, `checkpoints` and `wake`, and `jobs retry --from`."""

from collections.abc import Iterator
from datetime import datetime
from functools import partial

import click

from jobyard.cli.bulk import asking_about_callbacks
from jobyard.cli.enqueue import caution, text_of
from jobyard.cli.operating import (
    Report,
    action_command,
    after_flag,
    confirm,
    each_job,
    limit_flag,
    operator_command,
    table,
    what_follows,
)
from jobyard.info import JobInfo
from jobyard.operations import checkpoint_words, retry_from
from jobyard.operations.checkpoints import LAST, Checkpoints, Shown, Unreceived, checkpoints_after, get_checkpoint
from jobyard.operations.messages import send_by_hand
from jobyard.operations.payloads import as_json
from jobyard.operations.reading import Listing, now
from jobyard.operations.wording import count, relative
from jobyard.store import checkpoint_actions
from jobyard.store.audit import Operator
from jobyard.store.connect.database import Pool
from jobyard.store.jobs import get_job
from jobyard.store.messages import Message
from jobyard.values import checks
from jobyard.values.parsers import whole_number

_WIDEST_VALUE = 60


@click.command()
@click.argument("job_id", metavar="ID")
@click.argument("name")
@click.argument("data", default="null")
@click.option("--idempotency-key", metavar="KEY", help="The job takes one message for each key, and ignores the rest.")
@action_command
async def send(by: Operator, job_id: str, name: str, data: str, idempotency_key: str | None) -> Report:
    """Send a job a message, for ctx.receive. DATA is JSON, or - to read it from standard input.

    It is kept until the job asks for a message of this name.
    """
    sent, cautions = await send_by_hand(by, checks.job_id(job_id), Message.typed(name, text_of(data), idempotency_key))
    if sent.repeated:
        return Report(sent, [f"Job {sent.job_id} has had a message with this key, so no other was sent."])
    caution(cautions)
    return Report(sent, [f"Sent the message to {sent.job_id}."])


@click.command()
@click.argument("ids", metavar="ID...", nargs=-1, required=True)
@click.option("--checkpoint", metavar="NAME", help="Only the sleep with this name.")
@action_command
async def wake(by: Operator, ids: tuple[str, ...], checkpoint: str | None) -> Report:
    """End the sleep of jobs that are in ctx.sleep."""
    return await each_job(ids, partial(checkpoint_actions.wake_job, by, name=checkpoint), "Woke")


@click.command()
@click.argument("job_id", metavar="ID")
@click.argument("name", required=False)
@limit_flag
@after_flag
@operator_command
async def checkpoints(pool: Pool, job_id: str, name: str | None, limit: int, after: str | None) -> Report:
    """A job's checkpoints in order, and the messages that it has not received. Secrets are masked.

    With NAME, it prints the whole value of that checkpoint.
    """
    job = await get_job(pool, job_id)
    if name is not None:
        one = await get_checkpoint(pool, job.id, name)
        return Report(one, as_json(one.value).split("\n"))
    found = await checkpoints_after(pool, job.id, whole_number(0, LAST)(after or 0, "--after"), limit)
    page = Listing(found.items, found.next)
    moment = await now(pool)
    headings = ("#", "name", "kind", "state", "began", "took", "value")
    lines = table(headings, (_row(each, job, moment) for each in page.items), empty="It has no checkpoints.")
    data = {"items": page.items, "next": page.next, "messages": found.messages, "unreceived": found.unreceived}
    return Report(data, [*lines, *what_follows(page), *_unreceived(found, moment)])


def _row(checkpoint: Shown, job: JobInfo, moment: datetime) -> tuple[object, ...]:
    state = checkpoint_words.standing(checkpoint, job.finished_at is not None)
    if checkpoint.state == "waiting" and checkpoint.until and not job.finished_at:
        state += f" until {checkpoint.until.isoformat(' ', 'seconds')}"
    took = checkpoint_words.length(checkpoint, job.finished_at or moment)
    began = relative(checkpoint.started_at, moment)
    return str(checkpoint.number), checkpoint.name, checkpoint.kind, state, began, took, _brief(checkpoint)


def _unreceived(found: Checkpoints, moment: datetime) -> Iterator[str]:
    if found.messages:
        yield from ("", f"{count(found.unreceived, 'message')} not received:")
        rows = ((each.name, relative(each.sent_at, moment), _brief(each)) for each in found.messages)
        yield from table(("name", "sent", "data"), rows, empty="")


def _brief(holder: Shown | Unreceived) -> str | None:
    if holder.value is None:
        return f"({checkpoint_words.size(holder.left_out)})" if holder.left_out else None
    text = as_json(holder.value, indent=0)
    return text if len(text) <= _WIDEST_VALUE else text[: _WIDEST_VALUE - 3] + "..."


async def retry_from_checkpoint(
    by: Operator, job_id: str, name: str, *, drop_messages: bool, dry_run: bool, yes: bool, despite_callback: bool
) -> Report:
    plan = await retry_from.plan_retry(by.pool, job_id, name)
    lines = plan.lines(drop_messages)
    if dry_run:
        return Report({"id": plan.job_id, "forgets": plan.total, "items": plan.named}, [*lines, "Nothing was changed."])
    hint = ["To have it wait for new messages, pass --drop-messages."] * (plan.messages > 0 and not drop_messages)
    confirm(plan.question, yes, [*lines, *hint])
    retry = partial(retry_from.carry_out, by, plan, drop_messages=drop_messages)
    forgotten = await asking_about_callbacks(retry, despite_callback)
    return Report(
        {"changed": [plan.job_id], "skipped": {}, "forgotten": forgotten},
        [f"Retried {plan.job_id}, which has forgotten {count(forgotten, 'checkpoint')}."],
    )
