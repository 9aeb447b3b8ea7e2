"""The client's methods that pause and limit queues, limit keys and tenants."""

from abc import ABC, abstractmethod
from datetime import timedelta

from jobyard.limit import Limit
from jobyard.store import actions
from jobyard.store.audit import Operator
from jobyard.values import checks

_SECOND = timedelta(seconds=1)


class ControlMethods(ABC):
    """A part of `Client`."""

    async def pause(self, queue: str, *, reason: str | None = None, duration: timedelta | None = None) -> None:
        """Stop workers from starting the queue's jobs. Running jobs finish, and enqueueing still works.

        With `duration` it ends by itself. Pausing a paused queue can make the pause longer, but never shorter.
        """
        await actions.pause(self._by(reason), "queue", queue, duration)

    async def resume(self, queue: str, *, reason: str | None = None) -> None:
        """Let workers start a paused queue's jobs again."""
        await actions.resume(self._by(reason), "queue", queue)

    async def pause_key(self, key: str, *, reason: str | None = None, duration: timedelta | None = None) -> None:
        """As `pause`, for the jobs whose `limit` has this key, in all queues."""
        await actions.pause(self._by(reason), "key", key, duration)

    async def resume_key(self, key: str, *, reason: str | None = None) -> None:
        """End a key's pause, whether an operator or a handler asked for it, and close its circuit breaker."""
        await actions.resume(self._by(reason), "key", key)

    async def pause_tenant(self, tenant: str, *, reason: str | None = None, duration: timedelta | None = None) -> None:
        """As `pause`, for a tenant's jobs in all queues."""
        await actions.pause(self._by(reason), "tenant", tenant, duration)

    async def resume_tenant(self, tenant: str, *, reason: str | None = None) -> None:
        """Let workers start a paused tenant's jobs again."""
        await actions.resume(self._by(reason), "tenant", tenant)

    async def limit_queue(
        self,
        queue: str,
        *,
        concurrency: int | None = None,
        rate: int | None = None,
        per: timedelta = _SECOND,
        reason: str | None = None,
    ) -> None:
        """Limit a queue across all workers, in place of any earlier limit. With no figures, remove it."""
        await actions.set_limit(self._by(reason), "queue", Limit(queue, concurrency=concurrency, rate=rate, per=per))

    async def limit_key(
        self,
        key: str,
        *,
        concurrency: int | None = None,
        rate: int | None = None,
        per: timedelta = _SECOND,
        break_after: int | None = None,
        reason: str | None = None,
    ) -> None:
        """Limit the jobs whose `limit` has this key. With no figures, go back to the ones that they carry.

        A concurrency or a rate replaces both of those that jobs carry. `break_after` replaces only their `break_after`.
        """
        limit = Limit(key, concurrency=concurrency, rate=rate, per=per, break_after=break_after)
        await actions.set_limit(self._by(reason), "key", limit)

    async def limit_tenant(
        self,
        tenant: str,
        *,
        weight: float | None = None,
        concurrency: int | None = None,
        rate: int | None = None,
        per: timedelta = _SECOND,
        reason: str | None = None,
    ) -> None:
        """Weigh and limit a tenant, in place of all its earlier figures. With none, remove them.

        Tenants with due jobs get starts in proportion to their weights, which are 1 by default. The concurrency and
        the rate hold across all queues and workers.
        """
        limit = Limit(checks.tenant(tenant), concurrency=concurrency, rate=rate, per=per)
        await actions.set_limit(self._by(reason), "tenant", limit, weight=weight)

    @abstractmethod
    def _by(self, reason: str | None = None) -> Operator: ...
