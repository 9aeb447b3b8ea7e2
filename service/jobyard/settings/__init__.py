"""Settings, each with one name as an argument, a flag, a `JOBYARD_*` variable and a key of the settings file.

A flag wins over an argument in code, then come the environment, a framework's settings, the file and the default.

Making a `Setting` is all it takes for files and `jobyard config` to know it. Make it here or, in a package
that adds commands, in that package's own `settings` module.
"""

import difflib
import importlib
import importlib.util
import logging
import os
import re
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cache
from importlib.metadata import entry_points
from pathlib import Path
from typing import Any, Generic, TypeVar

from jobyard.errors import InvalidInput
from jobyard.settings import config_file, framework
from jobyard.settings.config_file import ConfigFile, Entry
from jobyard.values import checks, notify_urls, parsers, secret_names
from jobyard.values.parsers import MAX_CONCURRENCY, Reader, duration, one_of, switch, text, whole_number

log = logging.getLogger("jobyard")

T = TypeVar("T")
_made: dict[str, "Setting[Any]"] = {}
# Ours that belong in no file, and what Kubernetes sets in every pod for a service whose name starts with jobyard.
_NOT_SETTINGS = re.compile(r"JOBYARD_(CONFIG|POSTGRES_BIN|PASSWORD|TOKEN|(\w+_)?(SERVICE_(HOST|PORT\w*)|PORT_\d+_\w+))")


@dataclass(frozen=True)
class Setting(Generic[T]):
    name: str
    read: Reader[T]
    default: str | None
    help: str
    secret: bool = False
    """Whether the value is never shown. One with a name such as `password` or `token` never is."""
    also: str | None = None
    """A variable that stands in when the setting's own is not set."""
    is_list: bool = False
    """Whether a repeated flag adds to the value. Otherwise the last one wins."""

    def __post_init__(self) -> None:
        _made[self.name] = self

    @property
    def is_secret(self) -> bool:
        return self.secret or bool(secret_names.usual_kind(self.name))

    @property
    def flag(self) -> str:
        return "--" + self.name.replace("_", "-")

    @property
    def variable(self) -> str:
        return "JOBYARD_" + self.name.upper()

    def find(self, given: object = None) -> T | None:
        """The value in force, or None if it is not set and has no default."""
        return self.trace()[0] if given is None else self._read(given, self.name)

    def trace(self) -> tuple[T | None, str]:
        """The value when none is given, and where it is from: a variable's name, a file's path or `default`."""
        host = framework.current
        for variable in filter(None, () if host and self is DATABASE_URL else (self.variable, self.also)):
            if text := parsers.variable(variable, secret=self.is_secret):
                return self._read(text, variable), variable
        if host and (value := host.setting(self.name)) is not None:
            return self._read(config_file.as_typed(value), f"{self.name.upper()} in {host.source}"), host.source
        for key, entry in file().entries:
            if key == self.name:
                return self.read_entry(entry), str(entry.path)
        return None if self.default is None else self.read(self.default, self.name), "default"

    def read_entry(self, entry: Entry) -> T:
        try:
            return self._read(config_file.as_typed(entry.value), self.name)
        except InvalidInput as error:
            which = "" if str(error).startswith(self.name) else f"{self.name}: "
            raise InvalidInput(f"{entry.path}: {which}{error}") from None

    def get(self, given: object = None) -> T:
        value = self.find(given)
        if value is None:
            raise InvalidInput(f"{self.name} is not set. Pass {self.flag} or set {self.variable}.")
        return value

    def _read(self, value: object, what: str) -> T:
        try:
            return self.read(value, what)
        except InvalidInput as error:
            if not self.is_secret:
                raise
            raise InvalidInput(str(error).replace(checks.shown(value), secret_names.MASK)) from None


@cache
def known() -> Mapping[str, Setting[Any]]:
    """Every setting by name, with those of the packages that add commands."""
    for package in {entry.module.partition(".")[0] for entry in entry_points(group="jobyard.commands")}:
        if importlib.util.find_spec(f"{package}.settings"):
            importlib.import_module(f"{package}.settings")
    return _made


def file() -> ConfigFile:
    """The settings file, empty if there is none. Every key and value in it is checked, used or not."""
    path = config_file.find()
    return _checked(path) if path else ConfigFile()


@cache
def _checked(path: Path) -> ConfigFile:
    found = config_file.read(path)
    for key, entry in found.entries:
        setting = _made.get(key) or known().get(key)
        if setting is None:
            advice = checks.nearest(key, sorted([*known(), *config_file.OWN_KEYS]))
            if isinstance(entry.value, dict) and entry.value.keys() & known().keys():
                advice = "Settings are not grouped in tables: remove that heading."
            raise InvalidInput(f"{entry.path}: There is no setting {checks.shown(key)}. {advice}")
        setting.read_entry(entry)
    return found


def warn_of_unknown_variables() -> None:
    """Once for each. It is no error, because the environment is shared with other programs and versions."""
    for variable, value in os.environ.items():
        # The last test leaves out Kubernetes' JOBYARD_WEB_PORT=tcp://...
        if variable.upper().startswith("JOBYARD_") and not value.startswith("tcp://"):
            _warn_if_unknown(variable)


