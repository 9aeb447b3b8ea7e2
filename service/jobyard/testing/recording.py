"""Recording clients: they remember what is enqueued, and use no database."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any, Self, Unpack

from jobyard.client import Client
from jobyard.concurrency.blocking import like
from jobyard.errors import InvalidInput, JobyardError
from jobyard.info import Enqueued
from jobyard.job import DEFAULT_QUEUE, Call, Job
from jobyard.options import Options, merge
from jobyard.security import masking
from jobyard.store.batch import Batch
from jobyard.store.connect.database import Pool
from jobyard.sync_client import SyncClient
from jobyard.testing import effects
from jobyard.values import checks
from jobyard.values.secret_paths import Path, hide
from jobyard.workflow import Step

_DEFAULTS = {
    "queue": DEFAULT_QUEUE,
    "priority": 0,
    "lock_on_failure": False,
    "flags": (),
    "tags": (),
    "restart_after_crash": True,
}
_MOST_SHOWN = 20


class _Assertions:
    enqueued: list[Call]
    """Every call, as middleware left it, in order. The steps of workflows are among them."""

    def assert_enqueued(
        self,
        expected: Call | Job[...],
        args: Mapping[str, object] | None = None,
        *,
        times: int | None = None,
        **options: Unpack[Options],
    ) -> Call:
        """Fail unless a matching call was enqueued: at least once, or exactly `times`. Returns the first.

        A call must match in all its arguments, and a job type in those that `args` names. Of the options,
        and of the entries of `meta`, only those that are given here or on the call are compared.
        """
        __tracebackhide__ = True
        if times is not None:
            checks.integer(times, "times", 1, 1_000_000_000)
        return self._expect(_Pattern(expected, args, options), times)[0]

    def assert_not_enqueued(
        self, expected: Call | Job[...], args: Mapping[str, object] | None = None, **options: Unpack[Options]
    ) -> None:
        __tracebackhide__ = True
        self._expect(_Pattern(expected, args, options), 0)

    def _expect(self, pattern: "_Pattern", times: int | None) -> list[Call]:
        __tracebackhide__ = True
        compared = [(call, pattern.differences(call)) for call in self.enqueued]
        found = [call for call, differences in compared if not differences]
        if len(found) == times or (found and times is None):
            return found
        wanted = "at least 1" if times is None else times or "no"
        lines = [f"Expected {wanted} {pattern}, but found {len(found)}."]
        lines.append("Enqueued, nearest first:" if compared else "Nothing was enqueued.")
        compared.sort(key=lambda each: (each[0].type != pattern.job.name, len(each[1])))
        lines += [f"  {call!r}: {'; '.join(differences) or 'matches'}" for call, differences in compared[:_MOST_SHOWN]]
        if len(compared) > _MOST_SHOWN:
            lines.append(f"  and {len(compared) - _MOST_SHOWN} more")
        raise AssertionError("\n".join(lines))


class RecordingClient(_Assertions, Client):
    """A `Client` that checks calls and runs middleware as usual. It knows no transactions and no duplicates."""

    @like(Client.__init__)
    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self.enqueued = []

    async def __aenter__(self) -> Self:
        return self

    async def enqueue_many(self, calls: Iterable[Step], *, conn: object = None) -> list[Enqueued]:
        batch = Batch(calls)
        if batch:
            with batch.sending(self._middleware):
                self.enqueued.extend(batch.calls)
            for call in batch.calls:
                effects.note(f"enqueued {call!r}")
        return batch.results([])

    def _open_pool(self) -> Pool:
        raise JobyardError("A recording client only enqueues. For anything else, use jobyard.testing.Sandbox.")


class SyncRecordingClient(_Assertions, SyncClient):
    """The same for `SyncClient`."""

    @like(Client.__init__)
    def __init__(self, *args: Any, **kwargs: Any) -> None:
        recorder = self._inner = RecordingClient(*args, **kwargs)
        self.enqueued = recorder.enqueued


class _Pattern:
    def __init__(self, expected: Call | Job[...], args: Mapping[str, object] | None, options: Options) -> None:
        if not isinstance(expected, Call | Job):
            raise InvalidInput(f"Name a job type or a call, such as your_job.bind(7), not {checks.shown(expected)}.")
        self._whole = isinstance(expected, Call)
        self.job = expected.job if isinstance(expected, Call) else expected
        self._args = {**(_arguments(expected) if isinstance(expected, Call) else {}), **(args or {})}
        self._options = merge(expected.overrides if isinstance(expected, Call) else {}, options)
        self._secrets = [path[:2] for path in self.job.arguments.secret_paths]
        for name in self._args:
            # Or a misspelt name would make assert_not_enqueued pass for ever.
            if not self.job.arguments.accepts(name):
                raise InvalidInput(f"{self.job.name} has no argument {checks.shown(name)}.")

    def differences(self, call: Call) -> list[str]:
        if call.type not in (self.job.name, *self.job.aliases):
            return ["another type"]
        args = _arguments(call)
        options: dict[str, Any] = {**_DEFAULTS, **call.effective_options}
        wanted: dict[str, Any] = dict(self._options)
        if "retry" in wanted and "retry" in options:
            wanted["retry"] = wanted["retry"].over(options["retry"])
        meta = wanted.pop("meta", {})
        return [
            *_differing(args, self._args, (args | self._args) if self._whole else self._args, self._secrets),
            *_differing(options, wanted, wanted),
            *(f"in meta, {each}" for each in _differing(options.get("meta", {}), meta, meta)),
        ]

    def __str__(self) -> str:
        args = [f"{name}={_shown(name, value, self._secrets)}" for name, value in self._args.items()]
        options = ", ".join(f"{name}={_shown(name, value)}" for name, value in self._options.items())
        return f"{self.job.name}({', '.join(args if self._whole else [*args, '...'])}){options and f' with {options}'}"


def _arguments(call: Call) -> dict[str, Any]:
    """As the handler gets them, so an argument that is left out equals its default."""
    return call.job.arguments.defaults | call.args


def _differing(
    found: Mapping[str, Any], wanted: Mapping[str, Any], names: Iterable[str], secrets: Sequence[Path] = ()
) -> list[str]:
    return [
        f"{name} is {_shown(name, found.get(name), secrets)}, not {_shown(name, wanted.get(name), secrets)}"
        for name in names
        if found.get(name) != wanted.get(name)
    ]


def _shown(name: str, value: object, secrets: Sequence[Path] = ()) -> str:
    return checks.shown(masking.mask(hide("args", {name: value}, secrets, []))[name])
