-- The columns are SQLite's, in the same order. Text that could hold a NUL is UTF-8 in a bytea.
CREATE TABLE servers (
    name text PRIMARY KEY,
    revision bigint NOT NULL,
    sighted text NOT NULL,
    dropped text NOT NULL
);

CREATE TABLE pins (
    server text NOT NULL,
    kind text NOT NULL,
    name bytea NOT NULL,
    hash text NOT NULL,
    state text NOT NULL,
    since bigint NOT NULL,
    revision bigint NOT NULL,
    definition text NOT NULL,
    findings text NOT NULL,
    -- The hash covers the name, which can be too long for an index.
    PRIMARY KEY (server, kind, hash)
);

CREATE TABLE approvals (
    id text PRIMARY KEY,
    binding text NOT NULL UNIQUE,
    granted bigint NOT NULL,
    expires bigint NOT NULL,
    lifetime bigint NOT NULL,
    subject bytea NOT NULL,
    server text NOT NULL,
    kind text NOT NULL,
    name bytea NOT NULL,
    reason bytea NOT NULL,
    arguments text NOT NULL
);

CREATE INDEX approvals_by_expiry ON approvals (expires);
CREATE INDEX approvals_by_subject ON approvals USING hash (subject);

CREATE TABLE format (version bigint PRIMARY KEY);
