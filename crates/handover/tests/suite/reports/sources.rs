//! A report is the same whether it comes from stored tallies or from the logs.

use std::sync::Arc;
use std::time::Duration;

use handover::store::{
    Acquired, Backend, Batch, BoxFuture, Lease, Memory, Report, ReportQuery, Signal, parse_import,
};
use handover::{Error, Record, Status, Store, async_trait};

use super::{report_of, short_log};
use crate::support::{Disk, QUESTION, Scenario, say};

/// A backend that has only a log and leases.
#[derive(Clone, Default)]
struct Minimal(Arc<Memory>);

#[async_trait]
impl Backend for Minimal {
    fn lease_time(&self) -> Duration {
        self.0.lease_time()
    }

    async fn acquire(&self, thread: &str) -> Result<Acquired, Error> {
        self.0.acquire(thread).await
    }

    async fn renew(&self, lease: &Lease) -> Result<Signal, Error> {
        self.0.renew(lease).await
    }

    async fn append(&self, lease: &Lease, batch: Batch) -> Result<Signal, Error> {
        self.0.append(lease, batch).await
    }

    fn release(&self, lease: &Lease) -> BoxFuture<'static, ()> {
        self.0.release(lease)
    }

    async fn read(&self, thread: &str, from: usize) -> Result<Vec<String>, Error> {
        self.0.read(thread, from).await
    }
}

#[tokio::test]
async fn a_store_that_cannot_list_reports_on_the_threads_that_it_wrote_or_is_told_of() {
    let backend = Minimal::default();
    let team = Scenario::new()
        .replies("triage", [say("Hello."), say("Hello.")])
        .team;
    let earlier_process = Store::new(backend.clone());
    let old = team.thread(&earlier_process, "old");
    old.send(QUESTION).await.unwrap();
    let store = Store::new(backend);
    team.thread(&store, "new").send(QUESTION).await.unwrap();

    let own = report_of(&store).await;
    assert_eq!((own.totals.runs, own.partial), (1, true));

    let query = ReportQuery {
        threads: Some(["old", "new", "old", "unknown"].map(Into::into).into()),
        ..ReportQuery::default()
    };
    let named = store.report(&query).await.unwrap();
    assert_eq!((named.totals.runs, named.partial), (2, false));
}

/// Appends lines to a thread, and nothing that a store derives from them.
async fn append_lines(backend: &impl Backend, thread: &str, records: Vec<String>) {
    let Acquired::Granted(lease) = backend.acquire(thread).await.unwrap() else {
        panic!("`{thread}` is held");
    };
    let batch = Batch {
        records,
        release: true,
        ..Batch::default()
    };
    backend.append(&lease, batch).await.unwrap();
}

/// Fills a backend with a whole log, two that cannot be read to their ends, and an imported chat.
async fn report_on_mixed_logs(backend: impl Backend, log: &[Record], chat: &[Record]) -> Report {
    let lines: Vec<String> = log.iter().map(Record::encode).collect();
    let later_format = r#"{"v":99,"at":0,"entry":{"later":{}}}"#.to_owned();
    let later_log = [lines.clone(), vec![later_format]].concat();
    append_lines(&backend, "whole", lines).await;
    append_lines(&backend, "later", later_log).await;
    append_lines(&backend, "damaged", vec!["{".into()]).await;

    let store = Store::new(backend);
    store.import("chat", chat).await.unwrap();
    report_of(&store).await
}

#[tokio::test]
async fn logs_count_as_far_as_they_can_be_read_with_tallies_or_without() {
    let log = short_log().await;
    let chat = parse_import(r#"[{"role": "user", "content": "Hi."}]"#).unwrap();

    let with_tallies = report_on_mixed_logs(Memory::default(), &log, &chat).await;
    let without = report_on_mixed_logs(Disk::default(), &log, &chat).await;

    assert_eq!(with_tallies, without);
    assert_eq!(without.runs[&Status::Completed], 2);
    assert_eq!((without.threads, without.unreadable), (3, 2));
    assert!(!without.partial);
}
