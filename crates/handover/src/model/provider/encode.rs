//! What an adapter is given to write a request, and the pieces that several adapters share.
//!
//! A body borrows its texts from the thread. Only its few small settings are built as JSON values.

use std::borrow::Cow;
use std::sync::Arc;

use handover_core::{Attachment, Json, Source, Text, ToolChoice, ToolSpec};
use serde::{Serialize, Serializer};
use serde_json::{Map, Value};

use super::history::{WireHistory, media_type_of};
use super::lessons::Dialect;
use crate::model::Request;

/// A request on its way to a provider, with all that an adapter needs to write its body.
#[derive(Clone, Copy)]
pub(super) struct Outgoing<'a> {
    pub(super) request: &'a Request<'a>,
    pub(super) history: &'a WireHistory<'a>,
    /// The provider's id for the model.
    pub(super) model: &'a str,
    pub(super) dialect: Dialect,
    pub(super) is_streamed: bool,
    /// The fields that the provider adds to each body.
    pub(super) extra_body: &'a Map<String, Value>,
    /// The reply that this request asks the provider to go on with, in the provider's own form.
    pub(super) paused_reply: Option<&'a Json>,
}

impl Outgoing<'_> {
    /// Returns the system prompt, unless it is blank.
    pub(super) fn instructions(&self) -> Option<Quoted<'_>> {
        let instructions = &self.request.instructions;
        if instructions.is_blank() {
            return None;
        }
        Some(Quoted::of(instructions))
    }

    /// Returns the tools that the model may call.
    pub(super) fn tools(&self) -> impl Iterator<Item = &ToolSpec> {
        self.request.tools.iter().map(Arc::as_ref)
    }

    /// Returns the body's list of tools: ours, and then those that the provider runs itself.
    pub(super) fn tool_list<T>(&self, ours: impl IntoIterator<Item = T>) -> Vec<ListedTool<'_, T>> {
        let mut list: Vec<_> = ours.into_iter().map(ListedTool::Ours).collect();
        for body in [self.extra_body, &self.request.settings.body] {
            if let Some(Value::Array(tools)) = body.get("tools") {
                list.extend(tools.iter().map(ListedTool::Providers));
            }
        }
        list
    }

    /// Returns the agent's temperature, unless the model takes none.
    pub(super) fn temperature(&self) -> Option<f64> {
        if !self.dialect.quirks.temperature {
            return None;
        }
        self.request.settings.temperature
    }

    /// Returns the agent's limit on the tokens of a reply, or the model's if that is lower.
    pub(super) fn max_tokens(&self) -> Option<u32> {
        Some(self.capped(self.request.settings.max_tokens?))
    }

    /// Lowers a number of tokens to the most that the model is known to take for a reply.
    pub(super) fn capped(&self, tokens: u32) -> u32 {
        tokens.min(self.dialect.token_cap.unwrap_or(u32::MAX))
    }

    /// Returns the tool choice to send.
    ///
    /// A choice that the server cannot force is left out. The agent's instructions state it anyway.
    pub(super) fn tool_choice(&self) -> &ToolChoice {
        let choice = &self.request.tool_choice;
        let is_forced = matches!(choice, ToolChoice::Required | ToolChoice::Tool(_));
        if self.request.tools.is_empty() || (is_forced && !self.dialect.quirks.forced_tool_choice) {
            return &ToolChoice::Auto;
        }
        choice
    }

    /// Returns the output schema, if the server can enforce it without losing the tools.
    ///
    /// The agent's instructions describe the schema anyway, and its reply is checked against it.
    pub(super) fn output_schema(&self) -> Option<Value> {
        let would_lose_tools =
            !self.request.tools.is_empty() && !self.dialect.quirks.schema_with_tools;
        if !self.dialect.quirks.output_schema || would_lose_tools {
            return None;
        }

        let output = self.request.output.as_ref()?;
        let schema: Value = output.json().read().ok()?;
        if schema["type"] != "object" {
            return None;
        }

        // Otherwise the schema goes as it is, since the portable form may enforce less.
        let has_choice_at_root = ["oneOf", "anyOf", "allOf"]
            .iter()
            .any(|keyword| schema.get(keyword).is_some());
        if has_choice_at_root {
            return output.portable_json().read().ok();
        }
        Some(schema)
    }

    /// Returns the first settings of a body, for the protocols that name the model there.
    pub(super) fn model_settings(&self) -> Fields {
        let mut settings = Fields::default();
        settings.set("model", self.model);
        if self.is_streamed {
            settings.set("stream", true);
        }
        settings
    }

    /// Lays the provider's extra fields over an adapter's settings, and then the agent's.
    pub(super) fn with_extra_fields(&self, settings: Fields) -> Map<String, Value> {
        let mut settings = settings.0;
        merge(&mut settings, self.extra_body);
        merge(&mut settings, &self.request.settings.body);
        // The extra tools are in the list of tools.
        settings.shift_remove("tools");
        settings
    }

    /// Writes a body into a buffer of about the right size.
    pub(super) fn serialize(&self, body: &impl Serialize) -> Vec<u8> {
        let mut bytes = Vec::with_capacity(self.history.size_hint());
        serde_json::to_writer(&mut bytes, body).expect("a request holds nothing that JSON cannot");
        bytes
    }
}

