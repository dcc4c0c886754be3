//! Turns any view, whoever wrote it, into a history that one provider accepts.
//!
//! The thread itself is not changed. Each choice here depends only on the messages before it. So a
//! longer view gives a request that extends the last one, and the provider's prompt cache hits.

mod build;
mod call_ids;
mod digest;
mod files;
mod target;

use std::borrow::Cow;
use std::ops::Range;

use handover_core::{Attachment, Json, Name, Source, Text};
use serde::Deserialize;

use self::call_ids::CallIds;
use self::digest::Digest;
pub(super) use self::files::{chat_audio_format, is_image, media_type_of};
pub(super) use self::target::Target;
use crate::model::Request;

// These estimate the bytes that a protocol writes around the texts of a request.
const BODY_OVERHEAD: usize = 512;
const ITEM_OVERHEAD: usize = 96;
const CALL_OVERHEAD: usize = 64;

/// A `WireHistory` is the messages of one request, in a form that any adapter can write out.
///
/// It begins with a user message, and ends with a user or a tool message. Each call has an id that
/// no other call has, and is answered in the next message.
pub(super) struct WireHistory<'a> {
    request: &'a Request<'a>,
    target: Target<'a>,
    /// The parts of all the messages. One list for all of them saves an allocation for each.
    parts: Vec<Part<'a>>,
    spans: Vec<Span<'a>>,
    call_ids: CallIds,
    /// The digest is made only once there is reasoning to tie to the history.
    digest: Option<Box<Digest>>,
}

/// A message as the history keeps it, with the positions of its parts.
struct Span<'a> {
    role: Role,
    parts: Range<usize>,
    native: Option<&'a Json>,
}

/// One message of a request. It has at least one part, and its texts come before its calls.
pub(super) struct WireMessage<'a> {
    pub(super) role: Role,
    pub(super) parts: &'a [Part<'a>],
    /// What the adapter kept of this reply in the provider's own form, if that may be sent back.
    pub(super) native: Option<&'a Json>,
}

/// The author of a message.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Role {
    User,
    Assistant,
    Tool,
}

/// A piece of a message.
pub(super) enum Part<'a> {
    /// A text that is not blank.
    Text(Cow<'a, Text>),
    /// A file of a kind that the provider accepts. A text file is a `Text` instead.
    File(&'a Attachment),
    Call(CallPart<'a>),
    Result(ResultPart<'a>),
}

/// A tool call, with an id and a tool name that the provider accepts.
pub(super) struct CallPart<'a> {
    pub(super) id: Name,
    pub(super) name: Name,
    pub(super) arguments: &'a Json,
}

/// A tool's result, with the id and the tool name that its call is sent under.
pub(super) struct ResultPart<'a> {
    pub(super) id: Name,
    pub(super) name: Name,
    pub(super) output: &'a Json,
    pub(super) is_error: bool,
}

impl<'a> WireHistory<'a> {
    pub(super) fn new(request: &'a Request<'a>, target: Target<'a>) -> Self {
        // There is room for a filler message at either end.
        let capacity = request.messages.len() + 2;
        let mut history = Self {
            request,
            target,
            parts: Vec::with_capacity(capacity),
            spans: Vec::with_capacity(capacity),
            call_ids: CallIds::default(),
            digest: None,
        };
        history.add_view(&request.messages);
        history
    }

    pub(super) fn messages(&self) -> impl DoubleEndedIterator<Item = WireMessage<'_>> {
        self.spans.iter().map(|span| WireMessage {
            role: span.role,
            parts: &self.parts[span.parts.clone()],
            native: span.native,
        })
    }

    /// Estimates the size of the request's body in bytes.
    pub(super) fn size_hint(&self) -> usize {
        let mut size = BODY_OVERHEAD + self.request.instructions.len();
        for part in &self.parts {
            size += ITEM_OVERHEAD + part.size_hint();
        }
        for tool in &self.request.tools {
            let parameters = tool.parameters.json().as_str();
            size += ITEM_OVERHEAD + tool.description.len() + parameters.len();
        }
        size
    }

    /// Returns a digest of the agent, the model, the instructions, the tools and the parts so far.
    ///
    /// A reply's reasoning is stored with the stamp of its request, and is sent back only where the
    /// stamp is the same. Providers refuse reasoning whose history has changed, and one agent's
    /// reasoning must never reach another.
    pub(super) fn stamp(&mut self) -> Name {
        self.current_digest().stamp()
    }

    /// Returns the digest, brought up to date with the parts.
    fn current_digest(&mut self) -> &mut Digest {
        let digest = self
            .digest
            .get_or_insert_with(|| Box::new(Digest::new(self.request, &self.target)));
        digest.catch_up(&self.parts);
        digest
    }
}

impl<'a> WireMessage<'a> {
    /// Returns the message's texts as one, for protocols whose messages hold a single string.
    pub(super) fn joined_text(&self) -> Option<Cow<'a, Text>> {
        let mut texts = self.parts.iter().filter_map(Part::as_text);
        let first = texts.next()?;
        let Some(second) = texts.next() else {
            return Some(Cow::Borrowed(first));
        };

        let mut joined = format!("{first}\n\n{second}");
        for text in texts {
            joined.push_str("\n\n");
            joined.push_str(text);
        }
        Some(Cow::Owned(joined.into()))
    }

    /// Parses what the adapter kept of this reply, if there is any and it can be read.
    pub(super) fn read_native<T: Deserialize<'a>>(&self) -> Option<T> {
        serde_json::from_str(self.native?.as_str()).ok()
    }

    pub(super) fn has_files(&self) -> bool {
        self.parts.iter().any(|part| matches!(part, Part::File(_)))
    }

    pub(super) fn calls(&self) -> impl Iterator<Item = &'a CallPart<'a>> + use<'a> {
        self.parts.iter().filter_map(|part| match part {
            Part::Call(call) => Some(call),
            _ => None,
        })
    }

    pub(super) fn results(&self) -> impl Iterator<Item = &'a ResultPart<'a>> + use<'a> {
        self.parts.iter().filter_map(|part| match part {
            Part::Result(result) => Some(result),
            _ => None,
        })
    }
}

impl<'a> Part<'a> {
    fn borrowed_text(text: &'a Text) -> Self {
        Self::Text(Cow::Borrowed(text))
    }

    fn owned_text(text: impl Into<Text>) -> Self {
        Self::Text(Cow::Owned(text.into()))
    }

    fn as_text(&self) -> Option<&Text> {
        match self {
            Self::Text(text) => Some(text),
            _ => None,
        }
    }

    fn is_blank(&self) -> bool {
        self.as_text().is_some_and(Text::is_blank)
    }

    fn size_hint(&self) -> usize {
        match self {
            Self::Text(text) => text.quoted().get().len(),
            Self::File(file) => contents_or_url(file).len(),
            Self::Call(call) => CALL_OVERHEAD + escaped_size(call.arguments),
            Self::Result(result) => CALL_OVERHEAD + escaped_size(result.output),
        }
    }
}

/// Estimates the size of JSON inside a JSON string, where the escapes add about a quarter.
fn escaped_size(json: &Json) -> usize {
    json.as_str().len() * 5 / 4
}

fn contents_or_url(file: &Attachment) -> &str {
    match &file.source {
        Source::Base64(text) | Source::Url(text) | Source::Text(text) => text,
        Source::Stored { .. } => "",
    }
}
