//! Reads the parts of a user's message: text, images, audio, video and documents.

use handover::{Attachment, Error, UserMessage};
use serde::Deserialize;
use serde_json::Value;

use crate::error::invalid_input;

/// One part of a message. A part of a type that this does not know is dropped, as AG-UI asks.
#[derive(Deserialize)]
struct Part {
    #[serde(rename = "type")]
    kind: String,
    text: Option<String>,
    source: Option<Source>,
    #[serde(default)]
    metadata: Value,
    /// A `binary` part, which clients from before version 1.0 send, is its own source.
    #[serde(flatten)]
    binary: Binary,
}

/// Where the contents of a media part are.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Source {
    #[serde(rename = "type")]
    kind: Option<String>,
    /// The bytes in Base64, a URL, or a provider's handle for a file.
    value: String,
    mime_type: Option<String>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Binary {
    data: Option<String>,
    url: Option<String>,
    mime_type: Option<String>,
    filename: Option<String>,
}

/// Joins the parts of a user's message into one text with attachments.
pub(super) fn parse(parts: Value) -> Result<UserMessage, Error> {
    let parts: Vec<Part> = serde_json::from_value(parts)
        .map_err(|error| invalid_input(error.to_string(), "send text, or a list of parts"))?;

    let mut texts = Vec::new();
    let mut attachments = Vec::new();
    let mut dropped = Vec::new();
    for part in &parts {
        if part.kind == "text" {
            texts.push(part.text.as_deref().unwrap_or_default());
        } else if let Some(attachment) = part.attachment()? {
            attachments.push(attachment);
        } else {
            dropped.push(format!("[{}]", part.label()));
        }
    }

    // If nothing else is left, the agent can at least tell the user that it got nothing it can use.
    let mut text = texts.join("\n\n");
    if text.trim().is_empty() && attachments.is_empty() {
        text = dropped.join(" ");
    }
    let mut message = UserMessage::new(text);
    message.attachments = attachments;
    Ok(message)
}

impl Part {
    /// Returns the part as an attachment, or `None` if no model could be sent its contents.
    fn attachment(&self) -> Result<Option<Attachment>, Error> {
        let Some((contents, media_type)) = self.contents() else {
            return Ok(None);
        };
        let media_type = media_type.unwrap_or(match self.label() {
            "image" => "image/jpeg",
            "audio" => "audio/mpeg",
            "video" => "video/mp4",
            _ => "application/pdf",
        });
        let filename = self.binary.filename.as_deref();
        let name = filename.or(self.metadata["filename"].as_str());
        Attachment::parse(name.unwrap_or("file"), media_type, contents).map(Some)
    }

    /// Returns the Base64 or the URL of the part's contents, and their type if the client gave one.
    fn contents(&self) -> Option<(&str, Option<&str>)> {
        if self.kind == "binary" {
            let Binary { data, url, .. } = &self.binary;
            let url = url.as_deref().filter(|url| can_be_read(url));
            return Some((data.as_deref().or(url)?, self.binary.mime_type.as_deref()));
        }

        let source = self.source.as_ref()?;
        let is_usable = match source.kind.as_deref() {
            Some("data") | None => true,
            Some("url") => can_be_read(&source.value),
            // Only the provider that issued a handle can read it, and agents differ in providers.
            Some(_) => false,
        };
        is_usable.then_some((&source.value, source.mime_type.as_deref()))
    }

    fn label(&self) -> &str {
        match self.kind.as_str() {
            kind @ ("image" | "audio" | "video" | "document") => kind,
            _ => "file",
        }
    }
}

/// Returns whether a provider can read a URL. It cannot read one such as a browser's `blob:`.
fn can_be_read(url: &str) -> bool {
    ["https://", "http://", "data:"]
        .iter()
        .any(|scheme| url.starts_with(scheme))
}
