"""Audit entries: lists of them, and their wording."""

import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from typing import Any, get_args

import msgspec
from sqlalchemy import ARRAY, BigInteger, ColumnElement, any_, cast, func, or_, select

from jobyard.errors import InvalidInput
from jobyard.operations.limits import figures
from jobyard.operations.reading import PAGE_SIZE, Listing, between, fetch
from jobyard.operations.wording import count
from jobyard.schedule.rule import Rule
from jobyard.security.masking import mask
from jobyard.store.audit import Via
from jobyard.store.connect.database import Pool
from jobyard.store.expressions import has_short_id
from jobyard.store.schema.tables import audit, audit_jobs, audit_retention
from jobyard.values import checks
from jobyard.values.durations import format_duration
from jobyard.values.instants import parse_range
from jobyard.values.parsers import whole_number

VIAS = dict(zip(get_args(Via), ("Console", "API", "CLI", "Python", "SQL", "Worker"), strict=True))
DEEDS = {
    "job.enqueue": "Enqueued",
    "job.copy": "Enqueued",
    "job.edit": "Edited",
    "job.retry": "Retried",
    "job.run_now": "Brought forward",
    "job.reschedule": "Rescheduled",
    "job.activate": "Activated",
    "job.send": "Sent a message to",
    "job.wake": "Woke",
    "job.cancel": "Cancelled",
    "job.delete": "Deleted",
    "job.erase": "Erased",
    "queue.pause": "Paused queue",
    "queue.resume": "Resumed queue",
    "queue.limit": "Limited queue",
    "queue.unlimit": "Removed the limit of queue",
    "queue.bound": "Set the bound of queue",
    "queue.objective": "Set the objective of queue",
    "tenant.pause": "Paused tenant",
    "tenant.resume": "Resumed tenant",
    "tenant.limit": "Limited tenant",
    "tenant.unlimit": "Removed the limit of tenant",
    "key.pause": "Paused key",
    "key.resume": "Resumed key",
    "key.break": "Opened the breaker of key",
    "key.recover": "Closed the breaker of key",
    "key.limit": "Limited key",
    "key.unlimit": "Removed the limit of key",
    "group.retry": "Retried the culprit of group",
    "group.skip": "Skipped the culprit of group",
    "group.cancel_backlog": "Cancelled the backlog of group",
    "schedule.save": "Saved schedule",
    "schedule.pause": "Paused schedule",
    "schedule.resume": "Resumed schedule",
    "schedule.run": "Ran schedule",
    "schedule.reschedule": "Rescheduled",
    "schedule.revert": "Went back to the code's rule for",
    "schedule.delete": "Deleted schedule",
    "workflow.retry": "Retried the failed steps of workflow",
    "workflow.cancel": "Cancelled workflow",
    "worker.quiet": "Quieted worker",
    "worker.resume": "Resumed worker",
    "worker.terminate": "Dismissed worker",
    "incident.silence": "Silenced",
    "incident.unsilence": "Lifted the silence of",
    "incident.test": "Sent a test notification",
    "bulk.stop": "Stopped bulk action",
    "user.add": "Added user",
    "user.role": "Changed the role of user",
    "user.password": "Changed the password of user",
    "user.remove": "Removed user",
    "token.save": "Issued token",
    "token.revoke": "Revoked token",
    "login.disable": "Turned the login off",
    "audit.keep": "Set the audit trail's retention",
    "history.keep": "Changed the retention of finished jobs",
    "history.keep_type": "Set the retention of",
}
KINDS = tuple(dict.fromkeys(action.partition(".")[0] for action in DEEDS))
# The end of an id, which may have been copied with the job's type and the dots that are printed before it.
_SHORT_ID = re.compile(r"(?:(?:\S+ )?(?:…|\.{3}))?((?:[0-9a-f]+-){0,4}[0-9a-f]{8,12})")


