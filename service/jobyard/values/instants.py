"""Dates and times: a parser for what people type, and the one form in which jobyard writes them."""

import re
from datetime import UTC, datetime, tzinfo
from zoneinfo import ZoneInfo, available_timezones

from jobyard.errors import InvalidInput
from jobyard.values import checks
from jobyard.values.durations import parse_duration

_NAMED_ZONE = re.compile(r"(.*[0-9])\s*\[?([A-Z][A-Z_]+(?:/[A-Z0-9_+/-]+)?)\]?")
# It needs a unit, because a bare number could be a year, an hour or seconds.
_AGO = re.compile(r"(?:(?:now)?\s*-\s*)?([0-9.]+\s*[a-z][0-9a-z., ]*?(?<=[a-z])|p[0-9t][0-9a-z.]*)(?:\s+ago)?", re.I)


def format_instant(moment: datetime) -> str:
    """ISO 8601 in UTC, as in `2030-01-31T08:00:00Z`. It means the same in every zone, and has no `+` to escape."""
    return moment.astimezone(UTC).isoformat().replace("+00:00", "Z")


def parse_instant(text: str, what: str, now: datetime) -> datetime:
    """Read `now`, `in 2 hours`, or ISO 8601 with an offset or a zone's name, in any letter case."""
    if text.strip().lower() == "now":
        return now
    if later := re.fullmatch(r"(?:in\s|\+)(.*)", text.strip(), re.IGNORECASE):
        return now + checks.duration(parse_duration(later[1], what), what)
    return _written(text, what, None, "'2030-01-31 09:00 Europe/Oslo', 2030-01-31T08:00Z or 'in 2 hours'")


def parse_range(
    since: str | None, until: str | None, now: datetime, prefix: str = ""
) -> tuple[datetime | None, datetime | None]:
    """Read the two ends of a filter by time. A blank one is open. Errors call them `prefix` + since and until."""
    start, end = (
        parse_past(text, prefix + name, now) if text and text.strip() else None
        for name, text in (("since", since), ("until", until))
    )
    if start and end and start >= end:
        raise InvalidInput(
            f"{prefix}since must be earlier than {prefix}until. A date alone means the start of that day."
        )
    return start, end


def parse_past(text: str, what: str, now: datetime) -> datetime:
    """Read `now`, `2h`, `2 hours ago`, or ISO 8601. A time that names no zone is in that of `now`."""
    zone, now = now.tzinfo, now.astimezone(UTC)  # In a zone, arithmetic would follow the wall clock.
    if text.strip().lower() == "now":
        return now
    if (back := _AGO.fullmatch(text.strip()[:200])) and not re.match("[0-9]{8}[Tt]", back[1]):
        return checks.instant(now - checks.duration(parse_duration(back[1], what), what), what)
    return _written(text, what, zone, "2h, '2 days ago', 2030-01-31 or '2030-01-31 09:00 Europe/Oslo'")


def _written(text: str, what: str, assumed: tzinfo | None, examples: str) -> datetime:
    written = " ".join(text[:200].upper().split())
    named = _NAMED_ZONE.fullmatch(written)
    try:
        moment = from_iso(named[1] if named else written)
    except ValueError:
        raise InvalidInput(f"{what} must be a time such as {examples}, not {checks.shown(text)}.") from None
    if moment.tzinfo is None and named and assumed:
        # The assumed zone's own abbreviation, as the console prints it. It also says which of a repeated hour is meant.
        for fold in (0, 1):
            if (local := moment.replace(tzinfo=assumed, fold=fold)).tzname() == named[2]:
                return checks.instant(local, what)
    if moment.tzinfo is None:
        if not (named or assumed):
            raise InvalidInput(f"{what} has no time zone. Add Z, an offset such as +01:00, or a name: Europe/Oslo.")
        moment = moment.replace(tzinfo=_zone(named[2], what) if named else assumed)
        if moment.utcoffset() != moment.replace(fold=1).utcoffset():
            raise InvalidInput(f"A clock change skips or repeats the time of {what}. Give an offset, such as +01:00.")
    instant = checks.instant(moment, what)
    zone = _zone(named[2], what) if named and "/" in named[2] else None
    if zone and moment.utcoffset() and moment.utcoffset() != instant.astimezone(zone).utcoffset():
        raise InvalidInput(f"{what} has an offset that its zone does not have at that time. Give only one.")
    return instant


def from_iso(written: str) -> datetime:
    """Read ISO 8601 in capitals. Raises `ValueError`, also for the forms that `fromisoformat` would misread."""
    if re.search(r"[ T][0-9]{1,2}(:?[0-9]{2})?[.,]", written):
        raise ValueError("fromisoformat takes the 30 of 09.30 for a fraction of a second.")
    if re.fullmatch(r"[0-9]{4}-[0-9]{2}-[0-9]{2} ?(Z|[+-][0-9:]+)", written):
        # fromisoformat takes any character after a date for the T, and would read the offset as the time.
        written = f"{written[:10]}T00:00{written[10:]}"
    return datetime.fromisoformat(re.sub(r"(?<=[ T])(?=[0-9]:)", "0", re.sub(r" (?=[Z+-])", "", written)))


def _zone(name: str, what: str) -> tzinfo:
    if name in ("UTC", "GMT"):
        return UTC
    # An abbreviation such as CST means different things in different places.
    for known in available_timezones() if "/" in name else ():
        if known.upper() == name:
            return ZoneInfo(known)
    raise InvalidInput(f"{what} has the time zone {checks.shown(name)}. Use UTC, an offset, or a name: Europe/Oslo.")
