//! What an adapter is given and what it fills in, with the pieces that several of them need.

use std::borrow::Cow;
use std::ops::Deref;

use handover_core::{Attachment, Finish, Json, Name, Source, Text, ToolChoice, Usage};
use serde::de::{IgnoredAny, SeqAccess, Visitor};
use serde::{Deserialize, Deserializer, Serialize, Serializer};
use serde_json::error::Category;
use serde_json::{Map, Value};

use super::history::History;
use super::{Protocol, Quirks, anthropic, chat, gemini, responses};
use crate::Request;

impl Protocol {
    pub(super) fn encode(self, outgoing: &Outgoing<'_>) -> Vec<u8> {
        match self {
            Self::Chat => chat::encode(outgoing),
            Self::Responses => responses::encode(outgoing),
            Self::Anthropic => anthropic::encode(outgoing),
            Self::Gemini => gemini::encode(outgoing),
        }
    }

    pub(super) fn reader(self, quirks: Quirks) -> Box<dyn Reader> {
        match self {
            Self::Chat => Box::new(chat::Reader::new(quirks)),
            Self::Responses => Box::<responses::Reader>::default(),
            Self::Anthropic => Box::<anthropic::Reader>::default(),
            Self::Gemini => Box::<gemini::Reader>::default(),
        }
    }
}

/// One request on its way out.
pub(super) struct Outgoing<'a> {
    pub request: &'a Request<'a>,
    pub history: &'a History<'a>,
    pub model: &'a str,
    pub quirks: Quirks,
    pub stream: bool,
    pub extra_body: &'a Map<String, Value>,
}

impl Outgoing<'_> {
    pub fn instructions(&self) -> Option<Quoted<'_>> {
        (!self.request.instructions.is_blank()).then(|| Quoted::of(&self.request.instructions))
    }

    /// The choice to send. Where one cannot be forced, the agent has been told in words.
    pub fn tool_choice(&self) -> &ToolChoice {
        match &self.request.tool_choice {
            _ if self.request.tools.is_empty() => &ToolChoice::Auto,
            ToolChoice::Required | ToolChoice::Tool(_) if !self.quirks.forced_tool_choice => {
                &ToolChoice::Auto
            }
            choice => choice,
        }
    }

    /// The output schema, if the server can enforce it without losing the tools. The agent has been told the shape
    /// in words anyway, and its reply is checked.
    pub fn output_schema(&self) -> Option<Value> {
        let supported = self.quirks.output_schema
            && (self.quirks.schema_with_tools || self.request.tools.is_empty());
        let schema: Value = self
            .request
            .output
            .as_ref()
            .filter(|_| supported)?
            .json()
            .read()
            .ok()?;
        (schema["type"] == "object").then_some(schema)
    }

    /// Those of the adapter's small fields that are set, under the provider's and the agent's extra ones.
    pub fn settings<const N: usize>(&self, own: [(&str, Option<Value>); N]) -> Map<String, Value> {
        let mut settings = object(own);
        merge(&mut settings, self.extra_body);
        merge(&mut settings, &self.request.settings.body);
        settings
    }

    pub fn write(&self, body: &impl Serialize) -> Vec<u8> {
        let mut bytes = Vec::with_capacity(self.history.size_hint());
        serde_json::to_writer(&mut bytes, body).expect("a request holds nothing that JSON cannot");
        bytes
    }
}

/// An object of those fields that are set.
pub(super) fn object<const N: usize>(fields: [(&str, Option<Value>); N]) -> Map<String, Value> {
    fields
        .into_iter()
        .filter_map(|(name, value)| Some((name.to_owned(), value?)))
        .collect()
}

/// Lays `extra` over `base`, object by object. A null removes its field.
fn merge(base: &mut Map<String, Value>, extra: &Map<String, Value>) {
    for (key, value) in extra {
        match (base.get_mut(key), value) {
            (Some(Value::Object(base)), Value::Object(extra)) => merge(base, extra),
            (_, Value::Null) => drop(base.shift_remove(key)),
            _ => drop(base.insert(key.clone(), value.clone())),
        }
    }
}

/// Whether a schema keeps to what all providers can enforce: closed objects, required fields, and no bounds,
/// references or formats.
pub(super) fn is_strict(schema: &Value) -> bool {
    let Some(keywords) = schema.as_object() else {
        return false;
    };
    let is_closed = |properties: &Map<String, Value>| {
        let required = schema["required"].as_array().map_or(&[][..], Vec::as_slice);
        schema["additionalProperties"] == false
            && properties
                .keys()
                .all(|key| required.iter().any(|it| it == key))
    };
    (schema["type"] != "object" || keywords.contains_key("properties"))
        && keywords
            .iter()
            .all(|(keyword, value)| match keyword.as_str() {
                "type" | "title" | "description" | "enum" | "required" | "additionalProperties" => {
                    true
                }
                "items" => is_strict(value),
                "anyOf" => value
                    .as_array()
                    .is_some_and(|schemas| schemas.iter().all(is_strict)),
                "properties" => value
                    .as_object()
                    .is_some_and(|it| is_closed(it) && it.values().all(is_strict)),
                _ => false,
            })
}

