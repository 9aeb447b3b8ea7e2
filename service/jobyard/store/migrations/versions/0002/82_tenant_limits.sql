-- A tenant's limit holds in all queues together. Its weight is its share of the starts in each, and NULL means 1.
ALTER TABLE jobyard.job_limit
    DROP CONSTRAINT job_limit_scope_check,
    ADD CONSTRAINT job_limit_scope_check CHECK (scope IN ('queue', 'key', 'tenant')),
    ADD COLUMN weight double precision CHECK (weight > 0 AND weight < 'infinity');

-- How far the tenants in a key's line have got with their turns, as take_turns reads it.
ALTER TABLE jobyard.limit_wakeup ADD COLUMN turns jsonb;
