//! The checks of cancelling, heads, deleting, the queue and notices.

use std::time::Duration;

use futures_util::future::join_all;
use handover_core::Name;

use super::support::{
    acquire, append, assert_append_refused, batch, last_batch, read, wait_for_detached_work,
    wait_for_expiry,
};
use crate::store::backend::{Backend, Batch, Head, Notice};
use crate::store::lease::{LEASE_TIME, Signal};

pub(super) async fn a_request_to_cancel_reaches_only_the_holder(backend: &dyn Backend) {
    let lease = acquire(backend, "t").await;

    backend.request_cancel("t").await.expect("asking works");

    assert_eq!(backend.renew(&lease).await, Ok(Signal::Cancel));
    let appended = backend.append(&lease, last_batch(0, &["1"])).await;
    assert_eq!(appended, Ok(Signal::Cancel));

    let next = acquire(backend, "t").await;
    assert_eq!(backend.renew(&next).await, Ok(Signal::Continue));
}

pub(super) async fn only_threads_with_records_have_a_head(backend: &dyn Backend) {
    let lease = acquire(backend, "t").await;
    append(backend, &lease, batch(0, &["1"])).await;
    acquire(backend, "empty").await;

    let threads = ["unknown".into(), "t".into(), "empty".into()];
    let heads = backend.heads(&threads).await;

    let head = Head {
        incarnation: lease.incarnation,
        len: 1,
    };
    assert_eq!(heads, Ok(vec![None, Some(head), None]));
}

pub(super) async fn a_deleted_thread_starts_afresh(backend: &dyn Backend) {
    let old = acquire(backend, "t").await;
    append(backend, &old, batch(0, &["1"])).await;

    backend.delete(&old).await.expect("deleting works");
    assert!(read(backend, "t", 0).await.is_empty());

    let new = acquire(backend, "t").await;
    assert_eq!(new.len, 0);
    assert_ne!(new.incarnation, old.incarnation);
    assert_append_refused(backend, &old, batch(0, &["1"])).await;
    assert!(backend.delete(&old).await.is_err());
}

pub(super) async fn a_deleted_thread_has_no_head(backend: &dyn Backend) {
    let lease = acquire(backend, "t").await;
    append(backend, &lease, batch(0, &["1"])).await;

    backend.delete(&lease).await.expect("deleting works");
    acquire(backend, "t").await;

    assert_eq!(backend.heads(&["t".into()]).await, Ok(vec![None]));
}

pub(super) async fn a_queue_keeps_its_order(backend: &dyn Backend) {
    // Tickets are ordered by their arrival and not by their numbers, in one queue for each thread.
    assert_eq!(backend.queue("t", 9, false).await, Ok(0));
    assert_eq!(backend.queue("t", -3, false).await, Ok(1));
    assert_eq!(backend.queue("other", 4, false).await, Ok(0));
    assert_eq!(backend.queue("t", 5, false).await, Ok(2));

    // A ticket that is renewed keeps its place.
    assert_eq!(backend.queue("t", 9, false).await, Ok(0));
    assert_eq!(backend.queue("t", -3, false).await, Ok(1));

    // Leaving takes effect even if no one waits for it.
    backend.leave_queue(9).await;
    drop(backend.leave_queue(-3));
    wait_for_detached_work().await;
    assert_eq!(backend.queue("t", 5, false).await, Ok(0));

    // An urgent ticket goes to the front.
    assert_eq!(backend.queue("t", 6, true).await, Ok(0));
    assert_eq!(backend.queue("t", 5, false).await, Ok(1));
}

pub(super) async fn a_ticket_that_is_not_renewed_loses_its_place(backend: &dyn Backend) {
    assert_eq!(backend.queue("t", 1, false).await, Ok(0));

    wait_for_expiry().await;

    assert_eq!(backend.queue("t", 2, false).await, Ok(0));
}

pub(super) async fn a_notice_is_kept_until_it_is_settled(backend: &dyn Backend) {
    let lease = acquire(backend, "t").await;
    assert_append_refused(backend, &lease, batch_with_notice(7, "refused")).await;
    append(backend, &lease, batch_with_notice(0, "kept")).await;

    // Only one of many racers gets the notice.
    let racers = (0..8).map(|_| claim(backend, LEASE_TIME));
    let claimed = join_all(racers).await.concat();
    let [notice] = claimed.as_slice() else {
        panic!("one notice should be claimed once, but these were: {claimed:?}");
    };
    assert_eq!(notice.body, "kept");
    assert_eq!(notice.tries, 1);

    settle(backend, notice, Some(Duration::ZERO)).await;
    let claimed_again = claim(backend, Duration::ZERO).await;
    assert_eq!(claimed_again[0].tries, 2);

    settle(backend, notice, None).await;
    assert_eq!(claim(backend, Duration::ZERO).await, []);
}

pub(super) async fn a_team_claims_only_its_own_notices(backend: &dyn Backend) {
    let lease = acquire(backend, "t").await;
    append(backend, &lease, batch(0, &["1"])).await;
    // A notice needs no records, and stays its team's when another team takes the thread over.
    for (team, body) in [
        (Some("shop"), "ours"),
        (None, "anyone's"),
        (Some("bank"), "theirs"),
    ] {
        let mut only_notice = batch(1, &[]);
        only_notice.summary.team = team.map(Name::from);
        only_notice.notice = Some(body.into());
        append(backend, &lease, only_notice).await;
    }

    let claimed = claim(backend, LEASE_TIME).await;

    let mut bodies: Vec<_> = claimed.iter().map(|notice| notice.body.as_str()).collect();
    bodies.sort_unstable();
    assert_eq!(bodies, ["anyone's", "ours"]);
}

pub(super) async fn a_deleted_thread_has_no_notices(backend: &dyn Backend) {
    let kept = acquire(backend, "kept").await;
    append(backend, &kept, batch_with_notice(0, "kept")).await;
    let deleted = acquire(backend, "deleted").await;
    append(backend, &deleted, batch_with_notice(0, "deleted")).await;

    backend.delete(&deleted).await.expect("deleting works");

    let claimed = claim(backend, LEASE_TIME).await;
    let bodies: Vec<_> = claimed.iter().map(|notice| notice.body.as_str()).collect();
    assert_eq!(bodies, ["kept"]);
}

fn batch_with_notice(at: usize, body: &str) -> Batch {
    Batch {
        notice: Some(body.into()),
        ..batch(at, &["1"])
    }
}

async fn claim(backend: &dyn Backend, claim_time: Duration) -> Vec<Notice> {
    let claimed = backend.claim_notices("shop", 8, claim_time).await;
    claimed.expect("claiming works")
}

async fn settle(backend: &dyn Backend, notice: &Notice, retry_in: Option<Duration>) {
    let settled = backend.settle_notice(notice.id, retry_in).await;
    settled.expect("settling works");
}
