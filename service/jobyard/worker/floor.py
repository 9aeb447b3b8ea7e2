"""Floor: the due time below which a queue holds nothing for a worker, so that it need not look there each time."""

from datetime import datetime, timedelta

from jobyard.store.claims import Sighting

_WORTH_SKIPPING = 1000
_ENTRIES_A_SECOND = 100_000
_LONGEST_GAP = 5.0
_WHOLE_LIST = 100
"""Where `release_line.sql` cuts its list of released jobs."""
_WIDE_FOR = 5.0
_LATEST = timedelta(days=3650)
_MARGIN = timedelta(seconds=1)
"""A job is often ready a moment after it was due: its producer has to commit, or upkeep to release it."""


class Floor:
    """A queue has one only after a poll has passed many index entries and found nothing.

    Those are jobs of other types or with forbidden flags, or ended jobs that an old snapshot keeps. A job may still
    come in below, as when it is handed back. So a poll looks at everything now and then, within a budget of entries a
    second. It also does when nothing above the floor explains a hint, within the same budget again.

    A group's jobs become ready long after they were due. So while such jobs come, the floor stays twice as far back.
    A look then costs what has passed during their wait. Jobs from a key's line need no such thing: upkeep lists them.
    """

    def __init__(self) -> None:
        self.since: datetime | None = None
        self.worth_having = False
        """The last look at everything that found nothing had to pass many entries."""
        self.at_every_priority = False
        """A floor at the usual priority alone has proved too little, since the last look at everything."""
        self.hinted = False
        self._full_look_at = self._hinted_look_at = self._wide_until = 0.0
        self._margin = _MARGIN
        self._for_hint = False

    @property
    def full_look_at(self) -> float:
        return min(self._full_look_at, self._hinted_look_at) if self.hinted else self._full_look_at

    def drop(self) -> None:
        self.since = None

    def begin_poll(self, now: float) -> datetime | None:
        """From when the poll is to look. None is for everything."""
        if self.since and now < self.full_look_at:
            return self.since
        self._for_hint, self.hinted = self.hinted and self.since is not None, False
        return None

    def note(self, seen: Sighting, since: datetime | None, now: float) -> None:
        """Take note of what a look from `since` has seen."""
        if now >= self._wide_until:
            self._margin = _MARGIN
        if seen.run_at and not seen.keyed:
            wanted = 2 * min(seen.looked_at - seen.run_at, _LATEST)
            if wanted > self._margin / 2:
                self._margin, self._wide_until = max(wanted, self._margin), now + _WIDE_FOR
        self.at_every_priority = since is not None and (self.at_every_priority or seen.passed >= _WORTH_SKIPPING)

        if since and seen.run_at:
            self.hinted = False
            if seen.listed >= _WHOLE_LIST:  # Others may have been left off it, and must not be overtaken.
                self.drop()
        elif seen.run_at or seen.wait is not None:
            self.drop()
        elif since:
            self.since = seen.looked_at - self._margin
        else:
            self.worth_having = seen.passed >= _WORTH_SKIPPING
            self.since = seen.looked_at - self._margin if self.worth_having else None
            self._full_look_at = now + min(seen.passed / _ENTRIES_A_SECOND, _LONGEST_GAP)
            if self._for_hint:
                self._hinted_look_at = self._full_look_at
