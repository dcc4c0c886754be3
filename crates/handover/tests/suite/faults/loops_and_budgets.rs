//! Loops and budgets.

use handover::{AfterAnswer, Handoff, OnToolError, Status};

use crate::support::*;

#[tokio::test]
async fn a_cycle_is_refused_and_is_no_tool_error() {
    let it = Scenario::new()
        .team(|team| team.on_tool_error(OnToolError::Fail))
        .agent("billing", |it| it.handoff("triage"));
    let it = it.billing([transfer("triage"), say("Me, then.")]);
    let outcome = it.send(QUESTION).await;
    assert_eq!(
        (outcome.text(), results(&outcome, 1)),
        ("Me, then.", vec!["handoff_refused".into()])
    );
    assert_eq!(it.events_of("handoff.refused")[0]["code"], "cycle");
}

#[tokio::test]
async fn a_hand_back_is_applied_but_no_edge_is_taken_twice() {
    let it = Scenario::new()
        .edge(Handoff::to("billing").hand_back())
        .agent("billing", |it| {
            it.handoff(Handoff::to("triage").hand_back())
        });
    let it = it
        .billing([transfer("triage")])
        .replies("triage", [transfer("billing"), transfer("technical")])
        .replies("technical", [say("Hi.")]);
    let outcome = it.send(QUESTION).await;
    assert_eq!(outcome.path, ["triage", "billing", "triage", "technical"]);
    assert_eq!(results(&outcome, 2), ["handoff_refused"]);
}

#[tokio::test]
async fn the_path_starts_afresh_with_each_message() {
    let it = Scenario::new()
        .agent("billing", |it| it.after_answer(AfterAnswer::Return))
        .billing([say("One.")])
        .billing([say("Two.")]);
    for _ in 0..2 {
        assert_eq!(it.send(QUESTION).await.path, ["triage", "billing"]);
    }
}

#[tokio::test]
async fn a_handoff_resets_no_budget_and_the_last_calls_are_settled() {
    let it = Scenario::new()
        .team(|team| team.max_turns(4))
        .replies("triage", [call("nothing")]);
    let it = it.billing([
        call("lookup_invoice"),
        call("lookup_invoice"),
        say("At last."),
    ]);
    assert_eq!(it.send(QUESTION).await.status, Status::TurnLimit);
    assert_eq!((it.callers().len(), it.ran().len()), (4, 2));
    assert_eq!(it.send("Go on.").await.text(), "At last.");
}

#[tokio::test]
async fn an_agents_limit_replaces_the_teams_and_the_callers_wins_over_both() {
    for (callers, turns) in [(None, 5), (Some(3), 3), (Some(7), 7)] {
        let it = Scenario::new()
            .team(|team| team.max_turns(2))
            .agent("billing", |it| it.max_turns(5));
        let it = it.billing(vec![call("lookup_invoice"); 9]);
        let run = callers
            .into_iter()
            .fold(it.thread().send(QUESTION), |run, limit| {
                run.max_turns(limit)
            });
        assert_eq!(run.await.unwrap().steps.len(), turns);
    }
}

#[tokio::test]
async fn the_senders_handoff_limit_wins_over_the_roots() {
    for (own, agent) in [(None, "billing"), (Some(2), "technical")] {
        let it = Scenario::new().agent("triage", |it| it.max_handoffs(1));
        let it = it.agent("billing", |it| {
            own.into_iter()
                .fold(it.handoff("technical"), |it, limit| it.max_handoffs(limit))
        });
        let it = it
            .billing([transfer("technical"), say("Hi.")])
            .replies("technical", [say("Hi.")]);
        assert_eq!(it.send(QUESTION).await.agent, agent);
    }
}

#[tokio::test]
async fn endless_refused_transfers_end_with_the_budget() {
    let it = Scenario::new()
        .agent("billing", |it| it.handoff("triage"))
        .billing(vec![transfer("triage"); 20]);
    let outcome = it.send(QUESTION).await;
    assert_eq!(
        (outcome.status, outcome.steps.len()),
        (Status::TurnLimit, 10)
    );
    assert!((1..10).all(|step| results(&outcome, step) == ["handoff_refused"]));
}
