//! The checks of [`Backend::search`], of the index behind it, and of [`Backend::forget_user`].

use std::time::Duration;

use handover_core::{Decider, Name, Status};

use super::support::{acquire, append, assert_append_refused, batch, last_batch, read};
use crate::store::search::{add_terms, search_terms};
use crate::store::{
    Backend, Batch, Listing, Memo, MemoQuery, Order, Preview, Summary, ThreadInfo, Words,
};

pub(super) async fn all_of_a_summary_is_kept_and_narrows_a_search(backend: &dyn Backend) {
    assert!(backend.keeps_index());
    let preview = Preview {
        message: Some("Refund \"it\".\0".into()),
        pending: Some("refund {}".into()),
        incident: None,
    };
    let summary = Summary {
        status: Some(Status::Suspended),
        user: Some("ana".into()),
        waits_for: Some(Decider::Operator),
        waiting_since: Some(7),
        holder: Some("desk 1".into()),
        preview,
        ..Summary::default()
    };
    create(backend, "a", summary.clone()).await;
    create(backend, "b", owned_by("Ana")).await;

    let by_user = Listing {
        user: Some("ana".into()),
        ..Listing::default()
    };
    let found = search(backend, &by_user).await;
    assert_eq!(found.len(), 1);
    assert_eq!(found[0].summary, summary);

    for (decider, expected) in [(Decider::Operator, found), (Decider::User, Vec::new())] {
        let by_decider = Listing {
            waits_for: Some(decider),
            ..Listing::default()
        };
        assert_eq!(search(backend, &by_decider).await, expected);
    }
}

pub(super) async fn the_longest_wait_comes_first_on_every_page(backend: &dyn Backend) {
    for (thread, waiting_since) in [("a", Some(9)), ("c", Some(5)), ("d", None), ("b", Some(5))] {
        let summary = Summary {
            waiting_since,
            ..Summary::default()
        };
        create(backend, thread, summary).await;
    }

    let mut listing = Listing {
        order: Order::Waiting,
        limit: Some(1),
        ..Listing::default()
    };
    for expected in ["b", "c", "a"] {
        let page = search(backend, &listing).await;
        assert_eq!(ids(&page), [expected]);
        listing.after = Some(listing.order.cursor(&page[0]));
    }
    assert_eq!(search(backend, &listing).await, []);
}

pub(super) async fn all_words_must_be_somewhere_in_a_thread(backend: &dyn Backend) {
    say(backend, "a", words(0, "red kettle", "gold")).await;
    say(backend, "a", words(1, "blue lid", "")).await;
    say(backend, "b", words(0, "red gold lid", "")).await;

    assert_eq!(find(backend, "lid red", false).await, ["b", "a"]);
    assert_eq!(find(backend, "kettle blue gold", false).await, ["a"]);
    assert!(find(backend, "kettle green", false).await.is_empty());

    assert_eq!(find(backend, "gold", true).await, ["b"]);
    assert_eq!(find(backend, "kettle lid", true).await, ["a"]);
    assert!(find(backend, "kettle gold", true).await.is_empty());
}

pub(super) async fn a_gap_in_the_index_is_listed_until_it_is_filled(backend: &dyn Backend) {
    say(backend, "t", words(0, "first", "")).await;
    assert_eq!(backend.unindexed(9).await, Ok(Vec::new()));

    let lease = acquire(backend, "t").await;
    append(backend, &lease, batch(1, &["2"])).await;
    assert_eq!(backend.unindexed(9).await, Ok(Vec::new()));
    backend.release(&lease).await;
    let outdated = backend.unindexed(9).await.expect("listing works").remove(0);

    say(backend, "t", words(2, "third", "")).await;
    let late = backend.index(&outdated, None, words(1, "late", ""), Vec::new());
    late.await.expect("indexing works");
    let gap = backend.unindexed(9).await.expect("listing works").remove(0);
    assert_eq!((gap.indexed, gap.head.len), (1, 3));

    let missing = words(1, "second", "");
    let filling = backend.index(&gap, Some(owned_by("ana")), missing, Vec::new());
    filling.await.expect("indexing works");
    assert_eq!(backend.unindexed(9).await, Ok(Vec::new()));
    assert_eq!(find(backend, "first second third", false).await, ["t"]);
    assert!(find(backend, "late", false).await.is_empty());

    let summary = search(backend, &Listing::default()).await.remove(0).summary;
    assert_eq!(summary.user.as_deref(), Some("ana"));
    assert_eq!(summary.team.as_deref(), Some("shop"));
}

