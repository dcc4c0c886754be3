use std::borrow::Cow;

use handover_core::{Json, Source, ToolChoice};
use serde::Serialize;
use serde_json::{Map, Value, json};

use super::Signatures;
use crate::model::provider::history::{self, Role, Turn};
use crate::model::provider::wire::{Outgoing, Quoted, is_strict, object};

/// Google's stand-in for the signature of a call that no Gemini model made: `skip_thought_signature_validator`.
const NO_SIGNATURE: &str = "c2tpcF90aG91Z2h0X3NpZ25hdHVyZV92YWxpZGF0b3I=";

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Body<'a> {
    #[serde(flatten)]
    settings: Map<String, Value>,
    #[serde(skip_serializing_if = "Option::is_none")]
    system_instruction: Option<System<'a>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    tools: Option<[Tools<'a>; 1]>,
    contents: Vec<Content<'a>>,
}

#[derive(Serialize)]
struct System<'a> {
    parts: [Data<'a>; 1],
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Tools<'a> {
    function_declarations: Vec<Declaration<'a>>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Declaration<'a> {
    name: &'a str,
    description: Quoted<'a>,
    parameters_json_schema: &'a Json,
}

#[derive(Serialize)]
struct Content<'a> {
    role: &'static str,
    #[serde(serialize_with = "parts")]
    parts: Turn<'a, 'a>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Part<'a> {
    #[serde(flatten)]
    data: Data<'a>,
    #[serde(skip_serializing_if = "Option::is_none")]
    thought_signature: Option<Cow<'static, str>>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase", rename_all_fields = "camelCase")]
enum Data<'a> {
    Text(Quoted<'a>),
    #[serde(rename = "inlineData")]
    Inline {
        mime_type: &'a str,
        data: Quoted<'a>,
    },
    #[serde(rename = "fileData")]
    File {
        mime_type: &'a str,
        file_uri: &'a str,
    },
    FunctionCall {
        id: &'a str,
        name: &'a str,
        args: &'a Json,
    },
    FunctionResponse {
        id: &'a str,
        name: &'a str,
        response: Response<'a>,
    },
}

/// It must be an object.
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
enum Response<'a> {
    Output(&'a Json),
    #[serde(untagged)]
    Object(&'a Json),
}

pub(in crate::model::provider) fn encode(outgoing: &Outgoing<'_>) -> Vec<u8> {
    let role = |turn: &Turn<'_, '_>| {
        if turn.role == Role::Assistant {
            "model"
        } else {
            "user"
        }
    };
    let contents = outgoing
        .history
        .turns()
        .map(|turn| Content {
            role: role(&turn),
            parts: turn,
        })
        .collect();
    let declarations = outgoing.request.tools.iter().map(|tool| Declaration {
        name: &tool.name,
        description: Quoted::of(&tool.description),
        parameters_json_schema: tool.parameters.json(),
    });
    let tools = (declarations.len() > 0).then(|| {
        [Tools {
            function_declarations: declarations.collect(),
        }]
    });
    let system_instruction = outgoing.instructions().map(|text| System {
        parts: [Data::Text(text)],
    });
    outgoing.write(&Body {
        settings: settings(outgoing),
        system_instruction,
        tools,
        contents,
    })
}

fn parts<S: serde::Serializer>(turn: &Turn<'_, '_>, serializer: S) -> Result<S::Ok, S::Error> {
    let Signatures {
        text: mut on_text,
        calls,
    } = turn
        .native
        .and_then(|it| it.read().ok())
        .unwrap_or_default();
    let mut on_calls = calls.into_iter();
    let mut stand_in = Some(Cow::Borrowed(NO_SIGNATURE));
    serializer.collect_seq(turn.parts.iter().map(|part| {
        let (data, thought_signature) = match part {
            history::Part::Text(text) => {
                (Data::Text(Quoted::of(text)), on_text.take().map(Cow::Owned))
            }
            history::Part::File(file) => match (&file.source, file.media_type.as_str()) {
                (Source::Url(file_uri), mime_type) => (
                    Data::File {
                        mime_type,
                        file_uri,
                    },
                    None,
                ),
                (Source::Base64(data) | Source::Text(data), mime_type) => (
                    Data::Inline {
                        mime_type,
                        data: Quoted::of(data),
                    },
                    None,
                ),
            },
            history::Part::Call {
                id,
                name,
                arguments,
            } => {
                // Only a turn's first call needs one.
                let signature = on_calls
                    .next()
                    .flatten()
                    .map(Cow::Owned)
                    .or(stand_in.take());
                (
                    Data::FunctionCall {
                        id,
                        name,
                        args: arguments,
                    },
                    signature,
                )
            }
            history::Part::Result { id, name, result } => {
                let wrap = if result.output.is_object() {
                    Response::Object
                } else {
                    Response::Output
                };
                (
                    Data::FunctionResponse {
                        id,
                        name,
                        response: wrap(&result.output),
                    },
                    None,
                )
            }
        };
        Part {
            data,
            thought_signature,
        }
    }))
}

fn settings(outgoing: &Outgoing<'_>) -> Map<String, Value> {
    let calling = match outgoing.tool_choice() {
        ToolChoice::Auto => None,
        ToolChoice::None => Some(json!({"mode": "NONE"})),
        ToolChoice::Required => Some(json!({"mode": "ANY"})),
        ToolChoice::Tool(name) => Some(json!({"mode": "ANY", "allowedFunctionNames": [name]})),
    };
    let schema = outgoing.output_schema();
    let generation = object([
        (
            "temperature",
            outgoing.request.settings.temperature.map(Value::from),
        ),
        (
            "maxOutputTokens",
            outgoing.request.settings.max_tokens.map(Value::from),
        ),
        (
            "responseMimeType",
            schema.is_some().then(|| "application/json".into()),
        ),
        ("responseJsonSchema", schema.filter(is_strict)),
    ]);
    outgoing.settings([
        (
            "generationConfig",
            (!generation.is_empty()).then(|| generation.into()),
        ),
        (
            "toolConfig",
            calling.map(|calling| json!({"functionCallingConfig": calling})),
        ),
    ])
}