@cache
def _warn_if_unknown(variable: str) -> None:
    name = variable[len("JOBYARD_") :].lower()
    setting = _made.get(name) or known().get(name)
    if _NOT_SETTINGS.fullmatch(variable) or (setting and setting.variable == variable):
        return
    close = difflib.get_close_matches(name, [*known(), "config"], n=1)
    advice = f"Did you mean JOBYARD_{close[0].upper()}?" if close else "To list the settings, run: jobyard config"
    log.warning("The variable %s is not a setting, so it has no effect. %s", checks.shown(variable), advice)


ACTOR = Setting("actor", text, None, "The name under which the audit trail records actions. By default, user@host.")
DATABASE_URL = Setting("database_url", parsers.url, None, "The database.", secret=True, also="DATABASE_URL")
PASSWORD_FUNCTION = Setting(
    "password_function", text, None, "MODULE:FUNCTION that returns the database's password, for each new connection."
)
SCHEMA = Setting("schema", parsers.schema, "jobyard", "The PostgreSQL schema that holds jobyard's tables.")
CONCURRENCY = Setting(
    "concurrency", whole_number(1, MAX_CONCURRENCY), "10", "How many jobs run at once, over all queues."
)
QUEUES = Setting(
    "queues",
    parsers.queues,
    None,
    "The queues to serve, each with an optional concurrency: mail=5,reports. "
    "By default, those of the worker's job types and their schedules.",
    is_list=True,
)
RELEASE = Setting(
    "release",
    parsers.release,
    None,
    "The version of your code, which each attempt records. By default, OpenTelemetry's service.version.",
)
LOST_AFTER = Setting("lost_after", duration(1), "30s", "How long the worker may be silent before others take its jobs.")
SHUTDOWN_GRACE = Setting(
    "shutdown_grace", duration(0), "25s", "How long running jobs get to finish when the worker stops."
)
TIMEOUT = Setting(
    "timeout",
    duration(0.001),
    None,
    "How long an attempt may take, if neither its call nor its job type says. By default there is no limit.",
)
POLL_INTERVAL = Setting(
    "poll_interval", duration(0.01), "1s", "How often an idle worker looks for jobs that no hint announced."
)
LISTEN = Setting(
    "listen",
    one_of("auto", "always", "never"),
    "auto",
    "Whether the worker listens for hints of new jobs. With auto it does unless it is behind a pooler.",
)
RETENTION = Setting(
    "retention",
    parsers.retention,
    None,
    "How long finished jobs are kept. It is saved in the database, for all workers, and starts as 7d.",
)
TYPE_RETENTION = Setting(
    "type_retention",
    parsers.retention_by_type,
    None,
    "The retention of single job types: ping=0,invoice=90d. It is saved too, until a type is given the value default.",
    is_list=True,
)
FORBIDDEN_FLAGS = Setting(
    "forbidden_flags", parsers.flags, None, "The worker leaves jobs with any of these flags: gpu,eu.", is_list=True
)
REGISTER_SCHEDULES = Setting(
    "register_schedules", switch, "true", "Whether the worker registers the schedules of its code and settings file."
)
EXCLUDE_SCHEDULES = Setting(
    "exclude_schedules",
    parsers.schedule_names,
    None,
    "The schedules that the worker leaves out: digest,sync.",
    is_list=True,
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
NOTIFY = Setting(
    "notify",
    notify_urls.notify_urls,
    None,
    "A URL that is told of incidents: a webhook, or one of Apprise's. It may be given more than once.",
    secret=True,
    is_list=True,
)
CONSOLE_URL = Setting(
    "console_url",
    notify_urls.console_url,
    None,
    "The address at which people open the console, for notifications' links.",
)
PROCESSES = Setting(
    "processes",
    whole_number(1, 1024),
    None,
    "How many workers a supervisor keeps running, each with the full concurrency. By default there is no supervisor.",
)
METRICS_HOST = Setting("metrics_host", text, "127.0.0.1", "The address for /metrics, /health and /ready.")
METRICS_PORT = Setting(
    "metrics_port",
    whole_number(0, 65535),
    None,
    "The port for /metrics, /health and /ready. By default 9464, or a free one if that is taken.",
)
METRICS_ADDRESS = Setting(
    "metrics_address",
    parsers.host_and_port,
    None,
    "The HOST or HOST:PORT at which Prometheus is told to find the worker, if not the one that it listens on.",
)
LOG_FORMAT = Setting("log_format", one_of("text", "json"), "text", "Whether log lines are text or json.")
LOG_LEVEL = Setting(
    "log_level",
    one_of("debug", "info", "warning", "error", "critical"),
    "info",
    "The least level that is logged: debug, info, warning, error or critical.",
)
LOG_JOBS = Setting("log_jobs", switch, "false", "Whether the worker logs a line at the end of each attempt.")
KEEP_LOGS = Setting(
    "keep_logs",
    one_of("all", "failed", "none"),
    "all",
    "Which attempts keep what they log, for the job's page: all, failed or none.",
)
MASK_NAMES = Setting(
    "mask_names",
    parsers.field_names,
    None,
    "More names whose values are masked, also within longer ones.",
    is_list=True,
)
MASK_EXEMPT = Setting(
    "mask_exempt", parsers.field_names, None, "Whole names whose values are never masked: page_token,pin.", is_list=True
)
TRACE_MODE = Setting(
    "trace_mode",
    one_of("link", "child"),
    "link",
    "Whether an attempt starts a trace linked to its producer's (link), or joins that trace (child).",
)