@dataclass(frozen=True)
class AuditEntry:
    id: int
    at: datetime
    actor: str
    via: str
    action: str
    target: str | None
    queue: str | None
    reason: str | None
    detail: dict[str, Any]

    @property
    def kind(self) -> str:
        return self.action.partition(".")[0]

    @property
    def deed(self) -> str:
        """With `subject` and then `particulars`, it says what was done."""
        if self.action == "job.cancel" and self.detail.get("running", 0) == self.detail.get("jobs"):
            return "Asked to stop"  # A running job may still complete.
        if self.detail.get("retried"):
            return "Edited and retried"
        return f"Changed the pause of {self.kind}" if "in_force" in self.detail else DEEDS.get(self.action, self.action)

    @property
    def revived(self) -> bool:
        """Whether this action put a job that had ended back in its queue."""
        return self.action in ("job.retry", "group.retry", "workflow.retry") or bool(self.detail.get("retried"))

    def made(self, job_id: object) -> bool:
        """Whether this action is what enqueued the job."""
        return (
            self.action in ("job.enqueue", "job.copy") and self.target == str(job_id) and "outcome" not in self.detail
        )

    @property
    def words(self) -> str:
        return " ".join(filter(None, (self.deed, self.subject, self.particulars)))

    @property
    def subject(self) -> str:
        if self.kind == "job" and self.target:
            return f"{self.detail.get('type', 'job')} …{self.target[-8:]}"
        if self.kind == "job":
            return count(self.detail.get("jobs", 0), "job")
        return str(self.detail.get("name") or self.target or "")

    @property
    def particulars(self) -> str:
        detail = self.detail
        if self.action == "job.edit":
            changes = (
                detail["fields"] and f"changed {detail['fields']}",
                detail.get("forgot") and "dropped its saved state",
            )
            return f"({'; '.join(filter(None, changes))})"
        if self.action == "job.send":
            return f"(named {checks.shown(detail['name'])})"
        if "forgotten" in detail:
            dropped = ", and dropped their messages" * ("dropped_messages" in detail)
            forgot = count(detail["forgotten"], "checkpoint")
            return f"(from {checks.shown(detail['name'])}: forgot {forgot}{dropped})"
        if "copy_of" in detail:
            return f"as a copy of …{detail['copy_of'][-8:]}"
        if self.action == "job.enqueue" and "outcome" in detail:
            return f"({detail['outcome'].replace('appended', 'added to')} the arguments of a job that was waiting)"
        if self.action.endswith(".limit"):
            named = ("concurrency", "rate", "per", "weight", "break_after")
            return f"to {figures(**{name: detail.get(name) for name in named})}"
        if self.action == "key.break":
            return f"after {count(detail['failures'], 'failure')} in a row"
        if self.action in ("queue.objective", "history.keep_type"):
            return f"to {format_duration(detail['seconds']) if 'seconds' in detail else 'the default'}"
        if "max_depth" in detail:
            return f"to {count(detail['max_depth'], 'job')}" if detail["max_depth"] else "to none"
        if "role" in detail:
            return f"({detail['role']})"
        if "was" in detail:
            return f"from {format_duration(detail['was'])} to {format_duration(detail['seconds'])}"
        if "in_force" in detail:
            return f"to end in {format_duration(detail['seconds'])}" if "seconds" in detail else "to have no end"
        if "seconds" in detail:
            return f"{'to' if self.kind == 'audit' else 'for'} {format_duration(detail['seconds'])}"
        if "delay" in detail:
            return f"to run in {format_duration(detail['delay'])}"
        rule = Rule(cron=detail.get("cron"), every=detail.get("every"), since=detail.get("since", "start"))
        if when := detail.get("run_at") or rule.text:
            return f"to {when} {detail.get('tz', '')}".rstrip()
        if self.action == "group.cancel_backlog":
            return f"({count(detail['jobs'], 'job')})"
        among = f"of {detail['about']}" if detail.get("about", "").startswith("all") else ""
        if self.action.endswith(".cancel") and "running" in detail and self.deed != "Asked to stop":
            return f"{among} ({count(detail['running'], 'running job')} only asked to stop)".lstrip()
        return among


