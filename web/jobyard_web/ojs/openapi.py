"""The API's OpenAPI document, made from its routes and the types that read their bodies."""

import re
from collections.abc import Sequence
from typing import Any

import msgspec

from jobyard.info import STATES
from jobyard.version import VERSION
from jobyard_web.ojs.checkpoints import WakeRequest
from jobyard_web.ojs.exchange import PAGING, PREFIX, Route
from jobyard_web.ojs.messages import PauseRequest, RetryPolicy, RetryRequest

_SCHEMAS = "#/components/schemas/"
_TEXT, _NUMBER, _OBJECT = {"type": "string"}, {"type": "integer"}, {"type": "object"}
_TIME, _ID = {"type": "string", "format": "date-time"}, {"type": "string", "format": "uuid"}
_WORK = re.compile(rf"{PREFIX}/(jobs|jobs/batch|jobs/.+/(progress|messages)|workflows|workers/.+)")


def _ref(name: str) -> dict[str, str]:
    return {"$ref": _SCHEMAS + name}


def _object(required: dict[str, Any], **optional: Any) -> dict[str, Any]:
    return {"type": "object", "required": list(required), "properties": required | optional}


_JOB = {
    "id": _ID,
    "type": _TEXT,
    "queue": _TEXT,
    "state": {"enum": STATES},
    "args": {"type": "array"},
    "meta": _OBJECT,
    "priority": _NUMBER,
    "attempt": _NUMBER,
    "max_attempts": _NUMBER,
    "retry": _ref("RetryPolicy"),
    "created_at": _TIME,
    "enqueued_at": _TIME,
}
_TIMES = ("scheduled_at", "expires_at", "started_at", "completed_at", "cancelled_at", "discarded_at")
_JOBS = {"type": "array", "items": _ref("Job")}
_REPLIES = {
    "Job": _object(_JOB, **dict.fromkeys(_TIMES, _TIME), result={}, error=_OBJECT, errors={"type": "array"}),
    "JobReply": {"allOf": [_ref("Job"), _object({"job": _ref("Job")})]},
    "Jobs": {"anyOf": [_object({"jobs": _JOBS}), _object({"items": _JOBS})]},
    "Workflow": _object(
        {
            "id": _ID,
            "name": _TEXT,
            "type": {"enum": ["chain", "group", "batch"]},
            "steps": {"type": "array"},
            "state": {"enum": ["running", "failed", "completed", "cancelled"]},
            **dict.fromkeys(("steps_total", "steps_completed", "jobs_total", "jobs_completed"), _NUMBER),
        }
    ),
    "WorkflowReply": {"allOf": [_ref("Workflow"), _object({"workflow": _ref("Workflow")})]},
    "Error": _object(
        {
            "error": _object(
                {"code": _TEXT, "message": _TEXT, "retryable": {"type": "boolean"}, "details": _OBJECT},
                request_id=_TEXT,
            )
        }
    ),
}


def document(routes: Sequence[Route], root: str) -> dict[str, Any]:
    bodies = [RetryPolicy, *dict.fromkeys(route.takes for route in routes if route.takes)]
    _, schemas = msgspec.json.schema_components(bodies, ref_template=_SCHEMAS + "{name}")
    paths: dict[str, dict[str, Any]] = {}
    for route in routes:
        paths.setdefault(route.path, {})[route.method.lower()] = _operation(route)
    return {
        "openapi": "3.1.0",
        "info": {"title": "jobyard's Open Job Spec API", "version": VERSION},
        "servers": [{"url": root or "/"}],
        "security": [{}, {"token": []}],
        "paths": paths,
        "components": {
            # JSON Schema's patterns are JavaScript's, where $ is Python's \Z.
            "schemas": msgspec.json.decode(msgspec.json.encode(schemas).replace(rb"\\Z", b"$")) | _REPLIES,
            "securitySchemes": {"token": {"type": "http", "scheme": "bearer"}},
        },
    }


def is_action(route: Route) -> bool:
    """Whether it is an operator's, and so goes into the audit trail."""
    return route.method != "GET" and not _WORK.fullmatch(route.path)


def _operation(route: Route) -> dict[str, Any]:
    in_path = [
        {"name": name, "in": "path", "required": True, "schema": _ID if name == "id" else _TEXT}
        for name in re.findall(r"\{(\w+)\}", route.path)
    ]
    names = (*route.query, "reason") if is_action(route) else route.query
    in_query = [{"name": name, "in": "query", "schema": _NUMBER if name in PAGING else _TEXT} for name in names]
    operation: dict[str, Any] = {
        "summary": route.handler.__doc__,
        "parameters": in_path + in_query,
        "responses": {
            "2XX": {"description": "Done.", "content": _content(_ref(route.gives) if route.gives else _OBJECT)},
            "4XX": {"description": "Refused.", "content": _content(_ref("Error"))},
            "503": {"description": "The database cannot be used.", "content": _content(_OBJECT)},
        },
    }
    if route.method == "DELETE":
        operation["responses"]["204"] = {"description": "Done, with nothing to say."}
    if route.takes:
        operation["requestBody"] = {
            "required": route.takes not in (PauseRequest, RetryRequest, WakeRequest),
            "content": _content(_ref(route.takes.__name__)),
        }
    return operation


def _content(schema: object) -> dict[str, Any]:
    return {"application/openjobspec+json": {"schema": schema}}
