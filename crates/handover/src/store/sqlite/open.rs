//! Making, recognizing and migrating the database.

use std::fs::{DirBuilder, OpenOptions};
use std::io;
use std::path::Path;
use std::time::{Duration, Instant};

use handover_core::{Code, Error};
use rusqlite::{Connection, ErrorCode, OpenFlags, TransactionBehavior};

/// "hndo": tells our files from other programs' databases.
const APPLICATION_ID: i64 = 0x686e_646f;
const BUSY_TIMEOUT: Duration = Duration::from_secs(5);

/// The schema's version is the number of these that have run. Add to the list; never edit what a release has run.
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

pub(super) fn open(path: &Path) -> Result<Connection, Error> {
    create_private(path).map_err(|error| {
        let message = format!("the store {} cannot be made: {error}", path.display());
        Error::new(Code::Store, message, "choose a path that you may write to")
    })?;
    // Without the URI flag a path is always a path.
    let flags = OpenFlags::SQLITE_OPEN_READ_WRITE | OpenFlags::SQLITE_OPEN_NO_MUTEX;
    let absolute = std::path::absolute(path).unwrap_or_else(|_| path.into());
    let mut db =
        Connection::open_with_flags(absolute, flags).map_err(|error| describe(&error, path))?;
    let deadline = Instant::now() + BUSY_TIMEOUT;
    loop {
        match prepare(&mut db, path) {
            // Changing the journal mode does not wait for other processes by itself.
            Err(error)
                if error.sqlite_error_code() == Some(ErrorCode::DatabaseBusy)
                    && Instant::now() < deadline =>
            {
                std::thread::sleep(Duration::from_millis(5));
            }
            result => return result.map_err(|error| describe(&error, path))?.map(|()| db),
        }
    }
}

/// SQLite gives its journal and shared memory the permissions of the main file.
fn create_private(path: &Path) -> io::Result<()> {
    let (mut folder, mut file) = (DirBuilder::new(), OpenOptions::new());
    #[cfg(unix)]
    {
        std::os::unix::fs::DirBuilderExt::mode(&mut folder, 0o700);
        std::os::unix::fs::OpenOptionsExt::mode(&mut file, 0o600);
    }
    folder
        .recursive(true)
        .create(path.parent().unwrap_or(path))?;
    // Closing a file drops all of this process's locks on it, so one that exists must not be opened here.
    match file.write(true).create_new(true).open(path) {
        Err(error) if error.kind() != io::ErrorKind::AlreadyExists => Err(error),
        _ => Ok(()),
    }
}

fn prepare(db: &mut Connection, path: &Path) -> rusqlite::Result<Result<(), Error>> {
    db.busy_timeout(BUSY_TIMEOUT)?;
    let pending = match pending_migrations(db, path)? {
        Ok(pending) => pending,
        Err(refusal) => return Ok(Err(refusal)),
    };
    db.execute_batch(
        "PRAGMA journal_mode = WAL; PRAGMA fullfsync = ON; PRAGMA secure_delete = ON;",
    )?;
    if pending.is_empty() {
        return Ok(Ok(()));
    }
    // Another process may have migrated it while this one waited for the lock.
    let transaction = db.transaction_with_behavior(TransactionBehavior::Immediate)?;
    let pending = pending_migrations(&transaction, path)?;
    if let Ok(pending) = pending {
        pending
            .iter()
            .try_for_each(|migration| transaction.execute_batch(migration))?;
        transaction.pragma_update(None, "application_id", APPLICATION_ID)?;
        transaction.pragma_update(None, "user_version", MIGRATIONS.len() as i64)?;
        transaction.commit()?;
    }
    Ok(pending.map(drop))
}

fn pending_migrations(
    db: &Connection,
    path: &Path,
) -> rusqlite::Result<Result<&'static [&'static str], Error>> {
    let sql = "SELECT application_id, user_version, (SELECT count(*) FROM sqlite_schema) \
               FROM pragma_application_id, pragma_user_version";
    let (application, version, tables): (i64, i64, i64) =
        db.query_row(sql, [], |row| row.try_into())?;
    if application != APPLICATION_ID && (application, version, tables) != (0, 0, 0) {
        let message = format!("{} is another program's database", path.display());
        return Ok(Err(Error::new(
            Code::Store,
            message,
            "choose another path; nothing was changed",
        )));
    }
    Ok(MIGRATIONS.get(version as usize..).ok_or_else(|| {
        let (path, known) = (path.display(), MIGRATIONS.len());
        let message = format!(
            "the store {path} has schema version {version}, and this version reads up to {known}"
        );
        Error::new(
            Code::NewerFormat,
            message,
            "upgrade handover; nothing was changed",
        )
    }))
}

pub(super) fn describe(error: &rusqlite::Error, path: &Path) -> Error {
    let (code, hint) = match error.sqlite_error_code() {
        Some(ErrorCode::DatabaseCorrupt | ErrorCode::NotADatabase) | None => (
            Code::Damaged,
            "it is damaged or no store: restore it from a backup, or choose another path",
        ),
        Some(ErrorCode::DiskFull | ErrorCode::SystemIoFailure) => (
            Code::Store,
            "the disk may be full: make room, then resume; what was acknowledged is still there",
        ),
        Some(ErrorCode::DatabaseBusy) => (
            Code::Store,
            "another program keeps it locked: close that, and try again",
        ),
        Some(_) => (
            Code::Store,
            "check that it is a file that you may read and write",
        ),
    };
    Error::new(
        code,
        format!("the store {} failed: {error}", path.display()),
        hint,
    )
}
