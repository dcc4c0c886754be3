//! Writes the requests of `generateContent`.

use std::borrow::Cow;
use std::vec;

use handover_core::{Attachment, Json, Source, ToolChoice, ToolSpec};
use serde::ser::SerializeSeq;
use serde::{Serialize, Serializer};
use serde_json::{Map, Value, json};

use super::Signatures;
use crate::model::provider::encode::{Fields, ListedTool, Outgoing, Quoted, is_strict};
use crate::model::provider::history::{Part, Role, WireMessage, media_type_of};

/// The signature that Google prescribes for a call which no Gemini model made. It is
/// `skip_thought_signature_validator` in Base64.
pub(in crate::model::provider) const STAND_IN_SIGNATURE: &str =
    "c2tpcF90aG91Z2h0X3NpZ25hdHVyZV92YWxpZGF0b3I=";

/// Returns the body of a request.
pub(in crate::model::provider) fn encode(outgoing: &Outgoing<'_>) -> Vec<u8> {
    let system_instruction = outgoing.instructions().map(|text| SystemInstruction {
        parts: [Data::Text(text)],
    });

    let function_declarations: Vec<_> = outgoing.tools().map(Declaration::new).collect();
    let ours = if function_declarations.is_empty() {
        None
    } else {
        Some(Tools {
            function_declarations,
        })
    };

    outgoing.serialize(&Body {
        settings: settings(outgoing),
        system_instruction,
        tools: outgoing.tool_list(ours),
        contents: outgoing.history.messages().map(Content::new).collect(),
    })
}

/// Returns the fields of the body other than the conversation and the tools.
fn settings(outgoing: &Outgoing<'_>) -> Map<String, Value> {
    let mut generation = Fields::default();
    generation.set_optional("temperature", outgoing.temperature());
    generation.set_optional("maxOutputTokens", outgoing.max_tokens());
    if let Some(schema) = outgoing.output_schema() {
        generation.set("responseMimeType", "application/json");
        if is_strict(&schema) {
            generation.set("responseJsonSchema", schema);
        }
    }

    let mut settings = Fields::default();
    if !generation.is_empty() {
        settings.set("generationConfig", generation);
    }
    if let Some(choice) = tool_choice(outgoing.tool_choice()) {
        settings.set("toolConfig", json!({"functionCallingConfig": choice}));
    }
    outgoing.with_extra_fields(settings)
}

fn tool_choice(choice: &ToolChoice) -> Option<Value> {
    match choice {
        ToolChoice::Auto => None,
        ToolChoice::None => Some(json!({"mode": "NONE"})),
        ToolChoice::Required => Some(json!({"mode": "ANY"})),
        ToolChoice::Tool(name) => Some(json!({"mode": "ANY", "allowedFunctionNames": [name]})),
    }
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Body<'a> {
    #[serde(flatten)]
    settings: Map<String, Value>,
    #[serde(skip_serializing_if = "Option::is_none")]
    system_instruction: Option<SystemInstruction<'a>>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    tools: Vec<ListedTool<'a, Tools<'a>>>,
    contents: Vec<Content<'a>>,
}

#[derive(Serialize)]
struct SystemInstruction<'a> {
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

impl<'a> Declaration<'a> {
    fn new(tool: &'a ToolSpec) -> Self {
        Self {
            name: &tool.name,
            description: Quoted::of(&tool.description),
            parameters_json_schema: tool.parameters.portable_json(),
        }
    }
}

/// One message.
#[derive(Serialize)]
struct Content<'a> {
    role: &'static str,
    #[serde(rename = "parts", serialize_with = "serialize_parts")]
    message: WireMessage<'a>,
}

impl<'a> Content<'a> {
    fn new(message: WireMessage<'a>) -> Self {
        let role = match message.role {
            Role::Assistant => "model",
            Role::User | Role::Tool => "user",
        };
        Self { role, message }
    }
}

