//! Images and files in a user's message.

use base64::prelude::{BASE64_STANDARD, Engine};
use serde::{Deserialize, Serialize};

use crate::error::{Code, Error};
use crate::text::{Name, Text};

/// An `Attachment` is an image or a file in a user's message.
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
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Source {
    /// The file's bytes, in Base64.
    Base64(Text),
    /// An address that the provider fetches.
    Url(Text),
    /// The contents of a text file. They are sent as text, which every provider accepts.
    Text(Text),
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
            Source::Base64(_) | Source::Url(_) => None,
        }
    }

    /// Returns the number of bytes that count against the limit on attachments.
    pub(crate) fn size(&self) -> usize {
        match &self.source {
            // Four characters of Base64 hold three bytes.
            Source::Base64(data) => data.trim_end_matches('=').len() * 3 / 4,
            Source::Url(text) | Source::Text(text) => text.len(),
        }
    }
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
