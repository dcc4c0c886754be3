//! The database's schema: recognizing it, and bringing it up to date.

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

/// Runs the migrations that the database lacks, in one transaction.
pub(super) fn migrate(db: &mut Connection, path: &Path) -> Result<(), Failure> {
    let transaction = db.transaction_with_behavior(TransactionBehavior::Immediate)?;

    // Another process may have migrated the database while this one waited for the lock.
    for migration in pending_migrations(&transaction, path)? {
        transaction.execute_batch(migration)?;
    }
    transaction.pragma_update(None, "application_id", APPLICATION_ID)?;
    transaction.pragma_update(None, "user_version", MIGRATIONS.len() as i64)?;

    transaction.commit()?;
    Ok(())
}

/// Returns the migrations that the database lacks.
///
/// A database of another program, or of a later version, is refused.
pub(super) fn pending_migrations(
    db: &Connection,
    path: &Path,
) -> Result<&'static [&'static str], Failure> {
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
