//! The guardrails of the root and of a receiver still hold when the conversation changes hands.

use std::sync::Arc;
use std::time::Duration;

use handover::{
    AfterAnswer, CancellationToken, Filter, Guardrail, Handoff, Inspection, Personal, Status,
    Verdict,
};
use parking_lot::Mutex;

use crate::support::{QUESTION, Scenario, assert_contains, assert_lacks, call, say, transfer};

fn no_passwords() -> Guardrail {
    Guardrail::deny("no_passwords", "(?i)password").unwrap()
}

fn mask_emails() -> Guardrail {
    Guardrail::mask("pii", [Personal::Email])
}

/// Creates a guardrail that allows everything, and adds its name and the stage to `checks`.
fn recording_guardrail(name: &'static str, checks: Arc<Mutex<Vec<String>>>) -> Guardrail {
    Guardrail::new(name, move |inspection: Inspection| {
        checks.lock().push(format!("{name} {:?}", inspection.stage));
        async { Verdict::Allow }
    })
}

#[tokio::test]
async fn the_roots_guardrails_come_first_and_last_and_once_whichever_agent_starts_the_run() {
    let checks = Arc::default();
    let roots = recording_guardrail("root", Arc::clone(&checks));
    let own = recording_guardrail("own", Arc::clone(&checks));
    let scenario = Scenario::new()
        .agent("triage", |triage| {
            triage
                .input_guardrail(roots.clone())
                .output_guardrail(roots.clone())
        })
        // Billing lists the root's guardrail too, and on the wrong side of its own.
        .agent("billing", |billing| {
            billing
                .input_guardrail(own.clone())
                .input_guardrail(roots.clone())
                .output_guardrail(roots)
                .output_guardrail(own)
        })
        .replies("triage", [transfer("billing")])
        .replies("billing", [say("One."), say("Two.")]);

    // The first run starts with triage, and the second with billing.
    for message in [QUESTION, "And April?"] {
        checks.lock().clear();
        scenario.send(message).await;

        assert_eq!(
            *checks.lock(),
            ["root Input", "own Input", "own Output", "root Output"]
        );
    }
}

#[tokio::test]
async fn a_receivers_input_guardrail_blocks_before_it_acts() {
    let scenario = Scenario::new()
        .agent("billing", |billing| billing.input_guardrail(no_passwords()))
        .replies("triage", [transfer("billing"), say("Hello.")])
        .replies("billing", [call("lookup_invoice")]);

    let outcome = scenario.send("My password is wrong.").await;

    assert_eq!(outcome.status, Status::Blocked);
    assert_eq!(scenario.callers(), ["triage"]);
    assert!(scenario.ran().is_empty());

    // The blocked run is retracted, so the next message finds triage with an empty view.
    scenario.send("Hi.").await;
    assert_eq!(scenario.sent_to("triage"), ["user: Hi."]);
}

#[tokio::test]
async fn a_receivers_mask_changes_its_own_view_and_not_the_log() {
    let scenario = Scenario::new()
        .agent("billing", |billing| billing.input_guardrail(mask_emails()))
        .replies("triage", [transfer("billing")])
        .replies("billing", [say("One."), say("Two.")]);
    scenario.send("I am a@example.com").await;

    let scenario = scenario.restart();
    scenario.send("Well?").await;

    assert_eq!(scenario.sent_to("billing")[0], "user: I am [email]");
    let snapshot = scenario.store.snapshot("t").await.unwrap();
    assert_eq!(snapshot.view("triage")[0].text(), "I am a@example.com");
}

#[tokio::test(start_paused = true)]
async fn no_model_is_called_before_a_slow_verdict_or_after_a_block() {
    let slow_block = Guardrail::new("slow", async |_| {
        tokio::time::sleep(Duration::from_secs(5)).await;
        Verdict::block("no")
    });
    let scenario = Scenario::new()
        .agent("triage", |triage| triage.input_guardrail(slow_block))
        .replies("triage", [transfer("billing")])
        .replies("billing", [say("Hi.")]);

    let outcome = scenario.send(QUESTION).await;

    assert_eq!(outcome.blocked.unwrap().guardrail, "slow");
    assert!(scenario.callers().is_empty());
}

