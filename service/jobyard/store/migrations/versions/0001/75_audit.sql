-- What operators changed. Each row is written in the transaction of the change itself.
CREATE TABLE jobyard.audit (
    id bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    at timestamptz NOT NULL,
    actor text COLLATE "C" NOT NULL,
    via text COLLATE "C" NOT NULL CHECK (via IN ('console', 'api', 'cli', 'python')),
    action text COLLATE "C" NOT NULL,  -- the kind of target, a dot and a verb: queue.pause
    target text COLLATE "C",  -- its name or id; NULL for several jobs
    queue text COLLATE "C",  -- set if it concerns just one
    reason text,
    detail jsonb NOT NULL
);
CREATE INDEX audit_at ON jobyard.audit (at);
CREATE INDEX audit_actor ON jobyard.audit (actor, id);
CREATE INDEX audit_via ON jobyard.audit (via, id);
CREATE INDEX audit_action ON jobyard.audit (action, id);
CREATE INDEX audit_target ON jobyard.audit (target, id);

-- The jobs that an entry is about. A bulk action adds a row with each batch.
CREATE TABLE jobyard.audit_jobs (
    audit_id bigint NOT NULL REFERENCES jobyard.audit ON DELETE CASCADE,
    job_ids uuid[] NOT NULL
);
CREATE INDEX audit_jobs_of_entry ON jobyard.audit_jobs (audit_id);
CREATE INDEX audit_jobs_by_job ON jobyard.audit_jobs USING gin (job_ids);

CREATE TABLE jobyard.audit_retention (
    only_row boolean PRIMARY KEY DEFAULT true CHECK (only_row),
    period interval NOT NULL DEFAULT '2160 hours',
    -- For each way in, so that a program that cancels jobs all day cannot push out what people did.
    most_entries integer NOT NULL DEFAULT 100000
);
INSERT INTO jobyard.audit_retention DEFAULT VALUES;
