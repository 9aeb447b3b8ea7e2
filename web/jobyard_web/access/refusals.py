"""Says no in the form that the caller can use: OJS's JSON, a page, a way to the login, or plain text."""

from dataclasses import dataclass
from typing import Any
from urllib.parse import urlencode
from uuid import uuid4

from litestar import Litestar, MediaType, Request, Response
from litestar.types import ASGIApp

from jobyard_web.access.caller import Caller
from jobyard_web.access.policy import Policy
from jobyard_web.console.view import View

# The driver's own words name the database's host and user, which is not for strangers.
DATABASE_DOWN = "jobyard cannot use its database, so it cannot tell who you are. Try again in a moment."

_KINDS = {
    401: ("unauthorized", "You are not signed in"),
    403: ("forbidden", "That is not allowed"),
    503: ("backend_error", "The database cannot be used"),
}


@dataclass(frozen=True)
class Refusal:
    status: int
    message: str


def answer(refusal: Refusal, caller: Caller, scope: dict[str, Any], app: Litestar, policy: Policy) -> ASGIApp:
    routed: Any = {**scope, "litestar_app": app, "path": caller.path}
    request = Request[Any, Any, Any](routed)
    response: Response[Any]
    if f"{caller.path}/".startswith("/ojs/"):
        response = _for_ojs(refusal, caller)
    elif "text/html" in caller.headers.get("accept", "") and "hx-request" not in caller.headers:
        response = _for_a_person(refusal, caller, View(request), policy)
    else:
        response = Response(f"{refusal.message}\n", status_code=refusal.status, media_type=MediaType.TEXT)
    if response.status_code == 401:
        response.set_header("WWW-Authenticate", 'Bearer realm="jobyard"')
    return response.to_asgi_response(None, request, is_head_response=request.method == "HEAD")


def _for_a_person(refusal: Refusal, caller: Caller, view: View, policy: Policy) -> Response[str]:
    if refusal.status == 401:
        back = view.here() if caller.reads_only else view.back
        if policy.login_url:
            joint = "&" if "?" in policy.login_url else "?"
            location = policy.login_url + joint + urlencode({"next": view.root + back})
            return Response("", status_code=303, media_type=MediaType.HTML, headers={"Location": location})
        if not policy.identify:
            return view.redirect(f"/login?{urlencode({'back': back})}")
    recovers = refusal.status == 503 and caller.reads_only
    title = _KINDS[refusal.status][1]
    return view.draw("error.html", status=refusal.status, title=title, message=refusal.message, live=recovers)


def _for_ojs(refusal: Refusal, caller: Caller) -> Response[Any]:
    sent = caller.headers.get("x-request-id", "")
    request_id = sent if sent.isascii() and sent.isprintable() and 0 < len(sent) <= 200 else str(uuid4())
    code = _KINDS[refusal.status][0]
    error = {
        "code": code,
        "type": code,
        "message": refusal.message,
        "retryable": refusal.status == 503,
        "details": {},
        "request_id": request_id,
        "hint": "Send a token as `Authorization: Bearer TOKEN`. Make one with: jobyard tokens create",
        "docs_url": "https://openjobspec.org",
    }
    headers = {"OJS-Version": "1.0", "X-Request-Id": request_id}
    return Response({"error": error}, status_code=refusal.status, media_type=MediaType.JSON, headers=headers)
