"""The Python clients' lists and counts. They are exact and, like `Client.get`, not masked.

They run on a `BlockingPool` too, so nothing that they call may wait for an event loop.
"""

from collections.abc import Awaitable, Callable
from dataclasses import replace
from datetime import timedelta
from functools import partial
from typing import Any, cast
from uuid import UUID

from jobyard.errors import InvalidInput
from jobyard.info import JobInfo
from jobyard.listing import Filter, Page, QueueSummary, StepDetail
from jobyard.operations import dead_letters, jobs, workflows
from jobyard.operations.criteria import DeadCriteria, JobCriteria, typed_state
from jobyard.operations.job_rows import count_rows, get_rows
from jobyard.operations.reading import Listing, now
from jobyard.operations.snapshot import Snapshots
from jobyard.store.connect.database import Pool
from jobyard.values import checks
from jobyard.values.instants import parse_past
from jobyard.values.parsers import whole_number

MOST_LISTED = 1000
_COUNTED_AT_ONCE = 10_000


async def list_jobs(pool: Pool, state: str | None, given: Filter, limit: int, after: str | None) -> Page[JobInfo]:
    wanted = await _criteria(pool, given, state)
    found = await _fill(partial(jobs.find_jobs, pool, wanted), _limit(limit), _place(after))
    return Page([job for job in await _jobs(pool, found.items) if wanted.state in (None, job.state)], found.next)


async def count_jobs(pool: Pool, state: str | None, given: Filter) -> int:
    wanted = await _criteria(pool, given, state)
    return await (_count(partial(jobs.find_jobs, pool, wanted)) if wanted.search else count_rows(pool, wanted))


async def list_dead_letters(pool: Pool, given: Filter, limit: int, after: str | None) -> Page[JobInfo]:
    wanted = DeadCriteria(await _criteria(pool, given))
    found = await _fill(partial(dead_letters.list_dead_letters, pool, wanted), _limit(limit), _place(after))
    return Page([job for job in await _jobs(pool, [each.id for each in found.items]) if job.dead_letter], found.next)


async def count_dead_letters(pool: Pool, given: Filter) -> int:
    wanted = DeadCriteria(await _criteria(pool, given))
    if wanted.jobs.search:
        return await _count(partial(dead_letters.find_dead_letters, pool, wanted))
    return await count_rows(pool, wanted)


async def list_queues(pool: Pool) -> list[QueueSummary]:
    return [
        QueueSummary(
            name=queue.name,
            paused=queue.pause is not None,
            limit=queue.limit,
            workers=queue.workers,
            jobs=cast(Any, queue.jobs),
            dead_letters=queue.dead_letters,
            backlog=queue.backlog,
            oldest_age=timedelta(seconds=queue.oldest_age_seconds),
        )
        for queue in (await Snapshots(pool).take()).queues
    ]


async def list_steps(
    pool: Pool, workflow_id: UUID | str, state: str | None, limit: int, after: str | None
) -> Page[StepDetail]:
    checked, last = checks.job_id(workflow_id), 2**31 - 1
    start = -1 if after is None else whole_number(0, last)(_place(after) or "", "after")
    found = await workflows.job_steps(pool, checked, _step_states(state), after=start, limit=_limit(limit))
    if not found.items:
        await workflows.get_workflow(pool, checked)  # It raises NotFound for a wrong id.
    by_id = {job.id: job for job in await _jobs(pool, [step.job_id for step in found.items if step.job_id])}
    same = StepDetail.__dataclass_fields__.keys() - {"job"}
    details = [
        StepDetail(**{name: getattr(step, name) for name in same}, job=by_id.get(cast(UUID, step.job_id)))
        for step in found.items
    ]
    return Page(details, found.next)


async def count_steps(pool: Pool, workflow_id: UUID | str, state: str | None) -> int:
    states = _step_states(state)
    counted = (await workflows.get_workflow(pool, workflow_id)).jobs or {}
    return sum(counted.get(each, 0) for each in states)


async def _criteria(pool: Pool, given: Filter, state: str | None = None) -> JobCriteria:
    for name in given:
        checks.choice(name, "The name of a filter", Filter.__annotations__)
    state = None if state is None else typed_state(_word(state, "state"), by_program=True)
    words = {name: value for name, value in {**given, "state": state}.items() if value is not None}
    exact: dict[str, Any] = {"parent": checks.job_id(words.pop("parent"))} if "parent" in words else {}
    if "worker" in words:
        exact["worker"] = _word(words.pop("worker"), "worker")
    for name in [name for name in words if name.endswith(("since", "until"))]:
        time = words.pop(name)
        exact[name] = parse_past(time, name, await now(pool)) if isinstance(time, str) else checks.instant(time, name)
    return replace(JobCriteria.typed(**{name: _word(value, name) for name, value in words.items()}), **exact)


def _word(value: object, what: str) -> str:
    # In a form an empty field means "any". From a program it is a slip, which must not match every job.
    word = checks.key(value, what)
    return word if what in ("group", "tenant", "limit_key") else checks.key(word.strip(), what)


def _step_states(state: str | None) -> tuple[str, ...]:
    if state is None:
        return workflows.STEP_STATES
    return (checks.choice(_word(state, "state").lower(), "The state", workflows.STEP_STATES),)


def _limit(limit: int) -> int:
    return checks.integer(limit, "limit", 1, MOST_LISTED)


def _place(after: str | None) -> str | None:
    if after is None or isinstance(after, str):
        return after
    raise InvalidInput(f"after must be the `next` of the page before, not {checks.shown(after)}.")


async def _fill(read: Callable[..., Awaitable[Listing[Any]]], limit: int, after: str | None) -> Listing[Any]:
    """One read gives up when a person would tire of waiting. A program would take that for "there are none"."""
    items: list[Any] = []
    while True:
        found = await read(after=after, limit=limit - len(items))
        items, after = items + found.items, found.next
        if after is None or len(items) >= limit:
            return Listing(items, after)


async def _count(find: Callable[..., Awaitable[Listing[UUID]]]) -> int:
    number, after = 0, None
    while True:
        found = await find(after=after, limit=_COUNTED_AT_ONCE)
        number, after = number + len(found.items), found.next
        if after is None:
            return number


async def _jobs(pool: Pool, ids: list[UUID]) -> list[JobInfo]:
    rows = await get_rows(pool, ids)
    return [JobInfo.from_row(rows[job_id]) for job_id in ids if job_id in rows]
