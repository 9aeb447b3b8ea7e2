"""A job's checkpoints: the waterfall on its page, one value in full, and sending, waking and retrying from one."""

import secrets
from dataclasses import dataclass
from datetime import datetime

from litestar import get, post
from litestar.di import NamedDependency
from litestar.params import FromPath

from jobyard.errors import InvalidInput, WrongState
from jobyard.info import JobInfo, state_name
from jobyard.operations import retry_from
from jobyard.operations.checkpoints import LAST, Checkpoints, Shown, exact_names, get_checkpoint, latest_checkpoints
from jobyard.operations.messages import send_by_hand
from jobyard.operations.wording import count
from jobyard.store import checkpoint_actions
from jobyard.store.jobs import get_job
from jobyard.store.messages import Message
from jobyard.store.retry_obstacles import callbacks_run
from jobyard.values import checks
from jobyard.values.parsers import whole_number
from jobyard_web.console.view import Html, View, question

_THINNEST = 0.8


@dataclass(frozen=True)
class Waterfall:
    """A page of checkpoints on one axis of time."""

    page: Checkpoints
    open_end: datetime
    """Where the bar of a wait that has not ended stops."""
    start: datetime
    seconds: float

    def bar(self, checkpoint: Shown) -> tuple[float, float]:
        """Its left end and its width, in percent. Beside a wait of days, a run of milliseconds can still be seen."""
        ends = checkpoint.started_at, checkpoint.finished_at or self.open_end
        left, right = (100 * (end - self.start).total_seconds() / self.seconds for end in ends)
        width = max(right - left, _THINNEST)
        return round(min(left, 100 - width), 2), round(width, 2)


async def waterfall_of(view: View, job: JobInfo) -> Waterfall | None:
    up_to = whole_number(1, LAST)(view.param("checkpoints") or LAST, "checkpoints")
    if (page := await latest_checkpoints(view.pool, job.id, up_to=up_to)) is None:
        return None
    open_end = job.finished_at or (await view.look()).now
    times = [at for each in page.items for at in (each.started_at, each.finished_at or open_end)] or [open_end]
    return Waterfall(page, open_end, min(times), max((max(times) - min(times)).total_seconds(), 0.001))


def _number(view: View) -> int:
    """An address gives a checkpoint by its number, because a name may hold a secret."""
    return whole_number(1, LAST)(view.required("number"), "The checkpoint's number")


@get("/jobs/{job_id:str}/checkpoint")
async def show(view: NamedDependency[View], job_id: FromPath[str]) -> Html:
    job = await get_job(view.pool, job_id)
    found = await get_checkpoint(view.pool, job.id, _number(view))
    return await view.render("jobs/checkpoint.html", job=job, checkpoint=found, live=False)


@post("/jobs/{job_id:str}/wake")
async def wake(view: NamedDependency[View], job_id: FromPath[str]) -> Html:
    name, _ = await exact_names(view.pool, checks.job_id(job_id), _number(view))
    if name is None:
        raise WrongState("The job is not in that sleep now, so nothing was changed.")
    await checkpoint_actions.wake_job(await view.operator(), job_id, name, seen=view.seen)
    return view.done("Ended the sleep.")


@question("/jobs/{job_id:str}/send")
async def send(view: NamedDependency[View], job_id: FromPath[str]) -> Html:
    """As in `editing`, a refusal draws the form in answer to its POST, and the form's token makes a repeat harmless."""
    job, posted = await get_job(view.pool, job_id), view.request.method == "POST"
    answers = await get_checkpoint(view.pool, job.id, _number(view)) if view.param("number") else None
    token, problem = view.required("form") if posted else secrets.token_urlsafe(12), None
    if posted:
        try:
            return await _send(view, job, answers, f"form:{token}")
        except (InvalidInput, WrongState) as refusal:
            problem = refusal
    elif job.finished_at:
        raise WrongState(f"The job is {state_name(job.state)}, so it takes no message.")
    elif answers and (answers.kind, answers.state) != ("receive", "waiting"):
        raise WrongState("The job no longer waits for that message.")
    await view.look()
    status = 200 if problem is None else 409 if isinstance(problem, WrongState) else 400
    return view.draw("jobs/send.html", status=status, job=job, answers=answers, token=token, problem=problem)


async def _send(view: View, job: JobInfo, answers: Shown | None, key: str) -> Html:
    name = (await exact_names(view.pool, job.id, answers.number))[1] if answers else await view.field("name")
    message = Message.typed(name or "", await view.field("data") or "null", key)
    sent, cautions = await send_by_hand(await view.operator(), job.id, message, answers.number if answers else None)
    if sent.repeated:
        return view.done("This form had been sent already, so no other message was.", good=False, to=f"/jobs/{job.id}")
    return view.done(" ".join(("Sent the message.", *cautions)), good=not cautions, to=f"/jobs/{job.id}")


@question("/jobs/{job_id:str}/retry-from")
async def retry(view: NamedDependency[View], job_id: FromPath[str]) -> Html:
    plan = await retry_from.plan_retry(view.pool, job_id, _number(view))
    if plan.seen != view.seen:  # The number may be another checkpoint's by now.
        raise WrongState("The job has changed since you looked, so nothing was done. Look at it again.")
    if not view.confirmed:
        callbacks = await callbacks_run(view.pool, [plan.job_id])
        pinned = {"despite_callback": "yes" if callbacks else None}
        return await view.render("jobs/retry_from.html", plan=plan, callbacks=callbacks, pinned=pinned)
    forgotten = await retry_from.carry_out(
        await view.operator(),
        plan,
        drop_messages=await view.field("messages") == "drop",
        despite_callback=view.param("despite_callback") == "yes",
    )
    return view.done(f"Forgot {count(forgotten, 'checkpoint')}. The job is due now.", to=f"/jobs/{plan.job_id}")


ROUTES = [show, wake, send, retry]
