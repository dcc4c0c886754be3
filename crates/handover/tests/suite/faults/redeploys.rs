//! A stored thread meets a new version of its team, in which its agent is renamed or cut off.

use handover::{Agent, Code, Team, Thread};

use crate::support::{QUESTION, Scenario, assert_contains, call, results, say, transfer};

/// Returns the scenario's thread under a new team, in which `payments` has replaced billing.
fn thread_after_redeploy(scenario: &Scenario, payments: Agent) -> Thread {
    let team = Team::builder(scenario.script.clone())
        .root(Agent::new("triage").handoff("payments"))
        .agent(payments)
        .build()
        .unwrap();
    team.thread(&scenario.store, "t")
}

#[tokio::test]
async fn a_renamed_agent_is_refused_by_name_until_an_alias_or_a_reassignment_maps_it() {
    let scenario = Scenario::new()
        .replies("triage", [transfer("billing")])
        .replies("billing", [call("refund")])
        .replies("payments", [say("One."), say("Two.")])
        .replies("technical", [say("Hi.")]);
    scenario.send(QUESTION).await;
    let log_before = scenario.log().await;

    // The new team does not know billing, so it refuses the approval and stores nothing.
    let renamed = thread_after_redeploy(&scenario, Agent::new("payments"));
    let error = renamed.approve().await.unwrap_err();
    assert_eq!(error.code(), Code::UnknownAgent);
    assert_contains(error.message(), "`billing`");
    assert_eq!(scenario.log().await, log_before);

    // With an alias, payments takes over billing's view, but not its tools.
    let aliased = thread_after_redeploy(&scenario, Agent::new("payments").alias("billing"));
    let outcome = aliased.approve().await.unwrap();
    assert_eq!(outcome.agent, "payments");
    assert_eq!(results(&outcome, 1), ["unknown_tool"]);
    assert_eq!(
        scenario.sent_to("payments")[0],
        "user: I was charged twice."
    );

    // The old team does not know payments, so it refuses the thread until that is reassigned.
    let error = scenario.thread().send("Hi.").await.unwrap_err();
    assert_eq!(error.code(), Code::UnknownAgent);
    scenario.thread().reassign("technical").await.unwrap();
    let outcome = scenario.send("Hi.").await;
    assert_eq!(outcome.agent, "technical");
}

#[tokio::test]
async fn an_agent_that_can_no_longer_be_reached_is_refused() {
    let scenario = Scenario::new()
        .replies("triage", [transfer("billing")])
        .replies("billing", [say("Hi.")]);
    scenario.send(QUESTION).await;

    let triage_without_handoffs = Agent::new("triage");
    let scenario = scenario.replace_agent("triage", triage_without_handoffs);
    let error = scenario.thread().send("Hi.").await.unwrap_err();

    assert_contains(error.message(), "no longer be reached");
}
