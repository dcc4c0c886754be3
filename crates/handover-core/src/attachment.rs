//! Images and files in a user's message or a tool's result.

use base64::prelude::{BASE64_STANDARD, BASE64_URL_SAFE_NO_PAD, Engine};
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

use crate::error::{Code, Error};
use crate::log::Entry;
use crate::message::Message;
use crate::text::{Name, Text};

/// An `Attachment` is an image or a file in a user's message or a tool's result.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Attachment {
    /// The file's name.
    pub name: Text,
    /// The file's type, such as `image/png` or `application/pdf`.
    pub media_type: Name,
    /// The file's contents, or where they are.
    pub source: Source,
}

/// The contents of an [`Attachment`].
///
/// A file that is stored is equal to the same file in Base64.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Source {
    /// The file's bytes, in Base64.
    Base64(Text),
    /// An address that the provider fetches.
    Url(Text),
    /// The contents of a text file. They are sent as text, which every provider accepts.
    Text(Text),
    /// A large file that a store keeps beside its thread's log.
    ///
    /// A snapshot or a handoff's filter may have this. A model, its middleware and an exported log
    /// get the Base64 in its place.
    Stored {
        /// What the store finds the file by.
        digest: Text,
        /// The size of the file.
        bytes: usize,
    },
}

impl Source {
    /// Returns the digest under which this Base64 is stored.
    #[doc(hidden)]
    pub fn digest_of(base64: &str) -> Text {
        BASE64_URL_SAFE_NO_PAD.encode(Sha256::digest(base64)).into()
    }
}

impl PartialEq for Source {
    fn eq(&self, other: &Self) -> bool {
        match (self, other) {
            (Self::Base64(left), Self::Base64(right))
            | (Self::Url(left), Self::Url(right))
            | (Self::Text(left), Self::Text(right))
            | (Self::Stored { digest: left, .. }, Self::Stored { digest: right, .. }) => {
                left == right
            }
            (Self::Stored { digest, .. }, Self::Base64(base64))
            | (Self::Base64(base64), Self::Stored { digest, .. }) => {
                *digest == Self::digest_of(base64)
            }
            _ => false,
        }
    }
}

impl Attachment {
    /// Creates an attachment from a file's bytes.
    ///
    /// The file counts as text if its type says so, or if it is Unicode and is neither a raster
    /// image nor a PDF.
    pub fn bytes(name: &str, media_type: &str, bytes: &[u8]) -> Self {
        let source = match decode_text(media_type, bytes) {
            Some(text) => Source::Text(text),
            None => Source::Base64(BASE64_STANDARD.encode(bytes).into()),
        };
        Self {
            name: name.into(),
            media_type: media_type.into(),
            source,
        }
    }

    /// Creates an attachment that the provider fetches itself.
    pub fn url(media_type: &str, url: &str) -> Self {
        let path = url.split(['?', '#']).next().unwrap_or_default();
        let name = path.rsplit('/').next().unwrap_or_default();
        Self {
            name: name.into(),
            media_type: media_type.into(),
            source: Source::Url(url.into()),
        }
    }

    /// Creates an attachment from Base64, a `data:` URL or an HTTP URL.
    ///
    /// The media type in a `data:` URL wins over `media_type`.
    pub fn parse(name: &str, media_type: &str, source: &str) -> Result<Self, Error> {
        if source.starts_with("http://") || source.starts_with("https://") {
            return Ok(Self::url(media_type, source));
        }

        let (media_type, base64) = split_data_url(source).unwrap_or((media_type, source));
        let bytes = BASE64_STANDARD.decode(base64.trim()).map_err(|error| {
            Error::new(
                Code::InvalidInput,
                format!("an attachment is not Base64: {error}"),
                "encode it, with padding",
            )
            .with_source(error)
        })?;
        Ok(Self::bytes(name, media_type, &bytes))
    }

    /// Returns whether the file is an image.
    pub fn is_image(&self) -> bool {
        self.media_type.starts_with("image/")
    }

