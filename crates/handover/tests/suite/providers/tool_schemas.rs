//! Providers are shown a form of a tool's schema that they take. Calls are checked against the original.

use fastrand::Rng;
use handover::{Json, Protocol, Schema, Tool};
use serde_json::{Value, json};

use super::random_history::pick;
use super::replies::{calls, says};
use super::server::Server;
use super::{PROTOCOLS, team_on};
use crate::support::{Anything, assert_contains, assert_lacks};

fn portable(schema: &Value) -> Value {
    let schema = Schema::new(Json::from(schema.clone()), |_| Ok(()));
    schema.portable_json().read().unwrap()
}

/// Returns a schema that has all that some provider refuses.
fn awkward_schema() -> Value {
    json!({
        "type": "object",
        "oneOf": [
            {"$ref": "#/$defs/By%20id"},
            {"properties": {"kind": {"const": "tags"}, "tags": {"type": "array"}}, "required": ["kind", "tags"]},
        ],
        "$defs": {
            "By id": {"properties": {"kind": {"const": "id"}, "id": {"type": "string"}}, "required": ["kind", "id"]},
        },
    })
}

#[tokio::test]
async fn every_protocol_gets_the_portable_form_and_a_call_must_still_match_the_original() {
    let server = Server::start().await;
    let mut schema = awkward_schema();
    // A call with no arguments now fits the portable form, and no alternative of the original.
    schema["oneOf"][1]["required"] = json!(["tags"]);

    for protocol in PROTOCOLS {
        server.prepare([calls("a", "find"), says("Hi.")].map(|reply| reply.whole(protocol)));
        let find = Tool::new("find", async |_: Anything| "FOUND").parameters(schema.clone());
        let provider = server.provider(protocol);
        let scenario = team_on(&provider).agent("triage", |agent| agent.tool(find));

        scenario.send("Hi.").await;

        let body = server.take_bodies().remove(1);
        let tools = body["tools"].to_string();
        assert_lacks(&tools, "oneOf");
        assert_lacks(&tools, "$");
        assert_contains(&tools, r#""tags":{"type":"array","items":{}}"#);
        assert_contains(&body.to_string(), "not valid");
        assert_lacks(&body.to_string(), "FOUND");
    }
}

#[tokio::test]
async fn an_output_schema_with_a_choice_at_its_root_is_sent_without_one() {
    let server = Server::start().await;
    server.prepare([says(r#"{"kind": "id", "id": "7"}"#).whole(Protocol::Responses)]);
    let team = team_on(&server.provider(Protocol::Responses)).team;

    let run = team.run("Hi.").alone("technical");
    run.output_schema(&awkward_schema()).await.unwrap();

    let sent = &server.take_bodies()[0]["text"]["format"]["schema"];
    assert_eq!(*sent, portable(&awkward_schema()));
}

#[test]
fn alternatives_at_the_root_become_one_object_that_says_which_fields_go_together() {
    let expected = json!({
        "type": "object",
        "description": r#"Give one of these sets of fields: (kind = "id", id) or (kind = "tags", tags)."#,
        "properties": {
            "kind": {"anyOf": [{"const": "id"}, {"const": "tags"}]},
            "id": {"type": "string"},
            "tags": {"type": "array", "items": {}},
        },
        "required": ["kind"],
    });

    assert_eq!(portable(&awkward_schema()), expected);
}

#[test]
fn fields_and_data_that_look_like_keywords_are_left_alone() {
    let schema = json!({
        "type": "object",
        "properties": {
            "$ref": {"type": "string"},
            "definitions": {"type": "object", "default": {"$ref": "#", "type": "array"}},
        },
    });

    assert_eq!(portable(&schema), schema);
}

#[test]
fn references_that_double_at_each_step_stay_within_a_limit() {
    let mut schema = json!({"type": "object", "$ref": "#/$defs/0", "$defs": {"60": {}}});
    for step in 0..60 {
        let next = json!({"$ref": format!("#/$defs/{}", step + 1)});
        schema["$defs"][step.to_string()] = json!({"properties": {"a": next, "b": next}});
    }

    assert!(portable(&schema).to_string().len() < 1 << 16);
}

fn random_object_schema(rng: &mut Rng, depth: usize) -> Value {
    let mut schema = json!({"type": "object", "properties": {}});
    for name in ["a", "b"] {
        if rng.bool() {
            let leaves = [
                json!({"type": "integer"}),
                json!({"type": ["array", "null"]}),
                json!({"$ref": "#"}),
                json!({"$ref": "#/$defs/text"}),
                json!(true),
            ];
            schema["properties"][name] = pick(rng, &leaves);
        }
    }
    if rng.bool() {
        schema["required"] = json!([pick(rng, &["a", "b"])]);
    }
    if depth > 0 && rng.bool() {
        let parts = [(); 2].map(|()| random_object_schema(rng, depth - 1));
        schema[pick(rng, &["oneOf", "anyOf", "allOf"])] = json!(parts);
    }
    schema
}

#[test]
fn the_portable_form_is_a_valid_schema_that_requires_nothing_more() {
    let mut rng = Rng::with_seed(7);
    for _ in 0..300 {
        let mut schema = random_object_schema(&mut rng, 2);
        schema["$defs"] = json!({"text": {"type": "string"}});

        let rewritten = portable(&schema);

        assert_lacks(&rewritten.to_string(), "$ref");
        for keyword in ["oneOf", "anyOf", "allOf"] {
            assert_eq!(rewritten.get(keyword), None);
        }
        let required = json!({"required": rewritten.get("required").unwrap_or(&json!([]))});
        jsonschema::validator_for(&rewritten).unwrap();
        for value in [
            json!({}),
            json!({"a": 1}),
            json!({"b": "text"}),
            json!({"b": []}),
        ] {
            if jsonschema::is_valid(&schema, &value) {
                assert!(jsonschema::is_valid(&required, &value), "{schema}");
            }
        }
    }
}
