"""Account statements, debounced: a burst of requests for one account makes one job."""

import random
from collections.abc import Iterator
from datetime import timedelta

from jobyard import Call, Context, Unique, job
from jobyard_web.demo import ledger

_TOTALS = """
SELECT count(*) AS lines, coalesce(sum(euros) FILTER (WHERE euros > 0), 0) AS credits,
       coalesce(-sum(euros) FILTER (WHERE euros < 0), 0) AS debits
FROM jobyard.demo_posting WHERE account = $1
"""


@job("statement.refresh", queue="ledger", delay=timedelta(seconds=5), unique=Unique(on_conflict="replace"))
async def refresh(ctx: Context, account: int) -> dict[str, object]:
    [totals] = await ledger.query(_TOTALS, account)
    return dict(totals)


def traffic() -> Iterator[Call]:
    yield from [refresh.bind(random.choice(ledger.ACCOUNTS))] * 3
