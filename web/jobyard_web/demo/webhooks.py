"""Signed webhooks to an endpoint that sometimes fails: retries, dead letters and a masked secret."""

import asyncio
import json
import logging
import random
from collections.abc import Iterator
from contextlib import closing
from datetime import timedelta
from http import HTTPStatus
from http.client import HTTPConnection

from jobyard import Call, Context, Discard, Retry, job
from jobyard_web.demo import endpoint
from jobyard_web.demo.faults import current_fault, with_fault

log = logging.getLogger(__name__)


class DeliveryFailed(Exception):
    pass


@job("webhook.deliver", queue="webhooks", retry=Retry(max_attempts=5), timeout=timedelta(seconds=20))
def deliver(ctx: Context, event: str, order: int, signing_secret: str) -> dict[str, int]:
    body = json.dumps({"id": str(ctx.job_id), "event": event, "order": order}).encode()
    headers = {"X-Signature": endpoint.sign(body, signing_secret), "X-Attempt": str(ctx.attempt)}
    if status := _staged_status(ctx):
        headers["X-Demo-Status"] = str(status.value)
    log.info("Sending %s for order %d, %d bytes", event, order, len(body))
    return {"status": post("/hooks/orders", body, headers)}


def post(path: str, body: bytes, headers: dict[str, str]) -> int:
    with closing(HTTPConnection("127.0.0.1", endpoint.port(), timeout=10)) as connection:
        connection.request("POST", path, body, {"Content-Type": "application/json", **headers})
        response = connection.getresponse()
    answer = f"POST {path} answered {response.status} {response.reason}"
    log.log(logging.INFO if response.status < HTTPStatus.BAD_REQUEST else logging.WARNING, answer)
    if response.status == HTTPStatus.GONE:
        raise Discard(f"{answer}, so the subscription has ended.")
    if response.status >= HTTPStatus.BAD_REQUEST:
        raise DeliveryFailed(answer)
    return response.status


def _staged_status(ctx: Context) -> HTTPStatus | None:
    match asyncio.run(current_fault(ctx)):
        case "outage":
            return HTTPStatus.SERVICE_UNAVAILABLE
        case "unsubscribed":
            return HTTPStatus.GONE
        case "rate limit" if ctx.attempt == 1:
            return HTTPStatus.TOO_MANY_REQUESTS
    # Once its fault is mended a job is safe from chance, or a trial retry would fail for nothing.
    return HTTPStatus.NO_CONTENT if "demo_fault" in ctx.meta else None


def about(order: int, event: str) -> Call:
    return deliver.bind(event, order, endpoint.SECRET)


def _webhook() -> Call:
    order = random.randrange(50_000, 100_000)
    return about(order, random.choice(("order.created", "order.refunded"))).options(tags=[f"order:{order}"])


def traffic() -> Iterator[Call]:
    for _ in range(random.randint(1, 2)):
        yield _webhook()


def incidents() -> Iterator[Call]:
    for _ in range(8):  # Enough for a trial retry.
        yield with_fault(_webhook(), "outage", attempts=3)
    yield with_fault(_webhook(), "unsubscribed", attempts=3)
    for minutes in (2, 10):
        patient = Retry(initial=timedelta(minutes=minutes))
        yield with_fault(_webhook(), "rate limit", attempts=3).options(retry=patient)
