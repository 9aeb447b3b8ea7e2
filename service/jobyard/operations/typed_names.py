"""Names of queues, tenants and limit keys, as operators type them for a pause or a limit."""

from jobyard.operations.reading import DEADLINE
from jobyard.operations.snapshot import Snapshots
from jobyard.operations.unused_queues import unused_warning
from jobyard.store.actions import Scope, checked_name
from jobyard.store.connect.database import Pool

_IN_USE = {
    "tenant": "SELECT EXISTS (SELECT FROM jobyard.live_job WHERE tenant = $1)",
    "key": "SELECT EXISTS (SELECT FROM jobyard.live_job WHERE limit_key = $1)",
}


def typed_name(scope: Scope, typed: str) -> str:
    return checked_name(scope, typed.strip().lower() if scope == "queue" else typed)


async def slip_warning(pool: Pool, scope: Scope, name: str) -> str | None:
    """For a name that nothing uses. Acting on it is allowed, but the operator may have meant another."""
    if scope == "queue":
        return unused_warning(await Snapshots(pool).take(), name)
    if await pool.value(_IN_USE[scope], name, deadline=DEADLINE):
        return None
    return f"No unfinished job has this {scope}, and letter case matters."
