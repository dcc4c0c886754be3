//! What a conversation is made of, in no provider's terms.

use base64::prelude::{BASE64_STANDARD, Engine};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{Code, Error, Json, MAX_ATTACHMENT_BYTES, MAX_MESSAGE_BYTES, Name, Text};

/// One message of a conversation.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Message {
    /// From the user.
    User(UserMessage),
    /// From a model.
    Assistant(AssistantMessage),
    /// The result of a call in the assistant message before it.
    Tool(ToolResult),
    /// From handover itself, such as the note on a handoff. Providers get it in the user's role.
    Note(Text),
}

impl Message {
    /// A user's text.
    pub fn user(text: impl Into<Text>) -> Self {
        Self::User(UserMessage::new(text))
    }

    /// An assistant's text.
    pub fn assistant(text: impl Into<Text>) -> Self {
        Self::Assistant(AssistantMessage {
            text: text.into(),
            ..Default::default()
        })
    }

    /// Its text; for a tool result, the JSON text of the output.
    pub fn text(&self) -> &str {
        match self {
            Self::User(UserMessage { text, .. })
            | Self::Assistant(AssistantMessage { text, .. }) => text,
            Self::Note(text) => text,
            Self::Tool(result) => result.output.as_str(),
        }
    }

    /// Replaces its text; for a tool result, the output.
    pub fn set_text(&mut self, new: impl Into<Text>) {
        match self {
            Self::User(UserMessage { text, .. }) | Self::Note(text) => *text = new.into(),
            Self::Assistant(reply) => (reply.text, reply.reasoning) = (new.into(), None),
            Self::Tool(result) => result.output = Json::string(&new.into()),
        }
    }

    /// The calls that it makes.
    pub fn calls(&self) -> &[ToolCall] {
        match self {
            Self::Assistant(reply) => &reply.calls,
            _ => &[],
        }
    }

    /// The files that it carries.
    pub fn attachments(&self) -> &[Attachment] {
        match self {
            Self::User(message) => &message.attachments,
            _ => &[],
        }
    }

    /// A rough count of its tokens, on the high side: three bytes a token, and 1,500 for an image or a document.
    pub fn estimated_tokens(&self) -> usize {
        let calls = self
            .calls()
            .iter()
            .map(|call| call.name.len() + call.arguments.as_str().len() + 24);
        let files = self
            .attachments()
            .iter()
            .map(|file| file.as_text().map_or(4500, |text| text.len()));
        (12 + self.text().len() + calls.chain(files).sum::<usize>()) / 3
    }
}

/// What a user sends: text, and any images or files.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct UserMessage {
    /// The text as typed.
    pub text: Text,
    /// Images and files.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub attachments: Vec<Attachment>,
}

impl UserMessage {
    /// A message of text alone.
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

    pub(crate) fn is_blank(&self) -> bool {
        self.text.is_blank() && self.attachments.is_empty()
    }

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
        if self.attachments.iter().map(Attachment::size).sum::<usize>() > MAX_ATTACHMENT_BYTES {
            return Err(Error::too_large(
                "what is attached to the message",
                MAX_ATTACHMENT_BYTES,
            ));
        }
        Ok(())
    }

    /// Its own text, then its files' names and the contents of its text files: all that a guardrail can read.
    pub(crate) fn texts_mut(&mut self) -> impl Iterator<Item = &mut Text> {
        let files = self
            .attachments
            .iter_mut()
            .flat_map(|Attachment { name, source, .. }| match source {
                Source::Text(contents) => [Some(name), Some(contents)],
                _ => [Some(name), None],
            });
        std::iter::once(&mut self.text).chain(files.flatten())
    }
}

impl<T: Into<Text>> From<T> for UserMessage {
    fn from(text: T) -> Self {
        Self::new(text)
    }
}

/// An image or a file in a user's message.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Attachment {
    /// The file's name.
    pub name: Text,
    /// Such as `image/png` or `application/pdf`.
    pub media_type: Name,
    /// Its contents, or where they are.
    pub source: Source,
}

/// The contents of an [`Attachment`].
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Source {
    /// Bytes, in Base64.
    Base64(Text),
    /// An address that the provider fetches.
    Url(Text),
    /// A text file. It is sent as text, which every provider accepts.
    Text(Text),
}

