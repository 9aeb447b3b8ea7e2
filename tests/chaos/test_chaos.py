"""A short run of the harness, and proof that its checker notices a broken engine."""

import pytest

from tests.chaos import checker, harness
from tests.chaos.faults import WEIGHTS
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
        commits_at_once boolean DEFAULT true)
    RETURNS bigint[] LANGUAGE sql AS $$
        UPDATE jobyard.live_job j SET worker_id = w, claim = f.claim FROM former f
        WHERE f.id = j.id AND f.worker_id = w AND f.claim = ANY (c) AND j.state = 'active';
        SELECT jobyard.fenced(w, c, s, d, r, t, n, commits_at_once) $$"""

NO_GROUP_CONSTRAINT = """
    DROP INDEX jobyard.live_job_group_holder;
    CREATE OR REPLACE FUNCTION jobyard.pass_turns(keys text[]) RETURNS void LANGUAGE sql AS $$
        UPDATE jobyard.live_job SET state = 'available', holds_group = true WHERE id IN (
            SELECT id FROM jobyard.live_job WHERE group_key = ANY (keys) AND state = 'pending'
            FOR UPDATE SKIP LOCKED) $$"""

NO_RESCUE = """
    CREATE OR REPLACE FUNCTION jobyard.take_back_jobs(
        of_worker bigint, how text DEFAULT NULL, most integer DEFAULT NULL)
    RETURNS TABLE (job_id uuid, queue text, type text, state text) LANGUAGE plpgsql AS 'BEGIN END'"""

NO_LIMITS = """
    CREATE OR REPLACE FUNCTION jobyard.apply_key_limits(
        addresses tid[], from_queue text, known_types text[], forbidden text[])
    RETURNS tid[] LANGUAGE sql AS 'SELECT addresses'"""

NO_UNIQUE_KEYS = """
    CREATE OR REPLACE FUNCTION jobyard.key_of(explicit_key text, unique_by json) RETURNS text
    LANGUAGE sql AS 'SELECT pg_current_xact_id() || coalesce(explicit_key, unique_by::text)'"""

NO_APPENDS = """
    CREATE OR REPLACE FUNCTION jobyard.append_to_job(target uuid, job jobyard.new_job) RETURNS boolean
    LANGUAGE sql AS 'SELECT true';
    CREATE FUNCTION keep_waiting() RETURNS trigger LANGUAGE plpgsql AS $$
    BEGIN NEW.run_at := NEW.run_at + interval '3 seconds'; RETURN NEW; END $$;
    CREATE TRIGGER keep_waiting BEFORE INSERT ON jobyard.live_job FOR EACH ROW
    WHEN (NEW.type = 'gather') EXECUTE FUNCTION keep_waiting()"""


@pytest.mark.timeout(400)
async def test_no_promise_is_broken_under_one_fault_of_each_kind(tmp_path):
    evidence, _ = await harness.run(tmp_path, seed=1, jobs=10_000, plan=harness.fault_plan(1, len(WEIGHTS)))
    assert {name: lines[:3] for name, lines in checker.breaches(evidence).items()} == {}
    kinds = {runs[0].name.split("/")[0] for runs in evidence.runs.values()}
    assert kinds == {
        *("plain", "group", "unique", "pay", "http", "flow", "tick", "block"),
        *("narrow", "paced", "limited", "once", "gather"),
    }
    assert evidence.load.rolled_back
    assert evidence.load.conflicts


@pytest.mark.timeout(200)
@pytest.mark.parametrize(
    ("sabotage", "fault", "caught_by"),
    [
        ([NO_FENCE, NO_LIMITS], "freeze", {"outcomes_are_fenced", "concurrency_limits_hold", "rate_limits_hold"}),
        ([NO_GROUP_CONSTRAINT, NO_APPENDS], "kill", {"groups_keep_their_order", "appended_items_arrive"}),
        ([NO_RESCUE, NO_UNIQUE_KEYS], "kill", {"nothing_lost", "rival_producers_make_one_job"}),
    ],
    ids=["fencing or limits", "group constraint or appends", "rescue or unique keys"],
)
async def test_the_checker_catches_an_engine_without(tmp_path, sabotage, fault, caught_by):
    """Each run breaks two parts that have nothing to do with one another, because a run is slow."""
    broken = ";".join(sabotage)
    evidence, _ = await harness.run(tmp_path, seed=1, jobs=500, plan=[fault], sabotage=broken, patience=2 * LEASE)
    assert caught_by <= checker.breaches(evidence).keys()
