-- What a handler has kept with ctx.run, or waits for with ctx.sleep, ctx.receive or ctx.join. The rows last as long as
-- their job, live or finished. Only the attempt that holds the job adds one, under the lock of the job's row.
--
-- A waiting job is pending, and its waits_for is the first of 'join', 'message' and 'sleep' that it has `awaited`.
CREATE TABLE jobyard.checkpoint (
    job_id uuid NOT NULL,
    -- From 1, in the order in which the job's rows were added: its highest so far, plus one.
    number integer NOT NULL,
    -- The job was suspended for this one, and has not been woken since. It means nothing unless the job is waiting.
    awaited boolean NOT NULL DEFAULT false,
    -- The handler was told of this timeout or failure, and then began another checkpoint. From then on the row never
    -- changes. It is set before that checkpoint's function is called, so whoever would undo a failure locks this row
    -- and looks here, and does not look for a later row.
    acted_on boolean NOT NULL DEFAULT false,
    -- An attempt failed while this timeout or failure was not acted on. When the handler next gets here, a receive
    -- waits again, and a join's failed steps are retried.
    try_again boolean NOT NULL DEFAULT false,
    started_at timestamptz NOT NULL,
    finished_at timestamptz,  -- NULL while it is waiting
    -- When a sleep ends, or a receive times out. To end a sleep early, bring this forward and call wake_waiting.
    until timestamptz,
    workflow_id uuid,  -- what a join waits for
    name text COLLATE "C" NOT NULL,
    kind text COLLATE "C" NOT NULL,  -- run, sleep, receive or join
    -- waiting: not for a run. Only the handler ends a sleep or a receive, when it next gets there.
    -- completed: `value` is the run's or the join's result, or the message's data. A sleep has none.
    -- timed_out: only for a receive.
    -- failed: a join, or a run whose error was acted on. `value` is an object with a "message", and a run's "type".
    state text COLLATE "C" NOT NULL,
    message text COLLATE "C",  -- the name of the message that a receive takes
    value json,
    secrets json,  -- a list of the paths, from the top of `value`, that its annotation or its classes declare secret
    PRIMARY KEY (job_id, name)
) WITH (autovacuum_vacuum_scale_factor = 0.02, autovacuum_vacuum_threshold = 5000, vacuum_truncate = false);
-- Every row is in it, but only a statement that says `number > 0` can use it. Otherwise a plan that was made while the
-- table was small may take it for a look-up by name, and read all of a job's checkpoints for each one.
CREATE INDEX checkpoint_in_order ON jobyard.checkpoint (job_id, number) WHERE number > 0;
CREATE INDEX checkpoint_awaited ON jobyard.checkpoint (job_id) WHERE awaited;
CREATE INDEX checkpoint_due ON jobyard.checkpoint (until) WHERE awaited AND until IS NOT NULL;

-- What has been sent to a job. The rows last as long as the job, so that a repeated send is known.
CREATE TABLE jobyard.message (
    job_id uuid NOT NULL,
    id bigint GENERATED ALWAYS AS IDENTITY,  -- the order in which messages of one name are received
    sent_at timestamptz NOT NULL,
    name text COLLATE "C" NOT NULL,
    idempotency_key text COLLATE "C",
    received_by text COLLATE "C",  -- the name of the checkpoint that took it. With NULL it is still to be received.
    data json NOT NULL,
    secrets json,  -- as a checkpoint's
    PRIMARY KEY (job_id, id)
) WITH (autovacuum_vacuum_scale_factor = 0.02, autovacuum_vacuum_threshold = 5000, vacuum_truncate = false);
CREATE INDEX message_unreceived ON jobyard.message (job_id, name, id) WHERE received_by IS NULL;
CREATE UNIQUE INDEX message_once ON jobyard.message (job_id, idempotency_key) WHERE idempotency_key IS NOT NULL;

-- "Look at what this job waits for." Rows are only added and taken, so a sender never locks anything of a job.
CREATE TABLE jobyard.job_wakeup (
    id bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    job_id uuid NOT NULL
) WITH (autovacuum_vacuum_scale_factor = 0, autovacuum_vacuum_threshold = 5000, vacuum_truncate = false);

-- In a slot that is past retention: the id up to which no job is left that has checkpoints or messages.
ALTER TABLE jobyard.history_slot ADD COLUMN swept_to uuid;
