//! A started run goes on by itself, and can be read, cancelled and awaited.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

use futures_util::{Stream, StreamExt};
use handover::{
    Agent, CancellationToken, Code, Event, EventKind, Script, Status, Team, Tool, WhenBusy,
};

use crate::support::{QUESTION, Scenario, call, say};

/// The time that a payment takes, which is several times that of a lease.
const PAYMENT_TIME: Duration = Duration::from_secs(25);

/// Returns a scenario whose root makes one slow payment, and the count of finished payments.
fn slow_payment() -> (Scenario, Arc<AtomicUsize>) {
    let payments = Arc::new(AtomicUsize::new(0));
    let counter = Arc::clone(&payments);
    let pay = Tool::new("pay", move || {
        let counter = Arc::clone(&counter);
        async move {
            tokio::time::sleep(PAYMENT_TIME).await;
            counter.fetch_add(1, Ordering::Relaxed);
            "paid"
        }
    });
    let scenario = Scenario::new()
        .agent("triage", |triage| triage.tool(pay))
        .replies("triage", [call("pay"), say("Paid.")]);
    (scenario, payments)
}

async fn read_until_tool_starts(events: &mut (impl Stream<Item = Event> + Unpin)) {
    while let Some(event) = events.next().await {
        if let EventKind::ToolStart { .. } = event.kind {
            return;
        }
    }
    panic!("no tool started");
}

async fn status_of(scenario: &Scenario) -> Option<Status> {
    scenario.store.snapshot("t").await.unwrap().status()
}

#[tokio::test(start_paused = true)]
async fn a_run_whose_handle_is_dropped_finishes_its_payment() {
    let (scenario, payments) = slow_payment();
    let mut run = scenario.thread().send(QUESTION).start().await.unwrap();
    read_until_tool_starts(&mut run).await;

    drop(run);
    tokio::time::sleep(PAYMENT_TIME * 2).await;

    assert_eq!(payments.load(Ordering::Relaxed), 1);
    assert_eq!(status_of(&scenario).await, Some(Status::Completed));
}

#[tokio::test(start_paused = true)]
async fn a_run_whose_stream_is_dropped_finishes_its_payment() {
    let (scenario, payments) = slow_payment();
    let mut events = scenario.thread().send(QUESTION).stream();
    read_until_tool_starts(&mut events).await;

    drop(events);
    tokio::time::sleep(PAYMENT_TIME * 2).await;

    assert_eq!(payments.load(Ordering::Relaxed), 1);
    assert_eq!(status_of(&scenario).await, Some(Status::Completed));
}

#[tokio::test(start_paused = true)]
async fn a_run_that_no_one_reads_keeps_its_thread_and_a_second_start_is_refused() {
    let (scenario, _) = slow_payment();
    let unread = scenario.thread().send(QUESTION).start().await.unwrap();
    tokio::time::sleep(PAYMENT_TIME - Duration::from_secs(1)).await;

    let refusal = scenario.thread().send("Hello?").start().await.unwrap_err();

    assert_eq!(refusal.code(), Code::Busy);
    assert!(refusal.is_retryable());
    assert_eq!(unread.await.unwrap().text(), "Paid.");
}

#[tokio::test]
async fn a_bad_option_is_a_refusal() {
    let scenario = Scenario::new();

    let run = scenario.thread().send(QUESTION).context(&"no object");

    assert_eq!(run.start().await.unwrap_err().code(), Code::InvalidContext);
}

#[tokio::test]
async fn a_run_that_begins_and_fails_is_no_refusal() {
    let no_replies = Scenario::new();

    let run = no_replies.thread().send(QUESTION).start().await.unwrap();

    let failure = run.await.unwrap_err();
    assert_eq!(failure.outcome().unwrap().status, Status::Failed);
}

#[tokio::test(start_paused = true)]
async fn cancelling_a_handle_ends_its_run_and_leaves_the_callers_token_alone() {
    let (scenario, payments) = slow_payment();
    let token = CancellationToken::new();
    let run = scenario.thread().send(QUESTION).cancel_on(token.clone());
    let mut run = run.start().await.unwrap();
    read_until_tool_starts(&mut run).await;

    run.cancel();

    assert_eq!(run.await.unwrap().status, Status::Cancelled);
    assert_eq!(payments.load(Ordering::Relaxed), 0);
    assert!(!token.is_cancelled());
}

#[tokio::test(start_paused = true)]
async fn a_queued_message_can_be_withdrawn_before_it_begins() {
    let (scenario, _) = slow_payment();
    let first = scenario.thread().send(QUESTION).start().await.unwrap();
    let queued = scenario
        .thread()
        .send("And more.")
        .when_busy(WhenBusy::Queue)
        .spawn();

    queued.cancel();

    assert_eq!(queued.accepted().await.unwrap_err().code(), Code::Busy);
    assert_eq!(first.await.unwrap().text(), "Paid.");
}

#[tokio::test(start_paused = true)]
async fn an_aborted_run_can_be_resumed() {
    let (scenario, payments) = slow_payment();
    let mut run = scenario.thread().send(QUESTION).start().await.unwrap();
    read_until_tool_starts(&mut run).await;

    run.control().abort();
    assert_eq!(run.await.unwrap_err().code(), Code::Unavailable);

    let outcome = scenario.thread().resume().await.unwrap();
    assert_eq!(outcome.status, Status::Completed);
    assert_eq!(payments.load(Ordering::Relaxed), 0);
}

#[tokio::test]
async fn a_panic_in_a_run_is_an_error_for_its_handle() {
    let model = Script::from_fn(|_| panic!("the model has a bug"));
    let team = Team::builder(model)
        .root(Agent::new("support"))
        .build()
        .unwrap();

    let run = team.run(QUESTION).start().await.unwrap();

    assert_eq!(run.await.unwrap_err().code(), Code::Internal);
}

#[tokio::test]
async fn a_late_reader_gets_all_the_text_in_fewer_deltas() {
    const WORDS: usize = 2000;
    let text = "word ".repeat(WORDS);
    let scenario = Scenario::new().replies("triage", [say(&text)]);
    let mut run = scenario.thread().send(QUESTION).start().await.unwrap();
    run.control().outcome().await.unwrap();

    let mut deltas = Vec::new();
    while let Some(event) = run.next().await {
        if let EventKind::TextDelta { text } = event.kind {
            deltas.push(text);
        }
    }

    assert_eq!(deltas.concat(), text);
    assert!(deltas.len() < WORDS / 4, "{} deltas", deltas.len());
}
