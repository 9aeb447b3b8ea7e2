"""Settings, each with one name as an argument, a flag and a `JOBYARD_*` variable.

A flag wins over an argument in code, which wins over the environment, which wins over the default.
"""

import os
import re
from collections.abc import Callable
from dataclasses import dataclass
from datetime import timedelta
from typing import Generic, TypeVar

from jobyard import checks
from jobyard.durations import format_duration, parse_duration
from jobyard.errors import InvalidInput

T = TypeVar("T")
Reader = Callable[[object, str], T]
MAX_CONCURRENCY = 100_000


@dataclass(frozen=True)
class Setting(Generic[T]):
    name: str
    read: Reader[T]
    """Takes the value, as text or as its own type, and what to call it in an error."""
    default: str | None
    help: str

    @property
    def flag(self) -> str:
        return "--" + self.name.replace("_", "-")

    @property
    def variable(self) -> str:
        return "JOBYARD_" + self.name.upper()

    def find(self, given: object = None) -> T | None:
        """The value in force, or None if it is not set and has no default."""
        if given is not None:
            return self.read(given, self.name)
        text = os.environ.get(self.variable, "").strip() or self.default
        return None if text is None else self.read(text, self.variable)

    def get(self, given: object = None) -> T:
        value = self.find(given)
        if value is None:
            raise InvalidInput(f"{self.name} is not set. Pass {self.flag} or set {self.variable}.")
        return value


def whole_number(low: int, high: int) -> Reader[int]:
    def read(value: object, what: str) -> int:
        if isinstance(value, str) and re.fullmatch(r"\s*[0-9]{1,18}\s*", value):
            value = int(value)
        return checks.integer(value, what, low, high)

    return read


def duration(at_least: float) -> Reader[timedelta]:
    def read(value: object, what: str) -> timedelta:
        length = checks.duration(parse_duration(value, what) if isinstance(value, str) else value, what)
        if length.total_seconds() < at_least:
            raise InvalidInput(f"{what} must be at least {format_duration(at_least)}.")
        return length

    return read


def one_of(*choices: str) -> Reader[str]:
    return lambda value, what: checks.choice(str(value).strip().lower(), what, choices)


def switch(value: object, what: str) -> bool:
    yes, no = ("true", "yes", "on", "1"), ("false", "no", "off", "0")
    return one_of(*yes, *no)(value, what) in yes


def text(value: object, what: str) -> str:
    return checks.key(value.strip() if isinstance(value, str) else value, what)


def _schema(value: object, what: str) -> str:
    # Folded as PostgreSQL folds a bare name. Notification channels add to it, and hold only 63 bytes.
    name = text(value, what).lower()
    if not re.fullmatch(r"(?!pg_)[a-z_][a-z0-9_]{0,47}", name):
        raise InvalidInput(
            f"{what} cannot be {checks.shown(value)}. "
            "Use up to 48 letters, digits and underscores, and start with neither a digit nor pg_."
        )
    return name


def _queues(value: object, what: str) -> dict[str, int | None]:
    pairs: list[tuple[object, object]]
    if isinstance(value, str):
        entries = re.sub(r"\s*[=:]\s*", "=", value.lower()).replace(",", " ").split()
        pairs = [(name, limit if sign else None) for name, sign, limit in (e.partition("=") for e in entries)]
    elif isinstance(value, dict):
        pairs = list(value.items())
    else:
        pairs = [(name, None) for name in checks.items(value, what)]
    read_limit = whole_number(1, MAX_CONCURRENCY)
    queues = {
        checks.queue_name(name): None if limit is None else read_limit(limit, f"The concurrency of {name}")
        for name, limit in pairs
    }
    if not queues or len(queues) < len(pairs):
        raise InvalidInput(f"{what} must name at least one queue, and each only once, as in mail=5,reports.")
    return queues


def _schedule_names(value: object, what: str) -> tuple[str, ...]:
    names = value.replace(",", " ").split() if isinstance(value, str) else checks.items(value, what)
    return tuple(checks.type_name(name, "schedule") for name in names)


def _flags(value: object, what: str) -> object:
    if callable(value):
        return value
    return checks.flags([f.strip() for f in value.split(",") if f.strip()] if isinstance(value, str) else value, what)


ACTOR = Setting("actor", text, None, "The name under which the audit trail records actions. By default, user@host.")
SCHEMA = Setting("schema", _schema, "jobyard", "The PostgreSQL schema that holds jobyard's tables.")
CONCURRENCY = Setting(
    "concurrency", whole_number(1, MAX_CONCURRENCY), "10", "How many jobs run at once, over all queues."
)
QUEUES = Setting(
    "queues",
    _queues,
    None,
    "The queues to serve, each with an optional concurrency: mail=5,reports. "
    "By default, those of the worker's job types and their schedules.",
)
LOST_AFTER = Setting("lost_after", duration(1), "30s", "How long the worker may be silent before others take its jobs.")
SHUTDOWN_GRACE = Setting(
    "shutdown_grace", duration(0), "25s", "How long running jobs get to finish when the worker stops."
)
POLL_INTERVAL = Setting(
    "poll_interval", duration(0.01), "1s", "How often an idle worker looks for jobs that no hint announced."
)
RETENTION = Setting(
    "retention",
    duration(1),
    None,
    "How long finished jobs are kept. It is saved in the database, for all workers, and starts as 7d.",
)
FORBIDDEN_FLAGS = Setting("forbidden_flags", _flags, None, "The worker leaves jobs with any of these flags: gpu,eu.")
REGISTER_SCHEDULES = Setting(
    "register_schedules", switch, "true", "Whether the worker registers the schedules that its code declares."
)
EXCLUDE_SCHEDULES = Setting(
    "exclude_schedules", _schedule_names, None, "The schedules in its code that the worker leaves out: digest,sync."
)
SCHEDULE_TIMEOUT = Setting(
    "schedule_timeout",
    duration(0.1),
    "10s",
    "How long registering schedules may keep the worker from being ready. After that it goes on in the background.",
)
SCHEDULE_QUEUE = Setting(
    "schedule_queue",
    lambda value, what: checks.queue_name(text(value, what).lower()),
    None,
    "The queue for scheduled jobs whose call and job type name none.",
)
METRICS_HOST = Setting("metrics_host", text, "127.0.0.1", "The address for /metrics, /health and /ready.")
METRICS_PORT = Setting(
    "metrics_port",
    whole_number(0, 65535),
    None,
    "The port for /metrics, /health and /ready. By default 9464, or a free one if that is taken.",
)
TRACE_MODE = Setting(
    "trace_mode",
    one_of("link", "child"),
    "link",
    "Whether an attempt starts a trace linked to its producer's (link), or joins that trace (child).",
)