#[tokio::test]
async fn a_blocked_answer_is_not_streamed_stored_or_sent_again() {
    let leak = say("Sure, the password is tulip.").and_call("lookup_invoice", "");
    let scenario = Scenario::new()
        .agent("triage", |triage| triage.output_guardrail(no_passwords()))
        .replies("triage", [transfer("billing"), say("Hello.")])
        .replies("billing", [leak]);

    let outcome = scenario.send(QUESTION).await;

    assert_eq!(outcome.status, Status::Blocked);
    assert_eq!(scenario.streamed(), "");
    assert!(scenario.ran().is_empty());

    // Even after another run, the password is nowhere to be found.
    scenario.send("Hi.").await;
    assert_lacks(&format!("{outcome:?}"), "tulip");
    assert_lacks(&format!("{:?}", scenario.events()), "tulip");
    assert_lacks(&format!("{:?}", scenario.script.requests()), "tulip");
    assert_lacks(&scenario.log().await, "tulip");
}

#[tokio::test]
async fn a_block_retracts_the_transfer_but_billing_remembers_its_refund_through_any_filter() {
    let leak = say("Done; your password is tulip.");
    let scenario = Scenario::new()
        .edge(Handoff::to("billing").view(Filter::LastUser))
        .agent("triage", |triage| triage.output_guardrail(no_passwords()))
        .replies("triage", [transfer("billing"), transfer("billing")])
        .replies("billing", [call("refund"), leak, say("Already refunded.")]);

    // The refund is made, and then billing's answer is blocked.
    scenario.send(QUESTION).await;
    let outcome = scenario.thread().approve().await.unwrap();
    assert_eq!(outcome.status, Status::Blocked);

    // The next run starts with triage, which sees nothing of the blocked run.
    let scenario = scenario.restart();
    let outcome = scenario.send("Refund me!").await;
    assert_eq!(outcome.path, ["triage", "billing"]);
    assert_eq!(scenario.sent_to("triage"), ["user: Refund me!"]);

    // Billing still sees its refund, so that it does not make a second one.
    let billings_view = scenario.sent_to("billing");
    assert_contains(&billings_view[0], "withheld");
    assert_eq!(
        billings_view[1..4],
        ["call: refund", "result: refunded", "user: Refund me!"]
    );
}

#[tokio::test]
async fn a_message_that_the_receivers_guardrail_never_passed_does_not_reach_it_later() {
    // This guardrail cancels the run, and never gives a verdict on a text with "tulip" in it.
    let token = CancellationToken::new();
    let guardrails_token = token.clone();
    let interrupted = Guardrail::new("slow", move |inspection: Inspection| {
        guardrails_token.cancel();
        async move {
            if inspection.text.contains("tulip") {
                std::future::pending::<()>().await;
            }
            Verdict::Allow
        }
    });
    let scenario = Scenario::new()
        .agent("billing", |billing| billing.input_guardrail(interrupted))
        .replies("triage", [transfer("billing")])
        .replies("billing", [say("Hi.")]);
    let run = scenario.thread().send("tulip").cancel_on(token);
    let outcome = run.await.unwrap();
    assert_eq!(outcome.status, Status::Cancelled);

    scenario.send("Go on.").await;

    assert_lacks(&scenario.sent_to("billing").concat(), "tulip");
}

#[tokio::test]
async fn a_receivers_mask_holds_when_the_message_comes_back_and_takes_nothing_from_the_root() {
    let scenario = Scenario::new()
        .agent("billing", |billing| {
            billing
                .input_guardrail(mask_emails())
                .after_answer(AfterAnswer::Return)
        })
        .replies("triage", vec![transfer("billing"); 3])
        .replies("billing", [say("One."), say("Two."), say("Three.")]);
    scenario.send("I am a@example.com").await;

    // A filter takes the first message out of billing's view, and a later transfer brings it back.
    let scenario = scenario.edge(Handoff::to("billing").view(Filter::LastUser));
    scenario.send("Narrowed.").await;
    let scenario = scenario.edge(Handoff::to("billing"));
    scenario.send("Whole again.").await;

    assert_eq!(scenario.sent_to("triage")[0], "user: I am a@example.com");
    assert_eq!(scenario.sent_to("billing")[0], "user: I am [email]");
}