/// An entry in a body's list of tools.
#[derive(Serialize)]
#[serde(untagged)]
pub(super) enum ListedTool<'a, T> {
    Ours(T),
    /// A tool such as web search, as the team's author wrote it.
    Providers(&'a Value),
}

/// A small JSON object whose fields keep the order in which they are set.
#[derive(Default)]
pub(super) struct Fields(Map<String, Value>);

impl Fields {
    pub(super) fn set(&mut self, name: &str, value: impl Into<Value>) {
        self.0.insert(name.to_owned(), value.into());
    }

    /// Sets a field if there is a value for it, and otherwise leaves the field out.
    pub(super) fn set_optional(&mut self, name: &str, value: Option<impl Into<Value>>) {
        if let Some(value) = value {
            self.set(name, value);
        }
    }

    pub(super) fn is_empty(&self) -> bool {
        self.0.is_empty()
    }
}

impl From<Fields> for Value {
    fn from(fields: Fields) -> Self {
        Self::Object(fields.0)
    }
}

/// Lays `extra` over `base`. Objects of the same name are merged, and a null removes its field.
fn merge(base: &mut Map<String, Value>, extra: &Map<String, Value>) {
    for (name, value) in extra {
        if let Value::Object(extra_object) = value
            && let Some(Value::Object(base_object)) = base.get_mut(name)
        {
            merge(base_object, extra_object);
        } else if value.is_null() {
            base.shift_remove(name);
        } else {
            base.insert(name.clone(), value.clone());
        }
    }
}

/// Returns whether a schema keeps to what all providers can enforce.
///
/// That means closed objects whose fields are all required, and no bounds, references or formats.
pub(super) fn is_strict(schema: &Value) -> bool {
    let Some(keywords) = schema.as_object() else {
        return false;
    };
    if schema["type"] == "object" && !keywords.contains_key("properties") {
        return false;
    }
    keywords
        .iter()
        .all(|(keyword, value)| is_strict_keyword(schema, keyword, value))
}

fn is_strict_keyword(schema: &Value, keyword: &str, value: &Value) -> bool {
    match (keyword, value) {
        ("type" | "title" | "description" | "enum" | "required" | "additionalProperties", _) => {
            true
        }
        ("items", item) => is_strict(item),
        ("anyOf", Value::Array(alternatives)) => alternatives.iter().all(is_strict),
        ("properties", Value::Object(properties)) => {
            let is_closed = schema["additionalProperties"] == false;
            let are_all_required = properties.keys().all(|name| is_required(schema, name));
            is_closed && are_all_required && properties.values().all(is_strict)
        }
        _ => false,
    }
}

fn is_required(schema: &Value, property: &str) -> bool {
    match schema["required"].as_array() {
        Some(required) => required.iter().any(|name| name == property),
        None => false,
    }
}

/// Serializes a text by copying its escaped form, which is made only once in the text's life.
pub(super) struct Quoted<'a>(pub(super) Cow<'a, Text>);

impl<'a> Quoted<'a> {
    pub(super) fn of(text: &'a Text) -> Self {
        Self(Cow::Borrowed(text))
    }
}

impl Serialize for Quoted<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        self.0.quoted().serialize(serializer)
    }
}

/// Serializes any JSON as a string. JSON that is a string already is not quoted twice.
pub(super) struct AsString<'a>(pub(super) &'a Json);

impl Serialize for AsString<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let Self(json) = self;
        if json.is_string() {
            json.serialize(serializer)
        } else {
            serializer.serialize_str(json.as_str())
        }
    }
}

/// Serializes a file as its URL, or as a `data:` URL that holds its contents.
pub(super) struct AsUrl<'a>(pub(super) &'a Attachment);

impl Serialize for AsUrl<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let Self(file) = self;
        match &file.source {
            Source::Base64(data) => {
                let media_type = media_type_of(file);
                serializer.collect_str(&format_args!("data:{media_type};base64,{data}"))
            }
            // A text file or a stored one never gets here, since the history holds a text for it.
            Source::Url(url) | Source::Text(url) | Source::Stored { digest: url, .. } => {
                url.serialize(serializer)
            }
        }
    }
}
