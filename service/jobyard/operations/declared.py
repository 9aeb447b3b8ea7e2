"""Job types as live workers declare them, and the check of an operator's arguments against that."""

from collections.abc import Collection
from dataclasses import dataclass
from typing import Any, Literal, TypeAlias
from uuid import UUID

import msgspec
from sqlalchemy import Text, cast, func, select

from jobyard.errors import InvalidInput
from jobyard.job import DEFAULT_QUEUE
from jobyard.operations.drafts import visible
from jobyard.operations.reading import among, fetch
from jobyard.operations.wording import count
from jobyard.operations.workers import WorkerInfo, list_workers
from jobyard.store.connect.database import Pool
from jobyard.store.declarations import Declaration
from jobyard.store.schema.tables import worker_declaration
from jobyard.unique import Unique
from jobyard.values import checks, shape_reader
from jobyard.values.exact_json import Place, name_of

Doubted: TypeAlias = Literal["check", "duplicate", "late", "checkpoints"]


class Doubt(InvalidInput):
    """A refusal that an operator may overrule."""

    def __init__(self, about: Doubted, message: str, job: UUID | None = None) -> None:
        super().__init__(message)
        self.about, self.job = about, job


@dataclass(frozen=True)
class DeclaredType:
    name: str
    workers: list[WorkerInfo]
    """Every live worker, the latest to start first."""
    by_worker: dict[int, Declaration]

    @property
    def newest(self) -> Declaration:
        """Its options are the ones that apply."""
        return next(iter(self.by_worker.values()), Declaration(self.name))

    @property
    def queue(self) -> str:
        return self.newest.options.get("queue", DEFAULT_QUEUE)

    @property
    def parameters(self) -> list[tuple[str, bool, str]]:
        """Each one's name, whether it is required, and what it takes."""
        shape = self.newest.parameters
        return [(name, name in shape.required, shape_reader.words_for(each)) for name, each in shape.fields.items()]

    def cautions(self, queue: str) -> list[str]:
        """What keeps a job of this type in this queue from being checked, or from running."""
        there = [each for each in self.workers if queue in each.queues and each.knows(self.name)]
        judges, found = self._judges(queue), []
        if not there and not judges:
            others = sorted({name for each in self.workers for name in each.types or ()})
            hint = checks.nearest(self.name, others) if others else ""
            hint = f" {hint}" if hint.startswith("Did") else ""
            return [f"No live worker knows {self.name}, so its arguments are not checked, and it waits.{hint}"]
        if not there:
            found.append(f"No live worker that knows {self.name} serves the queue {queue}, so it waits there.")
        if not judges:
            found.append(f"The workers of {queue} declare nothing, as is so over HTTP. Its arguments are not checked.")
        if any(each.parameters != judges[0].parameters for each in judges):
            found.append("Live workers differ in the parameters that they declare. The arguments must fit one of them.")
        return found

    def check(self, args: Any, shown: Any, queue: str) -> list[str]:
        """Raises `Doubt` if none of its workers can take the arguments. Returns a caution if only some can.

        `shown` is the arguments masked, so that an error names no field inside a secret.
        """
        judges, faults = self._judges(queue), dict[int, str]()
        for declared in {id(each): each for each in judges}.values():
            try:
                shape_reader.read(declared.parameters, declared.named(args), [])
            except shape_reader.Misfit as misfit:
                place = _visible(misfit.place, declared, shown)
                fault = misfit.fault if place == misfit.place else "has a field that does not fit"
                faults[id(declared)] = f"{name_of(place)} {fault}{'' if fault.endswith('?') else '.'}"
        refusing = [faults[id(each)] for each in judges if id(each) in faults]
        if refusing and len(refusing) == len(judges):
            raise Doubt("check", f"The arguments do not fit {self.name}: {refusing[0]}")
        some = f"{len(refusing):,} of {count(len(judges), 'worker')} cannot take the arguments, and will leave the job."
        return [f"{some} For those, {refusing[0]}"] if refusing else []

    def check_key(self, args: Any, shown: Any, policy: Unique | None) -> None:
        """Raises `Doubt` if the same call from Python might have another unique key."""
        if not policy or policy.key or not policy.args:
            return
        unsure: list[Place] = []
        try:
            shape_reader.read(self.newest.parameters, self.newest.named(args), unsure)
        except shape_reader.Misfit:
            return
        for place in unsure:
            if place[0] != policy.items and (policy.args is True or place[0] in policy.args):
                name = name_of(_visible(place, self.newest, shown))
                raise Doubt(
                    "check",
                    f"The job is unique, and Python may fill in or respell {name}, so a duplicate could be missed. "
                    "Give that field as a job from Python has it.",
                )

    def _judges(self, queue: str) -> list[Declaration]:
        """One for each worker that would take the job. With none in its queue, for each that knows the type."""
        knowing = [each for each in self.workers if each.knows(self.name)]
        there = [each for each in knowing if queue in each.queues] or knowing
        return [self.by_worker[each.id] for each in there if each.id in self.by_worker]


async def declared_type(pool: Pool, name: str, *, exact: bool = False) -> DeclaredType:
    """Unless it is `exact`, the name's letter case counts only if workers know several spellings."""
    workers = await _live(pool)
    name, known = checks.type_name(name.strip()), _names(workers)
    alike = [each for each in known if each.lower() == name.lower()]
    name = alike[0] if len(alike) == 1 and not exact else name

    row = worker_declaration.c
    groups = select(func.array_agg(row.worker_id).label("ids"), func.min(row.worker_id).label("one"))
    codes = groups.where(among(row.worker_id)).group_by(row.digest).subquery()
    query = select(codes.c.ids, cast(row.types.op("->")(cast(name, Text)), Text)).where(row.worker_id == codes.c.one)
    found: dict[int, Declaration] = {}
    for ids, text in await fetch(pool, query, ids=[each.id for each in workers if name in (each.types or ())]):
        found |= dict.fromkeys(ids, msgspec.json.decode(text, type=Declaration))
    return DeclaredType(name, workers, {each.id: found[each.id] for each in workers if each.id in found})


async def known_types(pool: Pool) -> list[str]:
    return sorted(_names(await _live(pool)))


def _visible(place: Place, declared: Declaration, shown: Any) -> Place:
    try:
        return visible(place, declared.named(shown))
    except shape_reader.Misfit:
        return ()


def _names(workers: Collection[WorkerInfo]) -> set[str]:
    return {name for each in workers for name in each.types or ()}


async def _live(pool: Pool) -> list[WorkerInfo]:
    """One that is shutting down takes no more jobs."""
    running = [each for each in await list_workers(pool) if each.state == "running"]
    return sorted(running, key=lambda each: each.started_at, reverse=True)
