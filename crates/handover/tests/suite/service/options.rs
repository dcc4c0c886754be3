//! Choices for one run, and mistakes in building a team.

use handover::{Agent, Code, Script, Team};
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Value, json};

use crate::support::{QUESTION, Scenario, assert_contains, call, say, transfer};

#[derive(Debug, PartialEq, Deserialize, JsonSchema)]
struct Receipt {
    cents: u32,
}

#[tokio::test]
async fn an_output_type_holds_for_one_run_whichever_agent_answers() {
    let scenario = Scenario::new()
        .replies("triage", [transfer("billing")])
        .replies(
            "billing",
            [say(r#"{"cents": 4900}"#), say("You are welcome.")],
        );

    let typed = scenario
        .thread()
        .send(QUESTION)
        .output::<Receipt>()
        .await
        .unwrap();
    let plain = scenario.send("Thanks.").await;

    assert_eq!(typed.parse::<Receipt>().unwrap(), Receipt { cents: 4900 });
    assert_eq!(plain.text(), "You are welcome.");
    assert!(scenario.last_request("billing").output.is_none());
}

#[tokio::test]
async fn an_output_type_is_still_enforced_after_an_approval_in_another_process() {
    let replies = [
        call("refund"),
        say(r#"{"cents": "many"}"#),
        say(r#"{"cents": 4900}"#),
    ];
    let scenario = Scenario::new().replies("billing", replies);
    let run = scenario
        .thread()
        .send(QUESTION)
        .to("billing")
        .output::<Receipt>();
    run.await.unwrap();

    let scenario = scenario.restart();
    let outcome = scenario.thread().approve().await.unwrap();

    assert_eq!(outcome.parse::<Receipt>().unwrap(), Receipt { cents: 4900 });
    assert_eq!(outcome.steps.len(), 3);
}

#[tokio::test]
async fn an_output_schema_that_is_not_valid_refuses_the_run() {
    let scenario = Scenario::new();

    let run = scenario
        .thread()
        .send(QUESTION)
        .output_schema(&json!({"type": 7}));

    assert_eq!(run.await.unwrap_err().code(), Code::InvalidInput);
    assert_eq!(scenario.log().await, "");
}

#[tokio::test]
async fn context_overrides_win_and_keep_the_other_keys() {
    let scenario = Scenario::new().replies("triage", [say("One."), say("Two.")]);
    let context_now = || {
        scenario
            .last_request("triage")
            .context
            .read::<Value>()
            .unwrap()
    };

    let run = scenario
        .thread()
        .send(QUESTION)
        .context_overrides(&json!({"user": "u1"}));
    run.context(&json!({"user": "forged", "plan": "pro"}))
        .await
        .unwrap();
    assert_eq!(context_now(), json!({"user": "u1", "plan": "pro"}));

    let run = scenario
        .thread()
        .send("More.")
        .context_overrides(&json!({"user": "u2"}));
    run.await.unwrap();
    assert_eq!(context_now(), json!({"user": "u2", "plan": "pro"}));
}

#[test]
fn updating_an_agent_that_the_team_lacks_is_an_error() {
    let builder = Team::builder(Script::new())
        .root(Agent::new("billing"))
        .update("biling", |agent| agent.description("Invoices"));

    let error = builder.build().unwrap_err();

    assert_eq!(error.code(), Code::InvalidTeam);
    assert_contains(error.message(), "`biling`");
    assert_contains(error.hint(), "billing");
}
