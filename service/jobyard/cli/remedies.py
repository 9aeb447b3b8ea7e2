"""Remedies: the command that `jobyard jobs show` offers for what a job waits for."""

import shlex
from collections.abc import Iterator

from jobyard.operations.jobs import JobDetail
from jobyard.operations.limits import Allowance, LimitInfo, allowance, get_limit
from jobyard.operations.waiting import Wait
from jobyard.store.actions import Scope
from jobyard.store.connect.database import Pool


async def remedy(pool: Pool, detail: JobDetail, wait: Wait) -> str | None:
    """The command that removes the obstacle, where one does."""
    job = detail.info
    limited: dict[str, tuple[Scope, str | None]] = {
        "queue_limit": ("queue", job.queue),
        "tenant_limit": ("tenant", job.tenant),
        "key_limit": ("key", detail.limit_key),
    }
    scope, name = limited.get(wait.cause, ("queue", None))
    if name:
        allowed = detail.allowance if scope == "key" else await allowance(pool, scope, name)
        return _command("limits", "set", scope, name, *_raised(allowed, await get_limit(pool, scope, name)))
    commands = {
        "message": ("jobs", "send", job.id, wait.checkpoint and wait.checkpoint.message, "JSON"),
        "sleep": ("jobs", "wake", job.id),
        "join": ("workflows", "show", wait.checkpoint and wait.checkpoint.workflow_id),
        "held": ("jobs", "activate", job.id),
        "backing_off": ("jobs", "run-now", job.id),
        "not_due": ("jobs", "run-now", job.id),
        "paused": ("queues", "resume", job.queue),
        "tenant_paused": ("tenants", "resume", job.tenant),
        "key_paused": ("keys", "resume", detail.limit_key),
        "breaker": ("keys", "show", detail.limit_key),
        "group_locked": ("jobs", "retry", wait.blocker),
        "workflow_failed": ("jobs", "retry", wait.blocker),
        "no_worker": ("worker", "MODULE:WORKER", "--queues", job.queue),
        "quiet": ("workers", "resume", wait.worker and wait.worker.id),
    }
    return _command(*commands[wait.cause]) if wait.cause in commands else None


def _command(*words: object) -> str:
    return shlex.join(map(str, ("jobyard", *words)))


def _raised(allowed: Allowance | None, as_set: LimitInfo | None) -> Iterator[object]:
    """N stands for the figure that is used up. The others are repeated, or setting the limit would drop them."""
    rule = allowed.limit if allowed else None
    by_rate = bool(allowed and rule and rule.rate and (allowed.frees_at or not rule.concurrency))
    if not by_rate or (rule and rule.concurrency):
        yield from ("--concurrency", rule.concurrency if rule and by_rate else "N")
    if rule and rule.rate:
        yield from ("--rate", "N" if by_rate else rule.rate, "--per", f"{rule.per.total_seconds():.15g}s")
    if as_set and as_set.weight:
        yield from ("--weight", f"{as_set.weight:.15g}")
    if as_set and as_set.break_after:
        yield from ("--break-after", as_set.break_after)
