"""Workflows: calls tied together. Like a call, a workflow is an immutable value that `enqueue` takes."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field, replace
from typing import Generic, Literal, Self, TypeAlias, TypedDict, TypeVar, Unpack

from jobyard.errors import InvalidInput
from jobyard.job import Call
from jobyard.unique import Unique
from jobyard.values import checks
from jobyard.values.enqueueable import Enqueueable

Leaf = TypeVar("Leaf")
MAX_NESTING = 64


class WorkflowOptions(TypedDict, total=False):
    """The options of `chain`, `parallel` and `batch`."""

    name: str | None
    """By which operators find it."""
    tags: Iterable[str] | None
    """They are added to every job inside."""
    tenant: str | None
    """For every job inside that names none."""
    unique: str | Unique | None
    """A key, or a policy with a key. No second workflow with it starts while one is unfinished."""


@dataclass(frozen=True, slots=True, repr=False)
class Tree(Generic[Leaf]):
    """The shape of a workflow. Its leaves are calls or, from the HTTP API, jobs as they will be stored."""

    kind: Literal["chain", "parallel", "batch"]
    steps: tuple[Leaf | Self, ...]
    callbacks: tuple[tuple[str, Leaf | Self], ...] = ()
    name: str | None = None
    unique: Unique | None = None


@dataclass(frozen=True, slots=True, repr=False)
class Workflow(Tree[Call], Enqueueable):
    """Made by `chain`, `parallel` and `batch`. It can be a step of another."""

    nesting: int = field(default=1, compare=False)
    given_calls: tuple[Call, ...] = field(default=(), compare=False)
    """The objects that it was made of, at any depth, before any was copied to take its tags or its tenant."""

    def __repr__(self) -> str:
        return f"<{self.kind} of {len(self.steps)} steps{f' named {self.name!r}' if self.name else ''}>"


Step: TypeAlias = Call | Workflow
_Same = TypeVar("_Same", bound=Step)


def chain(*steps: Step | Iterable[Step], **options: Unpack[WorkflowOptions]) -> Workflow:
    """Run the steps one after another.

    A step that fails for good holds the rest until it is retried. One that is cancelled cancels them.
    """
    return _make("chain", steps, {}, options)


def parallel(*steps: Step | Iterable[Step], **options: Unpack[WorkflowOptions]) -> Workflow:
    """Run the steps in any order. Whatever follows waits until all of them have completed."""
    return _make("parallel", steps, {}, options)


def batch(
    *steps: Step | Iterable[Step],
    on_success: Step | None = None,
    on_failure: Step | None = None,
    on_complete: Step | None = None,
    **options: Unpack[WorkflowOptions],
) -> Workflow:
    """Like `parallel`, with callbacks for when no step is left running. None of them ever runs twice.

    `on_complete` runs in any case, and `on_failure` if a step failed for good or was cancelled.
    `on_success` runs once every step has completed, which a retry may bring about after `on_failure`.
    """
    callbacks = {"on_success": on_success, "on_failure": on_failure, "on_complete": on_complete}
    return _make("batch", steps, {role: step for role, step in callbacks.items() if step is not None}, options)


def calls_in(step: Step) -> Iterator[Call]:
    """In the order of their steps."""
    if isinstance(step, Call):
        yield step
    else:
        for inner in (*step.steps, *(callback for _, callback in step.callbacks)):
            yield from calls_in(inner)


def with_calls(step: _Same, change: Callable[[Call], Call]) -> _Same:
    """A copy in which each call is changed."""
    if isinstance(step, Workflow):
        callbacks = tuple((role, with_calls(inner, change)) for role, inner in step.callbacks)
        return replace(step, steps=tuple(with_calls(inner, change) for inner in step.steps), callbacks=callbacks)
    return change(step)  # type: ignore[return-value]


def _make(
    kind: Literal["chain", "parallel", "batch"],
    given: tuple[Step | Iterable[Step], ...],
    callbacks: dict[str, Step],
    options: WorkflowOptions,
) -> Workflow:
    for option in options:
        checks.choice(option, f"An option of a {kind}", WorkflowOptions.__annotations__)
    if len(given) > 1 and any(isinstance(each, Iterable) for each in given):
        raise InvalidInput(
            f"{kind} takes steps one by one, or as a single list. Wrap an inner list in parallel(...) or chain(...)."
        )
    steps = tuple(step for each in given for step in (each if isinstance(each, Iterable) else [each]))
    nesting = 1
    for step in (*steps, *callbacks.values()):
        if isinstance(step, Workflow):
            nesting = max(nesting, step.nesting + 1)
            if step.unique:
                raise InvalidInput("Only a whole workflow can be unique, not a step. Give the key to the outermost.")
        elif not isinstance(step, Call):
            raise InvalidInput(
                f"A step of a {kind} must be a call or a workflow, not a {type(step).__name__}. "
                "Make a call with your_job.bind(...)."
            )
    if nesting > MAX_NESTING:
        raise InvalidInput(f"Workflows nest at most {MAX_NESTING} deep. Put the steps of a long chain side by side.")
    name = None if (named := options.get("name")) is None else checks.key(named, "A workflow's name")
    # One call may answer several failures.
    calls = _each_once((*steps, *(step for role, step in callbacks.items() if role != "on_failure")))
    made = Workflow(kind, steps, tuple(callbacks.items()), name, _policy(options.get("unique")), nesting, calls)

    if (given_tags := options.get("tags")) is not None:
        tags = checks.tags(given_tags, "tags")
        made = with_calls(made, lambda call: call.options(tags=tags))
    if (given_tenant := options.get("tenant")) is not None:
        tenant = checks.tenant(given_tenant, "tenant")
        made = with_calls(
            made, lambda call: call if "tenant" in call.effective_options else call.options(tenant=tenant)
        )
    return made


def _each_once(steps: Iterable[Step]) -> tuple[Call, ...]:
    seen: dict[int, Call] = {}
    for step in steps:
        for call in step.given_calls if isinstance(step, Workflow) else (step,):
            if id(call) in seen:
                raise InvalidInput(
                    f"One call to {call.type} is in this workflow twice, so it would run twice. To run it once before "
                    "several steps, write chain(it, parallel(...)). To run it twice, call bind for each time."
                )
            seen[id(call)] = call
    return tuple(seen.values())


def _policy(given: object) -> Unique | None:
    if given is None or given is False:
        return None
    unique = Unique(given) if isinstance(given, str) else given
    if not isinstance(unique, Unique) or unique.key is None:
        raise InvalidInput('A workflow has no arguments to tell it by, so give it a key, as in unique="order:4711".')
    checks.choice(unique.on_conflict, "A workflow's on_conflict", ("ignore", "reject"))
    return unique
