"""Wording of bulk actions: their verbs, what each means, and why a job is skipped."""

VERBS = {
    "retry": ("Retry", "Retried"),
    "run_now": ("Run now", "Brought forward"),
    "cancel": ("Cancel", "Cancelled"),
    "delete": ("Delete", "Deleted"),
    "erase": ("Erase", "Erased"),
}
SKIPS = {
    "gone": "deleted, or past retention",
    "completed": "already completed",
    "active": "running by now",
    "cancelled": "already cancelled",
    "told": "already told to stop, and may still complete",
    "failed_since": "failed again since you chose",
    "retried": "already retried, or no dead letter",
    "not_dead": "no dead letter",
    "finished": "already finished",
    "not_delayed": "neither scheduled nor backing off",
    "not_failed": "neither failed nor cancelled",
    "workflow_moved_on": "a step that its workflow has gone past",
    "workflow_cancelled": "its workflow was cancelled",
    "callback_ran": "its failure callback has run",
    "untried": "the trial did not try its cause",
    "replaced": "no longer has that tenant or tag",
}
MEANINGS = {
    "retry": "A finished job starts again from its first attempt. One that is backing off just stops waiting.",
    "run_now": "Each becomes due at once, and its old due time is gone.",
    "cancel": (
        "Waiting jobs do not run. Running ones are told to stop, and may still complete. "
        "Whatever they have joined is cancelled too, for good."
    ),
    "delete": (
        "The work is never done, and the arguments and errors are gone. Whatever they have joined is cancelled. "
        "This cannot be undone."
    ),
    "erase": (
        "Unfinished ones never run, running ones are stopped first, and whatever they have joined is cancelled. "
        "Their arguments, results, errors, logs, checkpoints and keys go from every table, as do the jobs that they "
        "make meanwhile. The audit trail loses the reasons of earlier actions on them. This cannot be undone."
    ),
}
FATES = {
    "running": "Told {} to stop, which may still complete.",
    "completed": "{} completed in spite of the cancel.",
    "gone": "Told {} to stop, with an end that is past retention.",
}
AWAITED = "It waits for {} to stop, and is not done before."
NOT_ERASED = "Told {} to stop, but did not erase them."
HELD_UP = "It waits for a job that another transaction has locked, and then goes on by itself."
