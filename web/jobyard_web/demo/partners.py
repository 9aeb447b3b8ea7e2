"""Stock updates for two partners. One's endpoint is down for a while in each round, and its breaker opens."""

import time
from collections.abc import Iterator
from http import HTTPStatus
from random import randrange

from jobyard import Call, Context, Limit, job
from jobyard_web.demo import endpoint, webhooks

_DOWN_FOR = 240
_FAILING, _HEALTHY = "florist", "bookshop"


@job("partner.notify", queue="webhooks")
def notify(ctx: Context, item: int, down_until: float = 0) -> dict[str, int]:
    body = b'{"item": %d}' % item
    status = HTTPStatus.SERVICE_UNAVAILABLE if time.time() < down_until else HTTPStatus.NO_CONTENT
    headers = {"X-Signature": endpoint.sign(body, endpoint.SECRET), "X-Demo-Status": str(status.value)}
    return {"status": webhooks.post("/hooks/stock", body, headers)}


def _update(shop: str, down_until: float = 0) -> Call:
    limit = Limit(f"hook:{shop}.example", concurrency=2, break_after=3)
    return notify.bind(randrange(1000), down_until).options(tenant=shop, limit=limit)


def traffic() -> Iterator[Call]:
    yield _update(_HEALTHY)


def incidents() -> Iterator[Call]:
    down_until = round(time.time()) + _DOWN_FOR
    return (_update(_FAILING, down_until) for _ in range(40))
