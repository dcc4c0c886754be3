//! Records that a later version wrote are refused as such, and never called damaged.

use handover::log::FORMAT_VERSION;
use handover::store::{Acquired, Backend, Batch, parse_import};
use handover::{Code, Error};
use serde_json::json;

use crate::support::{Scenario, say};

/// Returns two records of the next format. The second has an entry that this version could parse.
fn later_records() -> [String; 2] {
    let entries = [
        json!({"teleported": {}}),
        json!({"imported": {"messages": []}}),
    ];
    entries.map(|entry| json!({"v": FORMAT_VERSION + 1, "at": 0, "entry": entry}).to_string())
}

/// Returns a scenario whose thread has had one run of this version.
async fn scenario_with_a_run() -> Scenario {
    let scenario = Scenario::new().replies("triage", [say("Hello.")]);
    scenario.send("Hi.").await;
    scenario
}

/// Appends a record to the scenario's thread, as a process of a later version would.
async fn append(scenario: &Scenario, record: &str) {
    let Acquired::Granted(lease) = scenario.disk.acquire("t").await.unwrap() else {
        panic!("the thread is held");
    };
    let batch = Batch {
        at: lease.len,
        records: vec![record.into()],
        release: true,
        ..Batch::default()
    };
    scenario.disk.append(&lease, batch).await.unwrap();
}

#[track_caller]
fn assert_newer_format<T>(result: Result<T, Error>) {
    let code = result.err().map(|error| error.code());
    assert_eq!(code, Some(Code::NewerFormat));
}

#[tokio::test]
async fn a_later_record_is_not_imported() {
    let earlier_records = scenario_with_a_run().await.log().await;

    for record in later_records() {
        assert_newer_format(parse_import(&record));
        assert_newer_format(parse_import(&format!("{earlier_records}\n{record}")));
    }
}

#[tokio::test]
async fn a_thread_with_a_later_record_is_neither_read_nor_changed() {
    for record in later_records() {
        let scenario = scenario_with_a_run().await;
        append(&scenario, &record).await;
        let log_before = scenario.log().await;

        assert_newer_format(scenario.store.log("t").await);
        assert_newer_format(scenario.store.snapshot("t").await);
        assert_newer_format(scenario.store.prompt("t", 2).await);
        assert_newer_format(scenario.thread().send("Again.").await);

        assert_eq!(scenario.log().await, log_before);
    }
}

#[tokio::test]
async fn a_follower_is_told_of_a_later_record() {
    for record in later_records() {
        let scenario = scenario_with_a_run().await;
        let stored = scenario.store.log("t").await.unwrap().len();
        let mut follower = scenario.store.follow("t", stored).await.unwrap();

        append(&scenario, &record).await;

        assert_newer_format(follower.next().await);
    }
}
