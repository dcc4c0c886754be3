//! A transfer must not lose, double or leak any part of the conversation.

use handover::{AfterAnswer, Attachment, Filter, Handoff, Message};

use crate::support::{QUESTION, Scenario, assert_contains, call, say, transfer};

/// Returns a scenario in which the user has told triage "My secret is 42."
///
/// Triage's handoff to billing passes on only the user's latest message.
async fn triage_knows_a_secret() -> Scenario {
    let scenario = Scenario::new()
        .edge(Handoff::to("billing").view(Filter::LastUser))
        .replies("triage", [say("Noted.")]);
    scenario.send("My secret is 42.").await;
    scenario
}

/// Returns whether the secret is anywhere in the latest request to an agent's model.
fn was_sent_the_secret(scenario: &Scenario, agent: &str) -> bool {
    scenario.sent_to(agent).concat().contains("42")
}

#[tokio::test]
async fn the_question_and_its_image_survive_any_filter() {
    let drops_everything = Handoff::to("billing").filter(|history| history.retain(|_| false));
    let keeps_no_messages = Handoff::to("billing").view(Filter::Last(0));
    let blanks_everything = Handoff::to("billing").filter(|history| {
        history.rewrite(|message| *message = Message::assistant(""));
    });

    for handoff in [drops_everything, keeps_no_messages, blanks_everything] {
        let scenario = Scenario::new()
            .edge(handoff)
            .replies("triage", [transfer("billing")])
            .replies("billing", [say("I see.")]);
        let image = Attachment::bytes("a.png", "image/png", b"\x89PNG");

        let run = scenario.thread().send("What is this?").attach(image);
        run.await.unwrap();

        assert_eq!(
            scenario.sent_to("billing"),
            ["user: What is this? +file", r#"[Handed off from "triage"]"#]
        );
    }
}

#[tokio::test]
async fn what_a_filter_hid_stays_hidden_after_a_restart_and_stays_stored() {
    let scenario = triage_knows_a_secret()
        .await
        .replies("triage", [transfer("billing")])
        .replies("billing", [say("Hi."), say("Still me.")]);
    scenario.send(QUESTION).await;

    let scenario = scenario.restart();
    scenario.send("And April?").await;

    assert!(!was_sent_the_secret(&scenario, "billing"));
    assert_contains(&scenario.log().await, "My secret is 42.");
}

#[tokio::test]
async fn nothing_appears_twice_after_two_transfers_and_a_restart() {
    let scenario = Scenario::new()
        .agent("billing", |billing| billing.handoff("technical"))
        .replies("triage", [transfer("billing")])
        .replies("billing", [transfer("technical")])
        .replies("technical", [say("One."), say("Two.")]);
    scenario.send("First.").await;

    let scenario = scenario.restart();
    scenario.send("Second.").await;

    assert_eq!(
        scenario.sent_to("technical"),
        [
            "user: First.",
            r#"[Handed off from "triage"]"#,
            r#"[Handed off from "billing"]"#,
            "said: One.",
            "user: Second."
        ]
    );
}

#[tokio::test]
async fn an_agent_hands_on_only_what_it_saw_and_a_receiver_keeps_what_it_had() {
    // The conversation goes round in a circle, and only its first handoff has a filter.
    let back_to_triage = Handoff::to("triage").hand_back();
    let scenario = triage_knows_a_secret()
        .await
        .agent("billing", |billing| billing.handoff("technical"))
        .agent("technical", |technical| technical.handoff(back_to_triage))
        .replies("triage", [transfer("billing"), say("Me again.")])
        .replies("billing", [transfer("technical")])
        .replies("technical", [transfer("triage")]);

    scenario.send(QUESTION).await;

    assert!(!was_sent_the_secret(&scenario, "technical"));
    assert!(was_sent_the_secret(&scenario, "triage"));
}

#[tokio::test]
async fn a_rewrite_replaces_its_source_for_good_and_a_summary_joins_the_note() {
    let redacting_handoff = Handoff::to("billing").note("Be kind.").filter(|history| {
        history.rewrite(|message| {
            let redacted = message.text().replace("42", "…");
            message.set_text(redacted);
        });
        history.note("They are upset.");
    });
    let scenario = triage_knows_a_secret()
        .await
        .edge(redacting_handoff)
        .replies("triage", [transfer("billing")])
        .replies("billing", [say("Hi."), say("Still me.")]);
    scenario.send("It was 42.").await;

    let scenario = scenario.restart();
    scenario.send("Well?").await;

    assert_eq!(
        scenario.sent_to("billing")[..4],
        [
            "user: My secret is ….",
            "said: Noted.",
            "user: It was ….",
            r#"[Handed off from "triage"] Be kind. They are upset."#
        ]
    );
}

#[tokio::test]
async fn a_transfer_by_the_caller_goes_through_the_handoffs_filter() {
    let scenario = triage_knows_a_secret()
        .await
        .replies("billing", [say("Hi.")]);

    let run = scenario.thread().send(QUESTION).to("billing");
    run.await.unwrap();

    assert!(!was_sent_the_secret(&scenario, "billing"));
}

#[tokio::test]
async fn a_reassignment_goes_through_the_handoffs_filter() {
    let scenario = triage_knows_a_secret()
        .await
        .replies("triage", [say("Yes?")])
        .replies("billing", [say("Hi.")]);
    // The filter keeps the user's latest message, so that must not be the secret.
    scenario.send("Hello?").await;

    scenario.thread().reassign("billing").await.unwrap();
    scenario.send(QUESTION).await;

    assert!(!was_sent_the_secret(&scenario, "billing"));
}

#[tokio::test]
async fn the_log_grows_in_step_with_the_thread_though_a_filter_splits_every_view() {
    // Each run makes a transfer whose view has a gap for the lookup of every earlier run.
    let mut scenario = Scenario::new()
        .edge(Handoff::to("billing").view(Filter::NoTools))
        .agent("billing", |billing| {
            billing.after_answer(AfterAnswer::Return)
        });

    let mut log_sizes = Vec::new();
    for _ in 0..100 {
        scenario = scenario
            .replies("triage", [transfer("billing")])
            .replies("billing", [call("lookup_invoice"), say("Yes.")]);
        scenario.send(QUESTION).await;
        log_sizes.push(scenario.log().await.len());
    }

    let after_10_runs = log_sizes[9];
    let after_100_runs = log_sizes[99];
    assert!(
        after_100_runs < after_10_runs * 11,
        "{after_10_runs} bytes after 10 runs, {after_100_runs} after 100"
    );
}
