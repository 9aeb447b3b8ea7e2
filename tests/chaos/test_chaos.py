"""A short run of the harness, and proof that its checker notices a broken engine."""

from dataclasses import replace

import pytest

from tests.chaos import checker, harness
from tests.chaos.customers import ROLLED_BACK
from tests.chaos.faults import WEIGHTS, Pause
from tests.chaos.record import Note
from tests.chaos.rig import LEASE

NO_FENCE = """
    CREATE TABLE former AS SELECT id, worker_id, claim FROM jobyard.live_job;
    CREATE FUNCTION remember() RETURNS trigger LANGUAGE plpgsql AS $$
    BEGIN INSERT INTO former VALUES (OLD.id, OLD.worker_id, OLD.claim); RETURN NULL; END $$;
    CREATE TRIGGER remember AFTER UPDATE ON jobyard.live_job FOR EACH ROW
    WHEN (NEW.crashes > OLD.crashes) EXECUTE FUNCTION remember();

    ALTER FUNCTION jobyard.complete_jobs RENAME TO fenced;
    CREATE FUNCTION jobyard.complete_jobs(
        w bigint, c bigint[], s float8[], d float8[], r text[], t text[], n text[],
        commits_at_once boolean DEFAULT true, other_workers bigint[] DEFAULT '{}')
    RETURNS bigint[] LANGUAGE sql AS $$
        UPDATE jobyard.live_job j SET worker_id = w, claim = f.claim FROM former f
        WHERE f.id = j.id AND f.worker_id = w AND f.claim = ANY (c) AND j.state = 'active';
        SELECT jobyard.fenced(w, c, s, d, r, t, n, commits_at_once, other_workers) $$"""

# It gathers several of a group's jobs and lets them go together, newest first. They would seldom meet by chance.
NO_GROUP_CONSTRAINT = """
    DROP INDEX jobyard.live_job_group_holder;
    CREATE OR REPLACE FUNCTION jobyard.pass_turns(keys text[], holders_deleted boolean DEFAULT false)
    RETURNS void LANGUAGE sql AS $$
        UPDATE jobyard.live_job SET state = 'available', holds_group = true, run_at = run_at - seq * interval '1 second'
        WHERE id IN (SELECT id FROM jobyard.live_job WHERE state = 'pending' AND group_key IN (
            SELECT group_key FROM jobyard.live_job WHERE group_key = ANY (keys) AND state = 'pending'
            GROUP BY 1 HAVING count(*) > 1) FOR UPDATE SKIP LOCKED) $$"""

NO_RESCUE = """
    CREATE OR REPLACE FUNCTION jobyard.take_back_jobs(
        of_worker bigint, how text DEFAULT NULL, most integer DEFAULT NULL)
    RETURNS TABLE (job_id uuid, queue text, type text, state text) LANGUAGE plpgsql AS 'BEGIN END'"""

NO_LIMITS = """
    CREATE OR REPLACE FUNCTION jobyard.apply_key_limits(
        addresses tid[], from_queue text, known_types text[], forbidden text[])
    RETURNS tid[] LANGUAGE sql AS 'SELECT addresses'"""

NO_UNIQUE_KEYS = """
    CREATE OR REPLACE FUNCTION jobyard.key_of(explicit_key text, unique_by json, tenant text) RETURNS text
    LANGUAGE sql AS 'SELECT pg_current_xact_id() || coalesce(explicit_key, unique_by::text)'"""

NO_APPENDS = """
    CREATE OR REPLACE FUNCTION jobyard.append_to_job(target uuid, job jobyard.new_job) RETURNS boolean
    LANGUAGE sql AS 'SELECT true';
    CREATE FUNCTION keep_waiting() RETURNS trigger LANGUAGE plpgsql AS $$
    BEGIN NEW.run_at := NEW.run_at + interval '3 seconds'; RETURN NEW; END $$;
    CREATE TRIGGER keep_waiting BEFORE INSERT ON jobyard.live_job FOR EACH ROW
    WHEN (NEW.type = 'gather') EXECUTE FUNCTION keep_waiting()"""

