//! A person takes a thread over, answers the user, and gives the thread back.

use handover::{Agent, Code, Guardrail, Personal, Reply, Status};

use crate::support::{QUESTION, Scenario, assert_contains, say, transfer};

/// Returns a scenario whose first message goes from triage to billing, and on to a person, `desk`.
///
/// The root masks email addresses. If billing gets the thread back, it answers "Me again."
fn billing_escalates_to_the_desk() -> Scenario {
    let mask_emails = Guardrail::mask("pii", [Personal::Email]);
    let escalation = Reply::call("transfer_to_desk", r#"{"reason": "angry"}"#);
    Scenario::new()
        .add_agent(Agent::human("desk"))
        .agent("billing", |billing| billing.handoff("desk"))
        .agent("triage", |triage| triage.input_guardrail(mask_emails))
        .replies("triage", [transfer("billing")])
        .replies("billing", [escalation, say("Me again.")])
}

/// Returns the number of threads that the store lists as held by a person.
async fn threads_with_a_person(scenario: &Scenario) -> usize {
    let threads = scenario.store.list(Some(Status::WithHuman)).await.unwrap();
    threads.len()
}

#[tokio::test]
async fn a_transfer_to_a_person_is_an_outcome_of_its_own() {
    let scenario = billing_escalates_to_the_desk();

    let outcome = scenario.send(QUESTION).await;

    assert_eq!(outcome.status, Status::WithHuman);
    assert_eq!(outcome.agent, "desk");
    assert_eq!(outcome.output, None);
    assert_eq!(scenario.events_of("handoff.start")[1]["reason"], "angry");
    assert_eq!(scenario.callers(), ["triage", "billing"]);
}

#[tokio::test]
async fn while_a_person_holds_the_thread_messages_are_checked_and_stored_but_not_answered() {
    let scenario = billing_escalates_to_the_desk();
    scenario.send(QUESTION).await;

    let scenario = scenario.restart();
    let outcome = scenario.send("Write to a@example.com").await;

    assert_eq!(outcome.status, Status::WithHuman);
    assert_contains(&scenario.log().await, "Write to [email]");
    assert_eq!(scenario.callers(), ["triage", "billing"]);
}

#[tokio::test]
async fn the_agent_that_gets_the_thread_back_sees_the_persons_replies_as_theirs() {
    let scenario = billing_escalates_to_the_desk();
    let thread = scenario.thread();
    scenario.send(QUESTION).await;

    // The person keeps the thread after replying.
    let reply = thread.reply("I have refunded you.", Some("ops"));
    reply.await.unwrap();
    assert_eq!(threads_with_a_person(&scenario).await, 1);

    // Once the thread is given back, the person can reply no more.
    thread.reassign("billing").await.unwrap();
    assert_eq!(threads_with_a_person(&scenario).await, 0);
    let error = thread.reply("More.", None).await.unwrap_err();
    assert_eq!(error.code(), Code::WrongState);

    // Billing is told who wrote the reply.
    scenario.send("Thanks.").await;
    assert_eq!(
        scenario.sent_to("billing")[3..],
        [
            r#"[Staff reply from "desk", a person, to the user] I have refunded you."#,
            r#"[Handed off from "desk"] You are now in charge of this conversation."#,
            "user: Thanks."
        ]
    );
}

#[tokio::test]
async fn a_blocked_run_leaves_the_thread_with_the_person() {
    let scenario = billing_escalates_to_the_desk();
    scenario.send(QUESTION).await;
    let one_character = Guardrail::max_chars("short", 1);
    let scenario = scenario.agent("billing", |billing| billing.output_guardrail(one_character));

    let outcome = scenario.thread().send("Hi.").to("billing").await.unwrap();

    assert_eq!(outcome.status, Status::Blocked);
    assert_eq!(threads_with_a_person(&scenario).await, 1);
}

#[tokio::test]
async fn a_run_that_failed_before_a_person_took_over_is_not_taken_up_again() {
    // The model has no replies, so the run fails.
    let scenario = Scenario::new().add_agent(Agent::human("desk"));
    let thread = scenario.thread();
    thread.send(QUESTION).await.unwrap_err();

    thread.reassign("desk").await.unwrap();
    thread.reassign("triage").await.unwrap();
    let outcome = thread.resume().await.unwrap();

    assert_eq!(outcome.status, Status::Cancelled);
}
