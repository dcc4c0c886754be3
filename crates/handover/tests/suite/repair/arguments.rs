//! Arguments are unwrapped, and given the types of their schema.

use handover::{Reply, Tool};
use serde_json::{Value, json};

use super::{echo, pay_out, triage_with};
use crate::support::{QUESTION, results};

const REFUSED: &str = "invalid_arguments";

/// Returns the arguments that `pay_out` gets when a model writes these, or the code of the refusal.
async fn received(tool: Tool, written: &str) -> String {
    let scenario = triage_with(tool, Reply::call("pay_out", written));
    results(&scenario.send(QUESTION).await, 0).remove(0)
}

/// Returns what a tool gets for its one parameter, or `None` if the call is refused.
async fn coerced(schema: Value, written: Value) -> Option<Value> {
    let parameters = json!({
        "properties": {"value": schema},
        "required": ["value"],
        "$defs": {
            "node": {
                "type": "object",
                "properties": {"size": {"type": "integer"}, "next": {"$ref": "#/$defs/node"}},
            },
        },
    });
    let written = json!({"value": written}).to_string();
    let received = received(echo("pay_out", parameters), &written).await;
    let arguments: Value = serde_json::from_str(&received).ok()?;
    Some(arguments["value"].clone())
}

#[tokio::test]
async fn arguments_that_are_wrapped_or_not_quite_json_are_repaired() {
    let spellings = [
        r#""{\"cents\": 450}""#,
        r#""\"{\\\"cents\\\": 450}\"""#,
        "```json\n{\"cents\": 450}\n```",
        r#"{"cents": "450"}"#,
        r#"{"cents": 450, "memo": null}"#,
        "{'cents': 450, 'memo': None}",
        "{cents: 450,}",
        r#"{"cents": 450}<|call|>"#,
        r#"[{"cents": 450}]"#,
        r#"{"name": "pay_out", "arguments": {"cents": 450}}"#,
    ];
    for written in spellings {
        let received = received(pay_out(), written).await;

        assert_eq!(received, r#"{"cents":450}"#, "{written}");
    }
}

#[tokio::test]
async fn arguments_with_no_meaning_or_with_two_are_refused() {
    let spellings = [
        r#"{"cents": "4.50"}"#,
        r#"{"cents": "1,000"}"#,
        r#"{"cents": "1.000"}"#,
        r#"{"cents": "007"}"#,
        r#"{"cents": ""}"#,
        r#"{"cents": true}"#,
        r#"{"cents": null}"#,
        r#"{"cents": 45"#,
        r#"{"cents": 1, "cents": 2}"#,
        r#"{"cents": 1}{"cents": 2}"#,
        r#"{"name": "other", "arguments": {"cents": 450}}"#,
    ];
    for written in spellings {
        assert_eq!(received(pay_out(), written).await, REFUSED, "{written}");
    }
}

#[tokio::test]
async fn a_repair_keeps_strings_of_digits_and_every_digit_of_a_number() {
    let written = r#"{"memo": "0450", "rate": 0.10000000000000000001, "cents": "450"}"#;

    assert_eq!(
        received(pay_out(), written).await,
        r#"{"memo":"0450","rate":0.10000000000000000001,"cents":450}"#
    );
}

#[tokio::test]
async fn values_are_coerced_through_lists_references_and_choices() {
    let integer = json!({"type": "integer"});
    let integers = json!({"type": "array", "items": integer});
    let cases = [
        (json!({"type": "boolean"}), json!("True"), json!(true)),
        (json!({"type": "string"}), json!(450), json!("450")),
        (
            json!({"type": ["number", "null"]}),
            json!("4.5"),
            json!(4.5),
        ),
        (
            json!({"enum": ["low", "high"]}),
            json!("High"),
            json!("high"),
        ),
        (integers.clone(), json!(r#"[1, "2"]"#), json!([1, 2])),
        (integers, json!("3"), json!([3])),
        (json!({"allOf": [integer]}), json!("3"), json!(3)),
        (
            json!({"anyOf": [{"$ref": "#/$defs/node"}, {"type": "null"}]}),
            json!({"size": "1", "next": r#"{"size": "2", "next": null}"#}),
            json!({"size": 1, "next": {"size": 2}}),
        ),
    ];
    for (schema, written, expected) in cases {
        assert_eq!(coerced(schema, written).await, Some(expected));
    }
}

#[tokio::test]
async fn a_value_that_two_choices_would_read_differently_is_refused() {
    let integers = json!({"type": "array", "items": {"type": "integer"}});
    let one_or_many = json!({"anyOf": [{"type": "integer"}, integers]});
    let strings = json!({"type": "array", "items": {"type": "string"}});

    assert_eq!(coerced(one_or_many, json!("3")).await, None);
    assert_eq!(coerced(strings, json!("a, b")).await, None);
}

#[tokio::test]
async fn the_arguments_of_a_typed_tool_are_repaired_too() {
    #[derive(serde::Deserialize, schemars::JsonSchema)]
    struct Payment {
        cents: u32,
        fee: Option<u32>,
    }
    let tool = Tool::new("pay_out", async |payment: Payment| {
        format!("{} {:?}", payment.cents, payment.fee)
    });

    let received = received(tool, r#"{"cents": 450.0, "fee": "5"}"#).await;

    assert_eq!(received, "450 Some(5)");
}

#[tokio::test]
async fn a_handoff_is_never_lost_over_its_reason() {
    let reasons = [
        (r#""{\"reason\": \"A charge.\"}""#, "A charge."),
        (r#""A charge.""#, "A charge."),
        ("A charge.", "A charge."),
        (r#"{"reason": null}"#, ""),
        (r#"{"reason": "A cha"#, ""),
        ("[1]", ""),
    ];
    for (written, reason) in reasons {
        let scenario = triage_with(pay_out(), Reply::call("transfer_to_billing", written));

        scenario.send(QUESTION).await;

        let handoffs = scenario.events_of("handoff.start");
        assert_eq!(handoffs[0]["reason"], reason, "{written}");
    }
}

#[tokio::test]
async fn a_model_is_shown_its_refused_call_as_it_wrote_it() {
    let wrong_type = r#"{"cents": "lots", "memo": null}"#;
    let cases = [
        (wrong_type, wrong_type),
        ("{cents 450}", r#"{"invalid_json":"{cents 450}"}"#),
    ];
    for (written, shown) in cases {
        let scenario = triage_with(pay_out(), Reply::call("pay_out", written));

        scenario.send(QUESTION).await;

        let request = scenario.last_request("triage");
        assert_eq!(request.messages[1].calls()[0].arguments.as_str(), shown);
    }
}