NO_FAIRNESS = """
    CREATE FUNCTION forget_tenant() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN NEW.tenant := NULL; RETURN NEW; END';
    CREATE TRIGGER forget_tenant BEFORE INSERT ON jobyard.live_job FOR EACH ROW EXECUTE FUNCTION forget_tenant()"""

NO_WAKE_UPS = "CREATE OR REPLACE FUNCTION jobyard.wake_waiting(ids uuid[]) RETURNS void LANGUAGE sql AS ''"

# Its probes stop after the third, so that the run can end.
NO_CLOSING = """
    CREATE OR REPLACE FUNCTION jobyard.apply_success(of_key text, succeeded_at timestamptz) RETURNS void
    LANGUAGE sql AS '';
    CREATE OR REPLACE FUNCTION jobyard.probe_interval(probes integer) RETURNS interval
    LANGUAGE sql AS $$ SELECT CASE WHEN probes < 3 THEN interval '1 second' ELSE interval '1 hour' END $$"""


def forge_breaches(e):
    """Alters the record of a sound run, for the checks that no broken engine below is sure to trip. Returns those."""
    end, e.faults, e.cancelled = float("inf"), [], set()
    first = {runs[0].kind: runs[0] for runs in e.runs.values()}
    refunded = next(notes for notes in e.notes.values() if notes["refunded"])
    refunded["ship"].append(Note(end, 0, "late"))
    refunded["charge"].append(Note(end, 0, "again"))
    e.notes[first["inbox"].job_id]["mail-0"].append(Note(end, 0, ROLLED_BACK))
    e.effects[first["reserve"].name] = 2
    e.runs["twin"] = [replace(first["ship"], job_id="twin")]
    e.runs["eager"] = [replace(first["hook"], job_id="eager", start=0)] * 5
    e.pauses.append(Pause("flooder", 0, end))
    return {
        *("nothing_ships_after_a_refund", "kept_checkpoints_never_run_again", "messages_arrive_once_and_in_order"),
        *("checkpoints_commit_with_their_writes", "joined_jobs_are_made_once"),
        *("breakers_hold_jobs_back", "pauses_hold"),
    }


@pytest.mark.timeout(400)
async def test_no_promise_is_broken_under_one_fault_of_each_kind(tmp_path):
    evidence, _ = await harness.run(tmp_path, seed=1, jobs=10_000, plan=harness.fault_plan(1, len(WEIGHTS)))
    assert {name: lines[:3] for name, lines in checker.breaches(evidence).items()} == {}
    kinds = {runs[0].kind for runs in evidence.runs.values()}
    assert kinds == {
        *("plain", "group", "unique", "pay", "http", "flow", "tick", "block"),
        *("narrow", "paced", "limited", "once", "gather"),
        *("flood", "small", "metered", "hook", "order", "ship", "inbox", "reserve"),
    }
    assert evidence.load.rolled_back
    assert evidence.load.conflicts
    assert forge_breaches(evidence) <= checker.breaches(evidence).keys()


@pytest.mark.timeout(200)
@pytest.mark.parametrize(
    ("sabotage", "fault", "caught_by"),
    [
        ([NO_FENCE, NO_LIMITS], "freeze", {"outcomes_are_fenced", "concurrency_limits_hold", "rate_limits_hold"}),
        (
            [NO_GROUP_CONSTRAINT, NO_APPENDS, NO_WAKE_UPS, NO_CLOSING],
            "pause",  # A kill could lose the failures that open the breaker.
            {"groups_keep_their_order", "appended_items_arrive", "no_wake_up_is_lost", "breakers_close"},
        ),
        (
            [NO_RESCUE, NO_UNIQUE_KEYS, NO_FAIRNESS],
            "kill",
            {"nothing_lost", "rival_producers_make_one_job", "no_tenant_is_starved"},
        ),
    ],
    ids=["fencing or limits", "groups, appends, wake-ups or closing breakers", "rescue, unique keys or fairness"],
)
async def test_the_checker_catches_an_engine_without(tmp_path, sabotage, fault, caught_by):
    """Each run breaks several parts that have nothing to do with one another, because a run is slow."""
    broken = ";".join(sabotage)
    evidence, _ = await harness.run(tmp_path, seed=1, jobs=500, plan=[fault], sabotage=broken, patience=2 * LEASE)
    assert caught_by <= checker.breaches(evidence).keys()
