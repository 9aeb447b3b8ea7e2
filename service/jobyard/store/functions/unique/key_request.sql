-- One of a request's keys, with what the key's row says if the request gets a job.
CREATE TYPE jobyard.key_request AS (
    key text COLLATE "C",
    place bigint,  -- of the request in its batch, or NULL for a workflow
    job_id uuid,
    counts_when_finished boolean,
    keep_until timestamptz,
    defaults json,
    given json
);
