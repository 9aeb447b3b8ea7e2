"""The runs of the scenarios about tenants."""

from tests.support.servers import run

FLOOD = """
    INSERT INTO jobyard.live_job (id, type, queue, args, created_at, run_at, state, tenant)
    SELECT lpad(to_hex(n), 32, '0')::uuid, 'noop', 'default', json_build_object('n', n), now(), now(),
           'available', 'flood'
    FROM generate_series(1, {}) n"""
NO_TURNS = """
    DROP INDEX jobyard.live_job_in_turn, jobyard.live_job_by_tenant;
    CREATE OR REPLACE FUNCTION jobyard.has_tenants(of_queue text) RETURNS SETOF boolean
    LANGUAGE sql STABLE AS 'SELECT true WHERE false'"""


def behind_a_flood(count, track):
    run(url := track.fresh("jobyard"), FLOOD.format(count))
    run(url, "VACUUM ANALYZE jobyard.live_job")
    return track.step("jobyard", "first_start", url=url)


def without_turns(count, track):
    """Plain jobs, on a schema from which the tenants' indexes and the claim's look for tenants are taken out."""
    run(url := track.fresh("jobyard"), NO_TURNS)
    return track.drain("jobyard", count, url=url, batch=None)
