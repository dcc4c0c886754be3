//! Creating the database's file, and opening a connection to it.

use std::fs::{DirBuilder, OpenOptions};
use std::io;
#[cfg(unix)]
use std::os::unix::fs::{DirBuilderExt, OpenOptionsExt};
use std::path::Path;
use std::time::{Duration, Instant};

use handover_core::{Code, Error};
use rusqlite::{Connection, OpenFlags};

use super::error::{Failure, describe, is_busy};
use super::migrate::{is_outdated, migrate};
use crate::plumbing::backoff::Backoff;

/// How long to wait for a lock that another process holds.
const BUSY_TIMEOUT: Duration = Duration::from_secs(5);
/// The pauses between tries to set up a database that another process has locked.
const BUSY_BACKOFF: Backoff = Backoff::new(Duration::from_millis(5), Duration::from_millis(20));
/// Room for every statement that is in regular use, so that none is compiled twice.
const CACHED_STATEMENTS: usize = 64;

/// Opens the database at `path`, after creating or migrating it if that is needed.
pub(super) fn open(path: &Path) -> Result<Connection, Error> {
    if let Err(error) = create_private_file(path) {
        let message = format!("the store {} cannot be made: {error}", path.display());
        let hint = "choose a path that you may write to";
        return Err(Error::new(Code::Store, message, hint).with_source(error));
    }
    let mut db = connect(path).map_err(|error| describe(error, path))?;

    let deadline = Instant::now() + BUSY_TIMEOUT;
    let mut failures = 0;
    loop {
        match set_up(&mut db, path) {
            Ok(()) => return Ok(db),
            // Changing the journal mode does not wait for other processes by itself.
            Err(Failure::Sqlite(error)) if is_busy(&error) && Instant::now() < deadline => {
                failures += 1;
                std::thread::sleep(BUSY_BACKOFF.pause_after(failures));
            }
            Err(Failure::Sqlite(error)) => return Err(describe(error, path)),
            Err(Failure::Refused(error)) => return Err(error),
        }
    }
}

/// Creates the file and its folder if they are missing, readable by their owner only.
///
/// SQLite gives its journal and its shared memory the permissions of this file.
fn create_private_file(path: &Path) -> io::Result<()> {
    let mut folder = DirBuilder::new();
    folder.recursive(true);
    #[cfg(unix)]
    folder.mode(0o700);
    folder.create(path.parent().unwrap_or(path))?;

    // Closing a file drops all of this process's locks on it, so an existing one is not opened.
    let mut file = OpenOptions::new();
    file.write(true).create_new(true);
    #[cfg(unix)]
    file.mode(0o600);
    match file.open(path) {
        Err(error) if error.kind() != io::ErrorKind::AlreadyExists => Err(error),
        _ => Ok(()),
    }
}

fn connect(path: &Path) -> rusqlite::Result<Connection> {
    // With an absolute path and no URI flag, names such as `:memory:` are ordinary files.
    let absolute = std::path::absolute(path).unwrap_or_else(|_| path.into());
    let flags = OpenFlags::SQLITE_OPEN_READ_WRITE | OpenFlags::SQLITE_OPEN_NO_MUTEX;
    Connection::open_with_flags(absolute, flags)
}

/// Configures the connection, and brings the schema up to date.
fn set_up(db: &mut Connection, path: &Path) -> Result<(), Failure> {
    db.busy_timeout(BUSY_TIMEOUT)?;
    db.set_prepared_statement_cache_capacity(CACHED_STATEMENTS);

    // This comes first, so that a foreign or newer database is refused before anything changes.
    let must_migrate = is_outdated(db, path)?;

    db.execute_batch(
        "PRAGMA journal_mode = WAL; PRAGMA fullfsync = ON; PRAGMA secure_delete = ON;",
    )?;
    if must_migrate {
        migrate(db, path)?;
    }
    Ok(())
}