    /// Returns the contents of a text file.
    pub fn as_text(&self) -> Option<&Text> {
        match &self.source {
            Source::Text(text) => Some(text),
            Source::Base64(_) | Source::Url(_) | Source::Stored { .. } => None,
        }
    }

    /// Returns whether the file's contents are [in a store](Source::Stored), and not here.
    pub fn is_stored(&self) -> bool {
        matches!(self.source, Source::Stored { .. })
    }

    /// Refuses a file whose contents only the thread that it came from has.
    #[doc(hidden)]
    pub fn check_loaded(&self) -> Result<(), Error> {
        if !self.is_stored() {
            return Ok(());
        }
        Err(Error::new(
            Code::InvalidInput,
            "an attachment only refers to a file in a store",
            "read its contents with `Store::load_attachments`, or export the thread that has it",
        ))
    }

    /// Returns the number of bytes that count against the limit on attachments.
    pub fn size(&self) -> usize {
        match &self.source {
            // Four characters of Base64 hold three bytes.
            Source::Base64(data) => data.trim_end_matches('=').len() * 3 / 4,
            Source::Url(text) | Source::Text(text) => text.len(),
            Source::Stored { bytes, .. } => *bytes,
        }
    }
}

impl Entry {
    /// Returns the attachments of all the messages that the entry holds.
    #[doc(hidden)]
    pub fn attachments(&self) -> Vec<&Attachment> {
        match self {
            Self::RunStarted(start) => start.message.attachments.iter().collect(),
            Self::Joined(joined) => joined.message.attachments.iter().collect(),
            Self::Admitted {
                rewrite: Some(message),
            } => message.attachments.iter().collect(),
            Self::Imported { messages } => messages.iter().flat_map(Message::attachments).collect(),
            Self::Moved(moved) => in_rewrites(&moved.rewrites),
            Self::HistoryChecked { rewrites } => in_rewrites(rewrites),
            Self::ToolEnded { attachments, .. } => attachments.iter().collect(),
            Self::Delegated { entry, .. } => entry.attachments(),
            _ => Vec::new(),
        }
    }

    /// Returns the same attachments as [`attachments`](Self::attachments), to be changed.
    #[doc(hidden)]
    pub fn attachments_mut(&mut self) -> Vec<&mut Attachment> {
        match self {
            Self::RunStarted(start) => start.message.attachments.iter_mut().collect(),
            Self::Joined(joined) => joined.message.attachments.iter_mut().collect(),
            Self::Admitted {
                rewrite: Some(message),
            } => message.attachments.iter_mut().collect(),
            Self::Imported { messages } => messages
                .iter_mut()
                .flat_map(Message::attachments_mut)
                .collect(),
            Self::Moved(moved) => in_rewrites_mut(&mut moved.rewrites),
            Self::HistoryChecked { rewrites } => in_rewrites_mut(rewrites),
            Self::ToolEnded { attachments, .. } => attachments.iter_mut().collect(),
            Self::Delegated { entry, .. } => entry.attachments_mut(),
            _ => Vec::new(),
        }
    }
}

fn in_rewrites(rewrites: &[(usize, Message)]) -> Vec<&Attachment> {
    let messages = rewrites.iter().map(|(_, message)| message);
    messages.flat_map(Message::attachments).collect()
}

fn in_rewrites_mut(rewrites: &mut [(usize, Message)]) -> Vec<&mut Attachment> {
    let messages = rewrites.iter_mut().map(|(_, message)| message);
    messages.flat_map(Message::attachments_mut).collect()
}

/// Returns a file's contents if it is a text file.
fn decode_text(media_type: &str, bytes: &[u8]) -> Option<Text> {
    let is_raster_image = media_type.starts_with("image/") && !media_type.contains("svg");
    if is_raster_image || media_type == "application/pdf" {
        return None;
    }

    let (text, _, had_errors) = encoding_rs::UTF_8.decode(bytes);
    if had_errors && !media_type.starts_with("text/") {
        return None;
    }
    Some(text.into_owned().into())
}

/// Splits a `data:` URL into its media type and its Base64.
fn split_data_url(url: &str) -> Option<(&str, &str)> {
    url.strip_prefix("data:")?.split_once(";base64,")
}
