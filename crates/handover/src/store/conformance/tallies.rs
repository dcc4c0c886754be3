//! The checks of [`Backend::add_tallies`].

use handover_core::{
    Entry, Record, Report, ReportBuilder, RunStart, Status, Tally, ThreadState, Timestamp,
};

use super::support::{acquire, append, last_batch};
use crate::store::{Backend, Batch, Words};

pub(super) async fn a_tally_replaces_the_one_with_its_number(backend: &dyn Backend) {
    let running = tallies("t", &[start(10)]);
    store(backend, "t", None, running).await;
    store(backend, "other", None, tallies("other", &[start(10)])).await;
    let longer = tallies("t", &[start(10), finish(11), start(20)]);
    store(backend, "t", None, longer).await;

    let all = report(backend, None, None).await;
    assert_eq!(all.threads, 2);
    assert_eq!(all.runs[&Status::Running], 2);
    assert_eq!(all.runs[&Status::Completed], 1);
    assert_eq!(report(backend, None, Some(20)).await.totals.runs, 1);
}

pub(super) async fn tallies_are_narrowed_by_team(backend: &dyn Backend) {
    for (thread, team) in [("a", Some("shop")), ("b", Some("bank")), ("c", None)] {
        store(backend, thread, team, tallies(thread, &[start(10)])).await;
    }

    assert_eq!(report(backend, Some("shop"), None).await.threads, 2);
    assert_eq!(report(backend, None, None).await.threads, 3);
}

pub(super) async fn indexing_adds_the_tallies_that_are_missing(backend: &dyn Backend) {
    store(backend, "t", None, Vec::new()).await;
    let gap = backend.unindexed(9).await.expect("listing works").remove(0);

    let filling = backend.index(&gap, None, Words::default(), tallies("t", &[start(10)]));
    filling.await.expect("indexing works");
    let outdated = tallies("t", &[start(10), finish(11), start(20)]);
    let late = backend.index(&gap, None, Words::default(), outdated);
    late.await.expect("indexing works");

    assert_eq!(report(backend, None, None).await.totals.runs, 1);
}

pub(super) async fn a_deleted_thread_has_no_tallies(backend: &dyn Backend) {
    store(backend, "t", None, tallies("t", &[start(10)])).await;

    let lease = acquire(backend, "t").await;
    backend.delete(&lease).await.expect("deleting works");

    assert_eq!(report(backend, None, None).await, Report::default());
}

fn start(at: Timestamp) -> Record {
    Record::new(at, Entry::RunStarted(Box::<RunStart>::default()))
}

fn finish(at: Timestamp) -> Record {
    let entry = Entry::RunFinished {
        status: Status::Completed,
        error: None,
        output: None,
        phrase: None,
    };
    Record::new(at, entry)
}

fn tallies(thread: &str, log: &[Record]) -> Vec<Tally> {
    let state = ThreadState::fold(log).expect("the log is valid");
    state.tallies(thread, 0)
}

/// Appends one record with these tallies.
async fn store(backend: &dyn Backend, thread: &str, team: Option<&str>, tallies: Vec<Tally>) {
    let lease = acquire(backend, thread).await;
    let mut only = Batch {
        tallies,
        ..last_batch(lease.len, &["1"])
    };
    only.summary.team = team.map(Into::into);
    append(backend, &lease, only).await;
}

async fn report(backend: &dyn Backend, team: Option<&str>, since: Option<Timestamp>) -> Report {
    let mut builder = ReportBuilder::new(since, 0);
    let adding = backend.add_tallies(team, &mut builder);
    adding.await.expect("reading tallies works");
    builder.finish()
}
