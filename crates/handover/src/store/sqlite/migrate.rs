//! The database's schema: recognizing it, and bringing it up to date.
//!
//! The schema's version is the lowest that a reader must know. What an older reader can ignore is
//! an addition, and additions are counted apart, so that old and new processes can share a file.

use std::path::Path;

use handover_core::{Code, Error};
use rusqlite::{Connection, TransactionBehavior};

use super::error::Failure;
use crate::store::sql::newer_schema;

/// The letters "hndo", which tell our files from other programs' databases.
const APPLICATION_ID: i64 = 0x686e_646f;

/// The steps that build the schema, whose version is the number of steps that have run.
///
/// Add to this list, and never edit a step that a release has run.
const MIGRATIONS: [&str; 2] = [
    "
    CREATE TABLE threads (
        key         INTEGER PRIMARY KEY,
        id          TEXT NOT NULL UNIQUE,
        incarnation INTEGER NOT NULL,
        len         INTEGER NOT NULL DEFAULT 0,
        status      TEXT,
        agent       TEXT,
        updated     INTEGER NOT NULL DEFAULT 0,
        epoch       INTEGER NOT NULL DEFAULT 0,
        expires     INTEGER,
        cancel      INTEGER NOT NULL DEFAULT 0
    ) STRICT;
    CREATE TABLE records (
        position INTEGER PRIMARY KEY, -- the thread's key << 32 | the record's index, which saves writing an index
        body     TEXT NOT NULL
    ) STRICT;
",
    "
    CREATE INDEX threads_by_time ON threads (updated);
    CREATE INDEX threads_by_status ON threads (status, updated);
    CREATE TABLE queue (
        place   INTEGER PRIMARY KEY,
        ticket  INTEGER NOT NULL UNIQUE,
        thread  TEXT NOT NULL,
        urgent  INTEGER NOT NULL,
        expires INTEGER NOT NULL
    ) STRICT;
    CREATE INDEX queue_by_thread ON queue (thread);
    CREATE TABLE notices (
        id     INTEGER PRIMARY KEY AUTOINCREMENT,
        thread INTEGER NOT NULL,
        body   TEXT NOT NULL,
        due    INTEGER NOT NULL,
        tries  INTEGER NOT NULL DEFAULT 0
    ) STRICT;
    CREATE INDEX notices_by_due ON notices (due);
",
];

/// The steps that only add to the schema. The table `additions` lists those that have run.
///
/// Add to this list, and never edit a step that a release has run. The triggers do the cleaning up
/// that an older reader does not know of.
const ADDITIONS: [&str; 2] = [
    "
    CREATE TABLE additions (number INTEGER PRIMARY KEY) STRICT;

    ALTER TABLE threads ADD COLUMN team TEXT;
    ALTER TABLE threads ADD COLUMN incidents INTEGER NOT NULL DEFAULT 0;
    ALTER TABLE threads ADD COLUMN term INTEGER NOT NULL DEFAULT 10000;
    UPDATE threads SET incidents = 1 WHERE status IN ('failed', 'turn_limit');
    CREATE INDEX threads_with_incidents ON threads (updated) WHERE incidents > 0;

    ALTER TABLE notices ADD COLUMN team TEXT;
    ALTER TABLE notices ADD COLUMN since INTEGER;

    CREATE TABLE memos (
        place   INTEGER PRIMARY KEY,
        id      TEXT NOT NULL UNIQUE,
        key     TEXT NOT NULL,
        thread  TEXT NOT NULL,
        created INTEGER NOT NULL,
        expires INTEGER NOT NULL,
        term    INTEGER NOT NULL,
        body    TEXT NOT NULL
    ) STRICT;
    CREATE INDEX memos_by_key ON memos (key);
    CREATE INDEX memos_by_thread ON memos (thread, key);

    CREATE TABLE attachments (
        thread INTEGER NOT NULL,
        digest TEXT NOT NULL,
        base64 TEXT NOT NULL,
        PRIMARY KEY (thread, digest)
    ) STRICT;

    -- A row with no records is there only to hold a lease, and its memos outlive it.
    CREATE TRIGGER thread_deleted AFTER DELETE ON threads WHEN old.len > 0 BEGIN
        DELETE FROM memos WHERE thread = old.id;
        DELETE FROM attachments WHERE thread = old.key;
    END;

    ALTER TABLE threads ADD COLUMN owner TEXT;
    ALTER TABLE threads ADD COLUMN waits_for TEXT;
    ALTER TABLE threads ADD COLUMN waiting_since INTEGER;
    ALTER TABLE threads ADD COLUMN holder TEXT;
    ALTER TABLE threads ADD COLUMN preview TEXT;
    ALTER TABLE threads ADD COLUMN indexed_len INTEGER NOT NULL DEFAULT 0;
    CREATE INDEX threads_by_owner ON threads (owner, updated) WHERE owner IS NOT NULL;
    CREATE INDEX threads_by_wait ON threads (waiting_since, id) WHERE waiting_since IS NOT NULL;
    CREATE INDEX threads_to_index ON threads (key) WHERE indexed_len < len;

    CREATE TABLE words (
        position  INTEGER PRIMARY KEY, -- the thread's key << 32 | the row's number
        is_hidden INTEGER NOT NULL,
        terms     TEXT NOT NULL
    ) STRICT;
    CREATE VIRTUAL TABLE words_index USING fts5 (
        terms, content = words, content_rowid = position,
        tokenize = ascii, detail = none, columnsize = 0
    );
    -- Without this, the terms of a deleted row stay in the index until it is merged.
    INSERT INTO words_index (words_index, rank) VALUES ('secure-delete', 1);
    CREATE TRIGGER words_inserted AFTER INSERT ON words BEGIN
        INSERT INTO words_index (rowid, terms) VALUES (new.position, new.terms);
    END;
    CREATE TRIGGER words_deleted AFTER DELETE ON words BEGIN
        INSERT INTO words_index (words_index, rowid, terms)
        VALUES ('delete', old.position, old.terms);
    END;
    CREATE TRIGGER indexed_thread_deleted AFTER DELETE ON threads BEGIN
        DELETE FROM words WHERE position >= old.key << 32 AND position < (old.key + 1) << 32;
    END;
",
    "
    CREATE TABLE tallies (
        position INTEGER PRIMARY KEY, -- the thread's key << 32 | the run's number
        at       INTEGER NOT NULL,
        body     BLOB NOT NULL
    ) STRICT;
    CREATE TRIGGER tallied_thread_deleted AFTER DELETE ON threads BEGIN
        DELETE FROM tallies WHERE position >= old.key << 32 AND position < (old.key + 1) << 32;
    END;
    -- A thread counts as indexed only if it has its tallies.
    UPDATE threads SET indexed_len = 0 WHERE indexed_len > 0;
",
];

