//! One run at a time, keys, cancelling, and mending a thread that a provider rejects.

use std::sync::Arc;
use std::time::Duration;

use futures_util::FutureExt;
use handover::store::{Batch, Memory};
use handover::{
    Agent, Attachment, CancellationToken, Code, Error, Guardrail, MAX_ATTACHMENT_BYTES,
    MAX_MESSAGE_BYTES, Message, ModelError, Outcome, Rejection, Reply, Request, Run, Script,
    Sending, Status, Tool,
};
use parking_lot::Mutex;
use tokio::sync::Notify;
use tokio::task::JoinHandle;

use crate::support::{QUESTION, Scenario, assert_lacks, call, results, say};

/// Returns a scenario in which billing calls a tool that hangs, and then says "Done."
fn hanging_lookup() -> Scenario {
    let lookup = Reply::call("lookup_invoice", r#"{"hang": true}"#);
    Scenario::new().billing([lookup, say("Done.")])
}

/// Starts a run, and returns once it has called one of billing's tools.
async fn start(scenario: &Scenario, run: Run<Sending>) -> JoinHandle<Result<Outcome, Error>> {
    let task = tokio::spawn(run.into_future());
    while scenario.ran().is_empty() {
        tokio::task::yield_now().await;
    }
    task
}

/// Awaits a run that must fail, and returns its error's code.
async fn error_code<Kind>(run: Run<Kind>) -> Code {
    run.await.unwrap_err().code()
}

#[tokio::test]
async fn a_second_run_is_told_busy_and_nothing_of_it_is_stored() {
    let scenario = hanging_lookup();
    let thread = scenario.thread();
    let _first = start(&scenario, thread.send(QUESTION).key("one")).await;

    let without_key = error_code(thread.send("Hello?")).await;
    let with_another_key = error_code(thread.send("Hello?").key("two")).await;
    let deletion = scenario.store.delete("t").await.unwrap_err();

    assert_eq!(without_key, Code::Busy);
    assert_eq!(with_another_key, Code::Busy);
    assert_eq!(deletion.code(), Code::Busy);
    assert_lacks(&scenario.log().await, "Hello?");
}

#[tokio::test(start_paused = true)]
async fn the_same_key_gives_the_first_runs_outcome_during_it_and_long_after() {
    let scenario = hanging_lookup().replies("billing", [say("Later.")]);
    let thread = scenario.thread();
    let first = start(&scenario, thread.send(QUESTION).key("k")).await;

    let during = thread.send(QUESTION).key("k").await.unwrap();
    scenario.send("Another.").await;
    let after = thread.send(QUESTION).key("k").await.unwrap();

    let first = first.await.unwrap().unwrap();
    assert_eq!(during, first);
    assert_eq!(after, first);
    assert_eq!(scenario.callers().len(), 4);

    let other_message = thread.send("Something else.").key("k");
    assert_eq!(error_code(other_message).await, Code::KeyReused);
}

#[tokio::test]
async fn the_same_key_finishes_a_run_that_failed() {
    let scenario = Scenario::new().billing([]);
    let failure = scenario.thread().send(QUESTION).key("k").await.unwrap_err();

    let scenario = scenario.replies("billing", [say("Done.")]);
    let outcome = scenario.thread().send(QUESTION).key("k").await.unwrap();

    assert_eq!(outcome.run, failure.outcome().unwrap().run);
    assert_eq!(outcome.text(), "Done.");
}

#[tokio::test(start_paused = true)]
async fn a_run_is_cancelled_by_its_token_and_the_thread_goes_on() {
    let scenario = hanging_lookup();
    let token = CancellationToken::new();
    let run = scenario.thread().send(QUESTION).cancel_on(token.clone());
    let task = start(&scenario, run).await;

    token.cancel();

    assert_eq!(task.await.unwrap().unwrap().status, Status::Cancelled);
    assert_goes_on_after_cancelled_lookup(&scenario).await;
}

#[tokio::test(start_paused = true)]
async fn a_run_is_cancelled_through_the_store_and_the_thread_goes_on() {
    let scenario = hanging_lookup();
    let task = start(&scenario, scenario.thread().send(QUESTION)).await;

    let outcome = scenario.thread().cancel().await.unwrap();

    assert_eq!(outcome.status, Status::Cancelled);
    assert_eq!(task.await.unwrap().unwrap().status, Status::Cancelled);
    assert_goes_on_after_cancelled_lookup(&scenario).await;
}

async fn assert_goes_on_after_cancelled_lookup(scenario: &Scenario) {
    scenario.send("Hello?").await;

    let expected = ["call: lookup_invoice", "result: cancelled", "user: Hello?"];
    assert_eq!(scenario.sent_to("billing")[2..], expected);
}

#[tokio::test]
async fn resume_is_busy_while_the_holder_lives_and_takes_over_from_one_that_stalled() {
    let refund_started = Arc::new(Notify::new());
    let started = Arc::clone(&refund_started);
    let slow_refund = Tool::new("refund", move || {
        started.notify_one();
        tokio::time::sleep(Duration::from_secs(60))
    });
    let mut scenario = Scenario::new()
        .billing([call("refund"), say("Done.")])
        .replace_agent("billing", Agent::new("billing").tool(slow_refund));
    let short_leases = Memory::default().with_lease_time(Duration::from_millis(300));
    scenario.disk.memory = Arc::new(short_leases);
    let scenario = scenario.restart();
    let thread = scenario.thread();

    // The holder renews its lease for as long as its future is polled.
    let mut holder = Box::pin(thread.send(QUESTION).into_future());
    let resume_during_refund = async {
        refund_started.notified().await;
        error_code(thread.resume()).await
    };
    tokio::select! {
        result = &mut holder => panic!("the holder ended: {result:?}"),
        code = resume_during_refund => assert_eq!(code, Code::Busy),
    }

    // No one polls the holder now, so it stalls.
    let outcome = thread.resume().await.unwrap();
    assert_eq!(results(&outcome, 1), ["outcome_unknown"]);
    assert_eq!(holder.await.unwrap_err().code(), Code::LeaseLost);
}

#[tokio::test]
async fn the_message_a_tools_start_and_the_outcome_are_synced_and_nothing_else() {
    let batches: Arc<Mutex<Vec<Batch>>> = Arc::default();
    let recorded = Arc::clone(&batches);
    let replies = [call("lookup_invoice"), call("refund"), say("Done.")];
    let mut scenario = Scenario::new().billing(replies);
    scenario.disk.before = Some(Arc::new(move |batch: &Batch| {
        recorded.lock().push(batch.clone());
        async { Ok(()) }.boxed()
    }));
    let scenario = scenario.restart();

    scenario.send(QUESTION).await;
    scenario.thread().approve().await.unwrap();

    let batches = batches.lock();
    assert!(batches.len() > 4);
    for batch in batches.iter() {
        // The start of the refund is in the same batch as its approval.
        let synced_kinds = ["run_started", "approval_decided", "run_finished"];
        let records = batch.records.concat();
        let must_sync = synced_kinds.iter().any(|kind| records.contains(kind));
        assert_eq!(batch.sync, must_sync, "{records}");
    }
}

#[tokio::test]
async fn a_tool_whose_start_cannot_be_stored_does_not_run() {
    let mut scenario = Scenario::new().billing([call("refund"), say("Done.")]);
    scenario.send(QUESTION).await;
    scenario.disk.before = Some(Arc::new(|_: &Batch| {
        async { Err(Error::new(Code::Store, "the disk is full", "make room")) }.boxed()
    }));
    let mut scenario = scenario.restart();

    assert_eq!(error_code(scenario.thread().approve()).await, Code::Store);
    assert!(scenario.ran().is_empty());

    scenario.disk.before = None;
    let outcome = scenario.restart().thread().approve().await.unwrap();
    assert_eq!(outcome.text(), "Done.");
}

#[tokio::test]
async fn bad_input_is_refused_and_leaves_no_thread() {
    let scenario = Scenario::new();
    let thread = scenario.thread();

    let blank = thread.send(" \n");
    assert_eq!(error_code(blank).await, Code::InvalidInput);

    let huge_text = thread.send("a".repeat(MAX_MESSAGE_BYTES + 1));
    assert_eq!(error_code(huge_text).await, Code::TooLarge);

    let file = Attachment::bytes("a.txt", "text/plain", &vec![b'a'; MAX_ATTACHMENT_BYTES + 1]);
    let huge_file = thread.send("Hi.").attach(file);
    assert_eq!(error_code(huge_file).await, Code::TooLarge);

    let list_as_context = thread.send("Hi.").context(&[1]);
    assert_eq!(error_code(list_as_context).await, Code::InvalidContext);

    let newline_in_id = scenario.team.thread(&scenario.store, "a\nb").send("Hi.");
    assert_eq!(error_code(newline_in_id).await, Code::InvalidInput);

    assert_eq!(error_code(thread.resume()).await, Code::UnknownThread);
    assert!(scenario.store.list(None).await.unwrap().is_empty());
}

/// Returns a scenario whose triage agent has a [`small_model`].
fn with_a_small_model() -> Scenario {
    let script = Script::from_fn(small_model);
    let mut scenario = Scenario::new();
    scenario.script = script.clone();
    scenario.agent("triage", |triage| triage.model(script))
}

/// A model that rejects a request with attachments or more than 1,000 tokens, and else says "Yes."
fn small_model(request: &Request<'_>) -> Result<Reply, ModelError> {
    let mut tokens = 0;
    for message in &request.messages {
        if !message.attachments().is_empty() {
            return Err(rejected(Rejection::Invalid));
        }
        tokens += message.estimated_tokens();
    }

    if tokens > 1000 {
        return Err(rejected(Rejection::TooLong));
    }
    Ok(say("Yes."))
}

fn rejected(rejection: Rejection) -> ModelError {
    let mut error = ModelError::from(Error::new(Code::Provider, "rejected", ""));
    error.rejection = Some(rejection);
    error
}

fn words(count: usize) -> String {
    "word ".repeat(count)
}

#[tokio::test]
async fn when_the_context_is_too_long_the_oldest_exchanges_leave_the_view_for_good() {
    let scenario = with_a_small_model();
    let mut history = Vec::new();
    for number in 0..40 {
        history.push(Message::user(format!("{number} {}", words(50))));
        history.push(Message::assistant("Yes."));
    }

    let run = scenario.thread().send("Now?").history(history);
    let outcome = scenario.watch(run).await.unwrap();

    assert_eq!(outcome.steps.len(), 1);
    assert!(!scenario.events_of("context.trimmed").is_empty());
    assert!(scenario.sent_to("triage").len() > 10);

    let scenario = scenario.restart();
    scenario.send("And now?").await;

    // Each trim followed one rejected call, and each of the two runs had one call that succeeded.
    let trims = scenario.events_of("context.trimmed").len();
    assert_eq!(scenario.callers().len(), trims + 2);
}

#[tokio::test]
async fn a_message_too_long_by_itself_fails_its_run_and_costs_the_thread_nothing() {
    let scenario = with_a_small_model();
    scenario.send("Remember 42.").await;

    assert!(scenario.thread().send(words(5000)).await.is_err());

    assert_eq!(scenario.send("Well?").await.text(), "Yes.");
    assert_eq!(scenario.sent_to("triage")[0], "user: Remember 42.");
}

#[tokio::test]
async fn a_rejected_attachment_becomes_a_placeholder_in_later_runs() {
    let scenario = with_a_small_model();
    let image = Attachment::bytes("a.png", "image/png", b"\x89PNG");

    assert!(scenario.thread().send("Look.").attach(image).await.is_err());

    assert_eq!(scenario.send("Well?").await.text(), "Yes.");
    let placeholder = "user: Look.\n[System note] The attachment a.png was left out";
    assert!(scenario.sent_to("triage")[0].starts_with(placeholder));
}

#[tokio::test]
async fn calls_kept_from_a_blocked_run_can_be_trimmed_like_any_others() {
    let dump = Tool::new("dump", async || words(500));
    let no_tulips = Guardrail::deny("no", "tulip").unwrap();
    let scenario = with_a_small_model()
        .agent("triage", |agent| {
            agent.tool(dump).output_guardrail(no_tulips)
        })
        .replies("triage", [call("dump"), say("tulip")]);
    assert_eq!(scenario.send("Dump it.").await.status, Status::Blocked);

    let outcome = scenario.send(&words(300)).await;

    assert_eq!(outcome.text(), "Yes.");
}
