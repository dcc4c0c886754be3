//! Events and usage are credited to the agent that was acting, before and after a transfer.

use handover::{Filter, Guardrail, Handoff, Model, Outcome, Script, Usage};
use serde_json::Value;

use crate::support::{QUESTION, Scenario, call, say, transfer};

/// Returns a scenario in which triage transfers to billing, which calls a tool and then answers.
///
/// The handoff passes on only the question.
fn a_transfer_and_a_lookup() -> Scenario {
    Scenario::new()
        .edge(Handoff::to("billing").view(Filter::Last(0)))
        .replies("triage", [transfer("billing")])
        .replies("billing", [call("lookup_invoice"), say("Twice.")])
}

/// Returns an event's agent and type, such as `triage run.start`.
fn agent_and_type(event: &Value) -> String {
    let agent = event["agent"].as_str().unwrap();
    let kind = event["type"].as_str().unwrap();
    format!("{agent} {kind}")
}

#[tokio::test]
async fn each_event_names_its_run_and_the_agent_that_was_acting() {
    let scenario = a_transfer_and_a_lookup();

    let outcome = scenario.send(QUESTION).await;

    let events = scenario.events();
    let sequence: Vec<_> = events.iter().map(agent_and_type).collect();
    assert_eq!(
        sequence,
        [
            "triage run.start",
            "triage model.request",
            "triage model.response",
            "triage tool.start",
            "triage tool.end",
            "triage handoff.start",
            "billing model.request",
            "billing model.response",
            "billing tool.start",
            "billing tool.end",
            "billing model.request",
            "billing text.delta",
            "billing model.response",
            "billing run.finish",
        ]
    );
    for event in &events {
        assert_eq!(event["run"], outcome.run.as_str());
    }
}

#[tokio::test]
async fn the_event_of_a_transfer_counts_the_messages_that_were_passed_on() {
    let scenario = a_transfer_and_a_lookup();

    scenario.send(QUESTION).await;

    assert_eq!(scenario.events_of("handoff.start")[0]["messages"], 1);
}

#[tokio::test]
async fn all_events_but_text_deltas_can_be_replayed_from_the_store() {
    let scenario = a_transfer_and_a_lookup();
    scenario.send(QUESTION).await;
    let mut live_events = scenario.events();
    live_events.retain(|event| event["type"] != "text.delta");

    let snapshot = scenario.store.snapshot("t").await.unwrap();
    let replayed_events = serde_json::to_value(snapshot.events()).unwrap();

    assert_eq!(replayed_events, Value::Array(live_events));
}

/// Returns a scenario in which triage uses 100 tokens, and billing 300 on a model of its own.
fn two_agents_on_two_models() -> Scenario {
    let script = Script::new().agent("billing", [say("Hi.").using(250, 50)]);
    let own_model = Model::custom("big/one", script);
    Scenario::new()
        .agent("billing", |billing| billing.model(own_model))
        .replies("triage", [transfer("billing").using(90, 10)])
}

#[track_caller]
fn assert_usage_is_split_between_the_two_agents(outcome: &Outcome) {
    let mut shares = Vec::new();
    for spend in &outcome.usage_by {
        let tokens = spend.usage.input + spend.usage.output;
        shares.push(format!("{} on {}: {tokens}", spend.agent, spend.model));
    }
    assert_eq!(shares, ["triage on script: 100", "billing on big/one: 300"]);

    let total = Usage {
        input: 340,
        output: 60,
        cached: 0,
    };
    assert_eq!(outcome.usage, total);
}

#[tokio::test]
async fn an_awaited_run_shows_its_usage_by_agent_and_model() {
    let scenario = two_agents_on_two_models();

    let outcome = scenario.team.run(QUESTION).await.unwrap();

    assert_usage_is_split_between_the_two_agents(&outcome);
}

#[tokio::test]
async fn a_streamed_run_shows_its_usage_by_agent_and_model() {
    let scenario = two_agents_on_two_models();

    let events = scenario.team.run(QUESTION).stream();
    let outcome = events.outcome().await.unwrap();

    assert_usage_is_split_between_the_two_agents(&outcome);
}

#[tokio::test]
async fn each_model_call_counts_once_across_a_pause_and_a_block() {
    // The calls use 1, 10 and 100 tokens, so each digit of the total counts one of them.
    let three_characters = Guardrail::max_chars("short", 3);
    let scenario = Scenario::new()
        .agent("triage", |triage| triage.output_guardrail(three_characters))
        .replies("triage", [transfer("billing").using(1, 0)])
        .replies("billing", [call("refund").using(10, 0)])
        .replies("billing", [say("Too long.").using(100, 0)]);
    let suspended = scenario.send(QUESTION).await;
    assert_eq!(suspended.usage.input, 11);

    let outcome = scenario.thread().approve().await.unwrap();

    assert!(outcome.blocked.is_some());
    assert_eq!(outcome.usage.input, 111);
    assert_eq!(outcome.steps.len(), 3);
}
