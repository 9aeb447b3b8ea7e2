"""Random enqueues, outcomes and operators' actions, held against a simple model of the promises."""

import asyncio
from contextlib import nullcontext
from dataclasses import dataclass
from datetime import timedelta
from itertools import count

import msgspec
import pytest
from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, invariant, precondition, rule, run_state_machine_as_test

from jobyard import Client, NotFound, WrongState, job
from tests.support.sql import open_sql

work = job("work")(lambda ctx: None)
HOUR = 3600
groups = st.sampled_from(["g", "h"])
queues = st.sampled_from(["a", "b"])
picks = st.integers(0, 1000)

RESET = """
    TRUNCATE jobyard.live_job, jobyard.finished_job, jobyard.queue, jobyard.pause, jobyard.worker, jobyard.unique_key
    CASCADE;
    UPDATE test_clock SET seconds = 0"""
CLOCK = """
    CREATE TABLE test_clock AS SELECT 0 AS seconds;
    CREATE OR REPLACE FUNCTION jobyard.clock() RETURNS timestamptz LANGUAGE sql STABLE
    AS $$ SELECT timestamptz '2030-01-01Z' + seconds * interval '1 second' FROM test_clock $$"""


@dataclass
class Modelled:
    id: object
    seq: int
    queue: str
    priority: int
    due: int
    group: str | None
    locks: bool
    restarts: bool
    key: str | None
    phase: str = "waiting"  # or active, dead, completed, cancelled, deleted
    not_due_as: str = "scheduled"
    holds: bool = False
    attempt: int = 0
    cancelling: bool = False
    claim: int | None = None

    def state(self, now):
        if self.phase != "waiting":
            return "discarded" if self.phase == "dead" else self.phase
        if self.due > now:
            return self.not_due_as
        return "pending" if self.group and not self.holds else "available"

    def end(self, phase):
        """As an attempt ends. A request to cancel wins over everything but success."""
        self.phase = "cancelled" if self.cancelling and phase != "completed" else phase
        self.holds &= self.phase == "waiting" or (self.phase == "dead" and self.locks)
        self.cancelling = False