impl Attachment {
    /// A file from its bytes. It is a text file if its type says so, or if it is Unicode and neither a raster image
    /// nor a PDF.
    pub fn bytes(name: &str, media_type: &str, bytes: &[u8]) -> Self {
        let binary = media_type == "application/pdf"
            || media_type.starts_with("image/") && !media_type.contains("svg");
        let decoded = (!binary).then(|| encoding_rs::UTF_8.decode(bytes));
        let source = match decoded
            .filter(|(_, _, had_errors)| !had_errors || media_type.starts_with("text/"))
        {
            Some((text, ..)) => Source::Text(text.into_owned().into()),
            None => Source::Base64(BASE64_STANDARD.encode(bytes).into()),
        };
        Self {
            name: name.into(),
            media_type: media_type.into(),
            source,
        }
    }

    /// A file that the provider fetches itself.
    pub fn url(media_type: &str, url: &str) -> Self {
        let name = url
            .split(['?', '#'])
            .next()
            .and_then(|path| path.rsplit('/').next())
            .unwrap_or_default();
        Self {
            name: name.into(),
            media_type: media_type.into(),
            source: Source::Url(url.into()),
        }
    }

    /// A file from Base64, a `data:` URL, or an HTTP one. A `data:` URL's own media type wins.
    pub fn parse(name: &str, media_type: &str, source: &str) -> Result<Self, Error> {
        if source.starts_with("http://") || source.starts_with("https://") {
            return Ok(Self::url(media_type, source));
        }
        let inline = source
            .strip_prefix("data:")
            .and_then(|it| it.split_once(";base64,"));
        let (media_type, data) = inline.unwrap_or((media_type, source));
        let bytes = BASE64_STANDARD.decode(data.trim()).map_err(|error| {
            Error::new(
                Code::InvalidInput,
                format!("an attachment is not Base64: {error}"),
                "encode it, with padding",
            )
        })?;
        Ok(Self::bytes(name, media_type, &bytes))
    }

    /// Whether it is an image.
    pub fn is_image(&self) -> bool {
        self.media_type.starts_with("image/")
    }

    /// The contents of a text file.
    pub fn as_text(&self) -> Option<&Text> {
        match &self.source {
            Source::Text(text) => Some(text),
            _ => None,
        }
    }

    fn size(&self) -> usize {
        match &self.source {
            Source::Base64(data) => data.trim_end_matches('=').len() * 3 / 4,
            Source::Url(text) | Source::Text(text) => text.len(),
        }
    }
}

/// What a model said.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct AssistantMessage {
    /// Its text, which may be empty.
    #[serde(default, skip_serializing_if = "str::is_empty")]
    pub text: Text,
    /// The tools that it called.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub calls: Vec<ToolCall>,
    /// Who wrote it, as `provider/model`; empty in an imported history.
    #[serde(default, skip_serializing_if = "str::is_empty")]
    pub model: Name,
    /// What the provider wants back with this message.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub reasoning: Option<Reasoning>,
}

impl AssistantMessage {
    /// Gives a new id to each call whose id is missing or repeats an earlier one of this message.
    pub(crate) fn make_call_ids_distinct(&mut self, salt: usize) {
        let mut seen = std::collections::BTreeSet::new();
        let mut spare_ids = (salt.wrapping_mul(100)..)
            .map(|number| Name::from(format!("c{:08}", number % 100_000_000)));
        for call in &mut self.calls {
            while call.id.is_empty() || !seen.insert(call.id.clone()) {
                call.id = spare_ids.next().unwrap_or_default();
            }
        }
    }
}

/// A model's reasoning, in its provider's own form. It is valid only after the very request that produced it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Reasoning {
    /// A digest of the agent, the model and all that the model had been sent.
    pub stamp: Name,
    /// Opaque to all but the adapter that read it.
    pub native: Json,
}

/// A model's request to run a tool.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct ToolCall {
    /// Distinct within one reply. Later replies may use it again.
    pub id: Name,
    /// The tool.
    pub name: Name,
    /// Always an object: `{}` if what the model wrote was not one.
    pub arguments: Json,
    /// What the model wrote, if that was not a JSON object. Such a call never runs.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub malformed: Option<Text>,
}

impl ToolCall {
    /// A call with the arguments as a model wrote them. Nothing, or `null`, means `{}`.
    pub fn new(id: impl Into<Name>, name: impl Into<Name>, arguments: &str) -> Self {
        let (arguments, malformed) = match arguments.trim() {
            "" | "null" | "{}" => (Json::empty_object(), None),
            text => match Json::parse(text) {
                Ok(json) if json.is_object() => (json, None),
                _ => (Json::empty_object(), Some(text.into())),
            },
        };
        Self {
            id: id.into(),
            name: name.into(),
            arguments,
            malformed,
        }
    }
}

/// What came of a [`ToolCall`].
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct ToolResult {
    /// The call's id.
    pub id: Name,
    /// A string for text, or any other JSON.
    pub output: Json,
    /// Whether the call failed or was not run.
    #[serde(default)]
    pub error: bool,
}
