-- A claim adds a second entry for each job. A backlog's pages keep room for those, or each would have to be split.
ALTER INDEX jobyard.live_job_pkey SET (fillfactor = 45);
