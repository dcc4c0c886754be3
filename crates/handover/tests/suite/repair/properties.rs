//! What holds of repair for any schema, any arguments and any text.

use fastrand::Rng;
use handover::{Outcome, Reply};
use serde_json::{Value, json};

use super::streams::streaming;
use super::text_calls::{ANSWERS, ONE_CALL};
use super::{echo, triage_with};
use crate::support::{QUESTION, results};

const CASES: u64 = 500;

/// The names of parameters, among them those that also wrap arguments.
const KEYS: [&str; 4] = ["name", "arguments", "input", "cents"];

fn draw_schema(rng: &mut Rng, depth: usize) -> Value {
    let scalar = |rng: &mut Rng| rng.choice(["string", "integer", "number", "boolean", "null"]);
    match rng.usize(..if depth == 0 { 4 } else { 7 }) {
        0 => json!({}),
        1 => json!({"type": scalar(rng)}),
        2 => json!({"type": ["array", scalar(rng)]}),
        3 => json!({"enum": ["true", "True", 450, "450"]}),
        4 => json!({"type": "array", "items": draw_schema(rng, depth - 1)}),
        5 => json!({"anyOf": [draw_schema(rng, depth - 1), draw_schema(rng, depth - 1)]}),
        _ => draw_object_schema(rng, depth - 1),
    }
}

fn draw_object_schema(rng: &mut Rng, depth: usize) -> Value {
    let mut schema = json!({"type": "object", "properties": {}});
    for key in KEYS {
        if rng.bool() {
            schema["properties"][key] = draw_schema(rng, depth);
        }
    }
    schema
}

/// Draws a value that invites a repair, such as a string that holds JSON.
fn draw_value(rng: &mut Rng, depth: usize) -> Value {
    match rng.usize(..if depth == 0 { 3 } else { 6 }) {
        0 => json!(rng.choice(["450", "true", "null", "pay_out", "{}", ""])),
        1 => json!(rng.choice([450.0, 4.5])),
        2 => json!(rng.choice([None, Some(true)])),
        3 => json!([draw_value(rng, depth - 1)]),
        4 => json!(draw_value(rng, depth - 1).to_string()),
        _ => draw_object(rng, depth - 1),
    }
}

fn draw_object(rng: &mut Rng, depth: usize) -> Value {
    let mut object = json!({});
    for key in KEYS {
        if rng.bool() {
            object[key] = draw_value(rng, depth);
        }
    }
    object
}

#[tokio::test]
async fn repair_never_changes_a_valid_call_and_makes_only_valid_ones() {
    let mut valid_calls = 0;
    let mut repaired_calls = 0;

    for seed in 0..CASES {
        let mut rng = Rng::with_seed(seed);
        let schema = draw_object_schema(&mut rng, 2);
        let arguments = draw_object(&mut rng, 2);
        let written = arguments.to_string().replace("\":", "\": ");
        // The brackets in the text take even a valid call past the quick check.
        let reply = Reply::say("Paying (now).").and_call("pay_out", &written);
        let scenario = triage_with(echo("pay_out", schema.clone()), reply.clone());

        let outcome = scenario.send(QUESTION).await;

        let call = &outcome.steps[0].tool_calls[0];
        let was_valid = jsonschema::is_valid(&schema, &serde_json::from_str(&written).unwrap());
        if call.repaired {
            assert!(!was_valid, "seed {seed}");
            assert!(jsonschema::is_valid(
                &schema,
                &call.arguments.read().unwrap()
            ));
            repaired_calls += 1;
        } else {
            assert_eq!(call.arguments.as_str(), written, "seed {seed}");
        }
        if was_valid {
            assert_eq!(results(&outcome, 0), [written], "seed {seed}");
            valid_calls += 1;
        }
    }
    assert!(valid_calls > CASES / 10 && repaired_calls > CASES / 50);
}

/// Joins random parts of calls and answers.
fn draw_text(rng: &mut Rng) -> Vec<char> {
    let mut text = Vec::new();
    for _ in 0..rng.usize(1..4) {
        let samples = [ONE_CALL, ANSWERS, &["Yes. ", " ", "`"]][rng.usize(..3)];
        let mut sample: Vec<char> = rng.choice(samples).unwrap().chars().collect();
        if rng.bool() {
            sample.truncate(rng.usize(1..=sample.len()));
        }
        text.extend(sample);
    }
    text
}

fn all_text(outcome: &Outcome) -> String {
    let texts = outcome.steps.iter().map(|step| step.text.as_str());
    texts.collect()
}

#[tokio::test]
async fn however_a_text_is_split_the_user_reads_just_what_is_no_call() {
    for seed in 0..CASES {
        let mut rng = Rng::with_seed(seed);
        let text = draw_text(&mut rng);
        let pieces = text.chunks(rng.usize(1..9)).map(String::from_iter);
        let scenario = streaming(pieces);

        let outcome = scenario.send(QUESTION).await;

        assert_eq!(scenario.streamed(), all_text(&outcome), "seed {seed}");
    }
}