class Yard(RuleBasedStateMachine):
    """The test plays the worker, through the functions that a worker calls."""

    def __init__(self, run, yard, sql):
        super().__init__()
        self.run, self.yard, self.sql = run, yard, sql
        self.jobs, self.paused, self.stale, self.now = [], set(), [], 0
        self.claims, self.worker = count(1, 10), 0
        run(sql.execute(RESET))
        self.hire()

    def hire(self):
        self.worker += 1
        about = {"id": self.worker, "name": "w", "host": "h", "pid": 1, "version": "", "state": "running"}
        about |= {"concurrency": 1, "queues": {}, "types": [], "lost_after": "1 hour"}
        self.run(self.sql.execute("SELECT jobyard.register_worker($1)", msgspec.json.encode(about).decode()))

    def where(self, phase):
        return [each for each in self.jobs if each.phase == phase]

    def attempt_to(self, action, allowed):
        with nullcontext() if allowed else pytest.raises((WrongState, NotFound)):
            self.run(action)
        return allowed

    def complete(self, worker, claim):
        sql = "SELECT jobyard.complete_jobs($1, $2, '{0}', '{0}', '{}', '{}', '{}') = '{}'"
        return self.run(self.sql.fetchval(sql, worker, [claim]))

    def settle(self, worker, claim, **outcome):
        sql = "SELECT FROM jobyard.settle_attempts($1, ARRAY[json_populate_record(NULL::jobyard.outcome, $2)])"
        stored = msgspec.json.encode({"claim": claim, "duration": 0, **outcome}).decode()
        return bool(self.run(self.sql.fetch(sql, worker, stored)))

    @rule(
        queue=queues,
        priority=st.integers(0, 1),
        delay=st.sampled_from([0, 0, 0, HOUR]),
        group=st.none() | groups,
        locks=st.booleans(),
        restarts=st.booleans(),
        key=st.sampled_from([None, None, "k"]),
    )
    def enqueue(self, queue, priority, delay, group, locks, restarts, key):
        locks &= group is not None
        call = work.bind().options(queue=queue, priority=priority, delay=timedelta(seconds=delay), unique=key)
        sent = self.run(
            self.yard.enqueue(call.options(group=group, lock_on_failure=locks, restart_after_crash=restarts))
        )
        twins = [j for j in self.jobs if key and j.key == key and j.phase in ("waiting", "active") and not j.cancelling]
        assert sent.duplicate == bool(twins)
        if twins:
            assert sent.id == twins[-1].id
        else:
            self.jobs.append(
                Modelled(sent.id, len(self.jobs), queue, priority, self.now + delay, group, locks, restarts, key)
            )

    @rule(queue=queues, most=st.integers(1, 3))
    def claim(self, queue, most):
        sql = "SELECT id, claim FROM jobyard.claim_jobs($1, $2, $3, '{work}', '{}', '{}', $4, $4, 101::int2, NULL, 0)"
        rows = self.run(self.sql.fetch(f"{sql} ORDER BY claim", self.worker, next(self.claims), queue, most))
        ready = [j for j in self.jobs if j.queue == queue and j.state(self.now) == "available"]
        expected = [] if queue in self.paused else sorted(ready, key=lambda j: (-j.priority, j.due, j.seq))[:most]
        assert [row["id"] for row in rows] == [each.id for each in expected]
        for each, row in zip(expected, rows, strict=True):
            each.phase, each.claim = "active", row["claim"]
            each.attempt += 1

    @precondition(lambda self: self.where("active"))
    @rule(pick=picks, how=st.sampled_from(["complete", "retry", "give up", "snooze", "interrupt"]))
    def finish(self, pick, how):
        active = self.where("active")
        each = active[pick % len(active)]
        self.stale.append(held := (self.worker, each.claim))
        if how == "complete":
            assert self.complete(*held)
        elif how == "give up":
            assert self.settle(*held, outcome="failed", reason="exhausted")
        elif how == "interrupt":
            assert self.settle(*held, outcome="interrupted")
        else:
            assert self.settle(*held, outcome="failed" if how == "retry" else "snoozed", delay=HOUR)
            each.due, each.not_due_as = self.now + HOUR, "retryable" if how == "retry" else "scheduled"
        each.attempt -= how in ("snooze", "interrupt")
        each.end({"complete": "completed", "give up": "dead"}.get(how, "waiting"))

    @precondition(lambda self: self.where("active") and self.worker < 5)
    @rule()
    def crash(self):
        self.run(self.sql.execute("SELECT jobyard.take_back_jobs($1)", self.worker))
        for each in self.where("active"):
            self.stale.append((self.worker, each.claim))
            each.attempt -= 1
            each.end("waiting" if each.restarts else "dead")
        self.hire()

    @precondition(lambda self: self.stale)
    @rule(pick=picks)
    def report_late(self, pick):
        held = self.stale[pick % len(self.stale)]
        assert not self.complete(*held)
        assert not self.settle(*held, outcome="failed", reason="exhausted")

    @precondition(lambda self: self.jobs)
    @rule(pick=picks, action=st.sampled_from(["cancel", "retry", "delete"]))
    def operate(self, pick, action):
        each = self.jobs[pick % len(self.jobs)]
        allowed = {
            "cancel": each.phase in ("waiting", "active"),
            "retry": each.phase in ("dead", "cancelled") or (each.phase == "waiting" and each.due > self.now),
            "delete": each.phase == "dead",
        }
        if not self.attempt_to(getattr(self.yard, action)(each.id), allowed[action]):
            return
        if action == "retry":
            self.revive(each)
        elif each.phase == "active":
            each.cancelling = True
        else:
            each.end("cancelled" if action == "cancel" else "deleted")

    def revive(self, each):
        each.attempt *= each.phase == "waiting"
        each.phase, each.due = "waiting", self.now

    @rule(group=groups, retry=st.booleans())
    def unlock(self, group, retry):
        culprits = [each for each in self.where("dead") if each.group == group and each.holds]
        if self.attempt_to((self.yard.retry_group if retry else self.yard.unlock_group)(group), bool(culprits)):
            culprits[0].holds = retry
            if retry:
                self.revive(culprits[0])

    @rule(group=groups)
    def cancel_backlog(self, group):
        line = [each for each in self.where("waiting") if each.group == group and not each.holds]
        assert self.run(self.yard.cancel_backlog(group)) == len(line)
        for each in line:
            each.end("cancelled")

    @rule(queue=queues, pause=st.sampled_from([True, False, False]))
    def pause_or_resume(self, queue, pause):
        self.run((self.yard.pause if pause else self.yard.resume)(queue))
        self.paused = self.paused | {queue} if pause else self.paused - {queue}

    @rule()
    def wait_an_hour(self):
        self.now += HOUR

    @invariant()
    def the_database_agrees_after_upkeep(self):
        self.now += 1
        self.run(self.sql.execute(f"UPDATE test_clock SET seconds = {self.now}; SELECT jobyard.advance_jobs()"))
        for each in sorted(self.where("waiting"), key=lambda j: (j.due, j.seq)):
            if each.group and each.due <= self.now and not any(j.holds for j in self.jobs if j.group == each.group):
                each.holds = True
        rows = self.run(self.sql.fetch("SELECT id, state, attempt, holds_group FROM jobyard.any_job ORDER BY seq"))
        kept = [each for each in self.jobs if each.phase != "deleted"]
        assert [tuple(row) for row in rows] == [(j.id, j.state(self.now), j.attempt, j.holds) for j in kept]


def test_the_engine_follows_the_model(url):
    with asyncio.Runner() as runner:
        yard, sql = Client(url), runner.run(open_sql(url))

        def run(awaitable):
            return runner.get_loop().run_until_complete(awaitable)

        run(sql.execute(CLOCK))
        try:
            run_state_machine_as_test(
                lambda: Yard(run, yard, sql), settings=settings(max_examples=40, stateful_step_count=80)
            )
        finally:
            run(yard.close())
            run(sql.close())