pub(super) async fn a_deleted_thread_has_no_words(backend: &dyn Backend) {
    say(backend, "t", words(0, "old", "older")).await;
    let lease = acquire(backend, "t").await;
    backend.delete(&lease).await.expect("deleting works");

    say(backend, "t", words(0, "new", "")).await;

    assert!(find(backend, "old", false).await.is_empty());
    assert!(find(backend, "older", false).await.is_empty());
    assert_eq!(find(backend, "new", false).await, ["t"]);
}

pub(super) async fn a_users_threads_are_forgotten_whoever_holds_them(backend: &dyn Backend) {
    create(backend, "idle", owned_by("ana")).await;
    create(backend, "other", owned_by("ben")).await;
    let mut leases = Vec::new();
    for (thread, records) in [("held", &["1"][..]), ("new", &[])] {
        let lease = acquire(backend, thread).await;
        let mut first = batch(0, records);
        first.summary = owned_by("ana");
        append(backend, &lease, first).await;
        leases.push((lease, records.len()));
    }

    let mut forgotten = backend.forget_user("ana").await.expect("forgetting works");

    forgotten.sort_unstable();
    assert_eq!(forgotten, ["held", "idle"]);
    for (lease, len) in leases {
        assert_append_refused(backend, &lease, batch(len, &["2"])).await;
        assert!(read(backend, &lease.thread, 0).await.is_empty());
    }
    assert_eq!(read(backend, "other", 0).await, ["1"]);
    assert_eq!(backend.forget_user("ana").await, Ok(Vec::new()));
}

pub(super) async fn a_forgotten_user_has_no_memos(backend: &dyn Backend) {
    create(backend, "t", owned_by("ana")).await;
    let memo = Memo {
        id: "m".into(),
        key: "k".into(),
        thread: "t".into(),
        body: String::new(),
    };
    let putting = backend.put_memo(&memo, Duration::ZERO);
    putting.await.expect("putting works");

    backend.forget_user("ana").await.expect("forgetting works");

    let query = MemoQuery {
        key: "k".into(),
        ..MemoQuery::default()
    };
    assert_eq!(backend.memos(&query).await, Ok(Vec::new()));
}

fn owned_by(user: &str) -> Summary {
    Summary {
        user: Some(user.into()),
        ..Summary::default()
    }
}

fn words(from: usize, shown: &str, hidden: &str) -> Words {
    let mut words = Words {
        from,
        ..Words::default()
    };
    add_terms(shown, &mut words.shown);
    add_terms(hidden, &mut words.hidden);
    words
}

async fn create(backend: &dyn Backend, thread: &str, summary: Summary) {
    let lease = acquire(backend, thread).await;
    let only = Batch {
        summary,
        ..last_batch(0, &["1"])
    };
    append(backend, &lease, only).await;
}

/// Appends one record with these words, as the team `shop`.
async fn say(backend: &dyn Backend, thread: &str, words: Words) {
    let lease = acquire(backend, thread).await;
    let mut only = last_batch(words.from, &["1"]);
    only.summary.team = Some("shop".into());
    only.words = Some(Box::new(words));
    append(backend, &lease, only).await;
}

async fn search(backend: &dyn Backend, listing: &Listing) -> Vec<ThreadInfo> {
    let terms = search_terms(&listing.words);
    backend
        .search(listing, &terms)
        .await
        .expect("searching works")
}

async fn find(backend: &dyn Backend, words: &str, as_customer: bool) -> Vec<Name> {
    let listing = Listing {
        words: words.into(),
        as_customer,
        ..Listing::default()
    };
    ids(&search(backend, &listing).await)
}

fn ids(threads: &[ThreadInfo]) -> Vec<Name> {
    threads.iter().map(|thread| thread.id.clone()).collect()
}
