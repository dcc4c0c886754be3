//! A reply that has the wrong type, is empty or was cut off is never passed on as the answer.

use handover::{Agent, Code, Finish};

use crate::support::{QUESTION, Scenario, assert_contains, assert_lacks, say, transfer};

#[derive(Debug, PartialEq, serde::Deserialize, schemars::JsonSchema)]
struct Account {
    number: u32,
}

#[tokio::test]
async fn the_roots_output_type_governs_and_a_wrong_answer_is_withheld_and_retried_once() {
    let fenced_account = say("```json\n{\"number\": 7}\n```");
    let scenario = Scenario::new()
        .agent("triage", Agent::output::<Account>)
        .agent("billing", Agent::output::<bool>)
        .replies("triage", [transfer("billing")])
        .replies("billing", [say("Seven."), fenced_account])
        .replies("billing", [say("true"), say("{}")]);

    // Billing is told the root's schema, and meets it at the second attempt.
    let outcome = scenario.send(QUESTION).await;
    assert_eq!(outcome.parse::<Account>().unwrap(), Account { number: 7 });
    let request = scenario.last_request("billing");
    assert_contains(&request.instructions, r#""number""#);
    assert_eq!(scenario.streamed(), "");

    // In the next run both attempts are wrong, although the first has billing's own type.
    let error = scenario.thread().send("Again.").await.unwrap_err();
    assert_eq!(error.code(), Code::InvalidOutput);

    // The wrong attempt of the first run has left billing's view.
    assert_lacks(&scenario.sent_to("billing").concat(), "Seven.");
}

#[tokio::test]
async fn an_agent_that_gives_no_text_is_asked_once_more_and_then_fails_the_run() {
    let text_and_transfer = say("Over to billing.").and_call("transfer_to_billing", "");
    let scenario = Scenario::new()
        .replies("triage", [text_and_transfer])
        .replies("billing", [say(""), say("Here.")])
        .replies("billing", [say(" "), say("")]);

    // Billing's first reply is empty, and triage's text does not stand in for it.
    let outcome = scenario.send(QUESTION).await;
    assert_eq!(outcome.text(), "Here.");

    // In the next run, neither of billing's replies has text.
    let error = scenario.thread().send("Again.").await.unwrap_err();
    assert_eq!(error.code(), Code::EmptyReply);
}

#[tokio::test]
async fn a_reply_that_was_cut_off_is_listed_but_never_run_or_sent_again() {
    let mut cut_off = say("I will").and_call("lookup_invoice", "");
    cut_off.finish = Finish::Length;
    let scenario = Scenario::new()
        .replies("triage", [transfer("billing")])
        .replies("billing", [cut_off, say("Whole.")]);

    let error = scenario.thread().send(QUESTION).await.unwrap_err();

    assert_eq!(error.code(), Code::Length);
    assert_eq!(error.outcome().unwrap().steps[1].finish, Finish::Length);

    let outcome = scenario.thread().resume().await.unwrap();

    assert_eq!(outcome.text(), "Whole.");
    assert_eq!(
        scenario.sent_to("billing"),
        [
            "user: I was charged twice.",
            r#"[Handed off from "triage"]"#
        ]
    );
    assert!(scenario.ran().is_empty());
}
