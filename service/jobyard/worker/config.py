"""A worker's settings, resolved and checked."""

import logging
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import timedelta
from typing import Any

from jobyard import settings
from jobyard.errors import InvalidInput
from jobyard.job import DEFAULT_QUEUE
from jobyard.schedule import Schedule
from jobyard.schedule.from_file import schedule_from
from jobyard.security import names
from jobyard.telemetry.environment import service_version
from jobyard.values.notify_urls import NotifyUrl
from jobyard.worker.flags import FlagFunction
from jobyard.worker.handler import Handler
from jobyard.workflow import calls_in

log = logging.getLogger("jobyard")

SETTINGS: tuple[settings.Setting[Any], ...] = (
    settings.SCHEMA,
    settings.CONCURRENCY,
    settings.QUEUES,
    settings.RELEASE,
    settings.LOST_AFTER,
    settings.SHUTDOWN_GRACE,
    settings.TIMEOUT,
    settings.POLL_INTERVAL,
    settings.LISTEN,
    settings.RETENTION,
    settings.TYPE_RETENTION,
    settings.NOTIFY,
    settings.CONSOLE_URL,
    settings.TRACE_MODE,
    settings.LOG_JOBS,
    settings.KEEP_LOGS,
    settings.FORBIDDEN_FLAGS,
    settings.REGISTER_SCHEDULES,
    settings.EXCLUDE_SCHEDULES,
    settings.SCHEDULE_TIMEOUT,
    settings.SCHEDULE_QUEUE,
)


@dataclass(frozen=True)
class Config:
    """Durations are in seconds."""

    schema: str
    concurrency: int
    queues: Mapping[str, int]
    release: str | None
    lost_after: float
    shutdown_grace: float
    timeout: float | None
    poll_interval: float
    listen: str
    retention: float | None
    type_retention: Mapping[str, float | None]
    notify: Sequence[NotifyUrl] | None
    console_url: str | None
    trace_mode: str
    log_jobs: bool
    keep_logs: str
    forbidden_flags: Sequence[str] | FlagFunction | None
    schedules: Sequence[Schedule]
    """Those that the worker is to register."""
    known_schedules: Sequence[str]
    """The names of those too that it leaves out."""
    schedule_timeout: float
    schedule_queue: str | None

    @classmethod
    def resolve(
        cls, given: Mapping[str, object], handlers: Mapping[str, Handler], schedules: Sequence[Schedule]
    ) -> "Config":
        names.configured()  # Now, before a handler can change the folder in which the settings file is found.
        values = {setting.name: setting.find(given.get(setting.name)) for setting in SETTINGS}
        resolved: dict[str, Any] = {
            name: value.total_seconds() if isinstance(value, timedelta) else value for name, value in values.items()
        }
        resolved["release"] = resolved["release"] or service_version()
        by_type = (resolved["type_retention"] or {}).items()
        resolved["type_retention"] = {name: None if kept is None else kept.total_seconds() for name, kept in by_type}
        for name, kept in by_type:
            if kept is not None and name not in handlers:
                log.warning("type_retention names %s, but this worker has no such job type.", name)
        register, excluded = resolved.pop("register_schedules"), resolved.pop("exclude_schedules") or ()
        in_code, in_file = {each.name for each in schedules}, settings.file().schedules
        jobs = {name: handler.job for name, handler in handlers.items()}
        for name, entry in in_file.items():
            if name in in_code:
                raise InvalidInput(f"{entry.path}: The worker's code also has a schedule named {name!r}. Rename one.")
            # One that the worker leaves out may be for a job type that only other workers have.
            if (register and name not in excluded) or str(entry.value.get("job")) in jobs:
                schedules = [*schedules, schedule_from(entry, jobs)]
        resolved["schedules"] = [each for each in schedules if register and each.name not in excluded]
        known = resolved["known_schedules"] = sorted({*in_code, *in_file})
        for name in sorted({*excluded} - {*known}):
            log.warning("exclude_schedules names %s, but this worker has no such schedule.", name)
        queues = resolved["queues"] or dict.fromkeys(_own_queues(handlers, schedules, resolved["schedule_queue"]))
        total = resolved["concurrency"]
        for name, limit in queues.items():
            if limit and limit > total:
                log.warning("Queue %s gets %d slots, not %d, unless you raise concurrency too.", name, total, limit)
        _check_flags(resolved["forbidden_flags"], handlers)
        resolved["queues"] = {name: min(limit or total, total) for name, limit in queues.items()}
        return cls(**resolved)


def _check_flags(forbidden: Sequence[str] | FlagFunction | None, handlers: Mapping[str, Handler]) -> None:
    if forbidden is None or callable(forbidden):
        return
    folded = {flag.casefold() for flag in forbidden}
    for name, handler in handlers.items():
        for flag in handler.job.declared.get("flags", ()):
            if flag.casefold() in folded and flag not in forbidden:
                raise InvalidInput(
                    f"forbidden_flags has {flag!r} in other letter case, so jobs of {name} would run. Write {flag!r}."
                )


def _own_queues(handlers: Mapping[str, Handler], schedules: Sequence[Schedule], for_schedules: str | None) -> list[str]:
    calls = [call for each in schedules for call in calls_in(each.call_with(for_schedules)) if call.type in handlers]
    return [
        *(handler.job.queue for handler in handlers.values()),
        *(call.effective_options.get("queue", DEFAULT_QUEUE) for call in calls),
        *([for_schedules] if for_schedules else []),
    ]
