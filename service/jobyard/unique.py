"""Uniqueness policies: what makes two jobs the same, and what happens to the second."""

from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass
from datetime import timedelta
from typing import Literal

from jobyard.errors import InvalidInput
from jobyard.info import STATES, UNFINISHED, State
from jobyard.values import checks

_MERGING = ("replace", "replace_keep_time", "append")


@dataclass(frozen=True)
class Unique:
    """A uniqueness policy. `unique=True` is `Unique()`, and `unique="key"` is `Unique("key")`."""

    key: str | None = None
    """Names the work outright, whatever the job's type. Without it, the type, the tenant and the next three do."""
    _: KW_ONLY
    args: bool | Sequence[str] = True
    """Whether the arguments count, or which ones do."""
    queue: bool = False
    """Whether the queue counts."""
    meta: Sequence[str] = ()
    """The entries of `meta` that count."""
    period: timedelta | None = None
    """Only a job enqueued this recently counts."""
    states: Sequence[State] | None = None
    """The states in which a job counts: by default the unfinished ones and, with a period, `completed`."""
    on_conflict: Literal["ignore", "reject", "replace", "replace_keep_time", "append"] = "ignore"
    """
    - `ignore`: add nothing, and return the other job's id.
    - `reject`: raise `DuplicateJob`.
    - `replace`: the waiting job takes the new arguments, options and run time (debounce).
    - `replace_keep_time`: the same, but it keeps its run time (throttle).
    - `append`: the items of the list argument join the waiting job's.

    The last three make a new job when the other is already running, so no request is lost.
    """
    items: str | None = None
    """For `append`, the name of the list argument, if the job has more than one."""

    def __post_init__(self) -> None:
        checks.choice(self.on_conflict, "on_conflict", ("ignore", "reject", *_MERGING))
        checks.boolean(self.queue, "Unique's queue")
        for name in ("meta",) if isinstance(self.args, bool) else ("meta", "args"):
            listed = checks.items(getattr(self, name), f"Unique's {name}")
            object.__setattr__(self, name, tuple(checks.key(entry, f"A name in {name}") for entry in listed))
        if self.key is not None:
            checks.key(self.key, "The unique key")
            if self.args is not True or self.queue or self.meta:
                raise InvalidInput("Unique takes either a key, or args, queue and meta. Leave one out.")
        if self.period is not None:
            checks.duration(self.period, "Unique's period", zero=False)
        if self.states is not None:
            states = tuple(checks.choice(s, "A state", STATES) for s in checks.items(self.states, "states"))
            if not states:
                raise InvalidInput("Unique's states is empty, so no job would count. Name at least one.")
            object.__setattr__(self, "states", states)
        if self.items is not None and self.on_conflict != "append":
            raise InvalidInput("Unique's items applies only with on_conflict='append'.")

    @property
    def counted_states(self) -> Sequence[State]:
        return self.states or (UNFINISHED if self.period is None else (*UNFINISHED, "completed"))
