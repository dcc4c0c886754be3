//! The checks of leases and the log.

use std::time::Duration;

use futures_util::future::join_all;
use handover_core::Code;

use super::support::{
    acquire, append, assert_append_refused, assert_held, batch, last_batch, read,
    wait_for_detached_work, wait_for_expiry,
};
use crate::store::backend::{Backend, Batch};
use crate::store::lease::{Acquired, Signal};

pub(super) async fn records_come_back_exactly_and_in_order(backend: &dyn Backend) {
    // The ids differ only in case, and are full of what SQL gives a meaning to.
    let thread = "'; -- ü%_";
    let lease = acquire(backend, thread).await;
    let other_lease = acquire(backend, "'; -- Ü%_").await;

    // A database that parses JSON would change the first record.
    let large = format!("\"{}\"", "x".repeat(1024 * 1024));
    let records = [r#"{"b": 1.10,  "a": "\u0000 😀"}"#, &large, "{}"];
    let unsynced = Batch {
        sync: false,
        ..batch(0, &records[..2])
    };
    append(backend, &lease, unsynced).await;
    append(backend, &other_lease, batch(0, &["[]"])).await;
    append(backend, &lease, batch(2, &records[2..])).await;

    // `assert_eq` would print the large record.
    let stored = read(backend, thread, 0).await;
    assert!(stored == records, "the records changed");
    assert_eq!(read(backend, thread, 2).await, ["{}"]);
    assert!(read(backend, thread, 3).await.is_empty());
    assert!(read(backend, thread, 9).await.is_empty());
    assert!(read(backend, "unknown", 0).await.is_empty());
}

pub(super) async fn one_of_many_racers_gets_the_lease(backend: &dyn Backend) {
    let racers = (0..16).map(|_| backend.acquire("t"));

    let mut granted = 0;
    for answer in join_all(racers).await {
        if let Acquired::Granted(_) = answer.expect("acquiring works") {
            granted += 1;
        }
    }

    assert_eq!(granted, 1);
}

pub(super) async fn an_append_at_the_wrong_place_adds_nothing(backend: &dyn Backend) {
    let lease = acquire(backend, "t").await;
    append(backend, &lease, batch(0, &["1"])).await;

    assert_append_refused(backend, &lease, batch(0, &["2", "3"])).await;
    assert_append_refused(backend, &lease, batch(2, &["2", "3"])).await;

    assert_eq!(read(backend, "t", 0).await, ["1"]);
}

pub(super) async fn a_released_lease_is_no_longer_valid(backend: &dyn Backend) {
    let first = acquire(backend, "t").await;
    append(backend, &first, last_batch(0, &["1"])).await;
    assert_append_refused(backend, &first, batch(1, &["2"])).await;
    assert!(backend.renew(&first).await.is_err());

    let second = acquire(backend, "t").await;
    assert_eq!(second.len, 1);
    assert_eq!(second.incarnation, first.incarnation);

    // Releasing the first lease again does not touch the second.
    backend.release(&first).await;
    assert_held(backend, "t").await;

    // A release takes effect even if no one waits for it.
    drop(backend.release(&second));
    wait_for_detached_work().await;
    acquire(backend, "t").await;
}

pub(super) async fn an_expired_lease_is_valid_until_another_is_granted(backend: &dyn Backend) {
    let stalled = acquire(backend, "t").await;
    wait_for_expiry().await;
    append(backend, &stalled, batch(0, &["1"])).await;

    wait_for_expiry().await;
    let next = acquire(backend, "t").await;

    assert_append_refused(backend, &stalled, batch(1, &["stale"])).await;
    let renewed = backend.renew(&stalled).await;
    assert_eq!(renewed.map_err(|error| error.code()), Err(Code::LeaseLost));
    append(backend, &next, batch(1, &["2"])).await;
    assert_eq!(read(backend, "t", 0).await, ["1", "2"]);
}

pub(super) async fn renewing_moves_the_expiry(backend: &dyn Backend) {
    let lease = acquire(backend, "t").await;
    let before = assert_held(backend, "t").await;

    tokio::time::sleep(Duration::from_millis(20)).await;
    assert_eq!(backend.renew(&lease).await, Ok(Signal::Continue));

    let after = assert_held(backend, "t").await;
    assert!(after > before);
}
