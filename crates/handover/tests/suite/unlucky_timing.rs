//! Nothing is paid twice or lost when two mishaps meet, or when one comes at the worst moment.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::time::Duration;

use futures_util::FutureExt;
use handover::store::Batch;
use handover::{
    Agent, Code, Error, Guardrail, Inspection, Reply, RunHandle, Status, Store, Thread, Tool,
    ToolError, Verdict, WhenBusy,
};
use tokio::time::{Instant, sleep, timeout};

use crate::support::{QUESTION, Scenario, assert_contains, assert_lacks, call, say, transfer};

const SECOND: Duration = Duration::from_secs(1);

/// Creates a tool that takes this long, and then returns `<name> is done`.
fn slow_tool(name: &'static str, time: Duration) -> Tool {
    Tool::new(name, move || async move {
        sleep(time).await;
        format!("{name} is done")
    })
}

/// Creates a guardrail that takes a second, and gives no verdict while `is_down` is set.
fn slow_guardrail(is_down: &Arc<AtomicBool>) -> Guardrail {
    let is_down = Arc::clone(is_down);
    Guardrail::fallible("slow", move |_: Inspection| {
        let is_down = is_down.load(Ordering::Relaxed);
        async move {
            sleep(SECOND).await;
            if is_down {
                return Err("the judge is overloaded");
            }
            Ok(Verdict::Allow)
        }
    })
}

/// Sends the question under the key that all its copies have, with `interrupt`.
fn send_copy(thread: Thread) -> RunHandle {
    let run = thread.send(QUESTION).key("k");
    run.when_busy(WhenBusy::Interrupt).spawn()
}

fn store_is_away() -> Error {
    Error::new(Code::Store, "the database is away", "try again")
}

#[tokio::test]
async fn a_reply_that_keeps_coming_back_does_not_repeat_the_call_that_succeeded_first() {
    let tries = Arc::new(AtomicUsize::new(0));
    let ship = Tool::new("ship", move || {
        let result = match tries.fetch_add(1, Ordering::Relaxed) {
            0 => Err(ToolError::Failed("the courier declined".into())),
            _ => Ok("shipped"),
        };
        std::future::ready(result)
    });
    let payments = Arc::new(AtomicUsize::new(0));
    let counter = Arc::clone(&payments);
    let pay = Tool::new("pay", move || {
        counter.fetch_add(1, Ordering::Relaxed);
        std::future::ready("paid")
    });
    let both = || call("pay").and_call("ship", "{}");
    let scenario = Scenario::new()
        .agent("billing", |billing| billing.tool(pay).tool(ship))
        .billing([both(), both(), both(), say("Done.")]);

    scenario.send(QUESTION).await;

    assert_eq!(payments.load(Ordering::Relaxed), 1);
}

#[tokio::test(start_paused = true)]
async fn a_result_that_was_stored_without_confirmation_does_not_stop_the_other_tools() {
    let mut scenario = Scenario::new()
        .agent("billing", |billing| billing.tool(slow_tool("pay", SECOND)))
        .agent("billing", |billing| {
            billing.tool(slow_tool("ship", 3 * SECOND))
        })
        .billing([call("pay").and_call("ship", "{}"), say("Done.")]);
    scenario.disk.after = Some(Arc::new(|batch: &Batch| {
        let mut result = Ok(());
        if batch.records.concat().contains("pay is done") {
            result = Err(store_is_away());
        }
        std::future::ready(result).boxed()
    }));
    let scenario = scenario.restart();

    let outcome = scenario.send(QUESTION).await;

    assert_eq!(outcome.text(), "Done.");
    assert_contains(&scenario.log().await, "ship is done");
}

