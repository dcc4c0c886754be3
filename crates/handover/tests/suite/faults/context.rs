//! Context lost, doubled or leaked.

use handover::{AfterAnswer, Attachment, Filter, Handoff, Message};

use crate::support::*;

/// Triage has been told a secret, and its edge to billing hides it.
async fn after_a_secret() -> Scenario {
    let it = Scenario::new()
        .edge(Handoff::to("billing").view(Filter::LastUser))
        .replies("triage", [say("Noted.")]);
    it.send("My secret is 42.").await;
    it
}

fn knows_the_secret(it: &Scenario, agent: &str) -> bool {
    it.sent_to(agent).concat().contains("42")
}

#[tokio::test]
async fn the_question_and_its_image_survive_any_filter() {
    let vandal = Handoff::to("billing")
        .filter(|history| history.rewrite(|message| *message = Message::assistant("")));
    for edge in [
        Handoff::to("billing").filter(|history| history.retain(|_| false)),
        Handoff::to("billing").view(Filter::Last(0)),
        vandal,
    ] {
        let it = Scenario::new().edge(edge).billing([say("I see.")]);
        it.thread()
            .send("What is this?")
            .attach(Attachment::bytes("a.png", "image/png", b"\x89PNG"))
            .await
            .unwrap();
        assert_eq!(
            it.sent_to("billing"),
            ["user: What is this? +file", r#"[Handed off from "triage"]"#]
        );
    }
}

#[tokio::test]
async fn what_a_filter_hid_stays_hidden_after_a_restart_and_stays_stored() {
    let it = after_a_secret()
        .await
        .billing([say("Hi."), say("Still me.")]);
    it.send(QUESTION).await;
    let it = it.restart();
    it.send("And April?").await;
    assert!(!knows_the_secret(&it, "billing"));
    assert!(it.log().await.contains("My secret is 42."));
}

#[tokio::test]
async fn nothing_appears_twice_after_two_handoffs_and_a_restart() {
    let it = Scenario::new()
        .agent("billing", |it| it.handoff("technical"))
        .billing([transfer("technical")]);
    let it = it.replies("technical", [say("One."), say("Two.")]);
    it.send("First.").await;
    let it = it.restart();
    it.send("Second.").await;
    let notes = [
        r#"[Handed off from "triage"]"#,
        r#"[Handed off from "billing"]"#,
    ];
    assert_eq!(
        it.sent_to("technical"),
        [
            "user: First.",
            notes[0],
            notes[1],
            "said: One.",
            "user: Second."
        ]
    );
}

#[tokio::test]
async fn an_agent_hands_on_only_what_it_saw_and_a_receiver_keeps_what_it_had() {
    let it = after_a_secret()
        .await
        .agent("billing", |it| it.handoff("technical"));
    let it = it
        .agent("technical", |it| {
            it.handoff(Handoff::to("triage").hand_back())
        })
        .billing([transfer("technical")]);
    let it = it
        .replies("technical", [transfer("triage")])
        .replies("triage", [say("Me again.")]);
    it.send(QUESTION).await;
    assert!(!knows_the_secret(&it, "technical"));
    assert!(knows_the_secret(&it, "triage"));
}

#[tokio::test]
async fn a_rewrite_replaces_its_source_for_good_and_a_summary_joins_the_note() {
    let redact = Handoff::to("billing").note("Be kind.").filter(|history| {
        history.rewrite(|message| message.set_text(message.text().replace("42", "…")));
        history.note("They are upset.");
    });
    let it = after_a_secret()
        .await
        .edge(redact)
        .billing([say("Hi."), say("Still me.")]);
    it.send("It was 42.").await;
    let it = it.restart();
    it.send("Well?").await;
    let note = r#"[Handed off from "triage"] Be kind. They are upset."#;
    assert_eq!(
        it.sent_to("billing")[..4],
        [
            "user: My secret is ….",
            "said: Noted.",
            "user: It was ….",
            note
        ]
    );
}

#[tokio::test]
async fn a_move_by_code_goes_through_the_edges_filter() {
    let by_caller = after_a_secret().await.replies("billing", [say("Hi.")]);
    by_caller
        .thread()
        .send(QUESTION)
        .to("billing")
        .await
        .unwrap();
    assert!(!knows_the_secret(&by_caller, "billing"));

    let reassigned = after_a_secret()
        .await
        .replies("triage", [say("Yes?")])
        .replies("billing", [say("Hi.")]);
    reassigned.send("Hello?").await;
    reassigned.thread().reassign("billing").await.unwrap();
    reassigned.send(QUESTION).await;
    assert!(!knows_the_secret(&reassigned, "billing"));
}

#[tokio::test]
async fn the_log_grows_in_step_with_the_thread_though_a_filter_splits_every_view() {
    let mut it = Scenario::new()
        .edge(Handoff::to("billing").view(Filter::NoTools))
        .agent("billing", |it| it.after_answer(AfterAnswer::Return));
    let mut sizes = Vec::new();
    for _ in 0..100 {
        it = it.billing([call("lookup_invoice"), say("Yes.")]);
        it.send(QUESTION).await;
        sizes.push(it.log().await.len());
    }
    assert!(
        sizes[99] < sizes[9] * 11,
        "{} after 10 runs, {} after 100",
        sizes[9],
        sizes[99]
    );
}