/// Returns whether the database lacks a migration or an addition.
pub(super) fn is_outdated(db: &Connection, path: &Path) -> Result<bool, Failure> {
    let lacks_migrations = !pending_migrations(db, path)?.is_empty();
    Ok(lacks_migrations || count_additions(db)? < ADDITIONS.len())
}

/// Runs the migrations and additions that the database lacks, in one transaction.
pub(super) fn migrate(db: &mut Connection, path: &Path) -> Result<(), Failure> {
    let transaction = db.transaction_with_behavior(TransactionBehavior::Immediate)?;

    // Another process may have migrated the database while this one waited for the lock.
    for migration in pending_migrations(&transaction, path)? {
        transaction.execute_batch(migration)?;
    }
    let done = count_additions(&transaction)?;
    for (number, addition) in (1_i64..).zip(ADDITIONS).skip(done) {
        transaction.execute_batch(addition)?;
        transaction.execute("INSERT INTO additions VALUES (?)", [number])?;
    }
    transaction.pragma_update(None, "application_id", APPLICATION_ID)?;
    transaction.pragma_update(None, "user_version", MIGRATIONS.len() as i64)?;

    transaction.commit()?;
    Ok(())
}

/// Returns the migrations that the database lacks.
///
/// A database of another program, or of a later version, is refused.
fn pending_migrations(db: &Connection, path: &Path) -> Result<&'static [&'static str], Failure> {
    let header = Header::read(db)?;
    let path = path.display();

    if header.application_id != APPLICATION_ID && !header.is_blank() {
        let message = format!("{path} is another program's database");
        let hint = "choose another path; nothing was changed";
        return Err(Error::new(Code::Store, message, hint).into());
    }

    let Some(pending) = MIGRATIONS.get(header.version as usize..) else {
        let store = format!("the store {path}");
        return Err(newer_schema(store, header.version, MIGRATIONS.len()).into());
    };
    Ok(pending)
}

/// Returns the number of additions that have run. A later version may have run more than we know.
fn count_additions(db: &Connection) -> rusqlite::Result<usize> {
    let sql = "SELECT EXISTS (SELECT * FROM sqlite_schema WHERE name = 'additions')";
    let has_table: bool = db.query_row(sql, [], |row| row.get(0))?;
    if !has_table {
        return Ok(0);
    }

    let count: i64 = db.query_row("SELECT count(*) FROM additions", [], |row| row.get(0))?;
    Ok(count as usize)
}

/// What a database says about itself.
struct Header {
    application_id: i64,
    version: i64,
    /// The number of its tables, indexes and the like.
    objects: i64,
}

impl Header {
    fn read(db: &Connection) -> rusqlite::Result<Self> {
        let sql = "SELECT application_id, user_version, (SELECT count(*) FROM sqlite_schema)
                   FROM pragma_application_id, pragma_user_version";
        db.query_row(sql, [], |row| {
            Ok(Self {
                application_id: row.get(0)?,
                version: row.get(1)?,
                objects: row.get(2)?,
            })
        })
    }

    /// Returns whether no program has used the database yet.
    fn is_blank(&self) -> bool {
        self.application_id == 0 && self.version == 0 && self.objects == 0
    }
}
