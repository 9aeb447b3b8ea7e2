"""The exceptions that a handler may raise to steer its job."""

from datetime import timedelta

from jobyard.values import checks


class Snooze(Exception):
    """Raise it to run the job again after `delay`. It spends no attempt, and keeps a group's turn.

    Operators see the `reason` on the job's page and in verdicts, masked and cut to 200 characters.
    With `whole_key`, no job of this job's limit key starts until then. If the job has no key, its attempt fails.
    """

    reason: str | None = None
    whole_key = False

    def __init__(self, delay: timedelta, reason: str | None = None, *, whole_key: bool = False) -> None:
        super().__init__(delay)
        self.delay = checks.duration(delay, "Snooze's delay")
        self.whole_key = bool(whole_key)
        if reason is not None:
            self.reason = str(reason)  # Refusing an exception or a status code would turn the snooze into a failure.


class Discard(Exception):
    """Raise it to give the job up. It becomes a dead letter at once, with the reason as its error."""

    def __init__(self, reason: str = "The handler gave the job up.") -> None:
        super().__init__(reason)
        self.reason = reason
