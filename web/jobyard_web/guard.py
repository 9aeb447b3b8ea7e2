"""Keeps a server that has no login to the people at its own machine, and to its own pages."""

from collections.abc import Mapping
from ipaddress import ip_address
from urllib.parse import urlsplit

from litestar.response.base import ASGIResponse
from litestar.types import ASGIApp, Message, Receive, Scope, Send

_SAFE_METHODS = ("GET", "HEAD", "OPTIONS")
# A proxy on this machine connects from loopback, whoever its own client is. These give it away.
_PROXY_HEADERS = ("forwarded", "x-forwarded", "x-original-forwarded", "via", "x-real-ip", "x-envoy-", "cdn-loop")
_PROXY_HEADER_ENDINGS = ("client-ip", "connecting-ip")
_POLICY = (
    "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; "
    "form-action 'self'; base-uri 'none'; frame-ancestors 'none'"
)
_RESPONSE_HEADERS = [
    (b"content-security-policy", _POLICY.encode()),
    (b"cross-origin-opener-policy", b"same-origin"),
    (b"cross-origin-resource-policy", b"same-origin"),
    # Not no-referrer, with which browsers send our own forms with the origin "null".
    (b"referrer-policy", b"same-origin"),
    (b"x-content-type-options", b"nosniff"),
    (b"x-frame-options", b"DENY"),
]


def is_loopback(host: str) -> bool:
    """Whether a name or address can only mean this machine. It asks no DNS, which others may control."""
    try:
        return host.lower() == "localhost" or ip_address(host).is_loopback
    except ValueError:
        return False


def guarded(app: ASGIApp) -> ASGIApp:
    """Wraps a whole app, so that a route cannot be added outside it and error pages get the headers too."""

    async def guard(scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] not in ("http", "websocket"):
            await app(scope, receive, send)
            return

        async def send_with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                message["headers"] = [*message.get("headers", ()), *_RESPONSE_HEADERS]
            await send(message)

        headers = {name.decode("latin-1"): value.decode("latin-1") for name, value in scope["headers"]}
        refusal = _why_not_local(scope["client"], headers)
        if refusal is None and scope.get("method") not in _SAFE_METHODS:
            refusal = _why_cross_site(headers)
        answer = app if refusal is None else ASGIResponse(body=f"{refusal}\n", status_code=403, media_type="text/plain")
        await answer(scope, receive, send_with_headers)

    return guard


def _why_not_local(client: tuple[str, int] | None, headers: Mapping[str, str]) -> str | None:
    advice = "jobyard has no login, so it answers only direct requests from its own machine. Use an SSH tunnel."
    if client is None or not is_loopback(client[0]):
        return f"This request came from another machine. {advice}"
    if any(name.startswith(_PROXY_HEADERS) or name.endswith(_PROXY_HEADER_ENDINGS) for name in headers):
        return f"This request came through a proxy. {advice}"
    if not is_loopback(_host_name(headers.get("host", ""))):
        return "jobyard has no login, so it answers only to a loopback Host. Open it as localhost or 127.0.0.1."
    return None


def _host_name(authority: str) -> str:
    try:
        return "" if "@" in authority else urlsplit(f"//{authority}").hostname or ""
    except ValueError:
        return ""


def _why_cross_site(headers: Mapping[str, str]) -> str | None:
    # A browser sends at least one of the two, and a page can forge neither. A script sends none.
    # "same-site" is not enough: it covers every other port on localhost.
    if "sec-fetch-site" in headers:
        ours = headers["sec-fetch-site"] in ("same-origin", "none")
    else:
        ours = "origin" not in headers or headers["origin"].partition("://")[2].lower() == headers["host"].lower()
    return None if ours else "This request came from another site's page, so nothing was changed."
