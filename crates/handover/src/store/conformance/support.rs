//! The steps that the checks share. Each panics if the backend does not do as it should.

use std::time::Duration;

use handover_core::{Code, Status, Timestamp};

use crate::store::backend::{Backend, Batch};
use crate::store::lease::{Acquired, Lease, Signal};
use crate::store::summary::Summary;

/// The lease time for the checks in which a lease or a ticket expires.
pub(super) const SHORT_LEASE: Duration = Duration::from_millis(200);

/// Waits until a lease or a ticket that lasts for [`SHORT_LEASE`] has expired.
pub(super) async fn wait_for_expiry() {
    tokio::time::sleep(SHORT_LEASE * 3 / 2).await;
}

/// Waits until work whose future was dropped has had time to take effect.
pub(super) async fn wait_for_detached_work() {
    tokio::time::sleep(Duration::from_millis(200)).await;
}

/// Takes the lease of a thread that must be free.
pub(super) async fn acquire(backend: &dyn Backend, thread: &str) -> Lease {
    match backend.acquire(thread).await.expect("acquiring works") {
        Acquired::Granted(lease) => lease,
        held => panic!("`{thread}` should be free, but is {held:?}"),
    }
}

/// Asserts that a thread is held, and returns when its lease expires.
pub(super) async fn assert_held(backend: &dyn Backend, thread: &str) -> Timestamp {
    match backend.acquire(thread).await.expect("acquiring works") {
        Acquired::Held { expires, .. } => expires,
        granted => panic!("`{thread}` should be held, but is {granted:?}"),
    }
}

/// Returns a synced batch of a running thread, which keeps the lease.
pub(super) fn batch(at: usize, records: &[&str]) -> Batch {
    let summary = Summary {
        status: Some(Status::Running),
        agent: Some("triage".into()),
        ..Summary::default()
    };
    Batch {
        at,
        records: records.iter().map(ToString::to_string).collect(),
        summary,
        sync: true,
        ..Batch::default()
    }
}

/// Returns a batch that releases the lease.
pub(super) fn last_batch(at: usize, records: &[&str]) -> Batch {
    Batch {
        release: true,
        ..batch(at, records)
    }
}

/// Appends a batch that must be accepted, with no request to cancel.
pub(super) async fn append(backend: &dyn Backend, lease: &Lease, batch: Batch) {
    assert_eq!(backend.append(lease, batch).await, Ok(Signal::Continue));
}

/// Asserts that a batch is refused with [`Lease::lost`].
pub(super) async fn assert_append_refused(backend: &dyn Backend, lease: &Lease, batch: Batch) {
    let result = backend.append(lease, batch).await;
    assert_eq!(result.map_err(|error| error.code()), Err(Code::LeaseLost));
}

pub(super) async fn read(backend: &dyn Backend, thread: &str, from: usize) -> Vec<String> {
    backend.read(thread, from).await.expect("reading works")
}
