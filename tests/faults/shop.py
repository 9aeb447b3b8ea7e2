"""The order of docs/waiting.md, as it stands there, with effects that can be watched."""

import os
import signal
from datetime import timedelta
from pathlib import Path

from jobyard import Worker, job
from tests.test_docs import PROGRAMS


def open_shop(effect):
    """Returns the jobs `fulfil` and `ship`. They call `effect(what, about)`."""
    page = {"__name__": __name__}
    exec(PROGRAMS["waiting"], page)

    async def charge(order: int, key: str) -> str:
        effect("charge", key)
        return f"charge-{order}"

    async def refund(charge_id: str) -> None:
        effect("refund", charge_id)

    @job("order.ship")
    async def ship(ctx, parcel: int) -> None:
        effect("ship", parcel)

    page.update(charge=charge, refund=refund, ship=ship, COOL_OFF=timedelta(hours=1))
    return page["fulfil"], ship


def _killed_by_a_refund(what, _):
    with Path("effects").open("a") as effects:
        print(what, file=effects)
    if what == "refund":
        os.kill(os.getpid(), signal.SIGKILL)


worker = Worker(jobs=open_shop(_killed_by_a_refund))
