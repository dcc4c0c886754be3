//! One run at a time, keys, cancelling, and mending a thread that a provider rejects.

use std::sync::Arc;
use std::time::Duration;

use futures_util::FutureExt;
use handover::store::{Batch, Memory};
use handover::*;

use crate::support::*;

fn hanging_lookup() -> Scenario {
    Scenario::new().billing([
        Reply::call("lookup_invoice", r#"{"hang": true}"#),
        say("Done."),
    ])
}

/// Starts a run, and returns once its tool is running.
async fn start(
    it: &Scenario,
    run: Run<Sending>,
) -> tokio::task::JoinHandle<Result<Outcome, Error>> {
    let run = tokio::spawn(run.into_future());
    while it.ran().is_empty() {
        tokio::task::yield_now().await;
    }
    run
}

#[tokio::test]
async fn a_second_run_is_told_busy_and_nothing_of_it_is_stored() {
    let it = hanging_lookup();
    let _first = start(&it, it.thread().send(QUESTION).key("one")).await;
    for second in [
        it.thread().send("Hello?"),
        it.thread().send("Hello?").key("two"),
    ] {
        assert_eq!(second.await.unwrap_err().code(), Code::Busy);
    }
    assert_eq!(it.store.delete("t").await.unwrap_err().code(), Code::Busy);
    assert!(!it.log().await.contains("Hello?"));
}

#[tokio::test(start_paused = true)]
async fn the_same_key_gives_the_first_runs_outcome_during_it_and_long_after() {
    let it = hanging_lookup().replies("billing", [say("Later.")]);
    let first = start(&it, it.thread().send(QUESTION).key("k")).await;
    let during = it.thread().send(QUESTION).key("k").await.unwrap();
    it.send("Another.").await;
    let after = it.thread().send(QUESTION).key("k").await.unwrap();
    assert_eq!([&during, &after], [&first.await.unwrap().unwrap(); 2]);
    assert_eq!(it.callers().len(), 4);
    assert_eq!(
        it.thread()
            .send("Something else.")
            .key("k")
            .await
            .unwrap_err()
            .code(),
        Code::KeyReused
    );
}

#[tokio::test]
async fn the_same_key_finishes_a_run_that_failed() {
    let it = Scenario::new().billing([]);
    let failed = it.thread().send(QUESTION).key("k").await.unwrap_err();
    let it = it.replies("billing", [say("Done.")]);
    let outcome = it.thread().send(QUESTION).key("k").await.unwrap();
    assert_eq!(
        (&outcome.run, outcome.text()),
        (&failed.outcome().unwrap().run, "Done.")
    );
}

#[tokio::test(start_paused = true)]
async fn a_run_is_cancelled_by_its_token_or_through_the_store_and_the_thread_goes_on() {
    for by_token in [true, false] {
        let (it, token) = (hanging_lookup(), CancellationToken::new());
        let run = start(&it, it.thread().send(QUESTION).cancel_on(token.clone())).await;
        if by_token {
            token.cancel();
        } else {
            assert_eq!(
                it.thread().cancel().await.unwrap().status,
                Status::Cancelled
            );
        }
        assert_eq!(run.await.unwrap().unwrap().status, Status::Cancelled);
        it.send("Hello?").await;
        assert_eq!(
            it.sent_to("billing")[2..],
            ["call: lookup_invoice", "result: cancelled", "user: Hello?"]
        );
    }
}

#[tokio::test]
async fn resume_is_busy_while_the_holder_lives_and_takes_over_from_one_that_stalled() {
    let mut it = Scenario::new().billing([call("refund"), say("Done.")]);
    it.disk.memory = Arc::new(Memory::default().with_lease_time(Duration::from_millis(300)));
    let slow = Tool::new("refund", || tokio::time::sleep(Duration::from_secs(60)));
    let it = it
        .restart()
        .agent("billing", |_| Agent::new("billing").tool(slow));

    let mut holder = it.thread().send(QUESTION).stream();
    while !matches!(holder.next().await.unwrap().kind, EventKind::ToolStart { tool, .. } if tool == "refund")
    {
    }
    tokio::select! {
        event = holder.next() => panic!("the tool ended: {event:?}"),
        result = it.thread().resume().into_future() => assert_eq!(result.unwrap_err().code(), Code::Busy),
    }
    // No one polls the holder now, so it stalls.
    assert_eq!(
        results(&it.thread().resume().await.unwrap(), 1),
        ["outcome_unknown"]
    );
    assert_eq!(holder.outcome().await.unwrap_err().code(), Code::LeaseLost);
}

#[tokio::test]
async fn the_message_a_tools_start_and_the_outcome_are_synced_and_nothing_else() {
    let batches = Arc::<parking_lot::Mutex<Vec<bool>>>::default();
    let (mut it, seen) = (
        Scenario::new().billing([call("lookup_invoice"), call("refund"), say("Done.")]),
        batches.clone(),
    );
    it.disk.before = Some(Arc::new(move |batch: &Batch| {
        let must_sync = ["run_started", "approval_decided", "run_finished"]
            .iter()
            .any(|kind| batch.records.concat().contains(kind));
        seen.lock().push(batch.sync == must_sync);
        async { Ok(()) }.boxed()
    }));
    let it = it.restart();
    it.send(QUESTION).await;
    it.thread().approve().await.unwrap();
    assert!(batches.lock().len() > 4 && batches.lock().iter().all(|as_it_should| *as_it_should));
}

#[tokio::test]
async fn a_tool_whose_start_cannot_be_stored_does_not_run() {
    let mut it = Scenario::new().billing([call("refund"), say("Done.")]);
    it.send(QUESTION).await;
    it.disk.before = Some(Arc::new(|_: &Batch| {
        async { Err(Error::new(Code::Store, "the disk is full", "make room")) }.boxed()
    }));
    let mut it = it.restart();
    assert_eq!(
        (
            it.thread().approve().await.unwrap_err().code(),
            it.ran().len()
        ),
        (Code::Store, 0)
    );
    it.disk.before = None;
    assert_eq!(
        it.restart().thread().approve().await.unwrap().text(),
        "Done."
    );
}

#[tokio::test]
async fn bad_input_is_refused_and_leaves_no_thread() {
    let it = Scenario::new();
    let huge = Attachment::bytes("a.txt", "text/plain", &vec![b'a'; MAX_ATTACHMENT_BYTES + 1]);
    let sends = [
        (it.thread().send(" \n"), Code::InvalidInput),
        (
            it.thread().send("a".repeat(MAX_MESSAGE_BYTES + 1)),
            Code::TooLarge,
        ),
        (it.thread().send("Hi.").attach(huge), Code::TooLarge),
        (it.thread().send("Hi.").context(&[1]), Code::InvalidContext),
        (
            it.team.thread(&it.store, "a\nb").send("Hi."),
            Code::InvalidInput,
        ),
    ];
    for (run, code) in sends {
        assert_eq!(run.await.unwrap_err().code(), code);
    }
    assert_eq!(
        it.thread().resume().await.unwrap_err().code(),
        Code::UnknownThread
    );
    assert!(it.store.list(None).await.unwrap().is_empty());
}

/// A model that rejects requests of more than 1,000 tokens, or with attachments.
fn with_a_small_model() -> Scenario {
    let mut it = Scenario::new();
    it.script = Script::from_fn(|request| {
        let has_files = request
            .messages
            .iter()
            .any(|message| !message.attachments().is_empty());
        let rejection = match request
            .messages
            .iter()
            .map(|message| message.estimated_tokens())
            .sum()
        {
            _ if has_files => Some(Rejection::Invalid),
            0..=1000usize => return Ok(say("Yes.")),
            _ => Some(Rejection::TooLong),
        };
        Err(ModelError {
            rejection,
            ..Error::new(Code::Provider, "rejected", "").into()
        })
    });
    let script = it.script.clone();
    it.agent("triage", |it| it.model(script))
}

#[tokio::test]
async fn when_the_context_is_too_long_the_oldest_exchanges_leave_the_view_for_good() {
    let it = with_a_small_model();
    let history = (0..40).flat_map(|number| {
        [
            Message::user(format!("{number} {}", "word ".repeat(50))),
            Message::assistant("Yes."),
        ]
    });
    assert_eq!(
        it.watch(it.thread().send("Now?").history(history))
            .await
            .unwrap()
            .steps
            .len(),
        1
    );
    assert!(!it.events_of("context.trimmed").is_empty() && it.sent_to("triage").len() > 10);
    let it = it.restart();
    it.send("And now?").await;
    assert_eq!(
        it.callers().len(),
        it.events_of("context.trimmed").len() + 2
    );
}

#[tokio::test]
async fn a_message_too_long_by_itself_fails_its_run_and_costs_the_thread_nothing() {
    let it = with_a_small_model();
    it.send("Remember 42.").await;
    assert!(it.thread().send("word ".repeat(5000)).await.is_err());
    assert_eq!(it.send("Well?").await.text(), "Yes.");
    assert_eq!(it.sent_to("triage")[0], "user: Remember 42.");
}

#[tokio::test]
async fn a_rejected_attachment_becomes_a_placeholder_in_later_runs() {
    let it = with_a_small_model();
    assert!(
        it.thread()
            .send("Look.")
            .attach(Attachment::bytes("a.png", "image/png", b"\x89PNG"))
            .await
            .is_err()
    );
    assert_eq!(it.send("Well?").await.text(), "Yes.");
    assert!(
        it.sent_to("triage")[0]
            .starts_with("user: Look.\n[System note] The attachment a.png was left out")
    );
}

#[tokio::test]
async fn calls_kept_from_a_blocked_run_can_be_trimmed_like_any_others() {
    let it = with_a_small_model().agent("triage", |it| {
        it.tool(Tool::new("dump", async || "word ".repeat(500)))
            .output_guardrail(Guardrail::deny("no", "tulip").unwrap())
    });
    let it = it.replies("triage", [call("dump"), say("tulip")]);
    assert_eq!(it.send("Dump it.").await.status, Status::Blocked);
    assert_eq!(it.send(&"word ".repeat(300)).await.text(), "Yes.");
}
