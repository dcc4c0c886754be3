//! A tool runs whenever an agent receives the conversation.

use std::collections::BTreeSet;

use handover::{
    AfterAnswer, Agent, Code, Guardrail, Handoff, IncidentKind, Reply, Status, Tool, ToolError,
    Transfer,
};
use serde_json::{Value, json};

use super::Backend;
use crate::support::{
    QUESTION, Scenario, assert_contains, assert_lacks, call, results, say, transfer,
};

/// Creates a scenario in which billing loads an account on arrival, which fails a few times first.
fn billing_loads(backend: &Backend, failures: usize) -> Scenario {
    Scenario::new().agent("billing", |billing| {
        billing
            .on_arrival(backend.failing("load", failures).sets(["plan"]))
            .instructions_from(|context: Value| format!("The plan is {}.", context["plan"]))
    })
}

#[tokio::test]
async fn the_tool_runs_once_before_the_first_turn_and_no_model_learns_of_it() {
    let backend = Backend::default();
    let reasoned = Reply::call("transfer_to_billing", json!({"reason": "Charged twice."}));
    let scenario = billing_loads(&backend, 0)
        .replies("triage", [reasoned])
        .replies("billing", [say("Sorry."), say("Welcome.")]);

    scenario.send(QUESTION).await;
    scenario.send("Thanks.").await;

    let expected = json!({"from": "triage", "reason": "Charged twice.", "input": null});
    assert_eq!(backend.arguments_of("load"), [expected]);
    assert_eq!(backend.calls_to("load")[0].agent, "billing");
    let request = &scenario.script.requests()[1];
    assert_eq!(request.instructions.as_str(), r#"The plan is "pro"."#);
    assert!(request.tools.iter().all(|tool| tool.name != "load"));
    assert_lacks(&scenario.sent_to("billing").concat(), "load");
}

#[tokio::test]
async fn the_tool_gets_the_typed_input_of_the_handoff_and_its_note_still_applies() {
    let backend = Backend::default();
    let edge = Handoff::to("billing")
        .input_schema(json!({"type": "object"}))
        .note("Be kind.");
    let scenario = billing_loads(&backend, 0)
        .edge(edge)
        .replies(
            "triage",
            [Reply::call("transfer_to_billing", json!({"order": 7}))],
        )
        .replies("billing", [say("Sorry.")]);

    scenario.send(QUESTION).await;

    let expected = json!({"from": "triage", "reason": "", "input": {"order": 7}});
    assert_eq!(backend.arguments_of("load"), [expected]);
    assert_contains(&scenario.sent_to("billing").concat(), "Be kind.");
}

#[tokio::test]
async fn the_tool_runs_whoever_moved_the_conversation() {
    let backend = Backend::default();
    let escalate = Tool::new("escalate", async || Transfer::to("billing"));
    let scenario = billing_loads(&backend, 0)
        .agent("triage", |triage| {
            triage.tool(escalate).on_arrival(backend.echo("greet"))
        })
        .agent("billing", |billing| {
            billing.after_answer(AfterAnswer::Return)
        })
        .replies("triage", [call("escalate"), say("Hello again.")])
        .replies("billing", vec![say("Sorry."); 3]);

    scenario.send("By a tool.").await;
    scenario
        .thread()
        .send("By the caller.")
        .to("billing")
        .await
        .unwrap();
    scenario.thread().reassign("billing").await.unwrap();
    scenario.send("By an operator.").await;
    scenario.send("After a return.").await;

    assert_eq!(backend.calls_to("load").len(), 3);
    let greetings = backend.arguments_of("greet");
    let senders: Vec<&Value> = greetings.iter().map(|greeting| &greeting["from"]).collect();
    assert_eq!(senders, [&json!(null), &json!("billing")]);
}

#[tokio::test]
async fn a_transfer_to_a_person_can_open_a_ticket() {
    let backend = Backend::default();
    let scenario = Scenario::new()
        .add_agent(Agent::human("desk").on_arrival(backend.echo("ticket")))
        .agent("triage", |triage| triage.handoff("desk"))
        .replies("triage", [transfer("desk")]);

    assert_eq!(scenario.send(QUESTION).await.status, Status::WithHuman);
    scenario.send("Hello?").await;

    assert_eq!(backend.calls_to("ticket").len(), 1);
}

/// Sends a message twice with these contexts, the second time in place of the first.
async fn ask_again(scenario: &Scenario, first_context: Value, second_context: Value) {
    let thread = scenario.thread();
    let first = thread.send(QUESTION).context(&first_context).await.unwrap();
    let second = thread.send(QUESTION).context(&second_context);
    let outcome = second.replacing(&first.run).await.unwrap();
    assert_eq!(outcome.path, ["triage", "billing"]);
}

fn transfers_with_two_reasons() -> [Reply; 2] {
    ["Charged twice.", "A double charge."]
        .map(|reason| Reply::call("transfer_to_billing", json!({"reason": reason})))
}

#[tokio::test]
async fn asking_for_another_answer_does_not_run_the_tool_again() {
    let backend = Backend::default();
    let scenario = billing_loads(&backend, 0)
        .replies("triage", transfers_with_two_reasons())
        .replies("billing", [say("Sorry."), say("So sorry.")]);

    ask_again(&scenario, json!({}), json!({})).await;

    assert_eq!(backend.calls_to("load").len(), 1);
    let request = &scenario.script.requests()[3];
    assert_eq!(request.instructions.as_str(), r#"The plan is "pro"."#);
}

#[tokio::test]
async fn what_was_loaded_for_one_customer_is_not_reused_for_another() {
    let backend = Backend::default();
    let scenario = billing_loads(&backend, 0)
        .replies("triage", transfers_with_two_reasons())
        .replies("billing", [say("Sorry."), say("So sorry.")]);

    ask_again(&scenario, json!({"customer": 1}), json!({"customer": 2})).await;

    assert_eq!(backend.calls_to("load").len(), 2);
}

#[tokio::test]
async fn a_failure_refuses_the_transfer_and_the_sender_reads_why() {
    let scenario = billing_loads(&Backend::default(), 1).replies(
        "triage",
        [transfer("billing"), say("Your account is locked.")],
    );

    let outcome = scenario.send(QUESTION).await;

    assert_eq!(outcome.path, ["triage"]);
    assert_eq!(results(&outcome, 0), ["handoff_refused"]);
    assert!(scenario.events_of("handoff.start").is_empty());
    assert_eq!(
        scenario.events_of("handoff.refused")[0]["code"],
        "on_arrival"
    );
    let request = scenario.last_request("triage");
    assert_contains(
        request.messages.last().unwrap().text(),
        "the account is locked",
    );
}

#[tokio::test]
async fn with_no_sender_to_tell_a_failure_fails_the_run_and_a_resume_tries_again() {
    let backend = Backend::default();
    let scenario = billing_loads(&backend, 1).replies("billing", [say("Sorry.")]);

    let error = scenario
        .thread()
        .send(QUESTION)
        .to("billing")
        .await
        .unwrap_err();
    assert_eq!(error.code(), Code::Tool);
    assert_eq!(error.outcome().unwrap().path, ["triage"]);

    let outcome = scenario.thread().resume().await.unwrap();
    assert_eq!(outcome.path, ["triage", "billing"]);
    let calls = backend.calls_to("load");
    assert_eq!(calls[0].key, calls[1].key);
}

#[tokio::test]
async fn an_agent_that_an_operator_chose_takes_no_turn_until_its_tool_has_succeeded() {
    let scenario = billing_loads(&Backend::default(), 2)
        .replies("triage", [say("Hello.")])
        .replies("billing", [say("Sorry.")]);
    scenario.send("Hi.").await;
    scenario.thread().reassign("billing").await.unwrap();

    scenario.thread().send(QUESTION).await.unwrap_err();
    scenario.thread().send("Hello?").await.unwrap_err();

    assert_eq!(scenario.callers(), ["triage"]);
    assert_eq!(scenario.thread().resume().await.unwrap().text(), "Sorry.");
}

#[tokio::test]
async fn after_an_unknown_outcome_a_person_is_told_and_must_approve_another_try() {
    let backend = Backend::default();
    let ticket = backend.tool("ticket", |_| Err(ToolError::Unknown("it timed out".into())));
    let scenario = Scenario::new()
        .agent("billing", |billing| billing.on_arrival(ticket))
        .replies(
            "triage",
            [transfer("billing"), transfer("billing"), say("Sorry.")],
        );

    let outcome = scenario.send(QUESTION).await;

    assert_eq!(outcome.pending[0].tool, "ticket");
    let incidents = scenario.store.snapshot("t").await.unwrap().incidents();
    assert!(matches!(
        incidents[0].kind,
        IncidentKind::UnknownOutcome { .. }
    ));
    assert_eq!(scenario.thread().deny().await.unwrap().text(), "Sorry.");
    assert_eq!(backend.calls_to("ticket").len(), 1);
}

#[tokio::test]
async fn an_arrival_between_two_equal_payments_does_not_let_the_second_through() {
    let backend = Backend::default();
    let scenario = billing_loads(&backend, 0)
        .agent("triage", |triage| triage.tool(backend.echo("pay")))
        .agent("billing", |billing| billing.tool(backend.echo("pay")))
        .replies("triage", [call("pay"), transfer("billing")])
        .replies("billing", [call("pay"), say("Paid.")]);

    scenario.send(QUESTION).await;

    assert_eq!(backend.calls_to("pay").len(), 1);
}

#[tokio::test]
async fn a_refused_cycle_shows_the_route_so_far() {
    let scenario = Scenario::new()
        .agent("billing", |billing| billing.handoff("triage"))
        .billing([transfer("triage"), say("Sorry.")]);

    scenario.send(QUESTION).await;

    let refusal = &scenario.events_of("handoff.refused")[0];
    assert_contains(refusal["reason"].as_str().unwrap(), "triage → billing");
}

#[tokio::test]
async fn the_tool_shares_its_key_with_no_other_call() {
    let backend = Backend::default();
    let scenario = billing_loads(&backend, 0)
        .agent("triage", |triage| {
            triage
                .tool(backend.echo("pay"))
                .on_arrival(backend.echo("greet"))
        })
        .replies(
            "triage",
            [call("pay").and_call("transfer_to_billing", "{}")],
        )
        .replies("billing", [say("Paid.")]);

    scenario.send(QUESTION).await;

    let keys = ["greet", "pay", "load"].map(|tool| backend.calls_to(tool)[0].key.clone());
    assert_eq!(BTreeSet::from(keys).len(), 3);
}

#[tokio::test]
async fn the_receivers_tool_guardrails_check_what_the_sender_wrote() {
    let backend = Backend::default();
    let deny = Guardrail::deny("no", "DROP TABLE").unwrap();
    let reasoned = Reply::call("transfer_to_billing", json!({"reason": "DROP TABLE"}));
    let scenario = billing_loads(&backend, 0)
        .agent("billing", |billing| {
            billing.tool_guardrail_on(deny, ["load"])
        })
        .replies("triage", [reasoned, say("Sorry.")]);

    assert_eq!(scenario.send(QUESTION).await.path, ["triage"]);
    assert!(backend.calls_to("load").is_empty());
}

#[tokio::test]
async fn a_person_can_reply_while_their_own_tool_waits_for_approval() {
    let backend = Backend::default();
    let ticket = backend.echo("ticket").needs_approval();
    let scenario = Scenario::new()
        .add_agent(Agent::human("desk").on_arrival(ticket))
        .replies("triage", [say("Hello.")]);
    scenario.send("Hi.").await;
    scenario.thread().reassign("desk").await.unwrap();
    assert_eq!(scenario.send(QUESTION).await.status, Status::Suspended);

    scenario.thread().reply("I am here.", None).await.unwrap();

    assert_eq!(scenario.send("Thanks.").await.status, Status::WithHuman);
}
