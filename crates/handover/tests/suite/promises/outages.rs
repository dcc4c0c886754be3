//! A store that is away, and a process that stands still.

use std::sync::Arc;
use std::time::Duration;

use futures_util::FutureExt;
use handover::store::{Backend, Batch, Memory};
use handover::{Code, Error, Store};
use tokio::time::{Instant, sleep};

use super::{Till, pay, triage_with};
use crate::support::{QUESTION, Scenario, assert_contains, results, say};

fn holds(batch: &Batch, kind: &str) -> bool {
    batch.records.iter().any(|record| record.contains(kind))
}

/// Makes the store refuse the batches with this kind of entry, for the first ten minutes.
fn with_outage_at(kind: &'static str, mut scenario: Scenario) -> Scenario {
    let end = Instant::now() + Duration::from_mins(10);
    scenario.disk.before = Some(Arc::new(move |batch| {
        let result = if holds(batch, kind) && Instant::now() < end {
            Err(Error::new(Code::Store, "the store is away", "wait"))
        } else {
            Ok(())
        };
        std::future::ready(result).boxed()
    }));
    scenario.restart()
}

#[tokio::test(start_paused = true)]
async fn a_result_waits_for_the_store_however_long_it_is_away() {
    let till = Till::default();
    let scenario = triage_with([till.tool("pay")], [pay("ch_1"), say("Done.")]);
    let scenario = with_outage_at("tool_ended", scenario);

    let outcome = scenario.send(QUESTION).await;

    assert_eq!(results(&outcome, 0), ["receipt 1"]);
    assert_eq!(scenario.events_of("store.waiting").len(), 1);
}

#[tokio::test(start_paused = true)]
async fn an_outage_in_mid_run_names_the_run_and_one_before_it_does_not() {
    let midway = with_outage_at("model_replied", triage_with([], [say("Hello.")]));
    let at_once = with_outage_at("run_started", Scenario::new());

    let cut_short = midway.thread().send(QUESTION).await.unwrap_err();
    let refusal = at_once.thread().send(QUESTION).await.unwrap_err();

    assert_contains(&midway.log().await, cut_short.run().unwrap());
    assert_eq!(refusal.run(), None);
}

#[tokio::test]
async fn a_process_that_was_replaced_while_it_stored_a_tools_start_does_not_start_it() {
    const LEASE_TIME: Duration = Duration::from_millis(100);
    let till = Till::default();
    let mut scenario = triage_with([till.tool("pay")], [pay("ch_1"), say("I am not sure.")]);
    scenario.disk.memory = Arc::new(Memory::default().with_lease_time(LEASE_TIME));

    // Blocking the only thread of the runtime freezes this process, renewals included.
    let memory = Arc::clone(&scenario.disk.memory);
    let mut freezing = scenario.disk.clone();
    freezing.after = Some(Arc::new(move |batch| {
        if holds(batch, "tool_started") {
            std::thread::sleep(LEASE_TIME * 2);
            let by_another = memory.acquire("t").now_or_never();
            by_another.unwrap().unwrap();
        }
        std::future::ready(Ok(())).boxed()
    }));

    let frozen = scenario.team.thread(&Store::new(freezing), "t");
    let error = frozen.send(QUESTION).await.unwrap_err();
    sleep(LEASE_TIME).await;

    assert_eq!(error.code(), Code::LeaseLost);
    assert!(till.calls().is_empty());
}
