"""SQLAlchemy expressions for the SQL functions that `operations` calls inside larger statements.

Only `operations` imports this module, so that a client or a worker loads no SQLAlchemy.
"""

from collections.abc import Iterable
from typing import Any

from sqlalchemy import ColumnElement, DateTime, FromClause, Text, case, cast, func, literal, literal_column, select
from sqlalchemy.dialects.postgresql import JSONB, array

CLOCK = func.jobyard.clock(type_=DateTime(timezone=True))
SECRET_PATHS = "jobyard.secret_paths(j.type, j.options)"
"""As `secret_paths`, for a statement that is written as text."""
KEPT_VALUES = "jobyard.kept_values(j.id)"


def failure_place(jobs: FromClause) -> ColumnElement[str]:
    """Where a job's last error arose: the top frame in the application or, if there is none, the job's type."""
    cause = func.jobyard.failure_cause(jobs.c.type, jobs.c.attempts, jobs.c.reason).table_valued("place")
    return select(cause.c.place).scalar_subquery()


def secret_paths(jobs: FromClause) -> ColumnElement[Any]:
    """The column that `Payloads` needs beside a job's JSON."""
    return func.jobyard.secret_paths(jobs.c.type, jobs.c.options).label("secrets")


def restraint(jobs: FromClause) -> ColumnElement[str]:
    """Why a due job waits for its tenant or key, as in restraint_of.sql. Empty if it does not."""
    job, known = jobs.c, select(func.jobyard.restraints()).correlate(None).scalar_subquery()
    why = func.jobyard.restraint_of(known, job.queue, job.tenant, job.limit_key, job.waits_for)
    return func.coalesce(case((job.tenant.is_not(None) | job.limit_key.is_not(None), why)), "")


def retry_obstacle(jobs: FromClause) -> ColumnElement[str]:
    """For a dead letter: `workflow_cancelled`, `callback_ran` or NULL."""
    return func.jobyard.retry_obstacle(jobs.c.workflow_id, jobs.c.step)


def new_bulk(
    action: str,
    about: str,
    kept_about: str,
    *,
    subject: str | None,
    free_text: bool,
    trial_size: ColumnElement[int],
    partial: ColumnElement[bool],
    makeup: ColumnElement[Any],
    jobs: Iterable[ColumnElement[Any]],
) -> ColumnElement[int]:
    """Saves a bulk action that is not confirmed yet, and gives its id. `jobs` are the arrays of `count_bulk`."""
    whose = cast(literal(subject, Text()), JSONB)
    return func.jobyard.count_bulk(action, about, kept_about, whose, free_text, trial_size, partial, makeup, *jobs)


def has_short_id(ids: ColumnElement[Any], short_id: str) -> ColumnElement[bool]:
    """Whether one of the ids ends in these 8 characters. It is written as the index on `audit_jobs` is."""
    return func.jobyard.short_ids(ids).bool_op("@>")(array([cast(short_id, Text()).collate("C")]))


def has_odd_id(jobs: FromClause) -> ColumnElement[bool]:
    """As in the index that holds the jobs whose ids do not tell when they were enqueued."""
    return func.jobyard.has_odd_id(jobs.c.id, jobs.c.created_at)


def attempt_end(jobs: FromClause, place: int) -> ColumnElement[Any]:
    """The place goes into the statement's text, or a generic plan could not use the index on this."""
    return func.jobyard.attempt_end(jobs.c.attempts, literal_column(str(place)))
