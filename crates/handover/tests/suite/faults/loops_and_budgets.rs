//! Agents cannot pass a conversation round forever, and every run ends within its limits.

use handover::{AfterAnswer, Handoff, OnToolError, Status};

use crate::support::{QUESTION, Scenario, call, results, say, transfer};

#[tokio::test]
async fn a_cycle_is_refused_and_is_no_tool_error() {
    // Under this policy, a tool's error would fail the run.
    let scenario = Scenario::new()
        .team(|team| team.on_tool_error(OnToolError::Fail))
        .agent("billing", |billing| billing.handoff("triage"))
        .replies("triage", [transfer("billing")])
        .replies("billing", [transfer("triage"), say("Me, then.")]);

    let outcome = scenario.send(QUESTION).await;

    assert_eq!(outcome.text(), "Me, then.");
    assert_eq!(results(&outcome, 1), ["handoff_refused"]);
    assert_eq!(scenario.events_of("handoff.refused")[0]["code"], "cycle");
}

#[tokio::test]
async fn a_hand_back_is_applied_but_no_handoff_is_taken_twice() {
    let back_to_triage = Handoff::to("triage").hand_back();
    let scenario = Scenario::new()
        .edge(Handoff::to("billing").hand_back())
        .agent("billing", |billing| billing.handoff(back_to_triage))
        .replies("triage", [transfer("billing")])
        .replies("billing", [transfer("triage")])
        .replies("triage", [transfer("billing"), transfer("technical")])
        .replies("technical", [say("Hi.")]);

    let outcome = scenario.send(QUESTION).await;

    assert_eq!(outcome.path, ["triage", "billing", "triage", "technical"]);
    assert_eq!(results(&outcome, 2), ["handoff_refused"]);
}

#[tokio::test]
async fn the_path_starts_afresh_with_each_message() {
    let scenario = Scenario::new()
        .agent("billing", |billing| {
            billing.after_answer(AfterAnswer::Return)
        })
        .replies("triage", [transfer("billing"), transfer("billing")])
        .replies("billing", [say("One."), say("Two.")]);

    let first = scenario.send(QUESTION).await;
    let second = scenario.send(QUESTION).await;

    assert_eq!(first.path, ["triage", "billing"]);
    assert_eq!(second.path, ["triage", "billing"]);
}

#[tokio::test]
async fn a_transfer_resets_no_budget_and_the_calls_of_the_last_turn_still_run() {
    let scenario = Scenario::new()
        .team(|team| team.max_turns(4))
        .replies("triage", [call("nothing"), transfer("billing")])
        .replies("billing", [call("lookup_invoice"), call("lookup_invoice")])
        .replies("billing", [say("At last.")]);

    let outcome = scenario.send(QUESTION).await;

    assert_eq!(outcome.status, Status::TurnLimit);
    assert_eq!(scenario.callers().len(), 4);
    assert_eq!(scenario.ran().len(), 2);

    // The next message has a new budget.
    let outcome = scenario.send("Go on.").await;
    assert_eq!(outcome.text(), "At last.");
}

/// Returns a scenario in which billing keeps calling a tool until a limit stops the run.
fn team_allows_2_turns_and_billing_5() -> Scenario {
    Scenario::new()
        .team(|team| team.max_turns(2))
        .agent("billing", |billing| billing.max_turns(5))
        .replies("triage", [transfer("billing")])
        .replies("billing", vec![call("lookup_invoice"); 9])
}

#[tokio::test]
async fn an_agents_turn_limit_replaces_the_teams() {
    let scenario = team_allows_2_turns_and_billing_5();

    let outcome = scenario.thread().send(QUESTION).await.unwrap();

    assert_eq!(outcome.steps.len(), 5);
}

#[tokio::test]
async fn the_callers_turn_limit_wins_over_the_agents_and_the_teams() {
    for limit in [3, 7] {
        let scenario = team_allows_2_turns_and_billing_5();

        let run = scenario.thread().send(QUESTION).max_turns(limit);
        let outcome = run.await.unwrap();

        assert_eq!(outcome.steps.len(), limit);
    }
}

/// Returns a scenario in which the root allows one transfer, and billing attempts a second.
fn billing_attempts_one_transfer_too_many() -> Scenario {
    Scenario::new()
        .agent("triage", |triage| triage.max_handoffs(1))
        .agent("billing", |billing| billing.handoff("technical"))
        .replies("triage", [transfer("billing")])
        .replies("billing", [transfer("technical"), say("Hi.")])
        .replies("technical", [say("Hi.")])
}

#[tokio::test]
async fn the_roots_transfer_limit_holds_for_a_sender_that_has_none() {
    let scenario = billing_attempts_one_transfer_too_many();

    let outcome = scenario.send(QUESTION).await;

    assert_eq!(outcome.agent, "billing");
}

#[tokio::test]
async fn the_senders_transfer_limit_wins_over_the_roots() {
    let scenario = billing_attempts_one_transfer_too_many()
        .agent("billing", |billing| billing.max_handoffs(2));

    let outcome = scenario.send(QUESTION).await;

    assert_eq!(outcome.agent, "technical");
}

#[tokio::test]
async fn endless_refused_transfers_end_with_the_budget() {
    let scenario = Scenario::new()
        .agent("billing", |billing| billing.handoff("triage"))
        .replies("triage", [transfer("billing")])
        .replies("billing", vec![transfer("triage"); 20]);

    let outcome = scenario.send(QUESTION).await;

    // The default limit is 10 turns, of which triage took the first.
    assert_eq!(outcome.status, Status::TurnLimit);
    assert_eq!(outcome.steps.len(), 10);
    for step in 1..10 {
        assert_eq!(results(&outcome, step), ["handoff_refused"]);
    }
}
