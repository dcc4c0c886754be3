//! The tests that every [`Backend`] must pass.
//!
//! ```
//! use handover::store::{Memory, conformance};
//!
//! # #[tokio::main(flavor = "current_thread")]
//! # async fn main() {
//! conformance::check(async |lease_time| Memory::default().with_lease_time(lease_time)).await;
//! # }
//! ```

use std::time::Duration;

use futures_util::future::join_all;
use handover_core::{Code, Status};

use super::{Acquired, Backend, Batch, Head, LEASE_TIME, Lease, Listing, Signal, Summary};

const SHORT_LEASE: Duration = Duration::from_millis(200);

/// Runs all checks, each on a new, empty backend that `make` returns with the given lease time.
///
/// # Panics
///
/// At the first check that fails.
pub async fn check<B: Backend>(make: impl AsyncFn(Duration) -> B) {
    records_come_back_exactly_and_in_order(&make(LEASE_TIME).await).await;
    one_of_many_racers_gets_the_lease(&make(LEASE_TIME).await).await;
    an_append_at_the_wrong_place_adds_nothing(&make(LEASE_TIME).await).await;
    a_released_lease_is_no_longer_good(&make(LEASE_TIME).await).await;
    a_request_to_cancel_reaches_only_the_holder(&make(LEASE_TIME).await).await;
    threads_are_listed_by_status(&make(LEASE_TIME).await).await;
    a_list_is_narrowed_and_paged(&make(LEASE_TIME).await).await;
    a_deleted_thread_starts_afresh(&make(LEASE_TIME).await).await;
    a_queue_keeps_its_order(&make(LEASE_TIME).await).await;
    a_ticket_that_is_not_renewed_loses_its_place(&make(SHORT_LEASE).await).await;
    a_notice_is_kept_until_it_is_settled(&make(LEASE_TIME).await).await;
    an_expired_lease_is_fenced_once_another_is_granted(&make(SHORT_LEASE).await).await;
    renewing_moves_the_expiry(&make(LEASE_TIME).await).await;
}

async fn lease(backend: &impl Backend, thread: &str) -> Lease {
    match backend.acquire(thread).await.expect("acquiring works") {
        Acquired::Granted(lease) => lease,
        held => panic!("`{thread}` should be free, but is {held:?}"),
    }
}

async fn expiry(backend: &impl Backend, thread: &str) -> u64 {
    match backend.acquire(thread).await.expect("acquiring works") {
        Acquired::Held { expires, .. } => expires,
        granted => panic!("`{thread}` should be held, but is {granted:?}"),
    }
}

fn batch(at: usize, records: &[&str]) -> Batch {
    let summary = Summary {
        status: Some(Status::Running),
        agent: Some("triage".into()),
    };
    Batch {
        at,
        records: records.iter().map(ToString::to_string).collect(),
        summary,
        sync: true,
        ..Batch::default()
    }
}

async fn append(backend: &impl Backend, lease: &Lease, batch: Batch) -> Result<Signal, Code> {
    backend
        .append(lease, batch)
        .await
        .map_err(|error| error.code())
}

async fn read(backend: &impl Backend, thread: &str, from: usize) -> Vec<String> {
    backend.read(thread, from).await.expect("reading works")
}

