//! Each message reaches the right agent, whether a model, a tool or the caller chooses it.

use handover::{AfterAnswer, Agent, Code, Handoff, Status, Tool, Transfer};

use crate::support::{
    QUESTION, Scenario, assert_contains, assert_lacks, call, results, say, transfer,
};

/// What a model says when it announces a transfer but does not make one.
const PROMISE: &str = "I'll pass you to billing.";

#[tokio::test]
async fn the_next_message_starts_with_the_agent_that_answered_though_it_has_no_handoffs() {
    let scenario = Scenario::new()
        .replies("triage", [transfer("billing")])
        .replies("billing", [say("One."), say("Two.")]);
    scenario.send(QUESTION).await;

    let scenario = scenario.restart();
    let outcome = scenario.send("And April?").await;

    assert_eq!(outcome.path, ["billing"]);
    assert_eq!(scenario.callers(), ["triage", "billing", "billing"]);
}

#[tokio::test]
async fn an_agent_that_returns_gives_its_answer_and_the_root_gets_the_next_message() {
    let scenario = Scenario::new()
        .agent("billing", |billing| {
            billing.after_answer(AfterAnswer::Return)
        })
        .replies("triage", [transfer("billing"), say("Two.")])
        .replies("billing", [say("One.")]);

    let first = scenario.send(QUESTION).await;
    let second = scenario.send("Thanks.").await;

    assert_eq!(first.agent, "billing");
    assert_eq!(second.path, ["triage"]);
    let triages_view = scenario.sent_to("triage");
    let last_two = triages_view.last_chunk::<2>().unwrap();
    assert_eq!(*last_two, ["said: One.", "user: Thanks."]);
}

#[tokio::test]
async fn a_promise_to_transfer_is_no_transfer() {
    let scenario = Scenario::new().replies("triage", [say(PROMISE)]);

    let outcome = scenario.send(QUESTION).await;

    assert_eq!(outcome.path, ["triage"]);
    assert!(scenario.events_of("handoff.start").is_empty());
}

#[tokio::test]
async fn an_agent_that_must_route_is_asked_once_more_and_then_falls_back() {
    let scenario = Scenario::new()
        .agent("triage", |triage| triage.must_route().fallback("technical"))
        .replies("triage", [say(PROMISE), say(PROMISE)])
        .replies("technical", [say("Hi.")]);

    let outcome = scenario.send(QUESTION).await;

    assert_eq!(outcome.steps.len(), 3);
    // The promises reach neither the user, nor the fallback, nor the log.
    assert_eq!(scenario.streamed(), "Hi.");
    assert_eq!(
        scenario.sent_to("technical")[1..],
        [r#"[Handed off from "triage"]"#]
    );
    assert_lacks(&scenario.log().await, PROMISE);
}

#[tokio::test]
async fn an_agent_that_must_route_and_has_no_fallback_fails_the_run() {
    let scenario = Scenario::new()
        .agent("triage", Agent::must_route)
        .replies("triage", [say(PROMISE), say(PROMISE)]);

    let error = scenario.thread().send(QUESTION).await.unwrap_err();

    assert_eq!(error.code(), Code::MustRoute);
}

#[tokio::test]
async fn a_fallback_needs_its_handoffs_approval_and_a_denial_lets_the_agent_explain() {
    let scenario = Scenario::new()
        .edge(Handoff::to("billing").needs_approval())
        .agent("triage", |triage| triage.must_route().fallback("billing"))
        .replies("triage", [say(PROMISE), say(PROMISE), say("I may not.")]);
    let suspended = scenario.send(QUESTION).await;
    assert_eq!(suspended.status, Status::Suspended);

    let outcome = scenario.thread().deny().await.unwrap();

    assert_eq!(outcome.text(), "I may not.");
}

/// Returns a scenario in which triage has the tool `identify`, which transfers to `receiver`.
///
/// The tool's reason is "a known payer", and the handoff to billing has the note "Be kind."
fn identify_transfers_to(receiver: &'static str) -> Scenario {
    let identify = Tool::new("identify", move || async move {
        Transfer::to(receiver).reason("a known payer")
    });
    Scenario::new()
        .edge(Handoff::to("billing").note("Be kind."))
        .agent("triage", |triage| triage.tool(identify))
}

#[tokio::test]
async fn a_tools_transfer_wins_over_the_models_and_carries_the_handoffs_note() {
    let scenario = identify_transfers_to("billing")
        .replies("triage", [transfer("technical").and_call("identify", "")])
        .replies("billing", [say("Hi.")]);

    let outcome = scenario.send(QUESTION).await;

    assert_eq!(outcome.agent, "billing");
    assert_eq!(results(&outcome, 0)[0], "handoff_refused");
    let note = scenario.sent_to("billing").pop().unwrap();
    assert!(
        note.starts_with(r#"[Handed off from "triage"] Be kind. a known payer"#),
        "{note}"
    );
}

#[tokio::test]
async fn a_tools_transfer_over_the_limit_is_refused_and_the_agent_is_told() {
    let scenario =
        identify_transfers_to("billing").replies("triage", [call("identify"), say("Me, then.")]);

    let run = scenario.thread().send(QUESTION).max_handoffs(0);
    let outcome = run.await.unwrap();

    assert_eq!(outcome.agent, "triage");
    let last_message = scenario.sent_to("triage").pop().unwrap();
    assert_contains(&last_message, "max_handoffs");
}

#[tokio::test]
async fn a_tools_transfer_to_an_unknown_agent_is_refused_and_the_agent_is_told() {
    let scenario =
        identify_transfers_to("nobody").replies("triage", [call("identify"), say("Me, then.")]);

    let run = scenario.thread().send(QUESTION).max_handoffs(5);
    let outcome = run.await.unwrap();

    assert_eq!(outcome.agent, "triage");
    let last_message = scenario.sent_to("triage").pop().unwrap();
    assert_contains(&last_message, "unknown_agent");
}

#[tokio::test]
async fn the_caller_transfers_with_no_model_call_no_handoff_and_no_budget() {
    // Triage has no handoff to this agent, and its model has no replies.
    let scenario = Scenario::new()
        .add_agent(Agent::new("vip"))
        .replies("vip", [say("One."), say("Two."), say("Three.")]);
    let thread = scenario.thread();

    let run = thread.send(QUESTION).to("vip").max_handoffs(0);
    let outcome = run.await.unwrap();
    assert_eq!(outcome.path, ["triage", "vip"]);

    // Naming the agent that already holds the thread is no transfer.
    let outcome = thread.send("Again.").to("vip").await.unwrap();
    assert_eq!(outcome.path, ["vip"]);

    // The agent keeps the thread when the caller names none.
    let outcome = scenario.send("And again.").await;
    assert_eq!(outcome.text(), "Three.");

    // The caller can name only agents of the team.
    let error = thread.send("Hi.").to("nobody").await.unwrap_err();
    assert_eq!(error.code(), Code::UnknownAgent);
}
