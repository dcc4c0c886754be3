//! What masks replace, and when masked text streams.

use handover::{Attachment, Guardrail, Personal, Reply};
use serde_json::json;

use super::{all_masks, deny, with_input_guardrail};
use crate::support::{QUESTION, Scenario, assert_lacks, say};

const ANSWER: &str =
    "Write to a@example.com or call +44 20 7946 0958 about card 4111 1111 1111 1111";
const MASKED_ANSWER: &str = "Write to [email] or call [phone] about card [card]";

/// Creates a scenario in which the root masks all output, and billing answers with [`ANSWER`].
fn with_masked_answer() -> Scenario {
    Scenario::new()
        .agent("triage", |triage| triage.output_guardrail(all_masks()))
        .billing([say(ANSWER)])
}

#[tokio::test]
async fn text_streams_through_masks() {
    let scenario = with_masked_answer();

    let outcome = scenario.send(QUESTION).await;

    assert_eq!(outcome.text(), MASKED_ANSWER);
    assert_eq!(scenario.streamed(), MASKED_ANSWER);
    assert!(scenario.events_of("text.delta").len() > 1);
}

#[tokio::test]
async fn text_waits_for_an_output_guardrail_that_is_not_a_mask() {
    let scenario =
        with_masked_answer().agent("billing", |billing| billing.output_guardrail(deny("tulip")));

    let outcome = scenario.send(QUESTION).await;

    assert_eq!(outcome.text(), MASKED_ANSWER);
    assert_eq!(scenario.streamed(), MASKED_ANSWER);
    assert_eq!(scenario.events_of("text.delta").len(), 1);
}

#[tokio::test]
async fn json_is_masked_with_its_escapes_undone_and_stays_json() {
    let json = r#"{"to": "x\na\u0040example.com", "card": 4111111111111111}"#;
    let scenario = Scenario::new()
        .agent("triage", |triage| {
            triage
                .output_guardrail(all_masks())
                .output_schema(&json!({"type": "object"}))
        })
        .replies("triage", [say(&format!("```json\n{json}\n```"))]);

    let outcome = scenario.send("Hi.").await;

    assert_eq!(outcome.text(), r#"{"to":"x\n[email]","card":"[card]"}"#);
}

#[tokio::test]
async fn file_names_and_text_files_in_any_encoding_are_masked() {
    let latin1 = b"caf\xe9 a@example.com";
    let utf16: Vec<u8> = "\u{feff}a@example.com"
        .encode_utf16()
        .flat_map(u16::to_le_bytes)
        .collect();
    let scenario = with_input_guardrail(all_masks());

    let run = scenario
        .thread()
        .send("Look.")
        .attach(Attachment::bytes("a@example.com", "text/plain", latin1))
        .attach(Attachment::bytes("b", "unknown/unknown", &utf16));
    run.await.unwrap();

    let log = scenario.log().await;
    assert_eq!(log.matches("[email]").count(), 3);
}

#[tokio::test]
async fn a_repeated_key_hides_nothing_and_masked_arguments_are_handed_on_masked() {
    let transfer = Reply::call("transfer_to_billing", r#"{"reason": "a@example.com"}"#);
    let repeated_key = say(r#"{"to": "b@example.com", "to": ""}"#);
    let scenario = Scenario::new()
        .team(|team| team.show_transfers(true))
        .agent("triage", |triage| {
            triage
                .tool_guardrail(all_masks())
                .output_schema(&json!({}))
                .output_guardrail(Guardrail::mask("out", [Personal::Email]))
        })
        .replies("triage", [transfer])
        .replies("billing", [repeated_key, say("{}")]);

    let outcome = scenario.send("Hi.").await;

    assert_eq!(outcome.text(), "{}");
    let request = format!("{:?}", scenario.last_request("billing"));
    assert_lacks(&request, "example.com");
}

#[tokio::test]
async fn a_stream_masks_a_wrapped_card_and_keeps_an_order_number() {
    let answer = "Order 4155550132 went on 4111 1111\n1111 1111. Call 4155550132 for help.";
    let masked = "Order 4155550132 went on [card]. Call [phone] for help.";
    let scenario = Scenario::new()
        .agent("triage", |triage| triage.output_guardrail(all_masks()))
        .billing([say(answer)]);

    let outcome = scenario.send(QUESTION).await;

    assert_eq!(outcome.text(), masked);
    assert_eq!(scenario.streamed(), masked);
}

#[tokio::test]
async fn in_json_a_fields_name_says_what_its_number_is() {
    let json = r#"{"order_id": 4155550132, "phones": ["5550132"]}"#;
    let scenario = Scenario::new()
        .agent("triage", |triage| {
            triage
                .output_guardrail(all_masks())
                .output_schema(&json!({"type": "object"}))
        })
        .replies("triage", [say(json)]);

    let outcome = scenario.send("Hi.").await;

    assert_eq!(
        outcome.text(),
        r#"{"order_id":4155550132,"phones":["[phone]"]}"#
    );
}
