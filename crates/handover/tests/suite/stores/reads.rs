//! Reads go through a cache, which saves work and never changes a result.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

use futures_util::future::try_join_all;
use handover::store::{Acquired, Backend, Batch, BoxFuture, Head, Lease, Signal, parse_import};
use handover::{Code, Error, Name, Record, Store, async_trait};
use parking_lot::Mutex;

use crate::support::{Disk, Scenario, say};

const RUNS: usize = 50;

/// A way to read a [`Disk`] that counts the records which it returns.
#[derive(Clone, Default)]
struct Reader {
    disk: Arc<Mutex<Disk>>,
    records_read: Arc<AtomicUsize>,
    /// The incarnation that every thread seems to have, as in copies of one database.
    incarnation: Option<i64>,
}

impl Reader {
    fn of(scenario: &Scenario) -> Self {
        let reader = Self::default();
        reader.switch_to(scenario);
        reader
    }

    fn switch_to(&self, scenario: &Scenario) {
        *self.disk.lock() = scenario.disk.clone();
    }

    fn disk(&self) -> Disk {
        self.disk.lock().clone()
    }

    /// Returns the number of records that were read since the last call.
    fn take_count(&self) -> usize {
        self.records_read.swap(0, Ordering::Relaxed)
    }
}

#[async_trait]
impl Backend for Reader {
    fn lease_time(&self) -> Duration {
        self.disk().lease_time()
    }

    async fn acquire(&self, thread: &str) -> Result<Acquired, Error> {
        self.disk().acquire(thread).await
    }

    async fn renew(&self, lease: &Lease) -> Result<Signal, Error> {
        self.disk().renew(lease).await
    }

    async fn append(&self, lease: &Lease, batch: Batch) -> Result<Signal, Error> {
        self.disk().append(lease, batch).await
    }

    fn release(&self, lease: &Lease) -> BoxFuture<'static, ()> {
        self.disk().release(lease)
    }

    async fn read(&self, thread: &str, from: usize) -> Result<Vec<String>, Error> {
        // This lets other readers in, as the wait for a database would.
        tokio::task::yield_now().await;
        let records = self.disk().read(thread, from).await?;
        self.records_read
            .fetch_add(records.len(), Ordering::Relaxed);
        Ok(records)
    }

    async fn heads(&self, threads: &[Name]) -> Result<Vec<Option<Head>>, Error> {
        let mut heads = self.disk().heads(threads).await?;
        for head in heads.iter_mut().flatten() {
            head.incarnation = self.incarnation.unwrap_or(head.incarnation);
        }
        Ok(heads)
    }
}

/// Returns a scenario whose thread has had many runs, and the length of its log.
async fn long_thread() -> (Scenario, usize) {
    let scenario = Scenario::new().replies("triage", vec![say("Yes."); RUNS + 1]);
    for _ in 0..RUNS {
        scenario.send("Hi.").await;
    }
    let len = scenario.store.log("t").await.unwrap().len();
    (scenario, len)
}

/// Returns a log of two records. Only the first one depends on the text.
pub fn log_that_begins_with(text: &str) -> Vec<Record> {
    let record = |text: &str| {
        let chat = format!(r#"[{{"role": "user", "content": "{text}"}}]"#);
        let entry = parse_import(&chat).unwrap().remove(0).entry;
        Record::new(0, entry)
    };
    vec![record(text), record("The end.")]
}

pub async fn first_text(store: &Store) -> String {
    let snapshot = store.snapshot("t").await.unwrap();
    snapshot.imported()[0].text().to_owned()
}

#[tokio::test]
async fn twenty_readers_at_once_read_the_log_once() {
    let (scenario, len) = long_thread().await;
    let reader = Reader::of(&scenario);
    let store = Store::new(reader.clone());

    let snapshots = try_join_all((0..20).map(|_| store.snapshot("t"))).await;

    // Each later reader checks the last record.
    assert_eq!(reader.take_count(), len + 19);
    let expected = scenario.store.snapshot("t").await.unwrap();
    for snapshot in snapshots.unwrap() {
        assert_eq!(snapshot.events(), expected.events());
    }
}

#[tokio::test]
async fn a_later_read_gets_only_the_new_records_and_leaves_an_earlier_snapshot_as_it_was() {
    let (scenario, len) = long_thread().await;
    let reader = Reader::of(&scenario);
    let store = Store::new(reader.clone());
    let earlier = store.snapshot("t").await.unwrap();
    reader.take_count();

    scenario.send("One more.").await;
    let later = store.snapshot("t").await.unwrap();

    assert_eq!(reader.take_count(), 1 + len / RUNS);
    assert_eq!(earlier.view("triage").len(), 2 * RUNS);
    assert_eq!(later.view("triage").len(), 2 * RUNS + 2);
}

#[tokio::test]
async fn a_follower_and_a_busy_answer_use_what_a_snapshot_has_read() {
    let (scenario, len) = long_thread().await;
    let reader = Reader::of(&scenario);
    let store = Store::new(reader.clone());
    store.snapshot("t").await.unwrap();
    reader.take_count();
    scenario.disk.acquire("t").await.unwrap();

    let mut follower = store.follow("t", len - 1).await.unwrap();
    let last_event = follower.next_stored().await.unwrap().unwrap();
    let refusal = scenario.team.thread(&store, "t").send("Hi.").await;

    assert_eq!(last_event.seq, Some(len));
    assert_eq!(refusal.unwrap_err().code(), Code::Busy);
    assert_eq!(reader.take_count(), 1);
}

#[tokio::test]
async fn a_thread_that_another_process_replaced_or_deleted_is_not_served_from_the_cache() {
    let disk = Disk::default();
    let here = Store::new(disk.clone());
    let elsewhere = Store::new(disk);
    elsewhere
        .import("t", &log_that_begins_with("Old."))
        .await
        .unwrap();
    assert_eq!(first_text(&here).await, "Old.");

    elsewhere.delete("t").await.unwrap();
    elsewhere
        .import("t", &log_that_begins_with("New."))
        .await
        .unwrap();
    assert_eq!(first_text(&here).await, "New.");

    elsewhere.delete("t").await.unwrap();
    let error = here.snapshot("t").await.unwrap_err();
    assert_eq!(error.code(), Code::UnknownThread);
}

#[tokio::test]
async fn a_database_that_lost_records_and_got_others_is_read_anew() {
    let (primary, _) = long_thread().await;
    let (standby, _) = long_thread().await;
    standby.send("Only here.").await;
    let reader = Reader {
        incarnation: Some(1),
        ..Reader::of(&primary)
    };
    let store = Store::new(reader.clone());

    for scenario in [&primary, &standby, &primary] {
        reader.switch_to(scenario);

        let snapshot = store.snapshot("t").await.unwrap();

        let expected = scenario.store.snapshot("t").await.unwrap();
        assert_eq!(snapshot.events(), expected.events());
    }
}
