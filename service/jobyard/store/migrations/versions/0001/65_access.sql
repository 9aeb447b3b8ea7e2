-- Has its one row from the first user or token on. The row outlives them, so that removing the last opens nothing.
CREATE TABLE jobyard.login (
    required boolean PRIMARY KEY DEFAULT true CHECK (required)
);

CREATE TABLE jobyard.console_user (
    name text COLLATE "C" PRIMARY KEY,
    role text NOT NULL CHECK (role IN ('viewer', 'operator')),
    password_hash text NOT NULL,
    created_at timestamptz NOT NULL,
    signed_in_at timestamptz
);

-- Sessions and tokens are kept as SHA-256 digests, so a copy of the database lets nobody in.
CREATE TABLE jobyard.console_session (
    digest bytea PRIMARY KEY,
    user_name text COLLATE "C" NOT NULL REFERENCES jobyard.console_user ON DELETE CASCADE,
    expires_at timestamptz NOT NULL
);
CREATE INDEX console_session_of_user ON jobyard.console_session (user_name);

-- A revoked token keeps its row, so that a deployment which still holds the value cannot bring it back.
CREATE TABLE jobyard.api_token (
    digest bytea PRIMARY KEY,
    name text COLLATE "C" NOT NULL,
    role text NOT NULL CHECK (role IN ('viewer', 'operator')),
    created_at timestamptz NOT NULL,
    revoked_at timestamptz
);
CREATE UNIQUE INDEX api_token_name ON jobyard.api_token (name) WHERE revoked_at IS NULL;

-- An empty name or address stands for any. The name is a digest, because people type passwords in its place.
CREATE TABLE jobyard.login_failure (
    name_digest bytea NOT NULL,
    address text NOT NULL,
    failures integer NOT NULL,
    expires_at timestamptz NOT NULL,
    PRIMARY KEY (name_digest, address)
);
CREATE INDEX login_failure_expiry ON jobyard.login_failure (expires_at);
