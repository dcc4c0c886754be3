//! An operator approves a call with other arguments.

use handover::{Agent, Code, Guardrail, Reply, Status, Tool};
use serde_json::json;

use super::Backend;
use crate::support::{QUESTION, Scenario, assert_contains, assert_lacks, say};

fn pay_tool(backend: &Backend) -> Tool {
    let schema = json!({
        "type": "object",
        "properties": {"cents": {"type": "integer"}},
        "required": ["cents"],
    });
    backend.echo("pay").parameters(schema).needs_approval()
}

fn pay(cents: u32) -> Reply {
    Reply::call("pay", json!({"cents": cents}))
}

async fn waiting_to_pay(backend: &Backend, reply: Reply) -> Scenario {
    let limit = Guardrail::deny("limit", "9999").unwrap();
    let scenario = Scenario::new()
        .agent("triage", |triage| {
            triage.tool(pay_tool(backend)).tool_guardrail(limit)
        })
        .replies("triage", [reply, say("Paid.")]);
    scenario.send(QUESTION).await;
    scenario
}

#[tokio::test]
async fn the_tool_the_model_and_the_outcome_all_have_what_was_approved() {
    let backend = Backend::default();
    let scenario = waiting_to_pay(&backend, pay(9800)).await.restart();

    let approval = scenario
        .thread()
        .approve()
        .arguments(&json!({"cents": 4900}));
    let outcome = scenario.watch(approval).await.unwrap();

    assert_eq!(backend.arguments_of("pay"), [json!({"cents": 4900})]);
    assert_eq!(
        outcome.steps[0].tool_calls[0].arguments.as_str(),
        r#"{"cents":4900}"#
    );
    assert_eq!(
        scenario.events_of("approval.decided")[0]["arguments"]["cents"],
        4900
    );
    let sent = format!("{:?}", scenario.last_request("triage").messages);
    assert_lacks(&sent, "9800");
    assert_contains(&sent, "A person changed the arguments");
}

#[tokio::test]
async fn a_model_that_insists_on_its_own_arguments_does_not_get_a_second_payment() {
    let backend = Backend::default();
    let twice = pay(9800).and_call("pay", json!({"cents": 9800}));
    let scenario = Scenario::new()
        .agent("triage", |triage| triage.tool(pay_tool(&backend)))
        .replies("triage", [twice, pay(9800), say("Paid.")]);
    scenario.send(QUESTION).await;

    let less = json!({"cents": 4900});
    let outcome = scenario.thread().approve().arguments(&less).await.unwrap();

    assert_eq!(outcome.text(), "Paid.");
    assert_eq!(backend.arguments_of("pay"), [less]);
}

#[tokio::test]
async fn arguments_that_do_not_pass_are_refused_and_change_nothing() {
    let backend = Backend::default();
    let scenario = waiting_to_pay(&backend, pay(9800)).await;
    let log_before = scenario.log().await;

    let cases = [
        (json!({"cents": "many"}), "do not fit `pay`"),
        (json!({"cents": 9999}), "the guardrail `limit`"),
        (json!([4900]), "not a JSON object"),
    ];
    for (arguments, cause) in cases {
        let error = scenario
            .thread()
            .approve()
            .arguments(&arguments)
            .await
            .unwrap_err();
        assert_eq!(error.code(), Code::InvalidInput);
        assert_contains(error.message(), cause);
    }

    assert_eq!(scenario.log().await, log_before);
    assert_eq!(scenario.thread().approve().await.unwrap().text(), "Paid.");
}

#[tokio::test]
async fn other_arguments_are_for_one_call_only() {
    let backend = Backend::default();
    let scenario = waiting_to_pay(&backend, pay(100).and_call("pay", json!({"cents": 200}))).await;
    let thread = scenario.thread();
    let less = json!({"cents": 150});

    let for_both = thread.approve().arguments(&less).await;
    assert_contains(for_both.unwrap_err().message(), "several calls");

    let pending = thread.resume().await.unwrap().pending;
    let outcome = thread.approve().call(&pending[1].id).arguments(&less).await;
    assert_eq!(outcome.unwrap().status, Status::Suspended);
    thread.approve().await.unwrap();
    assert_eq!(backend.arguments_of("pay"), [json!({"cents": 100}), less]);
}

#[tokio::test]
async fn a_user_cannot_confirm_with_other_arguments() {
    let backend = Backend::default();
    let scenario = Scenario::new()
        .agent("triage", |triage| {
            triage.tool(backend.echo("pay").confirm("Pay?"))
        })
        .replies("triage", [pay(100)]);
    scenario.send(QUESTION).await;

    let more = scenario
        .thread()
        .confirm()
        .arguments(&json!({"cents": 9000}));

    assert_eq!(more.await.unwrap_err().code(), Code::InvalidInput);
    assert!(backend.calls_to("pay").is_empty());
}

#[tokio::test]
async fn a_delegates_call_can_be_changed_too() {
    let backend = Backend::default();
    let task = Reply::call("ask_clerk", json!({"task": "Pay."}));
    let scenario = Scenario::new()
        .add_agent(Agent::new("clerk").tool(pay_tool(&backend)))
        .agent("triage", |triage| triage.delegate("clerk"))
        .replies("triage", [task, say("Done.")])
        .replies("clerk", [pay(9800), say("Paid.")]);
    scenario.send(QUESTION).await;

    let less = json!({"cents": 4900});
    scenario.thread().approve().arguments(&less).await.unwrap();

    assert_eq!(backend.arguments_of("pay"), [less]);
    assert_lacks(
        &format!("{:?}", scenario.last_request("clerk").messages),
        "9800",
    );
}
