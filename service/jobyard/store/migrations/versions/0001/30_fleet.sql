-- A queue needs no row to be used. It gets one when a worker serves it or an operator pauses it.
CREATE TABLE jobyard.queue (
    name text COLLATE "C" PRIMARY KEY,
    -- These stay when a pause runs out. Ask is_paused.
    paused_at timestamptz,
    paused_until timestamptz,
    pause_changed_at timestamptz,  -- when it began, got longer or got another reason
    paused_by text,
    pause_reason text
);

CREATE TABLE jobyard.worker (
    id bigint PRIMARY KEY,
    name text NOT NULL,
    host text NOT NULL,
    pid integer NOT NULL,
    version text NOT NULL,
    metrics_address text,  -- HOST:PORT, which the workers of one supervisor share
    -- stopping: it has shut down but for handlers that would not end, and lasts as long as they do.
    state text NOT NULL CHECK (state IN ('running', 'draining', 'stopping', 'stopped', 'lost')),
    concurrency integer NOT NULL,
    queues jsonb NOT NULL,  -- each queue's own concurrency
    types text[],  -- NULL for an HTTP worker, which takes any
    nameless boolean NOT NULL DEFAULT false,  -- an HTTP worker that fetches without giving a name
    dismissed boolean NOT NULL DEFAULT false,  -- an HTTP worker that an operator wants to end
    forbidden_flags text[] DEFAULT '{}',  -- NULL while it takes no flagged job at all
    quiet boolean NOT NULL DEFAULT false,  -- it finishes its jobs and claims no more
    busy integer NOT NULL DEFAULT 0,
    stalled_seconds double precision NOT NULL DEFAULT 0,  -- how long its event loop has been blocked
    lost_after interval NOT NULL,
    started_at timestamptz NOT NULL DEFAULT now(),
    heartbeat_at timestamptz NOT NULL DEFAULT now(),
    reconnected_at timestamptz NOT NULL DEFAULT '-infinity'  -- the end of its last long silence
) WITH (fillfactor = 50);
