//! The protocols, and the choice of an address, headers and an adapter for each.

use handover_core::Error;
use hyper::header::{CONTENT_TYPE, HeaderMap, HeaderValue, USER_AGENT};
use schemars::JsonSchema;
use serde::Deserialize;

use super::anthropic::{self, AnthropicReader};
use super::chat::{self, ChatReader};
use super::decode::ReplyReader;
use super::encode::Outgoing;
use super::gemini::{self, GeminiReader};
use super::quirks::Quirks;
use super::responses::{self, ResponsesReader};
use crate::plumbing::http::{self, Endpoint};

const OUR_USER_AGENT: &str = concat!("handover/", env!("CARGO_PKG_VERSION"));
const ANTHROPIC_VERSION: &str = "2023-06-01";

/// The API that a model server offers.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Protocol {
    /// OpenAI's Chat Completions, which most servers imitate.
    #[default]
    Chat,
    /// OpenAI's Responses.
    Responses,
    /// Anthropic's Messages.
    Anthropic,
    /// Google's `generateContent`.
    Gemini,
}

impl Protocol {
    /// Returns the endpoint for requests whose reply comes whole.
    pub(super) fn endpoint(self, base: &Endpoint, model: &str) -> Endpoint {
        match self {
            Self::Chat => base.join(&["chat", "completions"]),
            Self::Responses => base.join(&["responses"]),
            Self::Anthropic => base.join(&["messages"]),
            Self::Gemini => gemini_endpoint(base, model, "generateContent"),
        }
    }

    /// Returns the endpoint for requests whose reply is streamed.
    pub(super) fn streaming_endpoint(self, base: &Endpoint, model: &str) -> Endpoint {
        match self {
            Self::Chat | Self::Responses | Self::Anthropic => self.endpoint(base, model),
            Self::Gemini => {
                gemini_endpoint(base, model, "streamGenerateContent").with_query("alt", "sse")
            }
        }
    }

    /// Returns the headers that every request has, apart from the key.
    pub(super) fn headers(self) -> HeaderMap {
        let mut headers = HeaderMap::new();
        headers.insert(CONTENT_TYPE, HeaderValue::from_static("application/json"));
        headers.insert(USER_AGENT, HeaderValue::from_static(OUR_USER_AGENT));
        if self == Self::Anthropic {
            let version = HeaderValue::from_static(ANTHROPIC_VERSION);
            headers.insert("anthropic-version", version);
        }
        headers
    }

    /// Adds a key in the header where the protocol expects it.
    pub(super) fn insert_key(self, headers: &mut HeaderMap, key: &str) -> Result<(), Error> {
        match self {
            Self::Chat | Self::Responses => {
                http::insert_secret(headers, "authorization", &format!("Bearer {key}"))
            }
            Self::Anthropic => http::insert_secret(headers, "x-api-key", key),
            Self::Gemini => http::insert_secret(headers, "x-goog-api-key", key),
        }
    }

    /// Returns the body of a request.
    pub(super) fn encode(self, outgoing: &Outgoing<'_>) -> Vec<u8> {
        match self {
            Self::Chat => chat::encode(outgoing),
            Self::Responses => responses::encode(outgoing),
            Self::Anthropic => anthropic::encode(outgoing),
            Self::Gemini => gemini::encode(outgoing),
        }
    }

    /// Returns a reader for one reply.
    pub(super) fn reader(self, quirks: Quirks) -> Box<dyn ReplyReader> {
        match self {
            Self::Chat => Box::new(ChatReader::new(quirks)),
            Self::Responses => Box::new(ResponsesReader::default()),
            Self::Anthropic => Box::new(AnthropicReader::default()),
            Self::Gemini => Box::new(GeminiReader::default()),
        }
    }
}

/// Returns the endpoint of a method of a Gemini model, whose id may already begin with `models/`.
fn gemini_endpoint(base: &Endpoint, model: &str, method: &str) -> Endpoint {
    let model = model.trim_start_matches("models/");
    base.join(&["models", &format!("{model}:{method}")])
}