/// Text that is copied into the request as it was escaped the first time.
pub(super) struct Quoted<'a>(pub Cow<'a, Text>);

impl<'a> Quoted<'a> {
    pub fn of(text: &'a Text) -> Self {
        Self(Cow::Borrowed(text))
    }
}

impl Serialize for Quoted<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        self.0.quoted().serialize(serializer)
    }
}

/// JSON where the wire wants a string.
pub(super) struct AsString<'a>(pub &'a Json);

impl Serialize for AsString<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        if self.0.is_string() {
            self.0.serialize(serializer)
        } else {
            serializer.serialize_str(self.0.as_str())
        }
    }
}

/// A file's address, or its contents as a `data:` URL.
pub(super) struct AsUrl<'a>(pub &'a Attachment);

impl Serialize for AsUrl<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        match &self.0.source {
            Source::Base64(data) => {
                serializer.collect_str(&format_args!("data:{};base64,{data}", self.0.media_type))
            }
            Source::Url(url) | Source::Text(url) => url.serialize(serializer),
        }
    }
}

/// Reads one reply, whole or event by event.
pub(super) trait Reader: Send {
    fn whole(&mut self, body: &str, draft: &mut Draft) -> Result<(), Fault>;

    fn event(&mut self, data: &str, draft: &mut Draft) -> Result<Flow, Fault>;

    /// Hands over what it has held back.
    fn finish(&mut self, draft: &mut Draft);
}

#[derive(PartialEq)]
pub(super) enum Flow {
    More,
    Done,
}

pub(super) enum Fault {
    Malformed(String),
    /// The JSON ends early, as when a connection closes in the middle of an event.
    Cut,
    /// The body or event is the provider's report of an error.
    Reported,
}

impl From<serde_json::Error> for Fault {
    fn from(error: serde_json::Error) -> Self {
        match error.classify() {
            Category::Eof => Self::Cut,
            // The parser's own words would quote the value, which may be text that no guardrail has seen.
            Category::Data => Self::Malformed(format!(
                "an unexpected value at line {} column {}",
                error.line(),
                error.column()
            )),
            _ => Self::Malformed(error.to_string()),
        }
    }
}

/// A reply as far as it has arrived.
#[derive(Default)]
pub(super) struct Draft {
    /// Only ever grows.
    pub text: String,
    pub calls: Vec<DraftCall>,
    /// None until the provider says that it is done. Calls, not this, decide whether tools are wanted.
    pub finish: Option<Finish>,
    pub usage: Usage,
    pub cache_written: u64,
    /// What must go back with this reply.
    pub native: Option<Json>,
}

#[derive(Default)]
pub(super) struct DraftCall {
    pub id: Name,
    pub name: Name,
    pub arguments: String,
}

/// The most calls or blocks that a reader tracks in one reply.
const MAX_ITEMS: usize = 1024;

pub(super) fn check_count(items: usize) -> Result<(), Fault> {
    if items < MAX_ITEMS {
        Ok(())
    } else {
        Err(Fault::Malformed(format!(
            "it has more than {MAX_ITEMS} parts"
        )))
    }
}

/// A string that is borrowed from the reply unless it has escapes.
#[derive(Default, Deserialize, Serialize)]
#[serde(transparent)]
pub(super) struct Str<'a>(#[serde(borrow)] pub Cow<'a, str>);

impl Deref for Str<'_> {
    type Target = str;

    fn deref(&self) -> &str {
        &self.0
    }
}

/// The first item of a list, read without making the list. No request asks for more than one choice.
pub(super) struct First<T>(pub Option<T>);

impl<'de, T: Deserialize<'de>> Deserialize<'de> for First<T> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_seq(Self(None))
    }
}

impl<'de, T: Deserialize<'de>> Visitor<'de> for First<T> {
    type Value = Self;

    fn expecting(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str("a list")
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut items: A) -> Result<Self, A::Error> {
        let first = items.next_element()?;
        while first.is_some() && items.next_element::<IgnoredAny>()?.is_some() {}
        Ok(Self(first))
    }
}

/// The contents of a JSON string whose syntax has been checked.
pub(super) fn unquote(json: &str) -> serde_json::Result<Cow<'_, str>> {
    match json
        .strip_prefix('"')
        .and_then(|rest| rest.strip_suffix('"'))
    {
        Some(plain) if !plain.contains('\\') => Ok(Cow::Borrowed(plain)),
        _ => serde_json::from_str(json),
    }
}

/// The string, or an empty one.
pub(super) fn or_empty<'a>(text: &'a Option<Str<'_>>) -> &'a str {
    text.as_deref().unwrap_or_default()
}

/// How both of OpenAI's protocols break input tokens down.
#[derive(Clone, Copy, Default, Deserialize)]
pub(super) struct InputDetails {
    pub cached_tokens: Option<u64>,
    pub cache_write_tokens: Option<u64>,
}
