//! The SQLite store: its files, and databases that it cannot use.

use std::error::Error as _;
use std::fs;
use std::path::PathBuf;

use handover::store::{Sqlite, conformance};
use handover::{Code, Error, Outcome, Status, Store};
use rusqlite::Connection;
use tempfile::TempDir;

use super::attachments::{base64_of, photo};
use crate::support::{QUESTION, Scenario, assert_contains, say};

/// A closed store that holds the thread `t`, and a connection of the test's own to its file.
struct StoredThread {
    scenario: Scenario,
    path: PathBuf,
    db: Connection,
    _folder: TempDir,
}

impl StoredThread {
    async fn new() -> Self {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("threads.db");
        let scenario = Scenario::new().billing([say("Hi.")]);

        let store = Store::sqlite(&path).unwrap();
        let run = scenario.team.thread(&store, "t").send(QUESTION);
        run.await.unwrap();
        drop(store);

        Self {
            scenario,
            db: Connection::open(&path).unwrap(),
            path,
            _folder: folder,
        }
    }

    /// Opens the store anew, and sends a message to the thread.
    async fn send(&self, text: &str) -> Result<Outcome, Error> {
        let store = Store::sqlite(&self.path)?;
        self.scenario.team.thread(&store, "t").send(text).await
    }

    fn all_records(&self) -> String {
        let sql = "SELECT group_concat(body) FROM records";
        self.db.query_row(sql, [], |row| row.get(0)).unwrap()
    }
}

#[tokio::test]
async fn sqlite_conforms() {
    let folder = tempfile::tempdir().unwrap();

    conformance::check(async |lease_time| {
        let path = folder.path().join(handover::new_id().as_str());
        Sqlite::open(path).unwrap().with_lease_time(lease_time)
    })
    .await;
}

#[cfg(unix)]
#[tokio::test]
async fn only_the_owner_can_read_the_files_and_a_deleted_thread_leaves_no_trace() {
    use std::os::unix::fs::PermissionsExt;

    const GROUP_AND_OTHERS: u32 = 0o077;

    let parent = tempfile::tempdir().unwrap();
    let folder = parent.path().join("new");
    let mut scenario = Scenario::new().billing([say("Hi.")]);
    scenario.store = Store::sqlite(folder.join("threads.db")).unwrap();
    let run = scenario.thread().send(QUESTION).attach(photo(1));
    run.await.unwrap();

    scenario.store.delete("t").await.unwrap();

    // These are the database, its journal and its shared memory.
    let entries = fs::read_dir(folder).unwrap();
    let files: Vec<_> = entries.map(|entry| entry.unwrap().path()).collect();
    assert_eq!(files.len(), 3);
    for file in files {
        let mode = file.metadata().unwrap().permissions().mode();
        assert_eq!(mode & GROUP_AND_OTHERS, 0);

        let bytes = fs::read(file).unwrap();
        let text = String::from_utf8_lossy(&bytes);
        assert!(!text.contains(QUESTION));
        assert!(!text.contains(&base64_of(&photo(1))[..100]));
    }
}

#[tokio::test]
async fn a_newer_foreign_or_damaged_database_is_refused_untouched() {
    let lose_a_record = "DELETE FROM records WHERE position = (SELECT max(position) FROM records)";
    let cases = [
        ("PRAGMA user_version = 99", Code::NewerFormat),
        ("PRAGMA application_id = 7", Code::Store),
        (lose_a_record, Code::Damaged),
        ("UPDATE records SET body = '{'", Code::Damaged),
    ];

    for (change, code) in cases {
        let stored = StoredThread::new().await;
        stored.db.execute_batch(change).unwrap();
        let records_before = stored.all_records();

        let error = stored.send("More.").await.unwrap_err();

        assert_eq!(error.code(), code, "{change}");
        assert_eq!(stored.all_records(), records_before);
    }
}

#[test]
fn a_file_that_is_no_database_is_refused_with_sqlites_error_as_the_source() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("text");
    fs::write(&path, "This is no database. ".repeat(100)).unwrap();

    let error = Store::sqlite(path).err().unwrap();

    assert_eq!(error.code(), Code::Damaged);
    assert!(!error.is_retryable());
    assert!(error.source().unwrap().is::<rusqlite::Error>());
}

#[tokio::test]
async fn a_database_that_another_program_has_locked_gives_a_retryable_error() {
    let stored = StoredThread::new().await;
    stored.db.execute_batch("BEGIN IMMEDIATE").unwrap();

    let error = stored.send("More.").await.unwrap_err();

    assert_eq!(error.code(), Code::Store);
    assert!(error.is_retryable());
}

#[tokio::test]
async fn a_status_of_a_later_version_fails_only_the_lists_that_would_show_it() {
    let stored = StoredThread::new().await;
    let change = "UPDATE threads SET status = 'teleported'";
    stored.db.execute_batch(change).unwrap();
    let store = Store::sqlite(&stored.path).unwrap();

    let error = store.list(None).await.unwrap_err();

    assert_eq!(error.code(), Code::NewerFormat);
    assert_contains(error.message(), "`t`");
    assert_eq!(store.list(Some(Status::Running)).await.unwrap(), []);
}
