//! What providers demand of a history, checked on the bytes that were sent and with none of the product's code.

use std::collections::HashSet;

use handover::Protocol;
use serde_json::Value;

#[derive(Debug, PartialEq)]
enum Piece {
    User,
    Text,
    Reasoning,
    Call(String),
    Result(String),
}

pub fn history(protocol: Protocol, body: &Value) -> &Vec<Value> {
    let field = match protocol {
        Protocol::Chat | Protocol::Anthropic => "messages",
        Protocol::Responses => "input",
        Protocol::Gemini => "contents",
    };
    body[field].as_array().unwrap()
}

fn list(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}

fn text(value: &Value, role: &Value) -> Piece {
    assert!(
        value.as_str().is_none_or(|text| !text.trim().is_empty()),
        "a text is blank"
    );
    if role == "user" {
        Piece::User
    } else {
        Piece::Text
    }
}

fn call(id: &Value, name: &Value, arguments: &Value) -> Piece {
    let is_word = |text: &str| {
        !text.is_empty()
            && text
                .chars()
                .all(|c| c.is_ascii_alphanumeric() || "_-".contains(c))
    };
    let id = id.as_str().unwrap();
    assert!(
        is_word(id) && id.len() <= 40 && is_word(name.as_str().unwrap()),
        "{id} {name}"
    );
    assert!(
        arguments
            .as_str()
            .map_or(arguments.clone(), |text| serde_json::from_str(text)
                .unwrap())
            .is_object()
    );
    Piece::Call(id.into())
}

fn result(id: &Value) -> Piece {
    Piece::Result(id.as_str().unwrap().into())
}

fn pieces(protocol: Protocol, message: &Value) -> Vec<Piece> {
    let role = &message["role"];
    match protocol {
        Protocol::Chat if role == "system" => vec![],
        Protocol::Chat if role == "tool" => vec![result(&message["tool_call_id"])],
        Protocol::Chat => {
            let calls = list(&message["tool_calls"]).iter().map(|it| {
                call(
                    &it["id"],
                    &it["function"]["name"],
                    &it["function"]["arguments"],
                )
            });
            (!message["content"].is_null())
                .then(|| text(&message["content"], role))
                .into_iter()
                .chain(calls)
                .collect()
        }
        Protocol::Responses => vec![match message["type"].as_str().unwrap() {
            "reasoning" => Piece::Reasoning,
            "function_call" => call(&message["call_id"], &message["name"], &message["arguments"]),
            "function_call_output" => result(&message["call_id"]),
            _ => text(&message["content"], role),
        }],
        Protocol::Anthropic => Vec::from_iter(list(&message["content"]).iter().map(|block| {
            match block["type"].as_str().unwrap() {
                "thinking" => Piece::Reasoning,
                "tool_use" => call(&block["id"], &block["name"], &block["input"]),
                "tool_result" => result(&block["tool_use_id"]),
                _ => text(&block["text"], role),
            }
        })),
        Protocol::Gemini => {
            let first_call = list(&message["parts"])
                .iter()
                .find(|part| part.get("functionCall").is_some());
            assert!(
                first_call.is_none_or(|part| part["thoughtSignature"].is_string()),
                "the first call is signed"
            );
            Vec::from_iter(list(&message["parts"]).iter().map(|part| {
                match (part.get("functionCall"), part.get("functionResponse")) {
                    (Some(it), _) => call(&it["id"], &it["name"], &it["args"]),
                    (_, Some(it)) if it["response"].is_object() => result(&it["id"]),
                    (_, Some(_)) => panic!("a response is an object"),
                    _ => text(&part["text"], role),
                }
            }))
        }
    }
}

pub fn assert_valid(protocol: Protocol, body: &Value) {
    let messages = history(protocol, body);
    assert!(
        messages
            .iter()
            .all(|it| it["role"] == "system" || !pieces(protocol, it).is_empty()),
        "no message is empty: {body}"
    );
    let all: Vec<_> = messages
        .iter()
        .flat_map(|message| pieces(protocol, message))
        .collect();
    assert_eq!(
        all.first(),
        Some(&Piece::User),
        "it begins with the user: {body}"
    );
    assert!(
        matches!(all.last(), Some(Piece::User | Piece::Result(_))),
        "it ends with the user or a result: {body}"
    );

    let (mut ids, mut open) = (HashSet::new(), Vec::new());
    for pair in all.windows(2) {
        match (&pair[0], &pair[1]) {
            (_, Piece::Result(id)) => {
                assert_eq!(
                    (!open.is_empty()).then(|| open.remove(0)),
                    Some(id),
                    "a result has its call: {body}"
                )
            }
            (before, Piece::Call(id)) => {
                assert!(
                    ids.insert(id) && (open.is_empty() || matches!(before, Piece::Call(_))),
                    "{body}"
                );
                open.push(id);
            }
            (Piece::Result(_) | Piece::Reasoning, Piece::User) => {
                panic!("the user follows a result or reasoning: {body}")
            }
            _ => assert!(open.is_empty(), "calls are answered at once: {body}"),
        }
    }
    assert!(
        open.is_empty()
            && body
                .get("tools")
                .is_none_or(|tools| !list(tools).is_empty()),
        "{body}"
    );
    match protocol {
        Protocol::Anthropic | Protocol::Gemini => {
            assert!(
                messages.windows(2).all(|it| it[0]["role"] != it[1]["role"]),
                "roles alternate: {body}"
            )
        }
        Protocol::Responses => {
            assert!(
                list(&body["tools"])
                    .iter()
                    .all(|tool| tool["strict"].is_boolean())
            );
            let is_models =
                |item: &Value| item["role"] != "user" && item["type"] != "function_call_output";
            for reply in messages.chunk_by(|a, b| is_models(a) && is_models(b)) {
                assert!(
                    reply
                        .iter()
                        .all(|item| item.get("id").is_some() == (reply[0]["type"] == "reasoning")),
                    "ids go with reasoning: {body}"
                );
            }
        }
        Protocol::Chat => {}
    }
}

/// The vendors' own request schemas, where they publish JSON Schema.
pub struct Schemas(Vec<(Protocol, jsonschema::Validator)>);

impl Schemas {
    pub fn none() -> Self {
        Self(Vec::new())
    }

    pub fn load() -> Self {
        let files = [
            (Protocol::Chat, "openai-chat"),
            (Protocol::Responses, "openai-responses"),
            (Protocol::Anthropic, "anthropic-messages"),
        ];
        Self(Vec::from(files.map(|(protocol, name)| {
            let text = std::fs::read_to_string(crate::support::shared(&format!(
                "providers/schemas/{name}-request.json"
            )))
            .unwrap();
            (
                protocol,
                jsonschema::validator_for(&serde_json::from_str(&text).unwrap()).unwrap(),
            )
        })))
    }

    /// Checks the history rules too.
    pub fn assert_valid(&self, protocol: Protocol, body: &Value) {
        assert_valid(protocol, body);
        for (_, schema) in self.0.iter().filter(|(its, _)| *its == protocol) {
            schema.validate(body).unwrap_or_else(|error| {
                panic!("{protocol:?} at {}: {error}", error.instance_path())
            });
        }
    }
}
