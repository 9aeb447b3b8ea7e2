-- Takes an erasure, which the caller has locked, one step on. Returns the seconds until the next, or NULL at its end.
--
-- It goes through the counted jobs, waits for the running ones among them, and then takes what they have made since
-- the count. Any other job that has come since is only reported.
CREATE FUNCTION jobyard.advance_erasure(b jobyard.bulk) RETURNS double precision
LANGUAGE plpgsql
SET enable_seqscan = off SET jit = off SET lock_timeout = '500ms' SET plan_cache_mode = force_custom_plan AS $$
DECLARE
    beat constant double precision := 0.2;
    chosen uuid[];
    others uuid[];
    stopped uuid[];
    made uuid[];
BEGIN
    -- Even with no job left there is an entry, because the name may be in other tables. A long wait can outlast it.
    PERFORM FROM jobyard.audit WHERE id = b.audit_id FOR NO KEY UPDATE;
    IF NOT FOUND THEN
        b.audit_id := jobyard.record_action(b.entry, NULL, jsonb_build_object('jobs', 0));
        UPDATE jobyard.bulk SET audit_id = b.audit_id WHERE id = b.id;
    END IF;

    DELETE FROM jobyard.bulk_batch WHERE bulk_id = b.id AND first = b.handled RETURNING ids INTO chosen;
    -- One that has been retried since it stopped must be told again.
    stopped := ARRAY(
        SELECT unnest(b.told_ids)
        EXCEPT SELECT id FROM jobyard.live_job WHERE id = ANY (b.told_ids) AND cancel_requested_at IS NOT NULL LIMIT 500);
    IF chosen IS NOT NULL OR stopped <> '{}' THEN
        chosen := coalesce(chosen, '{}');
        PERFORM FROM jobyard.workflow
        WHERE id = ANY (ARRAY(SELECT workflow_id FROM jobyard.any_job WHERE id = ANY (chosen || stopped))
                        || jobyard.joins_of(chosen || stopped))
        ORDER BY id FOR UPDATE;
        PERFORM FROM jobyard.live_job WHERE id = ANY (chosen || stopped) ORDER BY worker_id, claim, id FOR UPDATE;
        -- A request with the same unique key may have replaced a job's tenant or tags.
        others := ARRAY(
            SELECT id FROM jobyard.any_job WHERE id = ANY (chosen) AND NOT jobyard.belongs_to(b.subject, tenant, tags));
        b.handled := b.handled + cardinality(chosen);
        chosen := ARRAY(SELECT unnest(chosen) EXCEPT SELECT unnest(others));
        b.changed := b.changed + cardinality(chosen);
        b.told_ids := ARRAY(SELECT unnest(b.told_ids) EXCEPT SELECT unnest(stopped))
            || jobyard.erase_jobs(chosen || stopped, b.audit_id);

        INSERT INTO jobyard.audit_jobs SELECT b.audit_id, chosen WHERE chosen <> '{}';
        UPDATE jobyard.audit SET detail = detail || jsonb_build_object('jobs', b.changed - cardinality(b.told_ids))
        WHERE id = b.audit_id;
        UPDATE jobyard.bulk
        SET handled = b.handled, changed = b.changed, told_ids = b.told_ids, held_up = false,
            withheld = CASE WHEN others = '{}' THEN withheld ELSE jobyard.add_skipped(withheld, 'replaced', others) END
        WHERE id = b.id;
        RETURN 0;
    ELSIF b.told_ids <> '{}' THEN
        UPDATE jobyard.bulk SET held_up = false WHERE id = b.id AND held_up;
        RETURN beat;
    END IF;

    -- Follow-ups that a stopping worker left to upkeep are no jobs yet.
    IF EXISTS (
        SELECT FROM jobyard.deferred_enqueue, json_to_recordset(jobs) job (tenant text, tags text[])
        WHERE jobyard.belongs_to(b.subject, job.tenant, job.tags)
    ) THEN
        UPDATE jobyard.bulk SET held_up = NOT jobyard.enqueue_deferred(100) WHERE id = b.id;
        RETURN beat;
    END IF;

    WITH RECURSIVE rest AS MATERIALIZED (
        SELECT id, parent_id FROM jobyard.jobs_of(b.subject) LIMIT 10000
    ), descendant AS (
        SELECT id FROM rest WHERE parent_id IS NOT NULL AND b.audit_id IN (
            SELECT audit_id FROM jobyard.audit_jobs WHERE job_ids @> ARRAY[rest.parent_id] OFFSET 0)
        UNION
        SELECT rest.id FROM rest JOIN descendant ON descendant.id = rest.parent_id
    )
    SELECT ARRAY(SELECT id FROM descendant ORDER BY id) INTO made;
    IF made <> '{}' THEN
        INSERT INTO jobyard.bulk_batch
        SELECT b.id, b.total + n, made[n + 1:n + 500], '{}', '{}' FROM generate_series(0, cardinality(made) - 1, 500) n;
        UPDATE jobyard.bulk SET total = total + cardinality(made) WHERE id = b.id;
        RETURN 0;
    END IF;
    PERFORM jobyard.end_bulk(b.id, 'done', NULL);
    RETURN NULL;
END $$;
