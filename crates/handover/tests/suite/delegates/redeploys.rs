//! A new version of the team is deployed while a delegate waits for an approval.

use handover::{Agent, Code, Team, Thread};

use super::{ask, triage_delegates};
use crate::support::{QUESTION, Scenario, call, results, say, transfer};

#[tokio::test]
async fn a_delegate_that_is_gone_after_a_redeploy_runs_nothing() {
    let scenario = triage_delegates()
        .replies("triage", [ask("billing", "Refund."), say("I cannot.")])
        .replies("billing", [call("refund")]);
    scenario.send(QUESTION).await;

    let triage_without_delegates = Agent::new("triage");
    let scenario = scenario.replace_agent("triage", triage_without_delegates);
    let outcome = scenario.thread().approve().await.unwrap();

    assert_eq!(results(&outcome, 0), ["unknown_tool"]);
    assert!(scenario.ran().is_empty());
}

/// Returns the scenario's thread under a new team, in which `payments` has replaced billing.
fn thread_after_redeploy(scenario: &Scenario, payments: Agent) -> Thread {
    let team = Team::builder(scenario.script.clone())
        .root(Agent::new("triage").delegate("technical"))
        .agent(Agent::new("technical"))
        .agent(payments)
        .build()
        .unwrap();
    team.thread(&scenario.store, "t")
}

#[tokio::test]
async fn a_task_whose_agent_is_gone_is_refused_by_name_until_an_alias_maps_it() {
    // Technical transfers its task to billing, whose refund then waits for approval.
    let scenario = triage_delegates()
        .agent("technical", |technical| technical.handoff("billing"))
        .replies("triage", [ask("technical", "Refund."), say("Done.")])
        .replies("technical", [transfer("billing")])
        .replies("billing", [call("refund")])
        .replies("payments", [say("I cannot.")]);
    scenario.send(QUESTION).await;
    let log_before = scenario.log().await;

    // The new team does not know billing, so it refuses the approval and stores nothing.
    let renamed = thread_after_redeploy(&scenario, Agent::new("payments"));
    let error = renamed.approve().await.unwrap_err();
    assert_eq!(error.code(), Code::UnknownAgent);
    assert_eq!(scenario.log().await, log_before);

    // With an alias, payments takes the task over.
    let aliased = thread_after_redeploy(&scenario, Agent::new("payments").alias("billing"));
    let outcome = aliased.approve().await.unwrap();
    assert_eq!(outcome.text(), "Done.");
}
