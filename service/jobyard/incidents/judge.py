"""Judge: it takes the verdicts, and has them recorded as incidents."""

import asyncio
from collections.abc import Iterator
from dataclasses import replace
from time import monotonic
from urllib.parse import urlencode

from jobyard.concurrency.chore import Chore
from jobyard.operations.counter import JobCounter
from jobyard.operations.criteria import DeadCriteria
from jobyard.operations.incidents import key_of
from jobyard.operations.snapshot import Snapshots
from jobyard.operations.verdicts import Verdict, as_incidents
from jobyard.operations.verdicts.verdict import Counted
from jobyard.security.masking import mask
from jobyard.store import incidents
from jobyard.store.connect.database import Pool
from jobyard.store.incidents import Part, Process, Said

PATIENCE = {
    # A restart or a deploy causes these for a moment.
    **dict.fromkeys(("no_worker", "quiet", "unknown_type", "schedules", "lost", "growing", "key_limit"), 60),
    "breaker": 60,
    # These pass by themselves, or were asked for.
    **dict.fromkeys(("slow", "flagged", "uncounted", "tenant_behind", "tenant_limit"), 300),
    **dict.fromkeys(("paused", "tenant_paused", "key_paused"), 900),
}
"""Seconds that a verdict must last to become an incident. One with any other cause must be found twice running."""
_TWICE = 5
_STOPS = ("no_worker", "quiet", "paused")
_TOLD_IN_PLACE_OF = {
    **dict.fromkeys(("unknown_type", "flagged"), "growing"),
    "type_failing": "failing",
    "overdue": "hung",
}
_MOST_FINDINGS = 1000
_LONGEST_PART = 1000
_PRUNE_EVERY = 600.0
_DEADLINE = 18.0  # With the rest that follows, it is within the length of a duty.


class Judge:
    """A web server passes its own `snapshots`, so the jobs are counted once for pages, metrics and incidents."""

    def __init__(self, pool: Pool, me: Process, snapshots: Snapshots | None = None) -> None:
        self._pool = pool
        self._me = me
        self._counting: asyncio.Task[None] | None = None
        if snapshots is None:
            counter = JobCounter(pool)
            snapshots, self._counting = Snapshots(pool, counter), asyncio.create_task(counter.run())
        self._snapshots = snapshots
        self._pruning = Chore("prune incidents", 500)
        self._prune_at = 0.0

    async def judge(self) -> None:
        """If it cannot, that is recorded as a verdict of its own, and raised."""
        try:
            async with asyncio.timeout(_DEADLINE):
                found = as_incidents(await self._snapshots.take())
        except Exception as error:
            detail = f"Other trouble would go unannounced. {type(error).__name__}: {str(error) or 'no answer in time'}"
            await self._record([Verdict("warning", "uncounted", "Verdicts cannot be judged", [detail])])
            raise
        await self._record(found)
        if monotonic() >= self._prune_at:
            with self._pruning.trying() as most:
                if not await incidents.prune(self._pool, most):
                    self._prune_at = monotonic() + _PRUNE_EVERY

    def close(self) -> None:
        if self._counting:
            self._counting.cancel()

    async def _record(self, found: list[Verdict]) -> None:
        worst: dict[str, Verdict] = {}
        for verdict in found:
            worst.setdefault(key_of(verdict), verdict)
        await incidents.record_verdicts(
            self._pool,
            self._me,
            [_finding(key, verdict) for key, verdict in list(worst.items())[:_MOST_FINDINGS]],
            standing={*worst, *(key_of(hidden) for verdict in found for hidden in _hidden_by(verdict))},
            stopped={verdict.queue for verdict in found if verdict.queue and verdict.cause in _STOPS},
            stops=_STOPS,
            complete=all(verdict.cause != "uncounted" for verdict in found),
        )


def _hidden_by(verdict: Verdict) -> Iterator[Verdict]:
    """Verdicts that would not show beside this one. Their incidents have not been mended."""
    yield from verdict.once_resumed
    if cause := _TOLD_IN_PLACE_OF.get(verdict.cause):
        yield replace(verdict, cause=cause, type=verdict.type if cause == "hung" else None, subject=None)


def _finding(key: str, verdict: Verdict) -> dict[str, object]:
    return {
        "key": key,
        "cause": verdict.cause,
        "queue": verdict.queue,
        "type": verdict.type,
        "subject": mask(verdict.subject),
        "level": verdict.level,
        "patience": PATIENCE.get(verdict.cause, _TWICE),
        "said": Said(verdict.level, mask(verdict.headline)[:_LONGEST_PART], [*map(_part, verdict.parts)]),
    }


def _part(part: str | Counted) -> Part:
    words = mask(str(part))[:_LONGEST_PART]
    if isinstance(part, str):
        return Part(words)
    query = urlencode({name: mask(value) for name, value in part.jobs.to_json().items()})
    return Part(words, f"{'/dead-letters' if isinstance(part.jobs, DeadCriteria) else '/jobs'}?{query}")
