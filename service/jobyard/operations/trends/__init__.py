"""Trends: how job types differ from their own pasts. Nothing is stored for them but the rollups."""

from collections import Counter, defaultdict
from collections.abc import Mapping
from dataclasses import replace
from datetime import datetime

from jobyard.operations.reading import DEADLINE
from jobyard.operations.throughput import Period
from jobyard.operations.trends.arrivals import Unfinished, find_silence, find_surge, minutes_from
from jobyard.operations.trends.levels import DURATION, ERRORS, SNOOZES, find_rise
from jobyard.operations.trends.series import Cell
from jobyard.operations.trends.suspects import find_suspects
from jobyard.operations.trends.trend import Trend, Trends
from jobyard.operations.types import HOUR, MINUTE, counted, named_errors
from jobyard.operations.workers import list_workers
from jobyard.security.masking import mask
from jobyard.store.connect.database import Pool

__all__ = ["Trend", "Trends", "Unfinished", "find_trends"]

_HOURS = Period(HOUR, 8 * 24)
_TYPES_AT_ONCE = 10
_NUMBERS = "completed, errors, first_errors, snoozed, arrived, minutes, logs, log_squares, first_at, last_at"
# $1 is the types, $2 the hours and $3 the minutes that follow them.
_CELLS = f"""
    SELECT type, at, step, release, queue, sum(completed)::bigint, sum(errors)::bigint, sum(first_errors)::bigint,
           sum(snoozed)::bigint, sum(arrived)::bigint, bit_or(minutes), sum(logs), sum(log_squares),
           min(first_at), max(last_at)
    FROM (
        SELECT type, at, step, release, queue, {_NUMBERS} FROM jobyard.type_rollup
        WHERE step = '1 hour' AND at = ANY ($2)
        UNION ALL
        SELECT type, at, step, release, queue, {_NUMBERS} FROM jobyard.type_rollup
        WHERE step = '1 minute' AND at = ANY ($3)
        UNION ALL
        SELECT type, date_bin(step, at, $3[1]), step, release, queue, {_NUMBERS} FROM jobyard.type_tally,
             LATERAL (SELECT CASE WHEN at < $3[1] THEN interval '1 hour' ELSE interval '1 minute' END AS step) chosen
    ) counted WHERE type = ANY ($1) GROUP BY 1, 2, 3, 4, 5 ORDER BY 2, 14"""
# A paused schedule or queue also stops the jobs that its own jobs enqueue.
_PAUSED_THEN = """
    SELECT EXISTS (
        SELECT FROM (
            SELECT stopped_at AS at FROM jobyard.schedule WHERE deleted OR paused_until > $2
            UNION ALL SELECT paused_at FROM jobyard.pause
            WHERE scope = 'queue' AND coalesce(paused_until, 'infinity') > $2
        ) pauses
        WHERE at BETWEEN $1::timestamptz - interval '10 minutes' AND $1::timestamptz + interval '20 minutes')"""
_WORDS = """
    SELECT type, causes, snooze_reasons, snoozed_keys, snoozed FROM (
        SELECT type, release, causes, snooze_reasons, snoozed_keys, snoozed FROM jobyard.type_rollup
        WHERE step = '1 minute' AND at = ANY ($2)
        UNION ALL
        SELECT type, release, causes, snooze_reasons, snoozed_keys, snoozed FROM jobyard.type_tally
        WHERE at >= $2[1] AND errors + snoozed > 0
    ) counted WHERE type = $1 AND release = ANY ($3)"""


async def find_trends(pool: Pool, unfinished: Mapping[str, dict[str, Unfinished]], now: datetime) -> Trends:
    """`unfinished` is by type and queue. A type can have several trends, the likeliest cause first."""
    suspects = await find_suspects(pool, unfinished, now)
    names, found, explained = sorted(suspects.kinds), [], set(suspects.flaky)
    workers = [worker for worker in await list_workers(pool) if worker.state == "running"] if names else []
    for first in range(0, len(names), _TYPES_AT_ONCE):
        for name, cells in (await _read_cells(pool, names[first : first + _TYPES_AT_ONCE], now)).items():
            kinds = suspects.kinds[name]
            queues = {cell.queue for cell in cells}
            running = {it.release or "" for it in workers if it.knows(name) and not queues.isdisjoint(it.queues)}
            for measure in (ERRORS, SNOOZES, DURATION):
                if measure.kind in kinds and (rise := find_rise(measure, cells, running, now)):
                    if measure is ERRORS:
                        explained.add(name)
                    if rise.habit or not (trend := rise.trend(name, now)):
                        continue
                    if measure is not DURATION:
                        found.append(await _in_words(pool, trend, {it.cell.release for it in rise.after}, now))
                    elif trend.certain or name in suspects.heavy:
                        found.append(trend)
            if "surge" in kinds and (surge := find_surge(name, cells, unfinished.get(name, {}), now)):
                found.append(surge)
            # A type that the workers no longer have was removed on purpose.
            wanted = "silence" in kinds and (not workers or any(worker.knows(name) for worker in workers))
            silence = find_silence(name, cells, now) if wanted else None
            if silence and not await pool.value(_PAUSED_THEN, silence.since, now, deadline=DEADLINE):
                found.append(silence)
    return Trends(found, sum((suspects.errors.get(name, Counter()) for name in explained), Counter()))


async def _read_cells(pool: Pool, names: list[str], now: datetime) -> dict[str, list[Cell]]:
    fine = minutes_from(now)
    steps = _HOURS.starts(fine - HOUR), Period(MINUTE, (now - fine) // MINUTE + 1).starts(now)
    cells: dict[str, list[Cell]] = defaultdict(list, {name: [] for name in names})
    for name, *columns in await pool.fetch(_CELLS, names, *steps, deadline=DEADLINE):
        cells[name].append(Cell(*columns))
    return cells


async def _in_words(pool: Pool, trend: Trend, releases: set[str], now: datetime) -> Trend:
    """Adds the error, or the snoozes' reason and key, from the trend's last hour."""
    minutes = [start for start in Period(MINUTE, 61).starts(now) if start + MINUTE > min(trend.since, now)]
    rows = await pool.fetch(_WORDS, trend.type, minutes, list(releases), deadline=DEADLINE)
    if trend.kind == "errors":
        errors = await named_errors(pool, trend.type, counted(rows, "causes"))
        new = [it for it in errors if it.first_at >= trend.since and 3 * it.count >= errors[0].count]
        return replace(trend, error=next(iter(new or errors), None), new_error=bool(new))
    reasons, keys = (counted(rows, column).most_common(1) for column in ("snooze_reasons", "snoozed_keys"))
    snoozes = sum(row["snoozed"] for row in rows)
    key = keys[0][0] if keys and keys[0][1] >= 0.8 * snoozes else None
    return replace(trend, reason=mask(reasons[0][0]) if reasons else None, key=mask(key))
