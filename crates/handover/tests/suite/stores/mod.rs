//! The stores that come with handover, and the formats that they keep.

pub mod attachments;
mod import;
mod later_versions;
#[cfg(feature = "postgres")]
mod postgres;
pub mod reads;
#[cfg(feature = "sqlite")]
mod sqlite;
#[cfg(feature = "sqlite")]
mod sqlite_clock;

use handover::store::{Follower, Memory, conformance};
use handover::{Event, EventKind, Store};

use crate::support::{Scenario, say};

#[tokio::test]
async fn memory_conforms() {
    conformance::check(async |lease_time| Memory::default().with_lease_time(lease_time)).await;
}

#[tokio::test]
async fn a_thread_that_another_process_changed_or_replaced_is_read_anew() {
    let scenario = Scenario::new().replies("triage", vec![say("Yes."); 5]);
    let other_store = Store::new(scenario.disk.clone());
    let elsewhere = scenario.team.thread(&other_store, "t");

    scenario.send("One.").await;
    elsewhere.send("Two.").await.unwrap();
    scenario.send("Three.").await;
    assert_eq!(scenario.sent_to("triage").len(), 5);

    other_store.delete("t").await.unwrap();
    elsewhere.send("Anew.").await.unwrap();
    scenario.send("Again.").await;
    let expected = ["user: Anew.", "said: Yes.", "user: Again."];
    assert_eq!(scenario.sent_to("triage"), expected);
}

#[tokio::test]
async fn the_events_of_a_snapshot_name_their_thread() {
    let scenario = Scenario::new().billing([say("Hello.")]);
    scenario.send("Hi.").await;

    let snapshot = scenario.store.snapshot("t").await.unwrap();

    assert_all_on_thread(snapshot.events(), "t");
}

#[tokio::test]
async fn the_events_of_a_follower_name_their_thread_whichever_process_runs_it() {
    let scenario = Scenario::new().replies("triage", vec![say("Hello there."); 2]);
    scenario.send("Hi.").await;
    let stored = scenario.store.log("t").await.unwrap().len();
    let other_store = Store::new(scenario.disk.clone());
    let local = scenario.store.follow("t", stored).await.unwrap();
    let remote = other_store.follow("t", stored).await.unwrap();

    scenario.send("Again.").await;

    for mut follower in [local, remote] {
        let events = events_of_next_run(&mut follower).await;
        assert_eq!(text_deltas(&events).concat(), "Hello there.");
        assert_all_on_thread(&events, "t");
    }
}

#[tokio::test]
async fn a_follower_ends_when_its_thread_is_deleted_and_never_sees_the_next_one() {
    let scenario = Scenario::new().replies("triage", vec![say("Yes."); 3]);
    scenario.send("Hi.").await;
    let other_store = Store::new(scenario.disk.clone());
    let mut followers = [
        scenario.store.follow("t", 0).await.unwrap(),
        other_store.follow("t", 0).await.unwrap(),
    ];
    for follower in &mut followers {
        events_of_next_run(follower).await;
    }

    scenario.store.delete("t").await.unwrap();
    scenario.send("Anew.").await;
    scenario.send("Again.").await;

    for follower in &mut followers {
        assert!(follower.next().await.unwrap().is_none());
    }
}

/// Returns a follower's events up to the end of the next run.
pub async fn events_of_next_run(follower: &mut Follower) -> Vec<Event> {
    let mut events = Vec::new();
    loop {
        let event = follower.next().await.unwrap().unwrap();
        let is_last = matches!(event.kind, EventKind::RunFinish { .. });
        events.push(event);
        if is_last {
            return events;
        }
    }
}

/// Returns the text of each delta among these events.
pub fn text_deltas(events: &[Event]) -> Vec<String> {
    let mut deltas = Vec::new();
    for event in events {
        if let EventKind::TextDelta { text } = &event.kind {
            deltas.push(text.to_string());
        }
    }
    deltas
}

#[track_caller]
fn assert_all_on_thread(events: &[Event], thread: &str) {
    assert!(!events.is_empty());
    for event in events {
        assert_eq!(event.thread.as_deref(), Some(thread), "{event:?}");
    }
}
