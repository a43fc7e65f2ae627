"""The spool's tables. `docs/recorder.md` describes the folder."""

FORMAT = 1

SCHEMA = f"""
PRAGMA auto_vacuum = FULL;
PRAGMA journal_mode = WAL;
BEGIN;
CREATE TABLE spool (
    network BLOB NOT NULL,
    vehicle TEXT NOT NULL,
    bytes INTEGER NOT NULL DEFAULT 0,
    anchor_size INTEGER NOT NULL DEFAULT 0,
    anchor_root BLOB NOT NULL DEFAULT x'',
    sync_problem TEXT
);
CREATE TABLE batches (
    number INTEGER PRIMARY KEY AUTOINCREMENT,
    trip BLOB NOT NULL,
    label TEXT NOT NULL,        -- an order's id, or 'standing'
    state TEXT NOT NULL,        -- held, waiting, uploading, refused or damaged
    records INTEGER NOT NULL,
    bytes INTEGER NOT NULL,
    body TEXT,                  -- the file that holds the rest of a large payload
    upload BLOB,                -- the transaction to upload the payload for
    problem TEXT,
    header BLOB NOT NULL,
    signature BLOB NOT NULL,
    payload BLOB NOT NULL       -- all of it, or its front
);
CREATE INDEX by_state ON batches (state, number);
CREATE INDEX held_by_trip ON batches (trip, label, number) WHERE state = 'held';
CREATE INDEX by_body ON batches (body) WHERE body IS NOT NULL;
CREATE TRIGGER added AFTER INSERT ON batches BEGIN UPDATE spool SET bytes = bytes + new.bytes; END;
CREATE TRIGGER removed AFTER DELETE ON batches BEGIN UPDATE spool SET bytes = bytes - old.bytes; END;
CREATE TABLE streams (id BLOB PRIMARY KEY, sequence INTEGER NOT NULL, previous BLOB NOT NULL) WITHOUT ROWID;
CREATE TABLE files (
    batch INTEGER PRIMARY KEY,
    tag BLOB NOT NULL UNIQUE,   -- a keyed hash, which tells nothing without the vehicle's key
    record TEXT,
    samples INTEGER NOT NULL DEFAULT 0
);
PRAGMA user_version = {FORMAT};
COMMIT;
"""
