"""Parser for a workflow in a request, given as a tree or as a graph."""

from collections.abc import Iterable, Mapping
from dataclasses import replace
from datetime import timedelta
from typing import Literal, TypeAlias

import msgspec

from jobyard.store.new_job import NewJob
from jobyard.unique import Unique
from jobyard.values import checks
from jobyard.workflow import MAX_NESTING, Tree
from jobyard_web.ojs import graph, values
from jobyard_web.ojs.envelope import Incoming, read_template
from jobyard_web.ojs.errors import invalid, too_large, unsupported
from jobyard_web.ojs.messages import Options, StepRequest, WorkflowRequest, WorkflowUnique

Part: TypeAlias = NewJob | Tree[NewJob]


class Blueprint:
    """Making one reads the whole request, or refuses it."""

    def __init__(self, body: bytes) -> None:
        self.jobs: list[Incoming] = []
        self._parts = 0
        self._unique: Unique | None = None
        self.workflow = replace(self._workflow(body, "", None, 1), unique=self._unique)

    def _workflow(self, raw: bytes | msgspec.Raw, field: str, options: Options | None, depth: int) -> Tree[NewJob]:
        if depth > MAX_NESTING:
            raise invalid(field, f"Workflows nest at most {MAX_NESTING} deep.")
        asked = values.decode(raw, WorkflowRequest, field)
        if asked.unique and depth > 1:
            raise invalid(f"{field}.unique", "Only the outermost workflow can be unique.")
        if asked.unique:
            self._unique = _policy(asked.unique)
        options = asked.options or options
        wants_steps = asked.type in ("chain", None)
        name = "steps" if not asked.jobs and (asked.steps or wants_steps) else "jobs"
        at = values.below(field, name)
        listed = values.items_of(getattr(asked, name), at)
        if asked.callbacks and asked.type != "batch":
            raise invalid(values.below(field, "callbacks"), "Only a batch has callbacks.")
        if asked.type is None:
            return self._graph(listed, at, options, asked.name)
        steps = [self._part(each, f"{at}[{n}]", options, depth) for n, each in enumerate(listed)]
        callbacks = {
            str(role): self._part(each, values.below(field, f"callbacks.{role}"), options, depth)
            for role, each in (asked.callbacks or {}).items()
            if bytes(each) != b"null"
        }
        return _tie("parallel" if asked.type == "group" else asked.type, steps, callbacks, asked.name)

    def _part(self, raw: msgspec.Raw, field: str, options: Options | None, depth: int) -> Part:
        place = self._place(raw, field)
        if place.steps or place.jobs:
            return self._workflow(raw, field, options, depth + 1)
        if place.depends_on:
            raise invalid(f"{field}.depends_on", "It applies only in a workflow with no type.")
        return self._job(raw, field, options, place).job

    def _graph(self, listed: list[msgspec.Raw], at: str, options: Options | None, name: str | None) -> Tree[NewJob]:
        jobs: dict[str, Part] = {}
        needs: dict[str, list[str]] = {}
        callbacks: dict[str, Part] = {}
        for n, raw in enumerate(listed):
            place = self._place(raw, f"{at}[{n}]")
            incoming = self._job(raw, f"{at}[{n}]", options, place)
            label = place.id or place.name or f"step-{n}"
            if label in jobs or incoming.callback in callbacks:
                raise invalid(f"{at}[{n}].id", "Another step has the same id, or is the same callback.")
            if incoming.callback:
                callbacks[incoming.callback] = incoming.job
            else:
                jobs[label], needs[label] = incoming.job, place.depends_on or []
        if not jobs:
            raise invalid(at, "It must list at least one job that is not a callback.")

        parts = [
            _only_or("chain", [_only_or("parallel", [jobs[label] for label in layer]) for layer in layers])
            for layers in graph.in_layers(needs, at)
        ]
        if callbacks:
            return _tie("batch", parts, callbacks, name)
        if len(parts) > 1:
            return _tie("parallel", parts, {}, name)
        return _tie("chain", parts[0].steps if isinstance(parts[0], Tree) else parts, {}, name)

    def _place(self, raw: msgspec.Raw, field: str) -> StepRequest:
        self._parts += 1
        if self._parts > values.MOST_JOBS:
            raise too_large("steps", f"{values.MOST_JOBS:,} steps in all")
        return values.decode(raw, StepRequest, field)

    def _job(self, raw: msgspec.Raw, field: str, options: Options | None, place: StepRequest) -> Incoming:
        kept = values.present({"step_id": place.id or place.name, "depends_on": place.depends_on or None})
        incoming = read_template(raw, field, inherited=options, kept=kept)
        if incoming.job.on_conflict or incoming.job.waits_for:
            raise unsupported("a unique or pending job as a workflow's step", f"{field}.options")
        # A failed step is resumed by retrying its dead letter.
        if incoming.job.options:
            incoming.job.options.pop("discard", None)
        self.jobs.append(incoming)
        return incoming


def _policy(asked: WorkflowUnique) -> Unique:
    key = values.checked("unique.key", lambda given: checks.key(given, "The unique key"), asked.key)
    seconds = None if asked.period is None else values.seconds(asked.period, "unique.period", zero=False)
    period = None if seconds is None else timedelta(seconds=seconds)
    return Unique(key, period=period, states=asked.states, on_conflict=asked.on_conflict)


def _tie(
    kind: Literal["chain", "parallel", "batch"], steps: Iterable[Part], callbacks: Mapping[str, Part], name: str | None
) -> Tree[NewJob]:
    return Tree(kind, tuple(steps), tuple(callbacks.items()), name)


def _only_or(kind: Literal["chain", "parallel"], steps: list[Part]) -> Part:
    return steps[0] if len(steps) == 1 else _tie(kind, steps, {}, None)
