//! A person takes over.

use handover::{Agent, Code, Guardrail, Personal, Reply, Status};

use crate::support::*;

async fn with_the_desk() -> (Scenario, handover::Outcome) {
    let it = Scenario::new()
        .team(|team| team.agent(Agent::human("desk")))
        .agent("billing", |it| it.handoff("desk"));
    let it = it.agent("triage", |it| {
        it.input_guardrail(Guardrail::mask("pii", [Personal::Email]))
    });
    let it = it.billing([
        Reply::call("transfer_to_desk", r#"{"reason": "angry"}"#),
        say("Me again."),
    ]);
    let outcome = it.send(QUESTION).await;
    (it, outcome)
}

#[tokio::test]
async fn a_transfer_to_a_person_is_an_outcome_of_its_own() {
    let (it, outcome) = with_the_desk().await;
    assert_eq!(
        (outcome.status, outcome.agent.as_str(), &outcome.output),
        (Status::WithHuman, "desk", &None)
    );
    assert_eq!(it.events_of("handoff.start")[1]["reason"], "angry");
    assert_eq!(it.callers(), ["triage", "billing"]);
}

#[tokio::test]
async fn while_a_person_holds_the_thread_messages_are_checked_and_stored_but_not_answered() {
    let it = with_the_desk().await.0.restart();
    assert_eq!(
        it.send("Write to a@example.com").await.status,
        Status::WithHuman
    );
    assert!(it.log().await.contains("Write to [email]"));
    assert_eq!(it.callers().len(), 2);
}

#[tokio::test]
async fn the_agent_that_gets_the_thread_back_sees_the_persons_replies_as_theirs() {
    let (it, _) = with_the_desk().await;
    let waiting = async || it.store.list(Some(Status::WithHuman)).await.unwrap().len();
    it.thread()
        .reply("I have refunded you.", Some("ops"))
        .await
        .unwrap();
    assert_eq!(waiting().await, 1);
    it.thread().reassign("billing").await.unwrap();
    assert_eq!(waiting().await, 0);
    assert_eq!(
        it.thread().reply("More.", None).await.unwrap_err().code(),
        Code::WrongState
    );

    it.send("Thanks.").await;
    let reply = r#"[Staff reply from "desk", a person, to the user] I have refunded you."#;
    let note = r#"[Handed off from "desk"] You are now in charge of this conversation."#;
    assert_eq!(it.sent_to("billing")[3..], [reply, note, "user: Thanks."]);
}

#[tokio::test]
async fn a_blocked_run_leaves_the_thread_with_the_person() {
    let it = with_the_desk().await.0.agent("billing", |it| {
        it.output_guardrail(Guardrail::max_chars("short", 1))
    });
    assert_eq!(
        it.thread().send("Hi.").to("billing").await.unwrap().status,
        Status::Blocked
    );
    assert_eq!(
        it.store.list(Some(Status::WithHuman)).await.unwrap().len(),
        1
    );
}

#[tokio::test]
async fn a_run_that_failed_before_a_person_took_over_is_not_taken_up_again() {
    let it = Scenario::new().team(|team| team.agent(Agent::human("desk")));
    it.thread().send(QUESTION).await.unwrap_err();
    for agent in ["desk", "triage"] {
        it.thread().reassign(agent).await.unwrap();
    }
    assert_eq!(
        it.thread().resume().await.unwrap().status,
        Status::Cancelled
    );
}
