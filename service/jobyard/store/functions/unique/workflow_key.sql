-- A workflow's unique key as it is stored. It never equals a job's.
CREATE FUNCTION jobyard.workflow_key(key text) RETURNS text
LANGUAGE sql STABLE AS $$ SELECT 'workflow:' || encode(sha256(convert_to(key, 'UTF8')), 'hex') $$;
