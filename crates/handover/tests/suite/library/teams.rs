//! A team can be shared and inspected, and it describes its handoffs to the model.

use handover::{Agent, Handoff, Store, Team};

use crate::support::{Scenario, say};

#[test]
fn a_team_and_a_store_can_be_shared_between_tasks() {
    // The compiler makes this assertion.
    fn assert_shareable<T: Send + Sync + Clone + 'static>() {}

    assert_shareable::<Team>();
    assert_shareable::<Store>();
}

#[test]
fn a_team_lists_the_tools_and_handoffs_of_an_agent() {
    let team = Scenario::new().team;

    assert_eq!(
        team.tool_names("triage"),
        ["transfer_to_billing", "transfer_to_technical"]
    );
    assert_eq!(team.handoff_targets("triage"), ["billing", "technical"]);
}

#[tokio::test]
async fn a_transfer_is_described_by_its_handoff_its_target_or_the_targets_first_sentence() {
    // Billing has only instructions: "Handle billing. Quote amounts." Technical is described as
    // "Bugs". Sales has neither, but the handoff to it has a name and a description.
    let to_sales = Handoff::to("sales").tool_name("sell").description("Money");
    let scenario = Scenario::new()
        .add_agent(Agent::new("sales"))
        .agent("triage", |triage| triage.handoff(to_sales))
        .team(|team| team.transfer_prefix("go_"))
        .replies("triage", [say("Hi.")]);

    scenario.send("Hi.").await;

    let request = scenario.last_request("triage");
    let tools: Vec<_> = request
        .tools
        .iter()
        .map(|tool| format!("{}: {}", tool.name, tool.description))
        .collect();
    assert_eq!(
        tools,
        [
            "go_billing: Handle billing.",
            "go_technical: Bugs",
            "sell: Money"
        ]
    );
}
