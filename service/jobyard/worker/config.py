"""A worker's settings, resolved and checked."""

from collections.abc import Mapping
from dataclasses import dataclass
from datetime import timedelta
from typing import Any

from jobyard import settings
from jobyard.worker.handler import Handler

SETTINGS: tuple[settings.Setting[Any], ...] = (
    settings.SCHEMA,
    settings.CONCURRENCY,
    settings.QUEUES,
    settings.LOST_AFTER,
    settings.SHUTDOWN_GRACE,
    settings.POLL_INTERVAL,
    settings.RETENTION,
    settings.TRACE_MODE,
)


@dataclass(frozen=True)
class Config:
    """Durations are in seconds."""

    schema: str
    concurrency: int
    queues: Mapping[str, int]
    lost_after: float
    shutdown_grace: float
    poll_interval: float
    retention: float | None
    trace_mode: str

    @classmethod
    def resolve(cls, given: Mapping[str, object], handlers: Mapping[str, Handler]) -> "Config":
        values = {setting.name: setting.find(given.get(setting.name)) for setting in SETTINGS}
        resolved: dict[str, Any] = {
            name: value.total_seconds() if isinstance(value, timedelta) else value for name, value in values.items()
        }
        queues = resolved["queues"] or dict.fromkeys(handler.job.queue for handler in handlers.values())
        total = resolved["concurrency"]
        resolved["queues"] = {name: min(limit or total, total) for name, limit in queues.items()}
        return cls(**resolved)
