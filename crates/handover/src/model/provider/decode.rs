//! The trait that reads a protocol's replies, and the pieces that its implementations share.
//!
//! A stream has an event for each token, so these types borrow from the event where they can.

use std::borrow::Cow;
use std::fmt;
use std::marker::PhantomData;
use std::ops::Deref;

use serde::de::{Error as _, IgnoredAny, SeqAccess, Visitor};
use serde::{Deserialize, Deserializer};

use super::draft::Draft;

/// The largest number of calls or blocks that a reader keeps track of in one reply.
const MAX_PARTS: usize = 1024;

/// A `ReplyReader` reads one reply into a [`Draft`], either from a whole body or event by event.
pub(super) trait ReplyReader: Send {
    /// Reads a reply that came whole.
    fn read_body(&mut self, body: &str, draft: &mut Draft) -> Result<(), DecodeError>;

    /// Reads the data of one event of a stream.
    fn read_event(&mut self, data: &str, draft: &mut Draft) -> Result<Flow, DecodeError>;

    /// Reads the `[DONE]` of a stream. Only in Chat does that say that the reply is whole, since a
    /// gateway may add it to any stream that it passes on.
    fn read_done(&mut self, _draft: &mut Draft) {}

    /// Adds to the draft whatever the reader has held back until the end.
    fn finish(&mut self, draft: &mut Draft);
}

/// Whether a stream goes on after an event.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Flow {
    More,
    Done,
}

/// The reason why a body or an event could not be read into a draft.
#[derive(Debug, thiserror::Error)]
pub(super) enum DecodeError {
    /// The JSON is not valid, or not of the protocol. The error quotes nothing of the reply.
    #[error(transparent)]
    Json(serde_json::Error),
    #[error("it has more than {MAX_PARTS} parts")]
    TooManyParts,
    #[error("it is the provider's report of an error")]
    Reported,
    /// The reply may be anything but whole, so it is no answer.
    #[error("ended its reply for the reason `{0}`")]
    UnknownStop(String),
}

impl From<serde_json::Error> for DecodeError {
    fn from(error: serde_json::Error) -> Self {
        if !error.is_data() {
            return Self::Json(error);
        }

        // The parser's message quotes the value. That may be a key, or model text that no guardrail
        // has seen, so only its position is kept.
        let line = error.line();
        let column = error.column();
        let message = format!("an unexpected value at line {line} column {column}");
        Self::Json(serde_json::Error::custom(message))
    }
}

/// Fails if a reply that has this many calls or blocks may not have another.
pub(super) fn check_part_count(parts: usize) -> Result<(), DecodeError> {
    if parts >= MAX_PARTS {
        return Err(DecodeError::TooManyParts);
    }
    Ok(())
}

/// A string that is borrowed from the reply unless it has escapes.
///
/// Serde borrows a `Cow` only if it is a field by itself, and not inside an `Option`.
#[derive(Deserialize)]
#[serde(transparent)]
pub(super) struct Str<'a>(#[serde(borrow)] Cow<'a, str>);

impl Deref for Str<'_> {
    type Target = str;

    fn deref(&self) -> &str {
        &self.0
    }
}

/// Returns the string of a field, or an empty string if the field is missing or null.
pub(super) fn or_empty<'a>(field: &'a Option<Str<'_>>) -> &'a str {
    field.as_deref().unwrap_or_default()
}

/// Returns the contents of a JSON string whose syntax has already been checked.
pub(super) fn unquote(json: &str) -> serde_json::Result<Cow<'_, str>> {
    if let Some(rest) = json.strip_prefix('"')
        && let Some(contents) = rest.strip_suffix('"')
        && !contents.contains('\\')
    {
        return Ok(Cow::Borrowed(contents));
    }
    serde_json::from_str(json)
}

/// The first item of a list, which is read without allocating the list.
///
/// No request asks for more than one choice of reply, so the other items do not matter.
pub(super) struct FirstOf<T> {
    pub(super) first: Option<T>,
}

impl<'de, T: Deserialize<'de>> Deserialize<'de> for FirstOf<T> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_seq(FirstOfVisitor(PhantomData))
    }
}

struct FirstOfVisitor<T>(PhantomData<T>);

impl<'de, T: Deserialize<'de>> Visitor<'de> for FirstOfVisitor<T> {
    type Value = FirstOf<T>;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a list")
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut items: A) -> Result<Self::Value, A::Error> {
        let first = items.next_element()?;
        if first.is_some() {
            // The parser must still reach the end of the list.
            IgnoredAny.visit_seq(items)?;
        }
        Ok(FirstOf { first })
    }
}

/// The parts of the input tokens that concern the cache, as both of OpenAI's protocols give them.
#[derive(Clone, Copy, Default, Deserialize)]
pub(super) struct InputTokenDetails {
    pub(super) cached_tokens: Option<u64>,
    pub(super) cache_write_tokens: Option<u64>,
}
