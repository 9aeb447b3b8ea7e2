"""The checks of turns, pauses and circuit breakers.

A fault can put any time between a claim and a start. So turns and pauses are judged by the rig's record of claims.
"""

from collections import Counter

from tests.chaos.faults import ON_A_WORKER
from tests.chaos.jobs import FAILING_CALLS, FLOOD

FIRST_PROBE_AFTER = 0.99


def no_tenant_is_starved(e):
    """Small tenants' jobs are enqueued right behind a flood, in a queue or a key's line, and must overtake it."""
    passed, seen = Counter(), set()
    for claim in e.claims:
        kind, burst, *_ = claim.name.split("/")
        if claim.name not in seen:
            seen.add(claim.name)
            passed[burst] += kind == "flood"
            if kind == "small" and passed[burst] > FLOOD * 3 / 4:
                yield f"{claim.name} was claimed only after {passed[burst]} of the {FLOOD} jobs that flooded its queue"


def pauses_hold(e):
    for pause in e.pauses:
        for claim in e.claims:
            if pause.start < claim.began and claim.at < pause.end and pause.name in (claim.tenant, claim.key):
                yield f"{claim.name} was claimed while {pause.name} was paused"


def breakers_hold_jobs_back(e):
    """The threshold and the jobs in flight make `FAILING_CALLS` at most. The next call can only be a probe."""
    for endpoint, runs in e.by_subject("hook").items():
        if len(runs) > FAILING_CALLS:
            failed, probe = runs[:FAILING_CALLS], runs[FAILING_CALLS]
            uncounted = any(run.job_id in e.cancelled or e.hit(run, ON_A_WORKER, probe.start) for run in runs)
            if not uncounted and probe.start - failed[0].start < FIRST_PROBE_AFTER:
                yield f"endpoint {endpoint} got {FAILING_CALLS + 1} calls in {probe.start - failed[0].start:.3f} s"


def breakers_close(e):
    for endpoint, runs in e.by_subject("hook").items():
        if f"hook-{endpoint}" in e.open_breakers and any(map(e.accepted, runs)):
            yield f"endpoint {endpoint} has recovered, and its breaker still starves its key"


CHECKS = (no_tenant_is_starved, pauses_hold, breakers_hold_jobs_back, breakers_close)
