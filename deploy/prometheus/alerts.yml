# The links begin with three external labels: see prometheus.yml.
groups:
  # One alert for each of the console's verdicts, at its level. Every web server reports the database's series, hence
  # `max`. In `QUEUES and on () VERDICT or on () VERDICT` the console's verdict alone decides whether the alert fires,
  # and QUEUES names the queues that fit it, if any do.
  - name: jobyard-verdicts
    rules:
      - alert: JobyardGroupLocked
        expr: max(jobyard_groups_locked) > 0
        for: 1m
        labels: {severity: critical, cause: locked}
        annotations:
          summary: 'A failure has locked {{ $value }} group(s)'
          runbook_url: '{{ $externalLabels.jobyard_runbook }}#a-group-is-locked'
          dashboard_url: '{{ $externalLabels.jobyard_grafana }}/d/jobyard-schedules'
          console_url: '{{ $externalLabels.jobyard_console }}/groups'

      - alert: JobyardQueueHasNoWorker
        expr: |
          (max by (queue) (jobyard_queue_jobs{state="available"}) > 0
            and on (queue) jobyard_queue_workers == 0 unless on (queue) jobyard_queue_paused == 1)
          and on () max(jobyard_verdicts{cause="no_worker"}) > 0
          or on () max(jobyard_verdicts{cause="no_worker"}) > 0
        for: 2m
        labels: {severity: critical, cause: no_worker}
        annotations:
          summary: '{{ or $labels.queue "A queue" }} has due jobs and no worker'
          runbook_url: '{{ $externalLabels.jobyard_runbook }}#a-queue-has-no-worker'
          dashboard_url: '{{ $externalLabels.jobyard_grafana }}/d/jobyard-queue{{ with $labels.queue }}?var-queue={{ urlquery . }}{{ end }}'
          console_url: '{{ $externalLabels.jobyard_console }}/queues'

      - alert: JobyardWorkersQuiet
        expr: |
          (max by (queue) (jobyard_queue_jobs{state="available"}) > 0
            and on (queue) jobyard_queue_workers == 0 unless on (queue) jobyard_queue_paused == 1)
          and on () max(jobyard_verdicts{cause="quiet"}) > 0
          or on () max(jobyard_verdicts{cause="quiet"}) > 0
        for: 5m
        labels: {severity: critical, cause: quiet}
        annotations:
          summary: 'Every worker of {{ or $labels.queue "a queue" }} is quiet'
          runbook_url: '{{ $externalLabels.jobyard_runbook }}#every-worker-is-quiet'
          dashboard_url: '{{ $externalLabels.jobyard_grafana }}/d/jobyard-queue{{ with $labels.queue }}?var-queue={{ urlquery . }}{{ end }}'
          console_url: '{{ $externalLabels.jobyard_console }}/workers'

      - alert: JobyardUnknownJobType
        expr: max by (queue) (jobyard_queue_unknown_type_jobs) > 0 unless on (queue) jobyard_queue_paused == 1
        for: 5m
        labels: {severity: critical, cause: unknown_type}
        annotations:
          summary: 'No worker on {{ $labels.queue }} knows the type of {{ $value }} due job(s)'
          runbook_url: '{{ $externalLabels.jobyard_runbook }}#no-worker-knows-a-job-type'
          dashboard_url: '{{ $externalLabels.jobyard_grafana }}/d/jobyard-queue{{ with $labels.queue }}?var-queue={{ urlquery . }}{{ end }}'
          console_url: '{{ $externalLabels.jobyard_console }}/jobs?queue={{ urlquery $labels.queue }}&waiting=due'

      - alert: JobyardWorkflowFailed
        expr: max(jobyard_workflows_failed) > 0
        for: 1m
        labels: {severity: critical, cause: workflows}
        annotations:
          summary: 'A failure holds {{ $value }} workflow(s)'
          runbook_url: '{{ $externalLabels.jobyard_runbook }}#a-workflow-has-failed'
          dashboard_url: '{{ $externalLabels.jobyard_grafana }}/d/jobyard-schedules'
          console_url: '{{ $externalLabels.jobyard_console }}/workflows'

      - alert: JobyardScheduleNotFiring
        expr: max by (status) (jobyard_schedules{status=~"broken|late"}) > 0
        for: 2m
        labels: {severity: critical, cause: schedules}
        annotations:
          summary: '{{ $value }} schedule(s) {{ $labels.status }}'
          runbook_url: '{{ $externalLabels.jobyard_runbook }}#a-schedule-is-late-broken-or-undeclared'
          dashboard_url: '{{ $externalLabels.jobyard_grafana }}/d/jobyard-schedules'
          console_url: '{{ $externalLabels.jobyard_console }}/schedules'

      - alert: JobyardScheduleUndeclared
        expr: max(jobyard_schedules{status="undeclared"}) > 0
        for: 15m
        labels: {severity: warning, cause: schedules}
        annotations:
          summary: 'No live worker declares {{ $value }} schedule(s)'
          runbook_url: '{{ $externalLabels.jobyard_runbook }}#a-schedule-is-late-broken-or-undeclared'
          dashboard_url: '{{ $externalLabels.jobyard_grafana }}/d/jobyard-schedules'
          console_url: '{{ $externalLabels.jobyard_console }}/schedules'

      - alert: JobyardCountsStale
        expr: max(jobyard_counts_stale) == 1
        for: 5m
        labels: {severity: warning, cause: uncounted}
        annotations:
          summary: 'The counts of jobs are stale, so other alerts may be wrong'
          runbook_url: '{{ $externalLabels.jobyard_runbook }}#the-counts-are-stale'
          dashboard_url: '{{ $externalLabels.jobyard_grafana }}/d/jobyard-fleet'
          console_url: '{{ $externalLabels.jobyard_console }}/'

      - alert: JobyardBacklogGrowing
        expr: |
          (max by (queue) (jobyard_queue_oldest_age_seconds) >= max by (queue) (jobyard_queue_objective_seconds)
            unless on (queue) jobyard_queue_paused == 1
            unless on (queue) jobyard_queue_arrivals_per_second < 0.95 * jobyard_queue_departures_per_second)
          and on () max(jobyard_verdicts{cause="growing"}) > 0
          or on () max(jobyard_verdicts{cause="growing"}) > 0
        for: 5m
        labels: {severity: warning, cause: growing}
        annotations:
          summary: '{{ or $labels.queue "A queue" }} is behind, and not catching up'
          runbook_url: '{{ $externalLabels.jobyard_runbook }}#a-queue-is-behind'
          dashboard_url: '{{ $externalLabels.jobyard_grafana }}/d/jobyard-queue{{ with $labels.queue }}?var-queue={{ urlquery . }}{{ end }}'
          console_url: '{{ $externalLabels.jobyard_console }}/jobs?queue={{ urlquery $labels.queue }}&waiting=backlog'

      - alert: JobyardTypeFailing
        expr: max(jobyard_verdicts{cause="type_failing"}) > 0
        for: 2m
        labels: {severity: warning, cause: type_failing}
        annotations:
          summary: 'A job type fails more than it did'
          runbook_url: '{{ $externalLabels.jobyard_runbook }}#a-type-fails-more-than-it-did'
          dashboard_url: '{{ $externalLabels.jobyard_grafana }}/d/jobyard-queue'
          console_url: '{{ $externalLabels.jobyard_console }}/'

      - alert: JobyardTypeSlower
        expr: max(jobyard_verdicts{cause="type_slower"}) > 0
        for: 2m
        labels: {severity: warning, cause: type_slower}
        annotations:
          summary: 'A job type is slower than it was'
          runbook_url: '{{ $externalLabels.jobyard_runbook }}#a-type-is-slower-than-it-was'
          dashboard_url: '{{ $externalLabels.jobyard_grafana }}/d/jobyard-queue'
          console_url: '{{ $externalLabels.jobyard_console }}/'

      - alert: JobyardTypeSnoozing
        expr: max(jobyard_verdicts{cause="type_snoozing"}) > 0
        for: 2m
        labels: {severity: warning, cause: type_snoozing}
        annotations:
          summary: 'A job type keeps snoozing, and did not before'
          runbook_url: '{{ $externalLabels.jobyard_runbook }}#a-type-keeps-snoozing'
          dashboard_url: '{{ $externalLabels.jobyard_grafana }}/d/jobyard-queue'
          console_url: '{{ $externalLabels.jobyard_console }}/'

      - alert: JobyardArrivalsRose
        expr: max(jobyard_verdicts{cause="arrivals_rose"}) > 0
        for: 2m
        labels: {severity: warning, cause: arrivals_rose}
        annotations:
          summary: 'Far more jobs of one type arrive than usual'
          runbook_url: '{{ $externalLabels.jobyard_runbook }}#arrivals-have-risen'
          dashboard_url: '{{ $externalLabels.jobyard_grafana }}/d/jobyard-queue'
          console_url: '{{ $externalLabels.jobyard_console }}/'

      - alert: JobyardArrivalsStopped
        expr: max(jobyard_verdicts{cause="arrivals_stopped"}) > 0
        for: 2m
        labels: {severity: warning, cause: arrivals_stopped}
        annotations:
          summary: 'A job type that came regularly has stopped arriving'
          runbook_url: '{{ $externalLabels.jobyard_runbook }}#a-type-has-stopped-arriving'
          dashboard_url: '{{ $externalLabels.jobyard_grafana }}/d/jobyard-queue'
          console_url: '{{ $externalLabels.jobyard_console }}/'

      - alert: JobyardQueueFailing
        expr: |
          (sum by (queue) (increase(jobyard_jobs_retried_total[5m]) + increase(jobyard_jobs_failed_total[5m])) >= 5
            >= sum by (queue) (increase(jobyard_jobs_completed_total[5m])) / 3)
          and on () max(jobyard_verdicts{cause="failing"}) > 0
          or on () max(jobyard_verdicts{cause="failing"}) > 0
        for: 5m
        labels: {severity: warning, cause: failing}
        annotations:
          summary: '{{ or $labels.queue "A queue" }} is failing often'
          runbook_url: '{{ $externalLabels.jobyard_runbook }}#a-queue-is-failing-often'
          dashboard_url: '{{ $externalLabels.jobyard_grafana }}/d/jobyard-queue{{ with $labels.queue }}?var-queue={{ urlquery . }}{{ end }}'
          console_url: '{{ $externalLabels.jobyard_console }}/queues?name={{ urlquery $labels.queue }}'

      - alert: JobyardWorkerStalled
        expr: max(jobyard_verdicts{cause="stalled"}) > 0
        for: 1m
        labels: {severity: warning, cause: stalled}
        annotations:
          summary: 'A handler has blocked the event loop of {{ $value }} worker(s)'
          runbook_url: '{{ $externalLabels.jobyard_runbook }}#a-worker-is-stalled'
          dashboard_url: '{{ $externalLabels.jobyard_grafana }}/d/jobyard-fleet'
          console_url: '{{ $externalLabels.jobyard_console }}/workers'

      - alert: JobyardHandlersOverdue
        expr: max(jobyard_verdicts{cause="overdue"}) > 0
        for: 1m
        labels: {severity: warning, cause: overdue}
        annotations:
          summary: 'The handlers of {{ $value }} job type(s) outlive their timeout'
          runbook_url: '{{ $externalLabels.jobyard_runbook }}#handlers-outlive-their-timeout'
          dashboard_url: '{{ $externalLabels.jobyard_grafana }}/d/jobyard-fleet'
          console_url: '{{ $externalLabels.jobyard_console }}/'

      - alert: JobyardJobHung
        expr: max(jobyard_verdicts{cause="hung"}) > 0
        for: 1m
        labels: {severity: warning, cause: hung}
        annotations:
          summary: 'Jobs of {{ $value }} type(s) have hung'
          runbook_url: '{{ $externalLabels.jobyard_runbook }}#a-job-has-hung'
          dashboard_url: '{{ $externalLabels.jobyard_grafana }}/d/jobyard-fleet'
          console_url: '{{ $externalLabels.jobyard_console }}/'

      - alert: JobyardStatementRefused
        expr: max(jobyard_verdicts{cause="refused"}) > 0
        for: 1m
        labels: {severity: critical, cause: refused}
        annotations:
          summary: 'The database keeps refusing statements of {{ $value }} loop(s)'
          runbook_url: '{{ $externalLabels.jobyard_runbook }}#the-database-refuses-a-statement'
          dashboard_url: '{{ $externalLabels.jobyard_grafana }}/d/jobyard-fleet'
          console_url: '{{ $externalLabels.jobyard_console }}/'

      - alert: JobyardOldTransaction
        expr: max(jobyard_verdicts{cause="vacuum"}) > 0
        for: 5m
        labels: {severity: warning, cause: vacuum}
        annotations:
          summary: 'An old transaction holds vacuum back'
          runbook_url: '{{ $externalLabels.jobyard_runbook }}#a-transaction-has-been-open-for-long'
          dashboard_url: '{{ $externalLabels.jobyard_grafana }}/d/jobyard-fleet'
          console_url: '{{ $externalLabels.jobyard_console }}/'

      - alert: JobyardKeyLimitHoldsQueue
        expr: max(jobyard_verdicts{cause="key_limit"}) > 0
        for: 15m
        labels: {severity: warning, cause: key_limit}
        annotations:
          summary: 'Limits of keys hold back jobs in {{ $value }} queue(s)'
          runbook_url: '{{ $externalLabels.jobyard_runbook }}#a-limit-holds-back-a-key-or-a-tenant'
          dashboard_url: '{{ $externalLabels.jobyard_grafana }}/d/jobyard-fleet'
          console_url: '{{ $externalLabels.jobyard_console }}/keys'

      - alert: JobyardBreakerOpen
        expr: max(jobyard_verdicts{cause="breaker"}) > 0
        for: 5m
        labels: {severity: warning, cause: breaker}
        annotations:
          summary: 'The circuit breaker of a limit key is open'
          runbook_url: '{{ $externalLabels.jobyard_runbook }}#a-breaker-is-open'
          dashboard_url: '{{ $externalLabels.jobyard_grafana }}/d/jobyard-fleet'
          console_url: '{{ $externalLabels.jobyard_console }}/keys'

      - alert: JobyardTenantLimitHoldsJobs
        expr: max(jobyard_verdicts{cause="tenant_limit"}) > 0
        for: 15m
        labels: {severity: warning, cause: tenant_limit}
        annotations:
          summary: 'Limits of tenants hold back jobs in {{ $value }} queue(s)'
          runbook_url: '{{ $externalLabels.jobyard_runbook }}#a-limit-holds-back-a-key-or-a-tenant'
          dashboard_url: '{{ $externalLabels.jobyard_grafana }}/d/jobyard-fleet'
          console_url: '{{ $externalLabels.jobyard_console }}/tenants?by=controls'

      - alert: JobyardTenantBehind
        expr: max(jobyard_verdicts{cause="tenant_behind"}) > 0
        for: 15m
        labels: {severity: warning, cause: tenant_behind}
        annotations:
          summary: 'One tenant has most of the backlog, in {{ $value }} queue(s)'
          runbook_url: '{{ $externalLabels.jobyard_runbook }}#a-tenant-is-behind'
          dashboard_url: '{{ $externalLabels.jobyard_grafana }}/d/jobyard-fleet'
          console_url: '{{ $externalLabels.jobyard_console }}/tenants'

      - alert: JobyardTenantPaused
        expr: max(jobyard_verdicts{cause="tenant_paused"}) > 0
        for: 1h
        labels: {severity: warning, cause: tenant_paused}
        annotations:
          summary: 'Tenants have been paused for over an hour'
          runbook_url: '{{ $externalLabels.jobyard_runbook }}#a-tenant-or-a-key-is-paused'
          dashboard_url: '{{ $externalLabels.jobyard_grafana }}/d/jobyard-fleet'
          console_url: '{{ $externalLabels.jobyard_console }}/tenants?by=controls'

      - alert: JobyardKeyPaused
        expr: max(jobyard_verdicts{cause="key_paused"}) > 0
        for: 1h
        labels: {severity: warning, cause: key_paused}
        annotations:
          summary: 'Limit keys have been paused for over an hour'
          runbook_url: '{{ $externalLabels.jobyard_runbook }}#a-tenant-or-a-key-is-paused'
          dashboard_url: '{{ $externalLabels.jobyard_grafana }}/d/jobyard-fleet'
          console_url: '{{ $externalLabels.jobyard_console }}/keys'

      - alert: JobyardFlagsHoldJobs
        expr: max(jobyard_verdicts{cause="flagged"}) > 0
        for: 15m
        labels: {severity: warning, cause: flagged}
        annotations:
          summary: 'Flags hold back jobs in {{ $value }} queue(s)'
          runbook_url: '{{ $externalLabels.jobyard_runbook }}#flags-hold-back-jobs'
          dashboard_url: '{{ $externalLabels.jobyard_grafana }}/d/jobyard-fleet'
          console_url: '{{ $externalLabels.jobyard_console }}/'

      - alert: JobyardGroupsHeldUp
        expr: max(jobyard_verdicts{cause="held_up"}) > 0
        for: 15m
        labels: {severity: warning, cause: held_up}
        annotations:
          summary: 'Jobs are held up in their groups, in {{ $value }} queue(s)'
          runbook_url: '{{ $externalLabels.jobyard_runbook }}#jobs-are-held-up-in-their-groups'
          dashboard_url: '{{ $externalLabels.jobyard_grafana }}/d/jobyard-schedules'
          console_url: '{{ $externalLabels.jobyard_console }}/jobs?waiting=held_up'

      - alert: JobyardQueueSlow
        expr: |
          (max by (queue) (jobyard_queue_oldest_age_seconds) >= max by (queue) (jobyard_queue_objective_seconds)
            unless on (queue) jobyard_queue_paused == 1
            and on (queue) jobyard_queue_arrivals_per_second < 0.95 * jobyard_queue_departures_per_second)
          and on () max(jobyard_verdicts{cause="slow"}) > 0
          or on () max(jobyard_verdicts{cause="slow"}) > 0
        for: 15m
        labels: {severity: warning, cause: slow}
        annotations:
          summary: '{{ or $labels.queue "A queue" }} is behind, but catching up'
          runbook_url: '{{ $externalLabels.jobyard_runbook }}#a-queue-is-behind'
          dashboard_url: '{{ $externalLabels.jobyard_grafana }}/d/jobyard-queue{{ with $labels.queue }}?var-queue={{ urlquery . }}{{ end }}'
          console_url: '{{ $externalLabels.jobyard_console }}/jobs?queue={{ urlquery $labels.queue }}&waiting=backlog'

      - alert: JobyardWorkerLost
        expr: max(jobyard_verdicts{cause="lost"}) > 0
        for: 1m
        labels: {severity: warning, cause: lost}
        annotations:
          summary: 'A worker was lost in the last 10 minutes'
          runbook_url: '{{ $externalLabels.jobyard_runbook }}#workers-are-lost'
          dashboard_url: '{{ $externalLabels.jobyard_grafana }}/d/jobyard-fleet'
          console_url: '{{ $externalLabels.jobyard_console }}/workers'

      - alert: JobyardDeadLetters
        expr: max by (queue) (jobyard_dead_letters) > 0
        for: 1m
        labels: {severity: warning, cause: dead_letters}
        annotations:
          summary: '{{ $labels.queue }} has {{ $value }} dead letter(s)'
          runbook_url: '{{ $externalLabels.jobyard_runbook }}#dead-letters'
          dashboard_url: '{{ $externalLabels.jobyard_grafana }}/d/jobyard-queue{{ with $labels.queue }}?var-queue={{ urlquery . }}{{ end }}'
          console_url: '{{ $externalLabels.jobyard_console }}/dead-letters?queue={{ urlquery $labels.queue }}'

      - alert: JobyardQueuePaused
        expr: max by (queue) (jobyard_queue_paused) == 1
        for: 1h
        labels: {severity: warning, cause: paused}
        annotations:
          summary: '{{ $labels.queue }} has been paused for over an hour'
          runbook_url: '{{ $externalLabels.jobyard_runbook }}#a-queue-is-paused'
          dashboard_url: '{{ $externalLabels.jobyard_grafana }}/d/jobyard-queue{{ with $labels.queue }}?var-queue={{ urlquery . }}{{ end }}'
          console_url: '{{ $externalLabels.jobyard_console }}/queues'

  # What the console cannot say about itself, or does not see.
  - name: jobyard-plumbing
    rules:
      - alert: JobyardConsoleUnreachable
        expr: absent(jobyard_database_up)
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: 'No web server is being scraped, so most alerts cannot fire'
          runbook_url: '{{ $externalLabels.jobyard_runbook }}#prometheus-cannot-scrape-the-console'
          dashboard_url: '{{ $externalLabels.jobyard_grafana }}/d/jobyard-fleet'
          console_url: '{{ $externalLabels.jobyard_console }}/'

      - alert: JobyardDatabaseUnreachable
        expr: max(jobyard_database_up) == 0
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: 'No web server can read the database'
          runbook_url: '{{ $externalLabels.jobyard_runbook }}#the-database-is-unreachable'
          dashboard_url: '{{ $externalLabels.jobyard_grafana }}/d/jobyard-fleet'
          console_url: '{{ $externalLabels.jobyard_console }}/ready'

      - alert: JobyardWorkerUnreachable
        expr: up{job="jobyard-workers"} == 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: 'The worker at {{ $labels.instance }} cannot be scraped'
          runbook_url: '{{ $externalLabels.jobyard_runbook }}#prometheus-cannot-scrape-a-worker'
          dashboard_url: '{{ $externalLabels.jobyard_grafana }}/d/jobyard-fleet'
          console_url: '{{ $externalLabels.jobyard_console }}/workers'

      - alert: JobyardWorkerUnhealthy
        expr: min by (instance) (jobyard_worker_healthy) == 0
        for: 2m
        labels: {severity: warning}
        annotations:
          summary: 'The worker at {{ $labels.instance }} fails its health check'
          runbook_url: '{{ $externalLabels.jobyard_runbook }}#a-worker-is-unhealthy'
          dashboard_url: '{{ $externalLabels.jobyard_grafana }}/d/jobyard-fleet'
          console_url: '{{ $externalLabels.jobyard_console }}/workers'

      - alert: JobyardSpansDropped
        expr: sum(rate(jobyard_spans_dropped_total[5m])) > 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: 'Spans are being dropped, so traces are missing'
          runbook_url: '{{ $externalLabels.jobyard_runbook }}#spans-are-dropped'
          dashboard_url: '{{ $externalLabels.jobyard_grafana }}/d/jobyard-fleet'
          console_url: '{{ $externalLabels.jobyard_console }}/workers'
