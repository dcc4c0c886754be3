//! The model that a history is made for, and what its server accepts.

use crate::model::{Protocol, Quirks};

/// The length of the longest call id that every provider accepts.
const MAX_PORTABLE_ID_BYTES: usize = 40;

/// A `Target` is the model that a history is sent to.
pub(in crate::model::provider) struct Target<'a> {
    /// The provider's name.
    pub provider: &'a str,
    /// The provider's id for the model.
    pub model: &'a str,
    pub protocol: Protocol,
    pub quirks: Quirks,
}

impl Target<'_> {
    /// Returns whether a call can keep the id that the model named `author` gave it.
    pub(super) fn accepts_call_id(&self, id: &str, author: &str) -> bool {
        let (provider, model) = author.split_once('/').unwrap_or_default();
        // The models behind a gateway are of many makers, and may refuse each other's ids.
        provider == self.provider && (model == self.model || is_portable_id(id))
    }

    /// Returns whether the provider's own form of a reply is the whole reply, with its calls.
    ///
    /// In the other protocols, that form holds only what is sent beside the reply.
    pub(super) fn native_form_holds_calls(&self) -> bool {
        matches!(self.protocol, Protocol::Anthropic | Protocol::Responses)
    }
}

fn is_portable_id(id: &str) -> bool {
    id.len() <= MAX_PORTABLE_ID_BYTES && id.bytes().all(is_portable_id_byte)
}

fn is_portable_id_byte(byte: u8) -> bool {
    byte.is_ascii_alphanumeric() || matches!(byte, b'_' | b'-')
}
