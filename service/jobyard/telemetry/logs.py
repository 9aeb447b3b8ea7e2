"""Logging: its setup, and a filter and formatters that say which job wrote a line. They mask its secrets."""

import json
import logging
import sys
from contextlib import suppress
from contextvars import ContextVar
from datetime import UTC, datetime
from typing import Any, Protocol
from uuid import UUID

from opentelemetry import trace

from jobyard import settings
from jobyard.info import Failure
from jobyard.security.masking import Masker
from jobyard.values.durations import format_duration
from jobyard.values.terminal import inert

FIELDS = ("job_id", "job_type", "job_queue", "job_attempt", "trace_id")
_ADDED = ("message", "asctime", "taskName", "color_message", "job_traceback", "job_is_dead", *FIELDS)
NOT_EXTRA = {*vars(logging.makeLogRecord({})), *_ADDED}


class _NeverDisabled(logging.Logger):
    """`dictConfig` and `fileConfig` disable every logger that they do not name, unless they are told not to.

    An app may call them at any time, as Django and Alembic do. Levels, filters and handlers work as usual.
    """

    disabled = property(lambda _: False, lambda *_: None)


log = logging.getLogger("jobyard")
log.__class__ = type(type(log).__name__, (_NeverDisabled, type(log)), {})  # The app may have a class of its own.


class LoggedAttempt(Protocol):
    row: Any

    @property
    def queue(self) -> str: ...
    @property
    def text_masker(self) -> Masker: ...


current_job: ContextVar[LoggedAttempt | None] = ContextVar("jobyard.current_job", default=None)
"""Setting it is all that a job pays. Its fields are read when something is logged."""


class JobFilter(logging.Filter):
    """Gives each record `job_id`, `job_type`, `job_queue`, `job_attempt` and `trace_id`, each None if there is none.

    It also masks secrets in the records of a job, and in jobyard's own.
    Add it to a handler. With a `QueueHandler`, add it to that one, which runs where the record was made.
    """

    def filter(self, record: logging.LogRecord) -> bool:
        found: dict[str, object] = dict.fromkeys(FIELDS)
        if job := current_job.get():
            row = job.row
            found |= {"job_id": str(row["id"]), "job_type": row["type"], "job_attempt": row["attempt"]}
            found["job_queue"] = job.queue
        if (ids := trace.get_current_span().get_span_context()).is_valid:
            found["trace_id"] = trace.format_trace_id(ids.trace_id)
        for name, value in found.items():
            vars(record).setdefault(name, value)
        if job or record.name == log.name:
            with suppress(Exception):  # The handler reports a record that cannot be formatted.
                _mask(record, job.text_masker if job else Masker())
        return True


def _mask(record: logging.LogRecord, masker: Masker) -> None:
    """A record with no secret in it is left as it is."""
    extra = {name: _plain(value) for name, value in vars(record).items() if name not in NOT_EXTRA}
    if extra:
        vars(record).update((name, it) for name, it in masker.value(extra).items() if it != extra.get(name, it))
    if record.exc_info:
        traceback = record.exc_text or logging.Formatter().formatException(record.exc_info)
        if (masked := masker.text(traceback)) != traceback:
            record.exc_text = masked  # Standard formatters write this in place of the exception.
    if (masked := masker.text(message := record.getMessage())) != message:
        record.msg, record.args = masked, ()


_FILTER = JobFilter()


def _fields(record: logging.LogRecord) -> dict[str, object]:
    if not vars(record).keys() >= set(FIELDS):
        _FILTER.filter(record)
    return {name: value for name in FIELDS if (value := getattr(record, name)) is not None}


def _traceback(formatter: logging.Formatter, record: logging.LogRecord) -> str:
    exception = record.exc_text or (formatter.formatException(record.exc_info) if record.exc_info else "")
    return "\n".join(filter(None, (getattr(record, "job_traceback", exception), record.stack_info)))


def _behind_bars(traceback: str) -> str:
    return "  | " + "\n  | ".join(map(inert, traceback.split("\n")))


class TextFormatter(logging.Formatter):
    """One line a record, whatever its message holds. The lines of a traceback follow, each behind a bar."""

    def format(self, record: logging.LogRecord) -> str:
        # Before the message, which could otherwise pass its own text off as these.
        about = " ".join(f"{name}={value}" for name, value in _fields(record).items())
        source = f"{record.name} [{about}]" if about else record.name
        line = inert(f"{self.formatTime(record)} {record.levelname:<7} {source}: {record.getMessage()}")
        traceback = _traceback(self, record)
        return f"{line}\n{_behind_bars(traceback)}" if traceback else line


