-- Has upkeep cancel what these jobs have joined. It is for a caller that has locked them, and so can wait for no workflow.
CREATE FUNCTION jobyard.abandon_joins(ids uuid[]) RETURNS void
LANGUAGE plpgsql AS $$
BEGIN
    PERFORM jobyard.wake_workflows(flows, 'cancel') FROM jobyard.joins_of(ids) flows WHERE flows <> '{}';
END $$;
