"""Holds "why is this not running?" against the engine, in yards that are made at random."""

import json
import random
from collections import Counter
from datetime import timedelta

from jobyard import Limit, batch, chain, job, parallel
from jobyard.operations.jobs import get_job_detail
from jobyard.operations.waiting import why_waiting
from tests.support import seconds

QUEUES, FLAGS = ("a", "b", "c"), ("gpu", "night")
SEEDS = range(24)
CLAIM = """SELECT id, claim FROM jobyard.claim_jobs($1, $2, $3, $4, '{}', $5, $6, $6, 101::smallint, NULL, 0)
    WHERE claim IS NOT NULL"""
KEY_LIMITS = (
    *(Limit("one", concurrency=1), Limit("one", concurrency=2), Limit("one")),
    *(Limit("paced", rate=1, per=timedelta(days=1)), Limit("paced")),
)
BREAK = """
    INSERT INTO jobyard.breaker (key, failures, break_after, failed_at, job_id, opened_at, next_probe_at, counts_from)
    SELECT 'one', 3, 3, now, gen_random_uuid(), now, now + interval '{}', now FROM jobyard.clock() now"""
BUSY_QUEUE = """
    SELECT queue FROM jobyard.live_job GROUP BY 1 HAVING bool_or(state = 'active')
    ORDER BY count(*) FILTER (WHERE state = 'available') DESC, queue LIMIT 1"""
WAITING = "SELECT id FROM jobyard.live_job WHERE worker_id IS NULL AND finished_at IS NULL ORDER BY seq"


@job("common")
async def common(ctx): ...


@job("rare")
async def rare(ctx): ...


def some_call(dice):
    options = {"queue": dice.choice(QUEUES), "priority": dice.choice((0, 0, 5))}
    for chance, more in (
        (0.4, {"group": dice.choice("gh"), "lock_on_failure": True}),
        (0.3, {"limit": dice.choice(KEY_LIMITS)}),
        (0.3, {"flags": dice.sample(FLAGS, dice.randint(1, 2))}),
        (0.5, {"tenant": dice.choice("xyz")}),
        (0.1, {"delay": seconds(3600)}),
    ):
        options |= more if dice.random() < chance else {}
    return dice.choice((common, common, common, rare)).bind().options(**options)


def some_step(dice, depth=2):
    if not depth or dice.random() < 0.5:
        return some_call(dice)
    first, second, third = (some_step(dice, depth - 1) for _ in range(3))
    callback = {dice.choice(("on_success", "on_failure", "on_complete")): third}
    return dice.choice((chain(first, second, third), parallel(first, second), batch(first, second, **callback)))


