CREATE TABLE servers (
    name TEXT PRIMARY KEY,
    revision INTEGER NOT NULL,
    sighted TEXT NOT NULL, -- JSON: the kinds whose first sighting is past
    dropped TEXT NOT NULL  -- JSON: what the default checks denied when it was last listed
) STRICT;

CREATE TABLE pins (
    server TEXT NOT NULL,
    kind TEXT NOT NULL,
    name TEXT NOT NULL,
    hash TEXT NOT NULL,
    state TEXT NOT NULL,
    since INTEGER NOT NULL,    -- milliseconds from 1970
    revision INTEGER NOT NULL, -- of its server, when it was written
    definition TEXT NOT NULL,  -- JSON, as the server sent it
    findings TEXT NOT NULL,    -- JSON
    UNIQUE (server, kind, name, hash)
) STRICT;
