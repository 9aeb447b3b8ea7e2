-- For lists, bulk actions and erasure by tenant. A job with no tenant enters none of them.
-- A tenant's running jobs are together, so that its limit can count them.
CREATE INDEX live_job_by_tenant ON jobyard.live_job (tenant, (state = 'active'), id) WHERE tenant IS NOT NULL;

CREATE INDEX finished_job_0_by_tenant ON jobyard.finished_job_0 (tenant, id) WHERE tenant IS NOT NULL;
CREATE INDEX finished_job_1_by_tenant ON jobyard.finished_job_1 (tenant, id) WHERE tenant IS NOT NULL;
CREATE INDEX finished_job_2_by_tenant ON jobyard.finished_job_2 (tenant, id) WHERE tenant IS NOT NULL;
CREATE INDEX finished_job_3_by_tenant ON jobyard.finished_job_3 (tenant, id) WHERE tenant IS NOT NULL;
CREATE INDEX finished_job_4_by_tenant ON jobyard.finished_job_4 (tenant, id) WHERE tenant IS NOT NULL;
CREATE INDEX finished_job_5_by_tenant ON jobyard.finished_job_5 (tenant, id) WHERE tenant IS NOT NULL;
CREATE INDEX finished_job_6_by_tenant ON jobyard.finished_job_6 (tenant, id) WHERE tenant IS NOT NULL;
CREATE INDEX finished_job_7_by_tenant ON jobyard.finished_job_7 (tenant, id) WHERE tenant IS NOT NULL;
CREATE INDEX finished_job_8_by_tenant ON jobyard.finished_job_8 (tenant, id) WHERE tenant IS NOT NULL;
CREATE INDEX finished_job_9_by_tenant ON jobyard.finished_job_9 (tenant, id) WHERE tenant IS NOT NULL;
