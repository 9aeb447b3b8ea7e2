"""Job types that run the tasks of `django.tasks`."""

import inspect
import json
import logging
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from datetime import timedelta
from functools import cache
from traceback import format_exception
from typing import Any

from asgiref.sync import sync_to_async
from django.db import OperationalError
from django.tasks.base import Task, TaskContext, TaskError, TaskResult, TaskResultStatus
from django.tasks.exceptions import InvalidTask
from django.tasks.signals import task_finished, task_started
from django.utils import timezone
from django.utils.json import normalize_json

from jobyard.context import Context
from jobyard.django import task_results
from jobyard.django.discovery import is_discovered
from jobyard.django.task_results import KEY
from jobyard.errors import DatabaseUnavailable, InvalidInput
from jobyard.job import Call, Job
from jobyard.retry import Retry, names_of
from jobyard.steering import Discard, Snooze
from jobyard.telemetry.logs import current_job
from jobyard.values import annotations, checks, secret_paths, storable

# Code that is written for Django's own backends expects a task that fails not to run again.
_ONCE = Retry(max_attempts=1)
_VARIADIC = (inspect.Parameter.VAR_POSITIONAL, inspect.Parameter.VAR_KEYWORD)


def job_types(found: Iterable[Any]) -> list[Job[...]]:
    every = {job.name: job for job in _FOR_ANY_TASK.values()}
    for each in found:
        if issubclass(type(each), Task):  # isinstance would set off a lazy proxy.
            with suppress(InvalidTask):  # Nothing can enqueue it here, but it may be for another backend.
                job = _job_of(each.module_path)
                every.setdefault(job.name, job)
    return list(every.values())


def type_to_run(task: Task) -> Job[...]:
    """Tasks that share a job type give the same one."""
    job = _job_of(task.module_path)
    return next((shared for shared in _FOR_ANY_TASK.values() if shared.name == job.name), job)


def call_of(task: Task, backend: str, args: list[Any], kwargs: dict[str, Any]) -> Call:
    """Arguments are stored by name, so that the console can show them, and mask the secret ones."""
    names = list(_names_of_positions(task, len(args), kwargs))
    about = {"path": task.module_path, "backend": backend, "positional": names}
    if task.run_after:
        about["run_after"] = task.run_after.isoformat()
    return _job_of(task.module_path).bind(**dict(zip(names, args, strict=True)), **kwargs).options(meta={KEY: about})


def as_json(value: object) -> Any:
    """The value as it comes back from JSON. It raises `TypeError` where Django's own backends do."""
    return json.loads(json.dumps(normalize_json(value)))


def _names_of_positions(task: Task, count: int, taken: Iterable[str]) -> Iterator[str]:
    parameters = inspect.signature(task.func).parameters.values()
    positional = [each for each in parameters if each.kind <= each.VAR_POSITIONAL][task.takes_context :]
    for place in range(count):
        parameter = positional[min(place, len(positional) - 1)] if positional else None
        name = parameter.name if parameter else "args"
        plain = parameter and place < len(positional) and parameter.kind != parameter.VAR_POSITIONAL
        yield name if plain and name not in taken else f"{name}[{place}]"


@cache
def _job_of(path: str) -> Job[...]:
    """A worker knows its types from the start. So a task has its own only if it is where discovery will find it."""
    task = task_results.task_at(path)
    is_async = inspect.iscoroutinefunction(task.func)
    job = _job(_FOR_ANY_TASK[is_async].name, is_async)
    if is_discovered(task.func.__module__):
        with suppress(InvalidInput):  # Not every name in Python can be a job type's, or a queue's.
            job = _job(checks.type_name(path), is_async, checks.queue_name(task.queue_name))
    job.arguments.secret_paths = list(_secret_paths(task.func))
    return job


def _secret_paths(function: Callable[..., object]) -> Iterator[secret_paths.Path]:
    """The job's handler takes any arguments, so only the task's own annotations can declare secrets."""
    signature = inspect.signature(function)
    named = tuple(name for name, each in signature.parameters.items() if each.kind not in _VARIADIC)
    written = [(("args", name if name in named else named), it.annotation) for name, it in signature.parameters.items()]
    for root, annotation in (*written, (("result",), signature.return_annotation)):
        with suppress(Exception):  # Django does not evaluate annotations, so one may name what is not there.
            hint = annotations.resolve(annotation, inspect.unwrap(function).__globals__, {})
            yield from ((*root, *path) for path in secret_paths.declared_by(hint))


def _job(name: str, is_async: bool, queue: str = "default") -> Job[...]:
    return Job(name, _run_async if is_async else _run, {"retry": _ONCE, "queue": queue})


def _run(ctx: Context[Any], /, **_: Any) -> Any:
    result = _start(ctx)
    try:
        value = _storable(result.task.call(*_arguments(result), **result.kwargs))
    except Exception as error:
        _fail(result, ctx, error)
        raise
    _finish(result, TaskResultStatus.SUCCESSFUL, value)
    return value


async def _run_async(ctx: Context[Any], /, **_: Any) -> Any:
    result = await sync_to_async(_start)(ctx)
    try:
        value = _storable(await result.task.acall(*_arguments(result), **result.kwargs))
    except Exception as error:
        await sync_to_async(_fail)(result, ctx, error)
        raise
    await sync_to_async(_finish)(result, TaskResultStatus.SUCCESSFUL, value)
    return value


def _start(ctx: Context[Any]) -> TaskResult:
    try:
        result = task_results.read(ctx.job_id)
    except (DatabaseUnavailable, OperationalError):
        raise Snooze(timedelta(seconds=5)) from None  # The task has not begun, and this may be its only attempt.
    task_started.send_robust(type(result.task.get_backend()), task_result=result)
    return result


def _arguments(result: TaskResult) -> list[Any]:
    return [TaskContext(task_result=result), *result.args] if result.task.takes_context else result.args


def _storable(returned: object) -> Any:
    value = as_json(returned)
    storable.result_json(value)  # The job would complete without one that is too large, and Django be told None.
    return value


def _fail(result: TaskResult, ctx: Context[Any], error: Exception) -> None:
    """An attempt that will be followed by another has not finished its task."""
    policy = getattr(result.task.get_backend(), "job_options", {}).get("retry", _ONCE)
    last = ctx.attempt >= ctx.max_attempts or not policy.allows_named(names_of(type(error)))
    if isinstance(error, Discard) or (last and not isinstance(error, Snooze)):
        path = f"{type(error).__module__}.{type(error).__qualname__}"
        result.errors.append(TaskError(exception_class_path=path, traceback="".join(format_exception(error))))
        _finish(result, TaskResultStatus.FAILED, None)


def _finish(result: TaskResult, status: TaskResultStatus, value: object) -> None:
    for name, new in {"status": status, "finished_at": timezone.now(), "_return_value": value}.items():
        object.__setattr__(result, name, new)
    task_finished.send_robust(type(result.task.get_backend()), task_result=result)


def _unless_about_our_failure(record: logging.LogRecord) -> bool:
    """jobyard logs it too, and with no secrets. Django's line would also be a second event in Sentry."""
    job = current_job.get()
    return not (job and record.levelno >= logging.ERROR and str(job.row["id"]) in (record.args or ()))


logging.getLogger("django.tasks").addFilter(_unless_about_our_failure)
_FOR_ANY_TASK = {False: _job("django.task", False), True: _job("django.async_task", True)}