async fn records_come_back_exactly_and_in_order(backend: &impl Backend) {
    let (id, large) = ("'; -- ü%_", format!("\"{}\"", "x".repeat(1 << 20)));
    let records = [r#"{"b": 1.10,  "a": "\u0000 😀"}"#, &large, "{}"];
    let (held, other) = (lease(backend, id).await, lease(backend, "'; -- Ü%_").await);
    assert_eq!(
        append(
            backend,
            &held,
            Batch {
                sync: false,
                ..batch(0, &records[..2])
            }
        )
        .await,
        Ok(Signal::Continue)
    );
    assert_eq!(
        append(backend, &other, batch(0, &["[]"])).await,
        Ok(Signal::Continue)
    );
    assert_eq!(
        append(backend, &held, batch(2, &records[2..])).await,
        Ok(Signal::Continue)
    );
    assert!(read(backend, id, 0).await == records, "the records changed");
    assert_eq!(read(backend, id, 2).await, ["{}"]);
    assert!(read(backend, id, 3).await.is_empty() && read(backend, id, 9).await.is_empty());
    assert!(read(backend, "unknown", 0).await.is_empty());
}

async fn one_of_many_racers_gets_the_lease(backend: &impl Backend) {
    let answers = join_all((0..16).map(|_| backend.acquire("t"))).await;
    assert!(answers.iter().all(Result::is_ok));
    assert_eq!(
        answers
            .iter()
            .filter(|answer| matches!(answer, Ok(Acquired::Granted(_))))
            .count(),
        1
    );
}

async fn an_append_at_the_wrong_place_adds_nothing(backend: &impl Backend) {
    let held = lease(backend, "t").await;
    assert_eq!(
        append(backend, &held, batch(0, &["1"])).await,
        Ok(Signal::Continue)
    );
    for at in [0, 2] {
        assert_eq!(
            append(backend, &held, batch(at, &["2", "3"])).await,
            Err(Code::LeaseLost)
        );
    }
    assert_eq!(read(backend, "t", 0).await, ["1"]);
}

async fn a_released_lease_is_no_longer_good(backend: &impl Backend) {
    let first = lease(backend, "t").await;
    assert_eq!(
        append(
            backend,
            &first,
            Batch {
                release: true,
                ..batch(0, &["1"])
            }
        )
        .await,
        Ok(Signal::Continue)
    );
    assert_eq!(
        append(backend, &first, batch(1, &["2"])).await,
        Err(Code::LeaseLost)
    );
    assert!(backend.renew(&first).await.is_err());

    let second = lease(backend, "t").await;
    assert_eq!((second.len, second.incarnation), (1, first.incarnation));
    backend.release(&first).await;
    expiry(backend, "t").await;
    drop(backend.release(&second));
    tokio::time::sleep(SHORT_LEASE).await;
    lease(backend, "t").await;
}

async fn a_request_to_cancel_reaches_only_the_holder(backend: &impl Backend) {
    let held = lease(backend, "t").await;
    backend.request_cancel("t").await.expect("asking works");
    assert_eq!(backend.renew(&held).await, Ok(Signal::Cancel));
    assert_eq!(
        append(
            backend,
            &held,
            Batch {
                release: true,
                ..batch(0, &["1"])
            }
        )
        .await,
        Ok(Signal::Cancel)
    );
    assert_eq!(
        backend.renew(&lease(backend, "t").await).await,
        Ok(Signal::Continue)
    );
}

async fn threads_are_listed_by_status(backend: &impl Backend) {
    let waiting = Summary {
        status: Some(Status::Suspended),
        agent: Some("billing".into()),
    };
    let (old, new, _empty) = (
        lease(backend, "old").await,
        lease(backend, "new").await,
        lease(backend, "empty").await,
    );
    assert!(
        append(
            backend,
            &old,
            Batch {
                summary: waiting.clone(),
                release: true,
                ..batch(0, &["1", "2"])
            }
        )
        .await
        .is_ok()
    );
    tokio::time::sleep(Duration::from_millis(5)).await;
    assert!(append(backend, &new, batch(0, &["1"])).await.is_ok());

    let all = backend
        .list(&Listing::default())
        .await
        .expect("listing works");
    let lines: Vec<_> = all
        .iter()
        .map(|info| (info.id.as_str(), info.records, info.held))
        .collect();
    assert_eq!(lines, [("new", 1, true), ("old", 2, false)]);
    assert_eq!(all[1].summary, waiting);
    assert_eq!(
        backend
            .list(&Listing {
                status: Some(Status::Suspended),
                ..Listing::default()
            })
            .await
            .as_deref(),
        Ok(&all[1..])
    );
}

async fn a_list_is_narrowed_and_paged(backend: &impl Backend) {
    for (id, release) in [("B", true), ("a%", true), ("aü", false), ("b", true)] {
        assert!(
            append(
                backend,
                &lease(backend, id).await,
                Batch {
                    release,
                    ..batch(0, &["1"])
                }
            )
            .await
            .is_ok()
        );
    }
    let list = async |listing| backend.list(&listing).await.expect("listing works");
    let ids = async |listing| Vec::from_iter(list(listing).await.into_iter().map(|info| info.id));
    assert_eq!(
        ids(Listing {
            unheld: true,
            ..Listing::default()
        })
        .await,
        ["b", "a%", "B"]
    );
    assert_eq!(
        ids(Listing {
            prefix: "a".into(),
            ..Listing::default()
        })
        .await,
        ["aü", "a%"]
    );
    assert_eq!(
        ids(Listing {
            prefix: "a%".into(),
            ..Listing::default()
        })
        .await,
        ["a%"]
    );
    let first = list(Listing {
        limit: Some(3),
        ..Listing::default()
    })
    .await;
    assert_eq!(
        ids(Listing {
            after: Some(first[2].cursor()),
            ..Listing::default()
        })
        .await,
        ["B"]
    );
}

async fn a_queue_keeps_its_order(backend: &impl Backend) {
    for (thread, ticket, ahead) in [
        ("t", 9, 0),
        ("t", -3, 1),
        ("other", 4, 0),
        ("t", 5, 2),
        ("t", 9, 0),
        ("t", -3, 1),
    ] {
        assert_eq!(backend.queue(thread, ticket, false).await, Ok(ahead));
    }
    backend.leave_queue(9).await;
    drop(backend.leave_queue(-3));
    tokio::time::sleep(SHORT_LEASE).await;
    assert_eq!(backend.queue("t", 5, false).await, Ok(0));
    assert_eq!(backend.queue("t", 6, true).await, Ok(0));
    assert_eq!(backend.queue("t", 5, false).await, Ok(1));
}

async fn a_ticket_that_is_not_renewed_loses_its_place(backend: &impl Backend) {
    assert_eq!(backend.queue("t", 1, false).await, Ok(0));
    tokio::time::sleep(SHORT_LEASE * 3 / 2).await;
    assert_eq!(backend.queue("t", 2, false).await, Ok(0));
}

async fn a_notice_is_kept_until_it_is_settled(backend: &impl Backend) {
    let (held, deleted) = (lease(backend, "t").await, lease(backend, "deleted").await);
    let with_notice = |at, body: &str| Batch {
        notice: Some(body.into()),
        ..batch(at, &["1"])
    };
    assert!(
        append(backend, &held, with_notice(7, "refused"))
            .await
            .is_err()
    );
    assert!(append(backend, &held, with_notice(0, "kept")).await.is_ok());
    assert!(
        append(backend, &deleted, with_notice(0, "deleted"))
            .await
            .is_ok()
    );
    backend.delete(&deleted).await.expect("deleting works");

    let claim = async |time| {
        backend
            .claim_notices(8, time)
            .await
            .expect("claiming works")
    };
    let claimed = join_all((0..8).map(|_| claim(LEASE_TIME))).await.concat();
    assert_eq!(
        Vec::from_iter(claimed.iter().map(|it| (it.body.as_str(), it.tries))),
        [("kept", 1)]
    );
    backend
        .settle_notice(claimed[0].id, Some(Duration::ZERO))
        .await
        .expect("settling works");
    assert_eq!(claim(Duration::ZERO).await[0].tries, 2);
    backend
        .settle_notice(claimed[0].id, None)
        .await
        .expect("settling works");
    assert_eq!(claim(Duration::ZERO).await, []);
}

async fn a_deleted_thread_starts_afresh(backend: &impl Backend) {
    let old = lease(backend, "t").await;
    assert!(append(backend, &old, batch(0, &["1"])).await.is_ok());
    let heads = backend.heads(&["unknown".into(), "t".into()]).await;
    assert_eq!(
        heads,
        Ok(vec![
            None,
            Some(Head {
                incarnation: old.incarnation,
                len: 1
            })
        ])
    );
    backend.delete(&old).await.expect("deleting works");
    assert!(read(backend, "t", 0).await.is_empty());

    let new = lease(backend, "t").await;
    assert_eq!(backend.heads(&["t".into()]).await, Ok(vec![None]));
    assert!(new.len == 0 && new.incarnation != old.incarnation);
    assert_eq!(
        append(backend, &old, batch(0, &["1"])).await,
        Err(Code::LeaseLost)
    );
    assert!(backend.delete(&old).await.is_err());
}

async fn an_expired_lease_is_fenced_once_another_is_granted(backend: &impl Backend) {
    let stalled = lease(backend, "t").await;
    tokio::time::sleep(SHORT_LEASE * 3 / 2).await;
    assert_eq!(
        append(backend, &stalled, batch(0, &["1"])).await,
        Ok(Signal::Continue)
    );
    tokio::time::sleep(SHORT_LEASE * 3 / 2).await;
    assert!(
        !backend
            .list(&Listing::default())
            .await
            .expect("listing works")[0]
            .held
    );

    let next = lease(backend, "t").await;
    assert_eq!(
        append(backend, &stalled, batch(1, &["stale"])).await,
        Err(Code::LeaseLost)
    );
    assert_eq!(
        backend.renew(&stalled).await.map_err(|error| error.code()),
        Err(Code::LeaseLost)
    );
    assert!(append(backend, &next, batch(1, &["2"])).await.is_ok());
    assert_eq!(read(backend, "t", 0).await, ["1", "2"]);
}

async fn renewing_moves_the_expiry(backend: &impl Backend) {
    let held = lease(backend, "t").await;
    let before = expiry(backend, "t").await;
    tokio::time::sleep(Duration::from_millis(20)).await;
    assert_eq!(backend.renew(&held).await, Ok(Signal::Continue));
    assert!(expiry(backend, "t").await > before);
}