/// Writes the parts of a message one by one, each with its signature.
fn serialize_parts<S: Serializer>(
    message: &WireMessage<'_>,
    serializer: S,
) -> Result<S::Ok, S::Error> {
    let mut signer = Signer::new(message.read_native().unwrap_or_default());
    let mut list = serializer.serialize_seq(Some(message.parts.len()))?;
    for part in message.parts {
        list.serialize_element(&SignedPart {
            data: Data::new(part),
            thought_signature: signer.signature_for(part),
        })?;
    }
    list.end()
}

/// Hands out the signatures of one reply to its parts, in order.
struct Signer {
    text: Option<String>,
    calls: vec::IntoIter<Option<String>>,
    has_seen_call: bool,
}

impl Signer {
    fn new(signatures: Signatures) -> Self {
        Self {
            text: signatures.text,
            calls: signatures.calls.into_iter(),
            has_seen_call: false,
        }
    }

    fn signature_for(&mut self, part: &Part<'_>) -> Option<Cow<'static, str>> {
        match part {
            Part::Text(_) => self.text.take().map(Cow::Owned),
            Part::Call(_) => self.next_call_signature(),
            Part::File(_) | Part::Result(_) => None,
        }
    }

    fn next_call_signature(&mut self) -> Option<Cow<'static, str>> {
        let is_first_call = !self.has_seen_call;
        self.has_seen_call = true;

        if let Some(Some(signature)) = self.calls.next() {
            Some(Cow::Owned(signature))
        } else if is_first_call {
            // Only the first call of a message must be signed.
            Some(Cow::Borrowed(STAND_IN_SIGNATURE))
        } else {
            None
        }
    }
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct SignedPart<'a> {
    #[serde(flatten)]
    data: Data<'a>,
    #[serde(skip_serializing_if = "Option::is_none")]
    thought_signature: Option<Cow<'static, str>>,
}

/// What a part holds, apart from its signature.
#[derive(Serialize)]
#[serde(rename_all = "camelCase", rename_all_fields = "camelCase")]
enum Data<'a> {
    Text(Quoted<'a>),
    #[serde(rename = "inlineData")]
    InlineFile {
        mime_type: String,
        data: Quoted<'a>,
    },
    #[serde(rename = "fileData")]
    LinkedFile {
        mime_type: String,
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
        response: ToolResponse<'a>,
    },
}

impl<'a> Data<'a> {
    fn new(part: &'a Part<'a>) -> Self {
        match part {
            Part::Text(text) => Self::Text(Quoted::of(text)),
            Part::File(file) => Self::file(file),
            Part::Call(call) => Self::FunctionCall {
                id: &call.id,
                name: &call.name,
                args: call.arguments,
            },
            Part::Result(result) => Self::FunctionResponse {
                id: &result.id,
                name: &result.name,
                response: ToolResponse::new(result.output),
            },
        }
    }

    fn file(file: &'a Attachment) -> Self {
        let mime_type = media_type_of(file);
        match &file.source {
            Source::Url(file_uri) => Self::LinkedFile {
                mime_type,
                file_uri,
            },
            Source::Base64(data) | Source::Text(data) | Source::Stored { digest: data, .. } => {
                Self::InlineFile {
                    mime_type,
                    data: Quoted::of(data),
                }
            }
        }
    }
}

/// A tool's output as an object, which is all that the API accepts.
#[derive(Serialize)]
#[serde(untagged)]
enum ToolResponse<'a> {
    Object(&'a Json),
    Wrapped {
        output: &'a Json,
    },
    /// The JSON text of the output, as a string.
    Quoted {
        output: &'a str,
    },
}

impl<'a> ToolResponse<'a> {
    fn new(output: &'a Json) -> Self {
        // The API takes a key `$ref` for the name of an attached file, and refuses the request.
        let json = output.as_str();
        if !output.is_string() && (json.contains("$ref") || json.contains(r"\u0024")) {
            Self::Quoted { output: json }
        } else if output.is_object() {
            Self::Object(output)
        } else {
            Self::Wrapped { output }
        }
    }
}
