//! The checks of [`Backend::list`].

use std::time::Duration;

use handover_core::{Name, Status};

use super::support::{acquire, append, batch, last_batch, wait_for_expiry};
use crate::store::backend::{Backend, Batch};
use crate::store::{Listing, Summary, ThreadInfo};

pub(super) async fn threads_are_listed_by_status(backend: &dyn Backend) {
    let old = acquire(backend, "old").await;
    let new = acquire(backend, "new").await;
    acquire(backend, "empty").await;

    let suspended = Summary {
        status: Some(Status::Suspended),
        agent: Some("billing".into()),
        team: Some("shop".into()),
        incidents: 2,
        ..Summary::default()
    };
    let suspending = Batch {
        summary: suspended.clone(),
        ..last_batch(0, &["1", "2"])
    };
    append(backend, &old, suspending).await;
    tokio::time::sleep(Duration::from_millis(5)).await;
    append(backend, &new, batch(0, &["1"])).await;

    let all = list(backend, &Listing::default()).await;
    let rows: Vec<_> = all
        .iter()
        .map(|info| (info.id.as_str(), info.records, info.held))
        .collect();
    assert_eq!(rows, [("new", 1, true), ("old", 2, false)]);
    assert_eq!(all[1].summary, suspended);

    let only_suspended = Listing {
        status: Some(Status::Suspended),
        ..Listing::default()
    };
    assert_eq!(list(backend, &only_suspended).await, all[1..]);
}

pub(super) async fn a_list_is_narrowed_and_paged(backend: &dyn Backend) {
    // The ids ascend by their bytes, so the order holds even if two have the same time.
    for thread in ["B", "a%", "aü", "b"] {
        let lease = acquire(backend, thread).await;
        let mut first = batch(0, &["1"]);
        first.release = thread != "aü";
        append(backend, &lease, first).await;
    }

    let unheld = Listing {
        unheld: true,
        ..Listing::default()
    };
    assert_eq!(ids(backend, &unheld).await, ["b", "a%", "B"]);

    assert_eq!(ids(backend, &with_prefix("a")).await, ["aü", "a%"]);
    assert_eq!(ids(backend, &with_prefix("a%")).await, ["a%"]);

    let first_three = Listing {
        limit: Some(3),
        ..Listing::default()
    };
    let first_page = list(backend, &first_three).await;
    let rest = Listing {
        after: Some(first_page[2].cursor()),
        ..Listing::default()
    };
    assert_eq!(ids(backend, &rest).await, ["B"]);
}

pub(super) async fn a_list_is_narrowed_by_team_and_by_incidents(backend: &dyn Backend) {
    let threads = [
        ("a", Some("shop"), 0),
        ("b", Some("shop"), 2),
        ("c", Some("bank"), 1),
        ("d", Some(""), 0),
        ("e", None, 0),
    ];
    for (thread, team, incidents) in threads {
        let lease = acquire(backend, thread).await;
        let mut only = last_batch(0, &["1"]);
        only.summary.team = team.map(Name::from);
        only.summary.incidents = incidents;
        append(backend, &lease, only).await;
    }

    let mut listing = Listing {
        team: Some("shop".into()),
        ..Listing::default()
    };
    assert_eq!(ids(backend, &listing).await, ["e", "b", "a"]);

    listing.has_incidents = true;
    assert_eq!(ids(backend, &listing).await, ["b"]);

    listing.team = None;
    assert_eq!(ids(backend, &listing).await, ["c", "b"]);
}

pub(super) async fn an_append_with_no_records_changes_only_the_summary(backend: &dyn Backend) {
    let lease = acquire(backend, "t").await;
    append(backend, &lease, batch(0, &["1"])).await;
    let mut expected = list(backend, &Listing::default()).await;
    tokio::time::sleep(Duration::from_millis(5)).await;

    let mut empty = batch(1, &[]);
    empty.summary.incidents = 1;
    append(backend, &lease, empty).await;

    expected[0].summary.incidents = 1;
    assert_eq!(list(backend, &Listing::default()).await, expected);
}

pub(super) async fn a_thread_whose_lease_expired_is_not_held(backend: &dyn Backend) {
    let lease = acquire(backend, "t").await;
    append(backend, &lease, batch(0, &["1"])).await;

    wait_for_expiry().await;

    let all = list(backend, &Listing::default()).await;
    assert!(!all[0].held);
}

fn with_prefix(prefix: &str) -> Listing {
    Listing {
        prefix: prefix.into(),
        ..Listing::default()
    }
}

async fn list(backend: &dyn Backend, listing: &Listing) -> Vec<ThreadInfo> {
    backend.list(listing).await.expect("listing works")
}

async fn ids(backend: &dyn Backend, listing: &Listing) -> Vec<Name> {
    let threads = list(backend, listing).await;
    threads.into_iter().map(|info| info.id).collect()
}