class JsonFormatter(logging.Formatter):
    """One object a line, in ASCII. What a caller passes as `extra` is kept, under that name."""

    def format(self, record: logging.LogRecord) -> str:
        about = _fields(record)  # Before the message is read, because it masks that.
        line = {
            "time": datetime.fromtimestamp(record.created, UTC).isoformat(timespec="milliseconds"),
            "level": record.levelname.lower(),
            "logger": record.name,
            "message": record.getMessage(),
            **about,
        }
        if traceback := _traceback(self, record):
            line["exception"] = traceback
        if extra := {name: _plain(value) for name, value in vars(record).items() if name not in NOT_EXTRA}:
            line["extra"] = extra
        return json.dumps(line)


def _plain(value: object) -> object:
    try:
        return json.loads(json.dumps(value, default=str, allow_nan=False))
    except (TypeError, ValueError):
        return str(value)


def in_brief(failure: Failure) -> str:
    return f"{inert(failure.type)}: {failure.message[:200]!r}"


def _record(level: int, message: str, about: tuple[object, ...]) -> logging.LogRecord:
    """A record from the caller of the calling function. `logging` takes as long to find that as to make the record."""
    frame = sys._getframe(2)
    code = frame.f_code
    return log.makeRecord(log.name, level, code.co_filename, frame.f_lineno, message, about, None, code.co_name)


def log_retry(job: str, what: str, failure: Failure, delay: float) -> None:
    if log.isEnabledFor(logging.WARNING):
        about = job, what, in_brief(failure), format_duration(delay)
        log.handle(_record(logging.WARNING, "Job %s %s with %s. It will be retried in %s.", about))


def log_dead_letter(job_id: UUID, job_type: str, queue: str, what: str, failure: Failure | None = None) -> None:
    """The line for a job that has failed for good, by whichever path. `failure` is its last error, as it is stored."""
    if not log.isEnabledFor(logging.ERROR):
        return
    about = job_type, job_id, f"{what} with {in_brief(failure)}" if failure else what
    record = _record(logging.ERROR, "Job %s %s %s. It is now a dead letter.", about)
    vars(record).update(job_id=str(job_id), job_type=job_type, job_queue=queue, job_is_dead=True)
    if failure and failure.traceback:
        # Text, because the exception itself is not masked. Any standard formatter adds `exc_text` to the line.
        record.job_traceback = traceback = failure.traceback.rstrip()
        record.exc_text = _behind_bars(traceback)
    log.handle(record)


class _Fallback(logging.StreamHandler):  # type: ignore[type-arg]
    """Writes each record that none of the app's own handlers puts on standard error or output."""

    def filter(self, record: logging.LogRecord) -> bool:
        logger: logging.Logger | None = logging.getLogger(record.name)
        while logger:
            for each in logger.handlers:
                if each is not self and _on_console(each) and record.levelno >= each.level and each.filter(record):
                    return False
            logger = logger.parent
        return bool(super().filter(record))


def _on_console(handler: logging.Handler) -> bool:
    return isinstance(handler, logging.StreamHandler) and handler.stream in (sys.stderr, sys.stdout)


def configure() -> None:
    """For jobyard's own commands. An app's own handlers stay, and change only for a setting that was given."""
    root = logging.getLogger()
    ours = all(isinstance(handler, logging.NullHandler) for handler in root.handlers)
    if ours:
        root.addHandler(_Fallback())
        logging.captureWarnings(True)
    level, level_from = settings.LOG_LEVEL.trace()
    if level and (ours or level_from != "default"):
        root.setLevel(level.upper())
    form, form_from = settings.LOG_FORMAT.trace()
    for logger in (root, *root.manager.loggerDict.copy().values()):
        for handler in logger.handlers if isinstance(logger, logging.Logger) else ():
            handler.addFilter(_FILTER)
            main_log = isinstance(handler, logging.StreamHandler) if logger is root else _on_console(handler)
            if isinstance(handler, _Fallback) or (main_log and form_from != "default"):
                handler.setFormatter(JsonFormatter() if form == "json" else TextFormatter())
