//! The kinds of file that each protocol takes.

use handover_core::{Attachment, Source};

use super::Target;
use crate::model::Protocol;

const PDF: &str = "application/pdf";
const COMMON_IMAGES: [&str; 4] = ["image/png", "image/jpeg", "image/gif", "image/webp"];
const GEMINI_IMAGES: [&str; 5] = [
    "image/png",
    "image/jpeg",
    "image/webp",
    "image/heic",
    "image/heif",
];

/// The beginnings of the types, other than PDF, from which Responses extracts the text.
const RESPONSES_DOCUMENTS: [&str; 8] = [
    "text/",
    "application/json",
    "application/msword",
    "application/rtf",
    "application/vnd.ms-excel",
    "application/vnd.ms-powerpoint",
    "application/vnd.oasis.opendocument.text",
    "application/vnd.openxmlformats-officedocument.",
];

/// Returns a file's type as providers spell it: in lower case, and with no parameters.
pub(in crate::model::provider) fn media_type_of(file: &Attachment) -> String {
    let essence = file.media_type.split(';').next().unwrap_or_default();
    let essence = essence.trim().to_ascii_lowercase();
    match essence.as_str() {
        "image/jpg" => "image/jpeg".into(),
        "audio/x-wav" | "audio/wave" | "audio/vnd.wave" => "audio/wav".into(),
        _ => essence,
    }
}

/// Returns whether a file is an image, however its type is spelled.
pub(in crate::model::provider) fn is_image(file: &Attachment) -> bool {
    media_type_of(file).starts_with("image/")
}

/// Returns the name that Chat has for a file's audio format, if Chat takes that format.
pub(in crate::model::provider) fn chat_audio_format(file: &Attachment) -> Option<&'static str> {
    match media_type_of(file).as_str() {
        "audio/wav" => Some("wav"),
        "audio/mpeg" | "audio/mp3" => Some("mp3"),
        _ => None,
    }
}

impl Target<'_> {
    /// Returns whether a file that is not text can be sent.
    pub(super) fn accepts_file(&self, file: &Attachment) -> bool {
        if file.is_stored() {
            return false;
        }

        let media_type = media_type_of(file);
        let is_inline = matches!(file.source, Source::Base64(_));
        if media_type.starts_with("image/") {
            self.quirks.images && self.accepts_image(&media_type, is_inline)
        } else if media_type.starts_with("audio/") {
            self.accepts_audio(file, is_inline)
        } else {
            self.quirks.files && self.accepts_document(&media_type, is_inline)
        }
    }

    fn accepts_image(&self, media_type: &str, is_inline: bool) -> bool {
        match self.protocol {
            Protocol::Gemini => GEMINI_IMAGES.contains(&media_type),
            // A link is sent with no type, so its sender need not know the format.
            _ if !is_inline && media_type == "image/*" => true,
            _ => COMMON_IMAGES.contains(&media_type),
        }
    }

    fn accepts_audio(&self, file: &Attachment, is_inline: bool) -> bool {
        let protocol_accepts = match self.protocol {
            Protocol::Chat => is_inline && chat_audio_format(file).is_some(),
            Protocol::Gemini => true,
            Protocol::Responses | Protocol::Anthropic => false,
        };
        self.quirks.audio && protocol_accepts
    }

    fn accepts_document(&self, media_type: &str, is_inline: bool) -> bool {
        let is_one_of = |kinds: &[&str]| kinds.iter().any(|kind| media_type.starts_with(kind));
        match self.protocol {
            Protocol::Chat => media_type == PDF && (is_inline || self.quirks.document_url),
            Protocol::Anthropic => media_type == PDF,
            Protocol::Responses => media_type == PDF || is_one_of(&RESPONSES_DOCUMENTS),
            Protocol::Gemini => is_one_of(&[PDF, "text/", "video/"]),
        }
    }
}