#[tokio::test(start_paused = true)]
async fn a_client_that_retries_through_an_outage_does_not_take_the_thread_from_a_live_run() {
    let scenario = Scenario::new()
        .agent("billing", |billing| {
            billing.tool(slow_tool("pay", 2 * SECOND))
        })
        .billing([call("pay"), say("Done.")]);
    let start = Instant::now();
    let outage = start + SECOND..start + Duration::from_millis(30_123);
    let mut disk = scenario.disk.clone();
    disk.outage = Some(outage);
    let replica = || scenario.team.thread(&Store::new(disk.clone()), "t");
    let first = replica().send(QUESTION).key("k").spawn();

    sleep(5 * SECOND).await;
    let other = replica();
    while other.send(QUESTION).key("k").await.is_err() {
        sleep(Duration::from_millis(1)).await;
    }

    assert_eq!(first.await.unwrap().text(), "Done.");
    assert_contains(&scenario.log().await, "pay is done");
}

#[tokio::test(start_paused = true)]
async fn a_cancel_waits_for_the_result_that_a_delegate_is_checking() {
    let clerk = Agent::new("clerk")
        .tool(slow_tool("pay", SECOND))
        .tool(slow_tool("ship", SECOND))
        .result_guardrail(slow_guardrail(&Arc::default()));
    let scenario = Scenario::new()
        .team(|team| {
            team.agent(clerk)
                .update("billing", |billing| billing.delegate("clerk"))
        })
        .billing([Reply::call("ask_clerk", r#"{"task": "Pay."}"#)])
        .replies("clerk", [call("pay"), call("ship")]);
    let run = scenario.thread().send(QUESTION).spawn();

    sleep(SECOND * 3 / 2).await;
    run.cancel();

    assert_eq!(run.await.unwrap().status, Status::Cancelled);
    let log = scenario.log().await;
    assert_contains(&log, "pay is done");
    assert_lacks(&log, "outcome_unknown");
    assert_lacks(&log, "ship is done");
}

/// Returns a scenario whose process died while billing's guardrail was checking the question.
async fn crashed_on_arrival(is_down: &Arc<AtomicBool>) -> Scenario {
    let guardrail = slow_guardrail(is_down);
    let scenario = Scenario::new()
        .agent("billing", |billing| billing.input_guardrail(guardrail))
        .billing([say("Both are answered.")]);
    let run = scenario.thread().send(QUESTION);
    timeout(SECOND / 2, run).await.unwrap_err();
    scenario.restart()
}

#[tokio::test(start_paused = true)]
async fn a_message_whose_process_died_as_it_was_handed_over_reaches_the_receiver_with_the_next() {
    let scenario = crashed_on_arrival(&Arc::default()).await;

    scenario.send("Hello?").await;

    assert_contains(&scenario.sent_to("billing").concat(), QUESTION);
}

#[tokio::test(start_paused = true)]
async fn such_a_message_becomes_an_incident_if_the_receivers_guardrail_gives_no_verdict() {
    let is_down = Arc::default();
    let scenario = crashed_on_arrival(&is_down).await;
    let run = scenario.thread().send("Hello?").spawn();

    sleep(SECOND / 2).await;
    is_down.store(true, Ordering::Relaxed);
    run.await.unwrap();

    assert_lacks(&scenario.sent_to("billing").concat(), QUESTION);
    let snapshot = scenario.store.snapshot("t").await.unwrap();
    assert_eq!(snapshot.incidents().len(), 1);
}

#[tokio::test(start_paused = true)]
async fn a_queued_message_stays_stored_and_is_one_incident_while_a_guardrail_gives_no_verdict() {
    let is_down = Arc::default();
    let guardrail = slow_guardrail(&is_down);
    let scenario = Scenario::new()
        .agent("triage", |triage| triage.tool(slow_tool("look", SECOND)))
        .agent("billing", |billing| billing.input_guardrail(guardrail))
        .replies("triage", [call("look"), transfer("billing")])
        .replies("billing", [say("First."), say("Second.")]);
    let thread = scenario.thread();
    let _first = thread.send(QUESTION).start().await.unwrap();
    let second = thread.send("Hello?").when_busy(WhenBusy::Queue);
    let second = second.start().await.unwrap();

    sleep(SECOND * 3 / 2).await;
    is_down.store(true, Ordering::Relaxed);
    assert_eq!(second.await.unwrap_err().code(), Code::Guardrail);
    for _ in 0..3 {
        let _ = thread.recover().await;
    }
    let snapshot = scenario.store.snapshot("t").await.unwrap();
    assert_eq!(snapshot.incidents().len(), 1);

    is_down.store(false, Ordering::Relaxed);
    let _ = thread.recover().await;

    assert_eq!(scenario.last_request("billing").question(), "Hello?");
}

#[tokio::test(start_paused = true)]
async fn a_resend_that_interrupts_does_not_interrupt_its_own_first_copy() {
    let guardrail = slow_guardrail(&Arc::default());
    let scenario = Scenario::new()
        .agent("triage", |triage| triage.input_guardrail(guardrail))
        .agent("triage", |triage| triage.tool(slow_tool("look", SECOND)))
        .replies("triage", [call("look"), say("Done.")]);
    // The second copy has been checked before the first one is in the log.
    let mut slow_disk = scenario.disk.clone();
    slow_disk.before = Some(Arc::new(|_: &Batch| sleep(SECOND).map(Ok).boxed()));
    let first = send_copy(scenario.team.thread(&Store::new(slow_disk), "t"));

    sleep(SECOND / 2).await;
    let second = send_copy(scenario.thread());

    assert_eq!(first.await.unwrap().text(), "Done.");
    assert_eq!(second.await.unwrap().text(), "Done.");
}

#[tokio::test(start_paused = true)]
async fn a_first_copy_whose_check_outlasts_its_ticket_does_not_interrupt_the_resend() {
    let checks = Arc::new(AtomicUsize::new(0));
    let guardrail = Guardrail::new("slow", move |_: Inspection| {
        // These are the checks of the earlier message, of the first copy, and of the resend.
        let seconds = [0, 20, 0][checks.fetch_add(1, Ordering::Relaxed)];
        sleep(seconds * SECOND).map(|()| Verdict::Allow)
    });
    let scenario = Scenario::new()
        .agent("triage", |triage| triage.input_guardrail(guardrail))
        .agent("triage", |triage| triage.tool(slow_tool("look", SECOND)))
        .replies("triage", [call("look"), say("Hi.")])
        .replies("triage", [call("look"), say("Done.")]);
    let _earlier = scenario.thread().send("Hello.").start().await.unwrap();
    let _first = send_copy(scenario.thread());

    // The resend gets the thread before the first copy's check ends, and its log entry after.
    sleep(SECOND * 39 / 2).await;
    let mut slow_disk = scenario.disk.clone();
    slow_disk.acquire_delay = SECOND;
    let second = send_copy(scenario.team.thread(&Store::new(slow_disk), "t"));

    assert_eq!(second.await.unwrap().text(), "Done.");
}

#[tokio::test(start_paused = true)]
async fn a_queued_message_outlives_a_sender_that_stalls_as_it_gets_the_thread() {
    let scenario = Scenario::new()
        .agent("triage", |triage| triage.tool(slow_tool("look", SECOND)))
        .replies("triage", [call("look"), say("First.")])
        .replies("triage", [say("Second."), say("Third.")]);
    let mut slow_disk = scenario.disk.clone();
    slow_disk.acquire_delay = 20 * SECOND;
    let stalling = scenario.team.thread(&Store::new(slow_disk), "t");
    let _first = scenario.thread().send(QUESTION).start().await.unwrap();
    let queued = stalling.send("Hello?").when_busy(WhenBusy::Queue).spawn();

    sleep(15 * SECOND).await;
    scenario.send("Are you there?").await;
    assert_eq!(queued.await.unwrap_err().code(), Code::LeaseLost);
    scenario.thread().recover().await.unwrap();

    assert_eq!(scenario.last_request("triage").question(), "Hello?");
}
