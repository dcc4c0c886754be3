//! A model that repeats its calls and gets the same results is brought to answer.

use std::sync::atomic::{AtomicUsize, Ordering};

use handover::{Reply, Request, Script, Tool};
use serde_json::json;

use super::pay_out;
use crate::support::{QUESTION, Scenario, call, lines, results, say, transfer};

const ANSWER: &str = "It was 49 USD.";

/// Creates a model that gives these replies round and round, for as long as it has tools.
fn stubborn(replies: Vec<Reply>) -> Script {
    let turn = AtomicUsize::new(0);
    Script::from_fn(move |request| {
        if request.tools.is_empty() {
            return Ok(say(ANSWER));
        }
        Ok(replies[turn.fetch_add(1, Ordering::Relaxed) % replies.len()].clone())
    })
}

/// Creates a scenario in which triage transfers to billing, which has this model.
fn billing_on(model: &Script) -> Scenario {
    let scenario = Scenario::new().billing([]);
    scenario.agent("billing", |billing| billing.model(model.clone()))
}

fn last_request(model: &Script) -> Request<'static> {
    model.requests().pop().unwrap()
}

fn look_up(month: &str) -> Reply {
    Reply::call("lookup_invoice", json!({"month": month}))
}

#[tokio::test]
async fn a_model_that_repeats_a_call_is_asked_without_its_tools_and_its_repeats() {
    let model = stubborn(vec![say("Let me look.").and_call("lookup_invoice", "{}")]);
    let scenario = billing_on(&model);

    let outcome = scenario.send(QUESTION).await;

    assert_eq!(outcome.text(), ANSWER);
    assert_eq!(
        lines(&last_request(&model))[2..],
        [
            "said: Let me look.",
            "call: lookup_invoice",
            "result: 49 USD"
        ]
    );
    assert_eq!(scenario.events_of("model.request")[4]["looping"], true);
}

#[tokio::test]
async fn the_next_message_has_the_tools_and_the_whole_view_again() {
    let model = stubborn(vec![look_up("April")]);
    let scenario = billing_on(&model);
    scenario.send(QUESTION).await;

    scenario.send("And again?").await;

    let request = &model.requests()[4];
    assert_eq!(request.tool_names(), ["lookup_invoice", "refund"]);
    assert_eq!(request.messages.len(), 10);
}

#[tokio::test]
async fn two_calls_by_turns_are_a_loop() {
    let model = stubborn(vec![look_up("March"), look_up("April")]);

    let outcome = billing_on(&model).send(QUESTION).await;

    assert_eq!(outcome.text(), ANSWER);
    assert_eq!(last_request(&model).messages.len(), 6);
}

#[tokio::test]
async fn calls_that_are_refused_or_do_not_run_again_are_a_loop() {
    let with_reason = |reason| Reply::call("transfer_to_triage", json!({"reason": reason}));
    let loops = [
        vec![call("nothing")],
        vec![Reply::call("pay_out", "{cents")],
        vec![Reply::call("pay_out", json!({"cents": 1}))],
        vec![with_reason("a"), with_reason("b"), with_reason("c")],
    ];
    for replies in loops {
        let model = stubborn(replies);
        let scenario = billing_on(&model).agent("billing", |billing| {
            billing.tool(pay_out()).handoff("triage")
        });

        let outcome = scenario.send(QUESTION).await;

        assert_eq!(outcome.text(), ANSWER);
        assert_eq!(outcome.steps.len(), 5);
        assert_eq!(last_request(&model).messages.len(), 4);
    }
}

#[tokio::test]
async fn a_small_budget_keeps_its_last_turn_for_the_answer() {
    let scenario = billing_on(&stubborn(vec![look_up("April")]));

    let outcome = scenario.thread().send(QUESTION).max_turns(4).await.unwrap();

    assert_eq!(outcome.text(), ANSWER);
}

#[tokio::test]
async fn polling_whose_result_changes_is_no_loop() {
    let states = ["queued", "queued", "running", "queued", "running", "done"];
    let polls = AtomicUsize::new(0);
    let poll = Tool::new("poll", move || {
        std::future::ready(states[polls.fetch_add(1, Ordering::Relaxed)])
    });
    let scenario = Scenario::new()
        .agent("triage", |triage| triage.tool(poll.idempotent()))
        .replies("triage", vec![call("poll"); states.len()])
        .replies("triage", [say("Done.")]);

    scenario.send(QUESTION).await;

    let requests = scenario.script.requests();
    assert!(requests.iter().all(|request| !request.tools.is_empty()));
}

#[tokio::test]
async fn a_repeatable_tool_runs_until_the_last_turn_and_its_effects_stay_in_view() {
    let model = stubborn(vec![call("ring")]);
    let ring = Tool::new("ring", async || "No answer.").repeatable();
    let scenario = billing_on(&model).agent("billing", |billing| billing.tool(ring));

    let outcome = scenario.send(QUESTION).await;

    assert_eq!(outcome.text(), ANSWER);
    assert_eq!(outcome.steps.len(), 10);
    assert_eq!(last_request(&model).messages.len(), 2 + 2 * 8);
}

#[tokio::test]
async fn a_call_that_is_written_as_text_for_want_of_tools_is_not_shown() {
    let text = r#"<tool_call>{"name": "lookup_invoice", "arguments": {}}</tool_call>"#;
    let scenario = Scenario::new()
        .billing(vec![call("lookup_invoice"); 3])
        .replies("billing", [say(text), say(ANSWER)]);

    let outcome = scenario.send(QUESTION).await;

    assert_eq!(results(&outcome, 4), ["49 USD"]);
    assert_eq!(scenario.streamed(), ANSWER);
}

#[tokio::test]
async fn an_agent_that_must_route_keeps_only_its_transfers() {
    let scenario = Scenario::new()
        .agent("triage", |triage| triage.tool(pay_out()).must_route())
        .replies("triage", vec![call("pay_out"); 3])
        .replies("triage", [transfer("billing")])
        .replies("billing", [say(ANSWER)]);

    scenario.send(QUESTION).await;

    assert_eq!(
        scenario.last_request("triage").tool_names(),
        ["transfer_to_billing", "transfer_to_technical"]
    );
}
