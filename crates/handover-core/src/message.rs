//! The messages that a conversation is made of, in no provider's terms.

use std::collections::BTreeSet;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::attachment::{Attachment, Source};
use crate::error::{Code, Error};
use crate::json::{Json, is_default};
use crate::text::{Name, Text};

/// The most bytes of text in one user message.
pub const MAX_MESSAGE_BYTES: usize = 1 << 20;

/// The most bytes in all the attachments of one message.
pub const MAX_ATTACHMENT_BYTES: usize = 20 << 20;

/// The most calls in one reply.
pub(crate) const MAX_CALLS: usize = 128;

/// A `Message` is one item of a conversation.
///
/// This enum is exhaustive on purpose. A model of your own must pass on every kind of message, and
/// a wildcard would drop a new kind in silence.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Message {
    /// The user wrote this.
    User(UserMessage),
    /// A model wrote this.
    Assistant(AssistantMessage),
    /// This is the result of a call in the assistant message before it.
    Tool(ToolResult),
    /// The engine wrote this, such as to explain a handoff. Providers get it in the user's role.
    Note(Text),
}

impl Message {
    /// Creates a user's message.
    pub fn user(text: impl Into<Text>) -> Self {
        Self::User(UserMessage::new(text))
    }

    /// Creates an assistant's message.
    pub fn assistant(text: impl Into<Text>) -> Self {
        Self::Assistant(AssistantMessage {
            text: text.into(),
            ..AssistantMessage::default()
        })
    }

    /// Creates an assistant's message that makes one call and says nothing.
    pub(crate) fn calling(call: ToolCall) -> Self {
        Self::Assistant(AssistantMessage {
            calls: vec![call],
            ..AssistantMessage::default()
        })
    }

    /// Returns the message's text. For a tool result, that is the JSON text of the output.
    pub fn text(&self) -> &str {
        match self {
            Self::User(message) => &message.text,
            Self::Assistant(message) => &message.text,
            Self::Tool(result) => result.output.as_str(),
            Self::Note(text) => text,
        }
    }

    /// Replaces the message's text. For a tool result, it replaces the output.
    pub fn set_text(&mut self, new: impl Into<Text>) {
        let new = new.into();
        match self {
            Self::User(message) => message.text = new,
            Self::Assistant(message) => message.replace_text(new),
            Self::Tool(result) => result.output = Json::string(&new),
            Self::Note(text) => *text = new,
        }
    }

    /// Returns the calls that the message makes.
    pub fn calls(&self) -> &[ToolCall] {
        match self {
            Self::Assistant(message) => &message.calls,
            _ => &[],
        }
    }

    /// Returns the files that the message carries.
    pub fn attachments(&self) -> &[Attachment] {
        match self {
            Self::User(message) => &message.attachments,
            Self::Tool(result) => &result.attachments,
            Self::Assistant(_) | Self::Note(_) => &[],
        }
    }

    /// Returns the files that the message carries, to be changed.
    pub fn attachments_mut(&mut self) -> &mut [Attachment] {
        match self {
            Self::User(message) => &mut message.attachments,
            Self::Tool(result) => &mut result.attachments,
            Self::Assistant(_) | Self::Note(_) => &mut [],
        }
    }

    /// Returns the tool result, if the message is one.
    pub fn as_result(&self) -> Option<&ToolResult> {
        match self {
            Self::Tool(result) => Some(result),
            _ => None,
        }
    }

    /// Estimates the message's tokens, on the high side.
    ///
    /// It counts three bytes to a token, and 1,500 tokens for an image or a document.
    pub fn estimated_tokens(&self) -> usize {
        const BYTES_PER_TOKEN: usize = 3;
        const MESSAGE_FRAMING: usize = 12;
        const CALL_FRAMING: usize = 24;
        const BINARY_FILE: usize = 1500 * BYTES_PER_TOKEN;

        let mut bytes = MESSAGE_FRAMING + self.text().len();
        for call in self.calls() {
            bytes += CALL_FRAMING + call.name.len() + call.arguments.as_str().len();
        }
        for file in self.attachments() {
            bytes += file.as_text().map_or(BINARY_FILE, |text| text.len());
        }
        bytes / BYTES_PER_TOKEN
    }
}

/// A `UserMessage` is what a user sends: text, and any images or files.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct UserMessage {
    /// The text as the user typed it.
    pub text: Text,
    /// The images and files.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub attachments: Vec<Attachment>,
}

impl UserMessage {
    /// Creates a message of text alone.
    pub fn new(text: impl Into<Text>) -> Self {
        Self {
            text: text.into(),
            attachments: Vec::new(),
        }
    }

    /// Adds an image or a file.
    #[must_use]
    pub fn attach(mut self, attachment: Attachment) -> Self {
        self.attachments.push(attachment);
        self
    }

    /// Returns whether the message has neither words nor files.
    #[doc(hidden)]
    pub fn is_blank(&self) -> bool {
        self.text.is_blank() && self.attachments.is_empty()
    }

