CREATE TABLE approvals (
    id TEXT PRIMARY KEY,
    binding TEXT NOT NULL UNIQUE, -- a hash of the caller, the definition and the arguments
    granted INTEGER NOT NULL,
    expires INTEGER NOT NULL,     -- milliseconds from 1970
    lifetime INTEGER NOT NULL,    -- milliseconds
    subject TEXT NOT NULL,
    server TEXT NOT NULL,
    kind TEXT NOT NULL,
    name TEXT NOT NULL,
    reason TEXT NOT NULL,
    arguments TEXT NOT NULL       -- JSON
) STRICT;

CREATE INDEX approvals_by_expiry ON approvals (expires);
CREATE INDEX approvals_by_subject ON approvals (subject, expires);
