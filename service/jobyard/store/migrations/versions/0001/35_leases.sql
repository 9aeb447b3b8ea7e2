-- An HTTP worker may reach any web server, so the database numbers its claims: a block for each fetch.
CREATE SEQUENCE jobyard.leased_claim INCREMENT BY 1000;

CREATE INDEX live_job_leased ON jobyard.live_job (lease_until) WHERE lease_until IS NOT NULL;

-- Queues that refuse jobs from HTTP producers when they are full.
CREATE TABLE jobyard.queue_bound (
    name text COLLATE "C" PRIMARY KEY,
    max_depth integer NOT NULL,
    warning_threshold double precision NOT NULL,
    -- The last count of its unfinished jobs, plus those offered since.
    depth bigint NOT NULL DEFAULT 0,
    recount_at timestamptz NOT NULL DEFAULT '-infinity'
) WITH (fillfactor = 20);