    /// Refuses a message that is empty or too large.
    pub(crate) fn validate(&self) -> Result<(), Error> {
        if self.is_blank() {
            return Err(Error::new(
                Code::InvalidInput,
                "the message is empty",
                "send some text or attach a file",
            ));
        }
        if self.text.len() > MAX_MESSAGE_BYTES {
            return Err(Error::too_large("the message", MAX_MESSAGE_BYTES));
        }
        for attachment in &self.attachments {
            attachment.check_loaded()?;
        }
        let attached_bytes: usize = self.attachments.iter().map(Attachment::size).sum();
        if attached_bytes > MAX_ATTACHMENT_BYTES {
            return Err(Error::too_large(
                "what is attached to the message",
                MAX_ATTACHMENT_BYTES,
            ));
        }
        Ok(())
    }

    /// Visits all that a guardrail can read: the text, the files' names, and text files' contents.
    pub(crate) fn visit_texts(&mut self, mut visit: impl FnMut(&mut Text)) {
        visit(&mut self.text);
        for file in &mut self.attachments {
            visit(&mut file.name);
            if let Source::Text(contents) = &mut file.source {
                visit(contents);
            }
        }
    }
}

impl<T: Into<Text>> From<T> for UserMessage {
    fn from(text: T) -> Self {
        Self::new(text)
    }
}

/// An `AssistantMessage` is what a model said.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct AssistantMessage {
    /// The text, which may be empty.
    #[serde(default, skip_serializing_if = "str::is_empty")]
    pub text: Text,
    /// The tools that the model called.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub calls: Vec<ToolCall>,
    /// The model, as `provider/model`. It is empty in an imported history.
    #[serde(default, skip_serializing_if = "str::is_empty")]
    pub model: Name,
    /// The reasoning that the provider wants back with this message.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub reasoning: Option<Reasoning>,
}

impl AssistantMessage {
    /// Replaces the text, and drops the reasoning, which tends to repeat what the text said.
    pub(crate) fn replace_text(&mut self, text: Text) {
        self.text = text;
        self.reasoning = None;
    }

    /// Gives a new id to each call whose id is missing or repeats an earlier one of this message.
    ///
    /// The new ids derive from the message's `position` in its thread, so no randomness is needed.
    pub(crate) fn make_call_ids_distinct(&mut self, position: usize) {
        let mut taken = BTreeSet::new();
        let mut number = position.wrapping_mul(100);
        for call in &mut self.calls {
            while call.id.is_empty() || taken.contains(&call.id) {
                // The strictest provider takes only ids of nine letters or digits.
                call.id = format!("c{:08}", number % 100_000_000).into();
                number = number.wrapping_add(1);
            }
            taken.insert(call.id.clone());
        }
    }
}

/// A model's reasoning in its provider's own form. It is valid only after the request that made it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Reasoning {
    /// A digest of the agent, the model, and all that the model had been sent.
    pub stamp: Name,
    /// The reasoning itself. Only the adapter that read it knows its shape.
    pub native: Json,
}

/// A `ToolCall` is a model's request to run a tool.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct ToolCall {
    /// The call's id, which is distinct within one reply. Later replies may use it again.
    pub id: Name,
    /// The tool's name.
    pub name: Name,
    /// The arguments, which are always an object. If the model wrote anything else, a run shows it
    /// that text as `{"invalid_json": "…"}`.
    pub arguments: Json,
    /// What the model wrote, if that was not a JSON object. Such a call never runs.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub malformed: Option<Text>,
    /// Whether the model wrote the call as text, or with a slip that has been repaired.
    #[serde(default, skip_serializing_if = "is_default")]
    pub repaired: bool,
}

impl ToolCall {
    /// Creates a call from the arguments as a model wrote them. Nothing, or `null`, means `{}`.
    pub fn new(id: impl Into<Name>, name: impl Into<Name>, arguments: &str) -> Self {
        let mut call = Self {
            id: id.into(),
            name: name.into(),
            arguments: Json::empty_object(),
            malformed: None,
            repaired: false,
        };

        let written = arguments.trim();
        if matches!(written, "" | "null" | "{}") {
            return call;
        }
        match Json::parse(written) {
            Ok(json) if json.is_object() => call.arguments = json,
            _ => call.malformed = Some(written.into()),
        }
        call
    }

    /// Returns whether both calls ask the same of the same tool, however their JSON is written.
    pub(crate) fn equals(&self, other: &Self) -> bool {
        self.name == other.name && self.arguments.has_same_value_as(&other.arguments)
    }
}

/// A `ToolResult` is what came of a [`ToolCall`].
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct ToolResult {
    /// The call's id.
    pub id: Name,
    /// The output, which is a string for text and may be any other JSON.
    pub output: Json,
    /// Whether the call failed or was not run.
    #[serde(default)]
    pub error: bool,
    /// The images and files that came with the output. The steps of an outcome leave them out.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(skip)]
    pub attachments: Vec<Attachment>,
}

impl ToolResult {
    pub(crate) fn failure(id: Name, output: Json) -> Self {
        Self {
            id,
            output,
            error: true,
            attachments: Vec::new(),
        }
    }
}
