//! The checks of memos.

use std::time::Duration;

use futures_util::future::join_all;
use handover_core::Name;

use super::support::{SHORT_LEASE, acquire, append, batch, wait_for_expiry};
use crate::store::backend::Backend;
use crate::store::lease::LEASE_TIME;
use crate::store::memos::{Memo, MemoQuery, StoredMemo};

const KEY: &str = "waiting";
const NOT_HELD: Duration = Duration::ZERO;

pub(super) async fn memos_are_found_by_key_in_the_order_in_which_they_came(backend: &dyn Backend) {
    let under_another_key = Memo {
        key: "waiting too".into(),
        ..memo("d", "t")
    };
    put(backend, &memo("c", "t"), NOT_HELD).await;
    put(backend, &memo("a", "other"), NOT_HELD).await;
    put(backend, &memo("b", "t"), LEASE_TIME).await;
    put(backend, &under_another_key, NOT_HELD).await;

    assert_eq!(ids(backend, &all()).await, ["c", "a", "b"]);

    let of_thread = MemoQuery {
        thread: Some("t".into()),
        ..all()
    };
    assert_eq!(ids(backend, &of_thread).await, ["c", "b"]);

    let newest_unheld = MemoQuery {
        unheld: true,
        newest_first: true,
        limit: Some(1),
        ..all()
    };
    assert_eq!(ids(backend, &newest_unheld).await, ["a"]);
}

pub(super) async fn a_memo_that_is_replaced_keeps_its_place(backend: &dyn Backend) {
    put(backend, &memo("a", "t"), LEASE_TIME).await;
    put(backend, &memo("b", "t"), NOT_HELD).await;
    let created = find(backend, &all()).await[0].created;
    tokio::time::sleep(Duration::from_millis(5)).await;

    let changed = Memo {
        body: "ünïcode \"and\" \\ more".into(),
        ..memo("a", "other")
    };
    put(backend, &changed, NOT_HELD).await;

    let expected = StoredMemo {
        memo: changed,
        created,
        held: false,
    };
    let found = find(backend, &all()).await;
    assert_eq!(found.len(), 2);
    assert_eq!(found[0], expected);

    let moved = Memo {
        key: "done".into(),
        ..memo("a", "t")
    };
    put(backend, &moved, NOT_HELD).await;
    assert_eq!(ids(backend, &all()).await, ["b"]);
}

pub(super) async fn one_of_many_racers_claims_a_memo(backend: &dyn Backend) {
    put(backend, &memo("a", "t"), NOT_HELD).await;

    let racers = (0..8).map(|_| backend.claim_memo("a", LEASE_TIME));
    let mut claims = join_all(racers).await;
    claims.retain(|claim| *claim != Ok(false));
    assert_eq!(claims, [Ok(true)]);
    assert!(find(backend, &all()).await[0].held);

    assert_eq!(backend.remove_memo("a").await, Ok(true));
    assert_eq!(backend.remove_memo("a").await, Ok(false));
    assert_eq!(backend.hold_memo("a", NOT_HELD).await, Ok(()));
    assert_eq!(backend.claim_memo("a", LEASE_TIME).await, Ok(false));
    assert_eq!(find(backend, &all()).await, []);
}

pub(super) async fn a_hold_runs_out_unless_it_is_renewed(backend: &dyn Backend) {
    put(backend, &memo("dropped", "t"), SHORT_LEASE).await;
    put(backend, &memo("renewed", "t"), SHORT_LEASE).await;
    assert_eq!(backend.hold_memo("renewed", LEASE_TIME).await, Ok(()));

    wait_for_expiry().await;

    assert_eq!(backend.claim_memo("dropped", LEASE_TIME).await, Ok(true));
    assert_eq!(backend.claim_memo("renewed", LEASE_TIME).await, Ok(false));

    assert_eq!(backend.hold_memo("renewed", NOT_HELD).await, Ok(()));
    assert_eq!(backend.claim_memo("renewed", LEASE_TIME).await, Ok(true));
}

pub(super) async fn a_memo_outlives_a_lease_that_appended_nothing(backend: &dyn Backend) {
    put(backend, &memo("a", "t"), NOT_HELD).await;

    let lease = acquire(backend, "t").await;
    backend.release(&lease).await;

    assert_eq!(ids(backend, &all()).await, ["a"]);
}

pub(super) async fn a_deleted_thread_has_no_memos(backend: &dyn Backend) {
    put(backend, &memo("a", "kept"), NOT_HELD).await;
    put(backend, &memo("b", "deleted"), LEASE_TIME).await;
    put(backend, &memo("c", "empty"), NOT_HELD).await;
    let deleted = acquire(backend, "deleted").await;
    append(backend, &deleted, batch(0, &["1"])).await;
    let empty = acquire(backend, "empty").await;

    backend.delete(&deleted).await.expect("deleting works");
    backend.delete(&empty).await.expect("deleting works");

    assert_eq!(ids(backend, &all()).await, ["a"]);
}

fn memo(id: &str, thread: &str) -> Memo {
    Memo {
        id: id.into(),
        key: KEY.into(),
        thread: thread.into(),
        body: "{}".into(),
    }
}

fn all() -> MemoQuery {
    MemoQuery {
        key: KEY.into(),
        ..MemoQuery::default()
    }
}

async fn put(backend: &dyn Backend, memo: &Memo, hold: Duration) {
    backend.put_memo(memo, hold).await.expect("putting works");
}

async fn find(backend: &dyn Backend, query: &MemoQuery) -> Vec<StoredMemo> {
    backend.memos(query).await.expect("finding memos works")
}

async fn ids(backend: &dyn Backend, query: &MemoQuery) -> Vec<Name> {
    let memos = find(backend, query).await;
    memos.into_iter().map(|stored| stored.memo.id).collect()
}
