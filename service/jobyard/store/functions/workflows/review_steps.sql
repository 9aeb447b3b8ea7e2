-- Looks at released chains, parallel steps and batches, of workflows that the caller has locked. It releases or drops the
-- children whose time has come, and works each step's own state out from theirs. Then it does the same for what it has
-- released, and for the parents of what has changed. The arrays run in parallel. Repeating it is harmless.
--
-- Statistics may date from an empty table. So rows are found by subqueries that the planner cannot turn into joins, and
-- written by ctid. Children are asked for by a range of states in their order, which only workflow_step_by_parent can give.
CREATE FUNCTION jobyard.review_steps(flows uuid[], steps integer[]) RETURNS void
LANGUAGE plpgsql
SET enable_seqscan = off SET enable_bitmapscan = off SET enable_sort = off SET jit = off
SET plan_cache_mode = force_generic_plan AS $$
DECLARE
    jobs uuid[];
    drops jobyard.step_range[];
BEGIN
    WHILE steps <> '{}' LOOP
        WITH asked AS MATERIALIZED (
            -- A step is put off while there is one inside it to look at, so it never acts on a state that is about to change.
            SELECT own.*, lead(u.step) OVER (PARTITION BY u.flow ORDER BY u.step) <= own.last_step AS put_off
            FROM (SELECT DISTINCT * FROM unnest(flows, steps) u (flow, step)) u, LATERAL (
                SELECT ctid AS address, workflow_id AS flow, step, last_step, parent, kind, state FROM jobyard.workflow_step
                WHERE workflow_id = u.flow AND step = u.step AND state IN ('running', 'failed') LIMIT 1) own
        ), seen AS MATERIALIZED (
            SELECT own.*,
                   -- 'running' if any child is, or else 'failed'. From the last, because steps end roughly in order and
                   -- leave dead index entries behind them.
                   (SELECT state FROM jobyard.workflow_step
                    WHERE workflow_id = own.flow AND parent = own.step AND state BETWEEN 'failed' AND 'running'
                    ORDER BY state DESC, step DESC LIMIT 1) AS under_way,
                   (SELECT step FROM jobyard.workflow_step
                    WHERE workflow_id = own.flow AND parent = own.step AND state <= 'cancelled'
                      -- A batch whose members have completed does not need its failure callback.
                      AND callback IS DISTINCT FROM 'on_failure'
                    ORDER BY state, step LIMIT 1) AS first_cancelled,
                   CASE own.kind WHEN 'batch' THEN (
                       SELECT state FROM jobyard.workflow_step WHERE workflow_id = own.flow AND step = own.step + 1) END AS members
            FROM asked own WHERE put_off IS NOT TRUE
        ), decided AS MATERIALIZED (
            SELECT own.address, own.flow, own.step, own.state, child.address AS child_address, child.fate,
                   child.step AS from_step, CASE own.kind WHEN 'chain' THEN own.last_step ELSE child.last_step END AS to_step,
                   CASE WHEN child.fate = 'running' THEN 'running'
                        WHEN child.fate IS NOT NULL THEN own.state  -- until the next look, which follows the drop
                        WHEN under_way IS NOT NULL THEN under_way
                        WHEN first_cancelled IS NOT NULL THEN 'cancelled'
                        ELSE 'completed' END AS new_state
            FROM seen own LEFT JOIN LATERAL (
                SELECT ctid AS address, step, last_step, CASE
                    WHEN own.kind = 'chain' AND first_cancelled < step THEN 'cancelled'
                    WHEN callback IS NULL THEN 'running'
                    WHEN members IN ('waiting', 'running') THEN NULL
                    WHEN callback = 'on_complete' OR (callback = 'on_success') = (members = 'completed') THEN 'running'
                    WHEN members <> 'failed' THEN 'skipped'  -- A retry can still bring failed members to success.
                END AS fate
                FROM jobyard.workflow_step WHERE workflow_id = own.flow AND parent = own.step AND state >= 'waiting'
                ORDER BY state, step LIMIT CASE WHEN own.kind = 'chain' THEN (under_way IS NULL)::integer END
            ) child ON child.fate IS NOT NULL
        ), written AS (
            UPDATE jobyard.workflow_step s SET state = change.state
            FROM (SELECT child_address, fate, true FROM decided WHERE fate = 'running'
                  UNION ALL
                  SELECT address, new_state, false FROM decided WHERE new_state <> state) change (address, state, released)
            WHERE s.ctid = change.address
            RETURNING s.workflow_id, CASE WHEN NOT released THEN s.parent WHEN s.job_id IS NULL THEN s.step END, s.job_id
        )
        SELECT array_agg(flow) FILTER (WHERE step IS NOT NULL), array_agg(step) FILTER (WHERE step IS NOT NULL),
               array_agg(job_id) FILTER (WHERE job_id IS NOT NULL), array_agg(dropped) FILTER (WHERE dropped IS NOT NULL)
        INTO flows, steps, jobs, drops
        FROM (
            SELECT *, NULL::jobyard.step_range FROM written
            UNION ALL
            SELECT flow, step, NULL, NULL FROM asked WHERE put_off
            UNION ALL
            SELECT flow, step, NULL, (flow, from_step, to_step, fate)::jobyard.step_range FROM decided WHERE fate <> 'running'
        ) following (flow, step, job_id, dropped);

        IF jobs IS NOT NULL THEN
            PERFORM jobyard.release_jobs(jobs, 'workflow');
        END IF;
        IF drops IS NOT NULL THEN
            PERFORM jobyard.drop_steps(d.flow, d.from_step, d.to_step, d.new_state) FROM unnest(drops) d;
        END IF;
    END LOOP;
END $$;
