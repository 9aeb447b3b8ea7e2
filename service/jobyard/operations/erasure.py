"""Erasure of a tenant's or a tag's jobs, for programs. It is a bulk action, which they start and wait for."""

from datetime import timedelta
from time import monotonic

from jobyard.errors import ResultTimeout, WrongState
from jobyard.operations.bulk import Bulk, get_bulk
from jobyard.operations.selection import Subject, count_bulk
from jobyard.operations.wording import count
from jobyard.store import bulk
from jobyard.store.audit import Operator
from jobyard.values import checks

_ROUNDS = 3


async def erase(by: Operator, subject: Subject, patience: float) -> tuple[int, Bulk | None]:
    """Returns how many jobs it erased, and the action if that is still under way after `patience` seconds.

    No question has named a count, so it also takes jobs that arrive meanwhile. Raises `WrongState` if they keep coming.
    """
    ends_at, erased, rounds = monotonic() + patience, 0, 0
    while True:
        counted = await count_bulk(by.pool, "erase", subject)
        await bulk.start(by, counted.id)
        while (rest := await bulk.advance(by.pool, counted.id)) is not None and monotonic() < ends_at:
            await by.pool.sleep(rest)
        report = await get_bulk(by.pool, counted.id)
        erased += report.done
        rounds += not report.partial
        if report.under_way:
            return erased, report
        if report.state == "stopped":
            raise WrongState(f"The erasure is not complete. {report.outcome}")
        if not report.remaining:
            return erased, None
        if rounds == _ROUNDS:
            raise WrongState(
                f"Erased {count(erased, 'job')}, but more with that {subject.kind} keep arriving. "
                "Stop what enqueues them, such as a schedule, and erase again."
            )


async def erase_and_wait(by: Operator, tenant: str | None, tag: str | None, timeout: timedelta | None) -> int:
    patience = float("inf") if timeout is None else checks.duration(timeout, "timeout").total_seconds()
    erased, unfinished = await erase(by, Subject.of(tenant, tag), patience)
    if unfinished:
        raise ResultTimeout(
            f"The erasure is not done. {unfinished.outcome} Call erase again, or leave it to a web server "
            f"or to `jobyard bulk follow {unfinished.id}`."
        )
    return erased
