"""Routes for jobs that wait: messages, checkpoints, waking, and retrying from a checkpoint. OJS has none of them."""

from dataclasses import asdict
from typing import Annotated

from msgspec import Meta, Raw, Struct, field

from jobyard.operations import retry_from
from jobyard.operations.checkpoints import LAST, checkpoints_after, get_checkpoint
from jobyard.store import checkpoint_actions, messages
from jobyard.values import checks
from jobyard_web.ojs import values
from jobyard_web.ojs.errors import Refusal
from jobyard_web.ojs.exchange import Reply, Request, Routes
from jobyard_web.ojs.jobs import job_reply
from jobyard_web.ojs.messages import Action, RetryRequest

routes = Routes()


class MessageRequest(Struct, forbid_unknown_fields=True):
    """A field that was ignored could lose the data or the key, so here an unknown one is refused."""

    name: Annotated[str, Meta(description="The name that the handler gives to `ctx.receive`.")]
    data: Annotated[Raw, Meta(description="Any JSON, up to 1 MiB.")] = field(default_factory=Raw)
    idempotency_key: Annotated[str, Meta(description="Or the header `Idempotency-Key`.")] | None = None


class WakeRequest(Action, kw_only=True, forbid_unknown_fields=True):
    checkpoint: Annotated[str, Meta(description="Only the sleep with this name.")] | None = None


class RetryFromRequest(RetryRequest, kw_only=True, forbid_unknown_fields=True):
    checkpoint: Annotated[str, Meta(description="It is forgotten, with every later one.")]
    confirm: Annotated[bool, Meta(description="Without it, the refusal says what would run again.")] = False
    drop_messages: Annotated[bool, Meta(description="Do not receive their messages again.")] = False


@routes.on("POST /jobs/{id}/messages", takes=MessageRequest)
async def send(request: Request) -> Reply:
    """Send a job a message. If it has had one with this idempotency key, the reply is 200 in place of 201."""
    asked = request.read(MessageRequest)
    key = request.headers.get("idempotency-key") if asked.idempotency_key is None else asked.idempotency_key
    message = messages.Message(
        values.checked("name", checks.key, asked.name, "It"),
        values.stored_json(asked.data or b"null", "data").decode(),
        None if key is None else values.checked("idempotency_key", checks.key, key, "It"),
    )
    sent = await messages.send_alone(request.pool, request.id, message)
    return Reply({"job_id": str(sent.job_id), "repeated": sent.repeated}, 200 if sent.repeated else 201)


@routes.on("GET /admin/jobs/{id}/checkpoints", query=("limit", "after", "name"))
async def list_checkpoints(request: Request) -> Reply:
    """List a job's checkpoints in order, and the messages that it has not received. With `name`, get one in full."""
    if "name" in request.query:
        return Reply(asdict(await get_checkpoint(request.pool, request.id, request.query["name"])))
    limit = request.number("limit", 50, 1, 1000)
    found = await checkpoints_after(request.pool, request.id, request.number("after", 0, 0, LAST), limit)
    return Reply(
        {
            "items": list(map(asdict, found.items)),
            "pagination": {"total": found.total, "next": found.next},
            "messages": list(map(asdict, found.messages)),
            "unreceived": found.unreceived,
        }
    )


@routes.on("POST /admin/jobs/{id}/wake", takes=WakeRequest, gives="JobReply")
async def wake(request: Request) -> Reply:
    """End a job's sleep now."""
    await checkpoint_actions.wake_job(request.operator, request.id, request.read(WakeRequest).checkpoint)
    return await job_reply(request, request.id)


@routes.on("POST /admin/jobs/{id}/retry-from", takes=RetryFromRequest, gives="JobReply")
async def retry(request: Request) -> Reply:
    """Forget a checkpoint and every later one, and retry the job."""
    asked = request.read(RetryFromRequest)
    plan = await retry_from.plan_retry(request.pool, request.id, asked.checkpoint)
    if not asked.confirm:
        details = {"field": "confirm", "consequences": [line.strip() for line in plan.lines(asked.drop_messages)]}
        raise Refusal(400, "invalid_request", f"confirm: It must be true. {plan.summary}", details)
    await retry_from.carry_out(
        request.operator, plan, drop_messages=asked.drop_messages, despite_callback=asked.despite_callback
    )
    return await job_reply(request, request.id)
