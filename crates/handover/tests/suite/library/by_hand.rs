//! The caller's own code chooses an agent, forces a tool, and passes messages from run to run.

use handover::{Code, Outcome, ToolChoice};

use crate::support::{QUESTION, Scenario, call, say};

fn force_lookup() -> ToolChoice {
    ToolChoice::Tool("lookup_invoice".into())
}

/// Returns a scenario in which billing answers with a number, and has a handoff to technical.
///
/// Billing first tries to answer 0 without its tool. Then it looks the invoice up, and answers 49.
fn billing_is_reluctant_to_look() -> Scenario {
    Scenario::new()
        .agent("billing", |billing| {
            billing.handoff("technical").output::<u32>()
        })
        .replies("billing", [say("0"), call("lookup_invoice"), say("49")])
}

async fn run_billing_alone_and_force_a_lookup(scenario: &Scenario) -> Outcome {
    let run = scenario.team.run(QUESTION).alone("billing");
    run.tool_choice(force_lookup()).await.unwrap()
}

#[tokio::test]
async fn an_agent_that_runs_alone_has_its_own_output_type_and_no_handoffs() {
    let scenario = billing_is_reluctant_to_look();

    let outcome = run_billing_alone_and_force_a_lookup(&scenario).await;

    assert_eq!(outcome.parse::<u32>().unwrap(), 49);
    assert_eq!(outcome.path, ["billing"]);
    let request = scenario.last_request("billing");
    assert_eq!(request.tool_names(), ["lookup_invoice", "refund"]);
}

#[tokio::test]
async fn a_tool_is_forced_until_the_model_has_called_it() {
    let scenario = billing_is_reluctant_to_look();

    run_billing_alone_and_force_a_lookup(&scenario).await;

    let requests = scenario.script.requests();
    let choices: Vec<_> = requests
        .into_iter()
        .map(|request| request.tool_choice)
        .collect();
    assert_eq!(choices, [force_lookup(), force_lookup(), ToolChoice::Auto]);
}

#[tokio::test]
async fn the_messages_of_one_run_can_be_the_history_of_another() {
    let scenario = billing_is_reluctant_to_look().replies("technical", [say("Fine.")]);
    let first = run_billing_alone_and_force_a_lookup(&scenario).await;

    let run = scenario.team.run("Check that.").alone("technical");
    run.history(first.messages()).await.unwrap();

    assert_eq!(
        scenario.sent_to("technical")[2..],
        [
            "call: lookup_invoice",
            "result: 49 USD",
            "said: 49",
            "user: Check that."
        ]
    );
}

#[tokio::test]
async fn forcing_a_tool_that_the_first_agent_lacks_is_an_error() {
    // The run would start with triage, and the tool is billing's.
    let scenario = Scenario::new();

    let run = scenario.team.run("Hi.").tool_choice(force_lookup());
    let error = run.await.unwrap_err();

    assert_eq!(error.code(), Code::InvalidInput);
}
