"""Originals: the job that an edit or a copy starts from, and what was derived from its arguments."""

from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any
from uuid import UUID

import msgspec

from jobyard.errors import InvalidInput
from jobyard.operations.declared import DeclaredType, declared_type
from jobyard.operations.drafts import Draft, Revision
from jobyard.operations.job_rows import get_row
from jobyard.store import by_hand
from jobyard.store.connect.database import Pool, Row
from jobyard.store.declarations import Declaration
from jobyard.store.new_job import NewJob, describe
from jobyard.unique import Unique
from jobyard.values import checks, exact_json
from jobyard.values.durations import parse_duration
from jobyard.values.shape_reader import Misfit
from jobyard.values.stored_options import read_options


@dataclass(frozen=True)
class Original:
    id: UUID
    row: Row
    """Not masked."""
    draft: Draft
    type: DeclaredType
    policy: Unique | None = None
    """One that gives the job's unique key. A job stores only its key, so the policy may not be found."""

    @property
    def loses_key(self) -> bool:
        """Whether it has a unique key that cannot be made for other arguments."""
        return bool(self.row["unique_key"]) and self.policy is None

    def keyed(self, policy: Unique, args: Any, queue: str) -> NewJob:
        """A job that has only what these arguments give it under a policy."""
        newest = self.type.newest
        stored = read_options(self.row["options"]).get("defaults", {})
        digests = {name: digest for name, digest in stored.items() if not name.endswith(".set")}
        declared = Declaration(newest.name, newest.aliases, newest.parameters, defaults=digests | newest.defaults)
        options = {"unique": policy, "queue": queue, "tenant": self.row["tenant"]}
        if policy.meta:
            options["meta"] = msgspec.json.decode(self.row["meta"] or "{}")
        try:
            named = {} if policy.key else newest.named(args)
        except Misfit:
            raise InvalidInput("This job is unique by the names of its arguments. Keep them in one object.") from None
        return describe(declared.call(exact_json.to_store(named), options))

    def options_with(self, revision: Revision, keyed: NewJob | None, *, without: tuple[str, ...] = ()) -> Any:
        """Its stored options, for other arguments. What does not depend on those stays exactly as it is."""
        options = exact_json.read_stored(self.row["options"] or "{}")
        options = {name: value for name, value in options.items() if name not in ("defaults", *without)}
        if keyed and (defaults := (keyed.options or {}).get("defaults")):
            options["defaults"] = defaults
        if revision.secrets:
            options["secrets"] = [*options.get("secrets", ()), *revision.secrets]
        return options or None


async def get_original(pool: Pool, job_id: UUID | str) -> Original:
    row = await get_row(pool, checked := checks.job_id(job_id))
    job = Original(checked, row, Draft(row), await declared_type(pool, row["type"], exact=True))
    if (key := row["unique_key"]) is None:
        return job
    candidates: dict[Unique, NewJob] = {}
    for policy in _likely_policies(job):
        with suppress(InvalidInput):
            candidates[policy] = job.keyed(policy, job.draft.args, row["queue"])
    for policy, keys in zip(candidates, await by_hand.keys_of(pool, list(candidates.values())), strict=True):
        if key in keys:
            return replace(job, policy=policy)
    return job


def _likely_policies(job: Original) -> list[Unique]:
    """Those of its type, that of its HTTP request, and the ones that a call most often gives."""
    declared = [each.options.get("unique") for each in {id(it): it for it in job.type.by_worker.values()}.values()]
    # What happens on a conflict is no part of the key, except that a list to append to is left out of it.
    found = [
        each if each.on_conflict == "append" and not each.key else replace(each, on_conflict="ignore", items=None)
        for each in declared
        if isinstance(each, Unique)
    ]
    options: Any = read_options(job.row["options"])
    if job.row["unique_key"].startswith("key:"):
        return [*found, Unique(job.row["unique_key"].removeprefix("key:"))]
    if sent := options.get("ojs", {}).get("unique"):
        with suppress(InvalidInput):
            over_http = Unique(
                args=(sent.get("args_keys") or True) if "args" in sent["keys"] else False,
                queue="queue" in sent["keys"],
                meta=sent.get("meta_keys", ()) if "meta" in sent["keys"] else (),
                period=parse_duration(sent["period"], "period") if sent.get("period") else None,
                states=sent.get("states"),
            )
            found.insert(0, over_http)
    usual = Unique(on_conflict="append", items=options["items"]) if "items" in options else Unique()
    return [*found, usual, replace(usual, queue=True), Unique(args=False), Unique(args=False, queue=True)]
