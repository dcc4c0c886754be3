//! The SQLite store after the machine's clock was set back.
//!
//! A test must leave the clock alone, so each moves the stored times an hour ahead instead.

use std::time::Duration;

use handover::store::{Acquired, Backend, Batch, Lease, Listing, Memo, MemoQuery, Sqlite};
use rusqlite::Connection;
use tempfile::TempDir;

const TERM: Duration = Duration::from_secs(1);

struct Machine {
    backend: Sqlite,
    db: Connection,
    _folder: TempDir,
}

impl Machine {
    fn new() -> Self {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("threads.db");
        Self {
            backend: Sqlite::open(&path).unwrap().with_lease_time(TERM),
            db: Connection::open(&path).unwrap(),
            _folder: folder,
        }
    }

    fn set_clock_back(&self) {
        let sql = "UPDATE threads SET expires = expires + 3600000, updated = updated + 3600000;
                   UPDATE queue SET expires = expires + 3600000;
                   UPDATE notices SET due = due + 3600000, since = since + 3600000;
                   UPDATE memos SET expires = expires + 3600000, created = created + 3600000;";
        self.db.execute_batch(sql).unwrap();
    }

    async fn try_acquire(&self) -> Option<Lease> {
        match self.backend.acquire("t").await.unwrap() {
            Acquired::Granted(lease) => Some(lease),
            Acquired::Held { .. } => None,
        }
    }

    /// Appends a record and a notice to the thread `t`, and keeps its lease.
    async fn start_run(&self) -> Lease {
        let lease = self.try_acquire().await.unwrap();
        let batch = Batch {
            records: vec!["1".into()],
            notice: Some("Help.".into()),
            ..Batch::default()
        };
        self.backend.append(&lease, batch).await.unwrap();
        lease
    }

    async fn count_due_notices(&self) -> usize {
        let notices = self.backend.claim_notices("shop", 8, TERM).await;
        notices.unwrap().len()
    }
}

async fn wait_out_term() {
    tokio::time::sleep(TERM + TERM / 10).await;
}

#[tokio::test]
async fn the_lease_of_a_dead_process_runs_out_and_recovery_finds_its_thread() {
    let machine = Machine::new();
    machine.start_run().await;

    machine.set_clock_back();

    let unheld = Listing {
        unheld: true,
        ..Listing::default()
    };
    assert_eq!(machine.backend.list(&unheld).await.unwrap().len(), 1);
    assert_eq!(machine.try_acquire().await, None);
    wait_out_term().await;
    assert!(machine.try_acquire().await.is_some());
}

#[tokio::test]
async fn a_live_process_keeps_its_lease() {
    let machine = Machine::new();
    let lease = machine.start_run().await;

    machine.set_clock_back();

    assert_eq!(machine.try_acquire().await, None);
    machine.backend.renew(&lease).await.unwrap();
}

#[tokio::test]
async fn the_ticket_of_a_dead_process_loses_its_place() {
    let machine = Machine::new();
    machine.backend.queue("t", 1, false).await.unwrap();

    machine.set_clock_back();

    assert_eq!(machine.backend.queue("t", 2, false).await, Ok(1));
    wait_out_term().await;
    assert_eq!(machine.backend.queue("t", 2, false).await, Ok(0));
}

#[tokio::test]
async fn a_notice_waits_no_longer_than_it_was_meant_to() {
    let machine = Machine::new();
    machine.start_run().await;

    machine.set_clock_back();
    assert_eq!(machine.count_due_notices().await, 1);

    machine.set_clock_back();
    assert_eq!(machine.count_due_notices().await, 0);
    wait_out_term().await;
    assert_eq!(machine.count_due_notices().await, 1);
}

#[tokio::test]
async fn a_notice_that_does_not_say_when_its_wait_began_is_due_too() {
    let machine = Machine::new();
    machine.start_run().await;
    machine
        .db
        .execute_batch("UPDATE notices SET since = NULL")
        .unwrap();

    machine.set_clock_back();

    assert_eq!(machine.count_due_notices().await, 1);
}

#[tokio::test]
async fn the_hold_of_a_dead_process_runs_out() {
    let machine = Machine::new();
    let memo = Memo {
        id: "m".into(),
        key: "waiting".into(),
        thread: "t".into(),
        body: String::new(),
    };
    machine.backend.put_memo(&memo, TERM).await.unwrap();

    machine.set_clock_back();

    let unheld = MemoQuery {
        key: memo.key,
        unheld: true,
        ..MemoQuery::default()
    };
    assert_eq!(machine.backend.memos(&unheld).await.unwrap().len(), 1);
    assert_eq!(machine.backend.claim_memo("m", TERM).await, Ok(false));
    wait_out_term().await;
    assert_eq!(machine.backend.claim_memo("m", TERM).await, Ok(true));
}