class Yard:
    """Workers are rows, and claim and finish through the functions that real ones call."""

    def __init__(self, sql, dice):
        self.sql, self.dice, self.claims = sql, dice, 0

    async def hire(self, number):
        dice = self.dice
        await self.sql.execute("SELECT setseed(0)")  # A claim begins its round of the tenants at a random place.
        slots, types = dice.choice((1, 3, 50)), dice.choice((None, ["common"], ["common", "rare"]))
        # One that takes any type is an HTTP worker, which has no slots for each queue.
        queues = {queue: dice.choice((1, 50, 50)) if types else slots for queue in dice.sample(QUEUES, 2)}
        await self.sql.execute(
            "INSERT INTO jobyard.worker (id, name, host, pid, version, state, concurrency, queues, types,"
            " forbidden_flags, lost_after) VALUES ($1, 'w', 'h', 1, '1', 'running', $2, $3, $4, $5, '1 hour')",
            number,
            slots,
            json.dumps(queues),
            types,
            dice.choice(([], [], ["gpu"], None)),
        )

    async def claim(self):
        """Each worker asks for a job from each queue in which it has a free slot."""
        taken = []
        for worker in await self.sql.fetch("SELECT * FROM jobyard.worker ORDER BY id"):
            for queue, slots in json.loads(worker["queues"]).items():
                busy = await self.sql.fetch("SELECT queue FROM jobyard.live_job WHERE worker_id = $1", worker["id"])
                if len(busy) < worker["concurrency"] and [row[0] for row in busy].count(queue) < slots:
                    self.claims += 1
                    who = worker["id"], self.claims, queue, worker["types"], worker["forbidden_flags"]
                    taken += [(worker["id"], *row) for row in await self.sql.fetch(CLAIM, *who, 1)]
        return taken

    async def work(self):
        for worker, _, claim in await self.claim():
            match self.dice.choice(("complete", "back off", "die", "die", "go on", "go on")):
                case "complete":
                    done = "SELECT jobyard.complete_jobs($1, $2, '{0}', '{0}', '{}', '{}', '{}')"
                    await self.sql.execute(done, worker, [claim])
                case "back off" | "die" as fate:
                    outcome = {"claim": claim, "outcome": "failed", "started": 0, "duration": 0}
                    outcome |= {"reason": "exhausted"} if fate == "die" else {"delay": 3600}
                    failed = (
                        "SELECT jobyard.settle_attempts($1, ARRAY[json_populate_record(NULL::jobyard.outcome, $2)])"
                    )
                    await self.sql.execute(failed, worker, json.dumps(outcome))

    async def upkeep(self):
        for _ in range(2):
            await self.sql.execute(
                "SELECT jobyard.advance_workflows(NULL); SELECT jobyard.advance_jobs();"
                "UPDATE jobyard.limit_wakeup SET look_at = '-infinity'; SELECT jobyard.advance_limits()"
            )

    async def disturb(self):
        """What operators and time do."""
        queue = await self.sql.fetchval(BUSY_QUEUE) or "a"
        for statement in (
            f"SELECT jobyard.start_pause('queue', '{self.dice.choice(QUEUES)}', NULL, 'ada', NULL, NULL)",
            f"SELECT jobyard.set_limit('queue', '{queue}', 1, NULL, 1)",
            "SELECT jobyard.set_limit('key', 'one', 2, NULL, 1)",
            "SELECT jobyard.start_pause('tenant', 'x', NULL, 'ada', NULL, NULL)",
            "SELECT jobyard.set_limit('tenant', 'y', 1, NULL, 1), jobyard.set_limit('tenant', 'z', 1, NULL, 1)",
            "SELECT jobyard.start_pause('key', 'paced', NULL, 'ada', NULL, NULL)",
            BREAK.format(self.dice.choice(("-1 second", "1 hour"))),
            "UPDATE jobyard.worker SET quiet = true WHERE id = 1",
            "UPDATE jobyard.live_job SET expires_at = now() WHERE seq % 7 = 0 AND state = 'available'",
        ):
            if self.dice.random() < 0.35:
                await self.sql.execute(statement)

    async def would_claim(self, job_id):
        """With no rival for the same slot. Nothing is changed."""
        await self.sql.execute("BEGIN")
        # Rivals stay unfinished, because their rates hold the other jobs of their keys.
        aside = "UPDATE jobyard.live_job SET state = 'scheduled' WHERE state = 'available' AND id <> $1"
        await self.sql.execute(aside, job_id)
        taken = await self.claim()
        await self.sql.execute("ROLLBACK")
        return job_id in {claimed for _, claimed, _ in taken}


async def test_what_it_calls_runnable_is_claimed_and_what_it_calls_blocked_is_not(yard, sql, pool):
    causes = Counter()
    for seed in SEEDS:
        dice = random.Random(seed)
        engine = Yard(sql, dice)
        await sql.execute("SELECT setseed(0)")  # A claim begins its round of tenants at random.
        for table in ("live_job", "worker", "queue", "job_limit", "rate_use", "pause", "breaker"):
            await sql.execute(f"DELETE FROM jobyard.{table}")
        await yard.enqueue_many([some_step(dice) for _ in range(9)])
        for number in (1, 2):
            await engine.hire(number)
        for _ in range(dice.randint(1, 3)):
            await engine.upkeep()
            await engine.work()
        await engine.upkeep()
        await engine.disturb()

        for (job_id,) in await sql.fetch(WAITING):
            wait = await why_waiting(pool, await get_job_detail(pool, job_id))
            causes[wait.cause] += 1
            assert await engine.would_claim(job_id) == (wait.cause == "runnable"), (seed, wait)
            if wait.cause.startswith("workflow") or wait.blocker:
                blocker = await yard.get(wait.blocker)
                assert blocker.dead_letter == (wait.cause in ("workflow_failed", "group_locked")), (seed, wait)
                assert blocker.dead_letter or blocker.finished_at is None, (seed, wait)
    assert causes.keys() == {
        *("expired", "workflow", "workflow_failed", "backing_off", "not_due", "group_locked", "behind", "paused"),
        *("no_worker", "unknown_type", "quiet", "flagged", "queue_limit", "key_limit", "slots_busy", "runnable"),
        *("tenant_paused", "key_paused", "breaker", "tenant_limit"),
    }
