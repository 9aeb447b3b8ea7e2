"""ASGI app of the API, in front of the console. It bypasses Litestar, because an enqueue has half a millisecond."""

import os
import re
from collections.abc import Mapping
from typing import Any

from litestar.enums import ScopeType
from litestar.types import ASGIApp, Message, Receive, Scope, Send

from jobyard.errors import NotFound
from jobyard.values import storable
from jobyard_web.background.loops import Background
from jobyard_web.ojs import values
from jobyard_web.ojs.errors import Refusal, explain, invalid, not_found, too_large, unsupported
from jobyard_web.ojs.exchange import PREFIX, Api, Reply, Request, Route
from jobyard_web.ojs.routes import ROUTES, UNSUPPORTED

MAX_BODY = 10 * 1024 * 1024
MEDIA_TYPE = "application/openjobspec+json"
# The Python SDK parses a body only if its Content-Type contains "application/json".
_FOR_SDKS = f'{MEDIA_TYPE}; compat="application/json"'
_PROBES = ("/health", "/ready", "/metrics")
_REQUEST_ID = re.compile(r"[!-~]{1,200}")
_RESOURCES = {
    "queues": "queue",
    "cron": "cron",
    "workflows": "workflow",
    "workers": "worker",
    "rate-limits": "rate_limit",
}
_EXACT = {(route.method, route.path): route for route in ROUTES if "{" not in route.path}
# Only the names of workers, limits and tenants are free text, and may have a slash.
_PATTERNS = [
    (re.compile(re.sub(r"\{\w+\}", "([^/]+)", re.sub(r"\{(worker|key|tenant)\}", "(.+)", route.path))), route)
    for route in sorted(ROUTES, key=lambda route: -len(route.path))
]


def with_api(console: ASGIApp, api: Api, background: Background) -> ASGIApp:
    async def app(scope: Scope, receive: Receive, send: Send) -> None:
        path = scope["path"].removeprefix(scope.get("root_path", "")) if scope["type"] == ScopeType.HTTP else ""
        if path.startswith("/ojs/"):
            background.start()
            await _answer(api, path, scope, receive, send)
        else:
            await console(scope, receive, _as_ojs_wants(scope, send) if path in _PROBES else send)

    return app


async def _answer(api: Api, path: str, scope: Mapping[str, Any], receive: Receive, send: Send) -> None:
    headers = _headers(scope)
    request_id = _request_id(headers)
    try:
        route, named = _find(scope["method"], path.rstrip("/"))
        if headers.get("ojs-version", "1").partition(".")[0] != "1":
            raise unsupported("this OJS-Version, but only 1.0")
        reply = await _handle(route, Request(api, scope, headers, named, await _body(headers, receive)))
    except Exception as error:
        refusal = explain(error, scope)
        reply = Reply(refusal.body(request_id), refusal.status, refusal.headers)
    await _send(send, reply, headers, request_id)


async def _handle(route: Route, request: Request) -> Reply:
    try:
        return await route.handler(request)
    except NotFound as error:
        collection = route.path.removeprefix(PREFIX).removeprefix("/admin").split("/")[1]
        kind = _RESOURCES.get(collection, "job") if "{" in route.path else "job"
        raise not_found(str(error), kind, storable.escape(request.named)) from None


def _find(method: str, path: str) -> tuple[Route, str]:
    if route := _EXACT.get((method, path)):
        return route, ""
    allowed = set()
    for pattern, route in _PATTERNS:
        if found := pattern.fullmatch(path):
            if route.method == method:
                return route, found[1]
            allowed.add(route.method)
    for pattern, what in UNSUPPORTED:
        if pattern.match(f"{method} {path}"):
            raise unsupported(what)
    if allowed:
        listed = ", ".join(sorted(allowed))
        raise Refusal(405, "invalid_request", f"This address takes only {listed}.", headers={"Allow": listed})
    raise not_found("The API has nothing at this address. /ojs/v1/openapi.json lists what it has.", "route", path)


async def _body(headers: Mapping[str, str], receive: Receive) -> bytes:
    if int(headers.get("content-length", 0)) > MAX_BODY:
        raise too_large("body", "10 MiB")
    body = bytearray()
    while True:
        message: Mapping[str, Any] = await receive()
        if message["type"] != "http.request":
            raise invalid("body", "The connection closed before its end.")
        body += message.get("body", b"")
        if len(body) > MAX_BODY:
            raise too_large("body", "10 MiB")
        if not message.get("more_body"):
            break
    kind = headers.get("content-type", MEDIA_TYPE).partition(";")[0].strip().lower()
    if body and kind not in (MEDIA_TYPE, "application/json"):
        raise invalid("Content-Type", f"It must be application/json or {MEDIA_TYPE}.")
    return bytes(body)


async def _send(send: Send, reply: Reply, asked: Mapping[str, str], request_id: str) -> None:
    headers = {"ojs-version": "1.0", "x-request-id": request_id, "vary": "OJS-Version", "cache-control": "no-store"}
    body = b""
    if reply.body is not None:
        body = values.encode(reply.body)
        headers["content-type"] = _FOR_SDKS if "ojs-version" in asked else MEDIA_TYPE
        headers["content-length"] = str(len(body))
    listed = [(name.lower().encode(), value.encode()) for name, value in {**headers, **reply.headers}.items()]
    await send({"type": "http.response.start", "status": reply.status, "headers": listed})
    await send({"type": "http.response.body", "body": body, "more_body": False})


def _as_ojs_wants(scope: Mapping[str, Any], send: Send) -> Send:
    """The observability extension reaches the probes: a request id, and `text/plain` with no parameters."""
    asked = _headers(scope)
    bare = asked.get("accept") == "text/plain"

    async def adapted(message: Message) -> None:
        if message["type"] == "http.response.start":
            message["headers"] = [
                (name, b"text/plain" if bare and value.startswith(b"text/plain;") else value)
                for name, value in (*message["headers"], (b"x-request-id", _request_id(asked).encode()))
            ]
        await send(message)

    return adapted


def _headers(scope: Mapping[str, Any]) -> dict[str, str]:
    return {name.decode("latin-1"): value.decode("latin-1") for name, value in scope["headers"]}


def _request_id(headers: Mapping[str, str]) -> str:
    given = headers.get("x-request-id", "")
    return given if _REQUEST_ID.fullmatch(given) else f"req_{os.urandom(16).hex()}"
