//! Guardrails across a handoff.

use std::sync::Arc;
use std::time::Duration;

use handover::{
    AfterAnswer, CancellationToken, Filter, Guardrail, Handoff, Inspection, Personal, Status,
    Verdict,
};
use parking_lot::Mutex;

use crate::support::*;

fn no_passwords() -> Guardrail {
    Guardrail::deny("no_passwords", "(?i)password").unwrap()
}

#[tokio::test]
async fn the_roots_guardrails_come_first_and_last_and_once_on_a_run_that_starts_with_billing() {
    let order = Arc::<Mutex<Vec<String>>>::default();
    let [roots, own] = ["root", "own"].map(|name| {
        let order = order.clone();
        Guardrail::new(name, move |it: Inspection| {
            order.lock().push(format!("{name} {:?}", it.stage));
            async { Verdict::Allow }
        })
    });
    let it = Scenario::new().agent("triage", |it| {
        it.input_guardrail(roots.clone())
            .output_guardrail(roots.clone())
    });
    let it = it.agent("billing", |it| {
        it.input_guardrail(own.clone())
            .input_guardrail(roots.clone())
            .output_guardrail(roots)
            .output_guardrail(own)
    });
    let it = it.billing([say("One."), say("Two.")]);
    for text in [QUESTION, "And April?"] {
        it.send(text).await;
        assert_eq!(
            std::mem::take(&mut *order.lock()),
            ["root Input", "own Input", "own Output", "root Output"]
        );
    }
}

#[tokio::test]
async fn a_receivers_input_guardrail_blocks_before_it_acts() {
    let it = Scenario::new()
        .agent("billing", |it| it.input_guardrail(no_passwords()))
        .billing([call("lookup_invoice")]);
    assert_eq!(
        it.send("My password is wrong.").await.status,
        Status::Blocked
    );
    assert_eq!((it.callers(), it.ran()), (vec!["triage".into()], vec![]));

    let it = it.replies("triage", [say("Hello.")]);
    it.send("Hi.").await;
    assert_eq!(it.sent_to("triage"), ["user: Hi."]);
}

#[tokio::test]
async fn a_receivers_mask_changes_its_own_view_and_not_the_log() {
    let it = Scenario::new().agent("billing", |it| {
        it.input_guardrail(Guardrail::mask("pii", [Personal::Email]))
    });
    let it = it.billing([say("One."), say("Two.")]);
    it.send("I am a@example.com").await;
    let it = it.restart();
    it.send("Well?").await;
    assert_eq!(it.sent_to("billing")[0], "user: I am [email]");
    assert_eq!(
        it.store.snapshot("t").await.unwrap().view("triage")[0].text(),
        "I am a@example.com"
    );
}

#[tokio::test(start_paused = true)]
async fn no_model_is_called_before_a_slow_verdict_or_after_a_block() {
    let slow = Guardrail::new("slow", async |_| {
        tokio::time::sleep(Duration::from_secs(5)).await;
        Verdict::block("no")
    });
    let it = Scenario::new()
        .agent("triage", |it| it.input_guardrail(slow))
        .billing([say("Hi.")]);
    assert_eq!(it.send(QUESTION).await.blocked.unwrap().guardrail, "slow");
    assert!(it.callers().is_empty());
}

#[tokio::test]
async fn a_blocked_answer_is_not_streamed_stored_or_sent_again() {
    let it = Scenario::new().agent("triage", |it| it.output_guardrail(no_passwords()));
    let it = it
        .billing([say("Sure, the password is tulip.").and_call("lookup_invoice", "")])
        .replies("triage", [say("Hello.")]);
    let outcome = it.send(QUESTION).await;
    assert_eq!(
        (outcome.status, it.streamed(), it.ran()),
        (Status::Blocked, String::new(), vec![])
    );
    it.send("Hi.").await;
    assert!(
        !format!(
            "{outcome:?} {:?} {} {:?}",
            it.events(),
            it.log().await,
            it.script.requests()
        )
        .contains("tulip")
    );
}

#[tokio::test]
async fn a_block_retracts_the_handoff_but_billing_remembers_its_refund_through_any_filter() {
    let it = Scenario::new()
        .edge(Handoff::to("billing").view(Filter::LastUser))
        .agent("triage", |it| it.output_guardrail(no_passwords()));
    let it = it
        .billing([call("refund"), say("Done; your password is tulip.")])
        .billing([say("Already refunded.")]);
    it.send(QUESTION).await;
    assert_eq!(it.thread().approve().await.unwrap().status, Status::Blocked);

    let it = it.restart();
    assert_eq!(it.send("Refund me!").await.path, ["triage", "billing"]);
    assert_eq!(it.sent_to("triage"), ["user: Refund me!"]);
    let sent = it.sent_to("billing");
    assert!(sent[0].contains("withheld"));
    assert_eq!(
        sent[1..4],
        ["call: refund", "result: refunded", "user: Refund me!"]
    );
}

#[tokio::test]
async fn a_message_that_the_receivers_guardrail_never_passed_does_not_reach_it_later() {
    let stop = CancellationToken::new();
    let token = stop.clone();
    let interrupted = Guardrail::new("slow", move |it: Inspection| {
        token.cancel();
        async move {
            if it.text.contains("tulip") {
                std::future::pending().await
            } else {
                Verdict::Allow
            }
        }
    });
    let it = Scenario::new()
        .agent("billing", |it| it.input_guardrail(interrupted))
        .billing([say("Hi.")]);
    assert_eq!(
        it.thread()
            .send("tulip")
            .cancel_on(stop)
            .await
            .unwrap()
            .status,
        Status::Cancelled
    );
    it.send("Go on.").await;
    assert!(!it.sent_to("billing").concat().contains("tulip"));
}

#[tokio::test]
async fn a_receivers_mask_holds_when_the_message_comes_back_and_takes_nothing_from_the_root() {
    let it = Scenario::new().agent("billing", |it| {
        it.input_guardrail(Guardrail::mask("pii", [Personal::Email]))
            .after_answer(AfterAnswer::Return)
    });
    let it = it
        .billing([say("One.")])
        .billing([say("Two.")])
        .billing([say("Three.")]);
    it.send("I am a@example.com").await;
    let it = it.edge(Handoff::to("billing").view(Filter::LastUser));
    it.send("Narrowed.").await;
    let it = it.edge(Handoff::to("billing"));
    it.send("Whole again.").await;
    assert_eq!(
        [&it.sent_to("triage")[0], &it.sent_to("billing")[0]],
        ["user: I am a@example.com", "user: I am [email]"]
    );
}
