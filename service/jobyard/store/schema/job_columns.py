"""Column lists of the two job tables. The functions' SQL and `tables` are built from them, so each is kept once."""

GIVEN = {
    "type": "text",
    "queue": "text",
    "args": "json",
    "meta": "json",
    "options": "json",
    "expires_at": "timestamptz",
    "restart_after_crash": "boolean",
    "group_key": "text",
    "limit_key": "text",
    "flags": "text[]",
    "tags": "text[]",
    "tenant": "text",
    "parent_id": "uuid",
}
"""Fields of `new_job` that are stored as they come, and that `on_conflict="replace"` replaces."""

CARRIED = {
    "id": "uuid",
    "seq": "bigint",
    "created_at": "timestamptz",
    "run_at": "timestamptz",
    "workflow_id": "uuid",
    "step": "integer",
    "attempt": "integer",
    "crashes": "integer",
    "priority": "smallint",
    "lock_on_failure": "boolean",
    "unique_key": "text",
    "schedule": "text",
    "attempts": "jsonb",
    "progress": "json",
    "saved": "json",
    "release": "text",
    **GIVEN,
}
"""Columns that a job keeps when it moves between `live_job` and `finished_job`."""

SET_BY_THE_MOVE = {"state": "text", "reason": "text", "finished_at": "timestamptz"}
"""The other columns that both tables have."""
