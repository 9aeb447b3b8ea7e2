"""Encoding of what a checkpoint keeps: a result, which is decoded by its annotation, or an error."""

import inspect
from collections.abc import Awaitable, Callable, Iterator
from contextlib import suppress
from functools import lru_cache
from typing import Any, NamedTuple, get_args, get_origin

import msgspec

from jobyard.errors import CheckpointRefused, InvalidInput, JobFailed, ResultMismatch
from jobyard.security import job_secrets
from jobyard.security.masking import Masker
from jobyard.values import annotations, callables, checks, decoders, secret_paths, storable
from jobyard.values.checkpoints import Entry, Kept
from jobyard.worker.pickling import SCRIPT_IN_CHILD

_SCALARS = frozenset({str, int, float, bool, type(None)})
_LONGEST_TEXT = 2000
_MOST_FIELDS = 50


class Shape(NamedTuple):
    """What an annotation says of a value."""

    load: Callable[[msgspec.Raw], object]
    secrets: list[secret_paths.Path]


UNTYPED = Shape(msgspec.json.decode, [])
_returned: dict[object, tuple[object, Shape]] = {}


def shape_of(hint: Any) -> Shape:
    if hint is Any:
        return UNTYPED
    try:
        hash(hint)
    except TypeError:
        return _shape_of.__wrapped__(hint)
    return _shape_of(hint)


@lru_cache(maxsize=1024)
def _shape_of(hint: Any) -> Shape:
    try:
        return Shape(decoders.loader(hint), secret_paths.declared_by(hint))
    except Exception as error:  # Evaluating an annotation runs the user's code.
        raise InvalidInput(
            f"No checkpoint can be decoded to {checks.shown(hint)}: {error}. Use a type that JSON can tell apart."
        ) from None


def returned_by(function: Callable[..., object]) -> Shape:
    """By its return annotation. It is worked out once for each `def`, however many closures that makes."""
    if inspect.isclass(function):
        return shape_of(function)
    source = function if inspect.isfunction(function) and not vars(function) else callables.source_of(function)
    written = getattr(source, "__annotations__", {}).get("return", Any)
    if written is Any:
        return UNTYPED
    if not isinstance(written, str) and get_origin(written) is None:
        return shape_of(written)
    # Code objects of two files can be equal. And the closures of one `def` can each have another annotation.
    key = getattr(source, "__module__", None), getattr(source, "__code__", None)
    if key not in _returned or _returned[key][0] != written:
        module, local = getattr(source, "__globals__", {}), callables.local_types(function)
        try:
            hint = annotations.resolve(written, module, local)
            annotations.classes_in(hint, local)
        except Exception as error:
            raise InvalidInput(f"The return annotation of {source.__qualname__} cannot be used: {error}.") from None
        if inspect.isclass(origin := get_origin(hint)) and issubclass(origin, Awaitable):
            hint = get_args(hint)[-1]
        _returned[key] = written, shape_of(hint)
    return _returned[key][1]


def encode(name: str, result: object, shape: Shape) -> tuple[str, str | None]:
    """The JSON of a run's result, and of the paths to its secrets."""
    if type(result) in (str, int, bool, type(None)) and (encoded := storable.if_plainly_fine(result)):
        return encoded.decode(), paths_json(shape.secrets)
    what = f"The result of the checkpoint {checks.shown(name)}"
    try:
        plain = storable.to_plain(result, what, mend=True, reveal=True)
        text = storable.to_json(plain, what).decode()
    except Exception as error:
        raise CheckpointRefused(f"{error} Its function has run, and would run again if the job were retried.") from None
    paths = shape.secrets
    if type(plain) is not type(result) or plain != result:
        paths = list({*paths, *secret_paths.held_by(plain, result)})
    return text, paths_json(paths)


def paths_json(paths: list[secret_paths.Path]) -> str | None:
    return msgspec.json.encode(paths).decode() if paths else None


def decode(name: str, kept: Kept, shape: Shape) -> Any:
    try:
        return shape.load(msgspec.Raw(kept.value or "null"))
    except Exception as error:  # A validator may raise anything, and may quote the value.
        (masker := Masker()).learn(job_secrets.decoded(kept.value), secret=True)
        cause = masker.text(str(error))
    raise ResultMismatch(
        f"What the checkpoint {checks.shown(name)} has kept is not of the annotated type: {cause}. "
        "Change the annotation and retry the job, or retry it from that checkpoint."
    )


def teach(masker: Masker, kept: Kept, shape: Shape) -> None:
    value, declared = job_secrets.decoded(kept.value), list[Any]()
    paths = [("result", *path) for path in (*secret_paths.read(kept.secrets), *shape.secrets)]
    secret_paths.hide("result", value, paths, declared)
    masker.learn(value)
    masker.learn(declared, secret=True)


def encode_error(error: Exception, masker: Masker) -> str:
    """Its class by name, and those of its arguments and attributes that are numbers, flags or text. Text is masked."""

    def plain(value: object) -> object:
        if isinstance(value, str):
            return storable.escape(masker.text(value[: 10 * _LONGEST_TEXT])[:_LONGEST_TEXT])
        return value if type(value) in _SCALARS else None

    message = ""
    with suppress(Exception):
        message = str(error)
    fields = {name: plain(it) for name, it in list(vars(error).items())[:_MOST_FIELDS] if type(it) in _SCALARS}
    args = error.args[:_MOST_FIELDS] if all(type(each) in _SCALARS for each in error.args) else (message,)
    told = {"type": _name_of(type(error)), "message": plain(message), "args": list(map(plain, args)), "fields": fields}
    return msgspec.json.encode(told).decode()


def decode_error(name: str, stored: str | None) -> Exception:
    """A likeness of the error, if its class has been imported. No code of that class runs, but for `__new__`."""
    told = msgspec.json.decode(stored or "{}")
    note = f"The checkpoint {checks.shown(name)} failed in an earlier run. The handler acted on that, so it is final."
    for kind in _subclasses(Exception):
        if _name_of(kind) == told["type"]:
            with suppress(Exception):
                error = kind.__new__(kind, *told["args"])
                object.__setattr__(error, "args", tuple(told["args"]))
                vars(error).update(told["fields"], __notes__=[note])
                return error
    return JobFailed(f"{note} Its error was {told['type']}: {told['message']}")


def error_of_wait(entry: Entry, kept: Kept) -> Exception:
    if kept.state == "timed_out":
        return TimeoutError(f"No message {checks.shown(entry.message)} came in time.")
    told = msgspec.json.decode(kept.value or "{}")
    # A type says that the jobs have completed, and that their results could not be kept.
    return (CheckpointRefused if "type" in told else JobFailed)(told["message"])


def _name_of(kind: type) -> str:
    module = "__main__" if kind.__module__ == SCRIPT_IN_CHILD else kind.__module__
    return kind.__qualname__ if module == "builtins" else f"{module}.{kind.__qualname__}"


def _subclasses(kind: type[Exception]) -> Iterator[type[Exception]]:
    yield kind
    for each in reversed(type.__subclasses__(kind)):  # The latest of one name first, as after a reload.
        yield from _subclasses(each)
