"""Erasure of a tenant's or a tag's jobs, for programs. It is a bulk action, which they start and wait for."""

from time import monotonic

from jobyard.operations.bulk import Bulk, get_bulk
from jobyard.operations.selection import Subject, count_bulk
from jobyard.store import bulk
from jobyard.store.audit import Operator


async def erase(by: Operator, subject: Subject, patience: float) -> Bulk:
    """Returns the report once it has ended, or else after `patience` seconds. It then stays under way."""
    counted = await count_bulk(by.pool, "erase", subject)
    ends_at = monotonic() + patience
    await bulk.start(by, counted.id)
    while (rest := await bulk.advance(by.pool, counted.id)) is not None and monotonic() < ends_at:
        await by.pool.sleep(rest)
    return await get_bulk(by.pool, counted.id)