@dataclass(frozen=True)
class AuditCriteria:
    """Which entries. A field that is None matches all, and letter case never matters."""

    actor: str | None = None
    via: str | None = None
    action: str | None = None
    """One of `DEEDS`, or of `KINDS`."""
    target: str | None = None
    """The id of a job that was acted on."""
    search: str | None = None
    """Part of a reason, the end of an id, or the name of what was acted on, or of its jobs' queue or type."""
    since: datetime | None = None
    until: datetime | None = None

    @classmethod
    def typed(cls, now: datetime | None = None, /, **given: str | None) -> "AuditCriteria":
        """Read the fields as people type them, or raise `InvalidInput`. `now` is as for `JobCriteria.typed`."""
        since, until = parse_range(given.get("since"), given.get("until"), now or datetime.now(UTC))
        actor, via, action = ((given.get(name) or "").strip() for name in ("actor", "via", "action"))
        search = given.get("search") or ""
        return cls(
            actor=checks.key(actor, "The actor") if actor else None,
            via=checks.choice(via.lower(), "The way in", VIAS) if via else None,
            action=checks.choice(action.lower(), "The action", [*KINDS, *DEEDS]) if action else None,
            search=checks.key(search, "The search") if search.strip() else None,
            since=since,
            until=until,
        )

    def conditions(self) -> list[ColumnElement[bool]]:
        found = [audit.c.via == self.via] if self.via else []
        found += between(audit.c.at, self.since, self.until)
        if self.actor:
            found.append(_folded(audit.c.actor, self.actor) == _fold(self.actor))
        if self.action:
            found.append(audit.c.action.in_([deed for deed in DEEDS if self.action in (deed, deed.partition(".")[0])]))
        if self.target:
            found.append(_about_job(audit_jobs.c.job_ids.contains([checks.job_id(self.target)])))
        if self.search:
            found.append(or_(*_matches(self.search)))
        return found

    def reveals(self, reason: str | None, masked: str | None) -> bool:
        """Whether the search matches only what masking hides. A secret could be guessed that way, letter by letter."""
        words = _fold(" ".join((self.search or "").split()))
        return reason != masked and words in _fold(reason or "") and words not in _fold(masked or "")


def _matches(search: str) -> Iterator[ColumnElement[bool]]:
    text = _fold(search.strip())
    # A group's key may end in a space, and a pasted name may have gained one.
    yield _folded(audit.c.target, search).in_([_fold(search), text])
    yield _folded(audit.c.detail["name"].astext, search) == text
    yield _folded(audit.c.detail["type"].astext, search) == text
    yield (audit.c.queue == text) | audit.c.queues.contains([text])
    yield func.strpos(_folded(audit.c.reason, search), " ".join(text.split())) > 0
    if short := _SHORT_ID.fullmatch(text):
        yield audit.c.target.endswith(short[1]) & audit.c.action.startswith("workflow.")
        listed = func.array_to_string(audit_jobs.c.job_ids, " ").concat(" ")
        yield _about_job(has_short_id(audit_jobs.c.job_ids, short[1][-8:]) & (func.strpos(listed, f"{short[1]} ") > 0))
    else:
        with suppress(InvalidInput):  # An id with no hyphens
            yield from _matches(str(checks.job_id(text)))


def _about_job(among: ColumnElement[bool]) -> ColumnElement[bool]:
    """As an array, so that an index answers it even when it is one of several choices."""
    entries = select(func.array_agg(audit_jobs.c.audit_id)).where(among).scalar_subquery()
    return audit.c.id == any_(cast(entries, ARRAY(BigInteger())))


def _fold(text: str) -> str:
    """One spelling for each letter, through the capital so that both of Greek's sigmas meet."""
    return "".join(small if len(small := letter.upper().lower()) == 1 else letter for letter in text)


def _folded(column: ColumnElement[Any], search: str) -> ColumnElement[Any]:
    """Outside ASCII, `lower` depends on the database's locale. So the search's own letters are spelt out."""
    lowered = func.lower(column.collate("C"))
    others = "".join(letter for letter in {*search, *search.lower(), *search.upper()} if not letter.isascii())
    return func.translate(lowered, others, _fold(others)) if others else lowered


async def list_audit(
    pool: Pool, wanted: AuditCriteria, *, after: str | None = None, limit: int = PAGE_SIZE
) -> Listing[AuditEntry]:
    """Newest first."""
    query = select(*(audit.c[name] for name in AuditEntry.__dataclass_fields__)).where(*wanted.conditions())
    query = query.order_by(audit.c.id.desc()).limit(limit + 1)
    before = 10**18 if after is None else whole_number(1, 10**18)(after, "after")
    found: list[AuditEntry] = []
    while True:
        rows = await fetch(pool, query.where(audit.c.id < before))
        for row in rows:
            # They were masked when they were written, but perhaps not by an earlier release.
            texts = mask({"reason": row["reason"], "detail": msgspec.json.decode(row["detail"])})
            if row["via"] == "worker":  # Its target is a key that a program made, perhaps from an address.
                texts["target"] = mask(row["target"])
            if not wanted.reveals(row["reason"], texts["reason"]):
                found.append(AuditEntry(**{**row, **texts}))
        if len(found) > limit or len(rows) <= limit:
            return Listing.of(found, limit, lambda entry: entry.id)
        before = rows[-1]["id"]


async def retention(pool: Pool) -> tuple[timedelta, int]:
    """How long entries are kept, and how many for each way in."""
    [(period, most)] = await fetch(pool, select(audit_retention))
    return period, most
