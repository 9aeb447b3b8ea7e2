"""A running job goes back to its queue while a newer one with its unique key waits."""

import asyncio

import pytest

from jobyard import Retry, Unique, job
from tests.support import eventually, reaches, seconds


@pytest.mark.parametrize("ending", ["fails", "is rescued"])
async def test_both_run_and_other_keys_keep_flowing(yard, sql, start_worker, ending):
    runs, go = [], asyncio.Event()

    @job("sync", unique=Unique("sync-41", on_conflict="replace"), retry=Retry(backoff=[seconds(0)]))
    async def sync(ctx, name: str):
        runs.append(name)
        if len(runs) == 1:
            await go.wait()
            raise ConnectionError

    await start_worker(sync, concurrency=1, lost_after=seconds(6))
    first = await yard.enqueue(sync.bind("first"))
    await eventually(lambda: runs)
    twin, other = await yard.enqueue_many([sync.bind("twin"), sync.bind("other").options(unique="sync-42")])
    if ending == "fails":
        go.set()
    else:
        await sql.execute("UPDATE jobyard.worker SET state = 'lost'")
    for sent in (first, twin, other):
        await reaches(yard, sent, "completed")
    assert sorted(runs) == ["first", "first", "other", "twin"]
