//! A call that follows prose may be a quotation, so it is made only if a mistake does no harm.

use handover::Status;
use serde_json::json;

use super::streams::streaming;
use super::{first_calls, pay_out, triage_with};
use crate::support::{QUESTION, Scenario, assert_contains, lines, say};

const CALL: &str = r#"<tool_call>{"name": "pay_out", "arguments": {"cents": 1}}</tool_call>"#;
const TRANSFER: &str = "<tool_call>transfer_to_billing</tool_call>";

fn paying(texts: &[&str]) -> Scenario {
    Scenario::new()
        .agent("triage", |triage| triage.tool(pay_out()))
        .replies("triage", Vec::from_iter(texts.iter().copied().map(say)))
}

#[tokio::test]
async fn a_call_with_an_effect_neither_runs_nor_is_shown_and_the_model_is_asked_again() {
    let openings = [
        "Here is an example of a call. ",
        "The format looks like this, e.g. ",
        "Shall I run this?\n",
        "Do NOT send the following!\n\n",
    ];
    for prose in openings {
        for text in [format!("{prose}{CALL}"), format!("{prose}{TRANSFER}{CALL}")] {
            for scenario in [paying(&[&text, "Done."]), streaming(text.chars())] {
                let outcome = scenario.send(QUESTION).await;

                assert!(first_calls(&outcome).is_empty(), "{text}");
                assert_eq!(outcome.text(), "Done.");
                assert_eq!(scenario.streamed(), format!("{prose}Done."));
            }
        }
    }
}

#[tokio::test]
async fn a_model_that_meant_its_call_makes_it_alone_when_it_is_asked() {
    let scenario = paying(&[&format!("I will pay. {CALL}"), CALL, "Done."]);

    let outcome = scenario.send(QUESTION).await;

    let calls = outcome.steps.iter().map(|step| step.tool_calls.len());
    assert_eq!(Vec::from_iter(calls), [0, 1, 0]);
    let seen = lines(&scenario.last_request("triage")).concat();
    assert_contains(&seen, "`pay_out` written as text");
}

#[tokio::test]
async fn the_text_is_the_answer_the_second_time_and_on_the_last_turn() {
    let text = format!("Here is an example. {CALL}");
    let on_last_turn = paying(&[&text]);

    let second = paying(&[&text, &text]).send(QUESTION).await;
    let last = on_last_turn.thread().send(QUESTION).max_turns(1).await;

    assert_eq!(second.text(), text);
    assert_eq!(last.unwrap().text(), text);
}

#[tokio::test]
async fn a_harmless_call_is_made_after_a_statement() {
    let tools = [
        (pay_out().idempotent(), Status::Completed),
        (pay_out().needs_approval(), Status::Suspended),
        (pay_out().confirm("Pay?"), Status::Suspended),
    ];
    for (tool, status) in tools {
        let scenario = triage_with(tool, say(&format!("Why not? One moment. {CALL}")));

        let outcome = scenario.send(QUESTION).await;

        assert_eq!(first_calls(&outcome), [r#"pay_out {"cents":1}"#]);
        assert_eq!(outcome.status, status);
    }
}

#[tokio::test]
async fn no_call_is_made_after_a_question() {
    for question in ["Shall I? ", "Shall I?!\n", "好吗？"] {
        for call in [CALL, TRANSFER] {
            let scenario = triage_with(pay_out().idempotent(), say(&format!("{question}{call}")));

            let outcome = scenario.send(QUESTION).await;

            assert!(first_calls(&outcome).is_empty(), "{question}{call}");
            assert_eq!(outcome.text(), "Done.");
        }
    }
}

#[tokio::test]
async fn a_call_that_the_server_has_parsed_is_not_in_doubt() {
    let reply = say(&format!("Paying. {CALL}")).and_call("pay_out", json!({"cents": 1}));
    let scenario = triage_with(pay_out(), reply);

    let outcome = scenario.send(QUESTION).await;

    assert_eq!(first_calls(&outcome), [r#"pay_out {"cents":1}"#]);
    assert_eq!(scenario.streamed(), "Paying. Done.");
}

#[tokio::test]
async fn a_delegate_is_given_no_task_that_follows_prose() {
    let text = r#"For example. <tool_call>ask_billing{"task": "Refund it."}</tool_call>"#;
    let scenario = paying(&[text, "Done."]).agent("triage", |triage| triage.delegate("billing"));

    let outcome = scenario.send(QUESTION).await;

    assert!(first_calls(&outcome).is_empty());
    assert_eq!(outcome.text(), "Done.");
}
