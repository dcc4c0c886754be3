//! The wrong agent on the next turn, and a transfer promised but not made.

use handover::{AfterAnswer, Agent, Code, Handoff, Status, Tool, Transfer};

use crate::support::*;

const PROMISE: &str = "I'll pass you to billing.";

#[tokio::test]
async fn the_next_message_starts_with_the_agent_that_answered_though_it_has_no_edges() {
    let it = Scenario::new().billing([say("One."), say("Two.")]);
    it.send(QUESTION).await;
    let it = it.restart();
    assert_eq!(it.send("And April?").await.path, ["billing"]);
    assert_eq!(it.callers(), ["triage", "billing", "billing"]);
}

#[tokio::test]
async fn an_agent_that_returns_gives_its_answer_and_the_root_the_next_message() {
    let it = Scenario::new().agent("billing", |it| it.after_answer(AfterAnswer::Return));
    let it = it.billing([say("One.")]).replies("triage", [say("Two.")]);
    assert_eq!(it.send(QUESTION).await.agent, "billing");
    assert_eq!(it.send("Thanks.").await.path, ["triage"]);
    assert!(
        it.sent_to("triage")
            .ends_with(&["said: One.".into(), "user: Thanks.".into()])
    );
}

#[tokio::test]
async fn text_alone_moves_nothing() {
    let it = Scenario::new().replies("triage", [say(PROMISE)]);
    assert_eq!(it.send(QUESTION).await.path, ["triage"]);
    assert!(it.events_of("handoff.start").is_empty());
}

#[tokio::test]
async fn an_agent_that_must_route_is_asked_once_more_and_then_falls_back() {
    let it = Scenario::new().agent("triage", |it| it.must_route().fallback("technical"));
    let it = it
        .replies("triage", [say(PROMISE), say(PROMISE)])
        .replies("technical", [say("Hi.")]);
    let outcome = it.send(QUESTION).await;
    assert_eq!((outcome.steps.len(), it.streamed().as_str()), (3, "Hi."));
    assert_eq!(
        it.sent_to("technical")[1..],
        [r#"[Handed off from "triage"]"#]
    );
    assert!(!it.log().await.contains(PROMISE));
}

#[tokio::test]
async fn with_no_fallback_it_fails_clearly() {
    let it = Scenario::new()
        .agent("triage", Agent::must_route)
        .replies("triage", [say(PROMISE), say(PROMISE)]);
    assert_eq!(
        it.thread().send(QUESTION).await.unwrap_err().code(),
        Code::MustRoute
    );
}

#[tokio::test]
async fn a_fallback_needs_its_edges_approval_and_a_denial_lets_the_agent_explain() {
    let it = Scenario::new()
        .edge(Handoff::to("billing").needs_approval())
        .agent("triage", |it| it.must_route().fallback("billing"));
    let it = it.replies("triage", [say(PROMISE), say(PROMISE), say("I may not.")]);
    assert_eq!(it.send(QUESTION).await.status, Status::Suspended);
    assert_eq!(it.thread().deny().await.unwrap().text(), "I may not.");
}

fn with_a_tool_that_transfers(to: &'static str) -> Scenario {
    let tool = Tool::new("identify", move || async move {
        Transfer::to(to).reason("a known payer")
    });
    Scenario::new()
        .edge(Handoff::to("billing").note("Be kind."))
        .agent("triage", |it| it.tool(tool))
}

#[tokio::test]
async fn a_tools_transfer_wins_over_the_models_and_carries_the_edges_note() {
    let it = with_a_tool_that_transfers("billing")
        .replies("triage", [transfer("technical").and_call("identify", "")]);
    let it = it.replies("billing", [say("Hi.")]);
    let outcome = it.send(QUESTION).await;
    assert_eq!(
        (outcome.agent.as_str(), results(&outcome, 0)[0].as_str()),
        ("billing", "handoff_refused")
    );
    assert!(
        it.sent_to("billing")
            .last()
            .unwrap()
            .starts_with(r#"[Handed off from "triage"] Be kind. a known payer"#)
    );
}

#[tokio::test]
async fn a_tools_transfer_obeys_the_loop_rules_and_the_agent_is_told() {
    for (target, limit, rule) in [
        ("billing", 0, "max_handoffs"),
        ("nobody", 5, "unknown_agent"),
    ] {
        let it = with_a_tool_that_transfers(target)
            .replies("triage", [call("identify"), say("Me, then.")]);
        assert_eq!(
            it.thread()
                .send(QUESTION)
                .max_handoffs(limit)
                .await
                .unwrap()
                .agent,
            "triage"
        );
        assert!(it.sent_to("triage").last().unwrap().contains(rule));
    }
}

#[tokio::test]
async fn the_caller_transfers_with_no_model_call_no_edge_and_no_budget() {
    let it = Scenario::new()
        .add_agent(Agent::new("vip"))
        .replies("vip", [say("One."), say("Two."), say("Three.")]);
    assert_eq!(
        it.thread()
            .send(QUESTION)
            .to("vip")
            .max_handoffs(0)
            .await
            .unwrap()
            .path,
        ["triage", "vip"]
    );
    assert_eq!(
        it.thread().send("Again.").to("vip").await.unwrap().path,
        ["vip"]
    );
    assert_eq!(it.send("And again.").await.text(), "Three.");
    assert_eq!(
        it.thread()
            .send("Hi.")
            .to("nobody")
            .await
            .unwrap_err()
            .code(),
        Code::UnknownAgent
    );
}
