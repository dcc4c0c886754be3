//! The ways in which servers of one protocol differ.

use serde::{Deserialize, Serialize};

use super::protocol::Protocol;

/// `Quirks` say what a server needs or cannot do, beyond what its protocol says.
///
/// The defaults are what most servers accept. A model that refuses a request over one of these is
/// asked again with the quirk changed, and keeps the change if it then answers.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
#[non_exhaustive]
#[expect(
    clippy::struct_excessive_bools,
    reason = "each field is an independent switch that users set by name"
)]
pub struct Quirks {
    /// Whether Chat's token limit is named `max_completion_tokens`, and not `max_tokens`.
    pub max_completion_tokens: bool,
    /// Whether the usage of a Chat stream must be asked for with `stream_options`.
    pub stream_options: bool,
    /// Whether every assistant message must carry Chat's `reasoning_content`.
    pub reasoning_content: bool,
    /// Whether prompt caching must be asked for with `cache_control`. On Chat, this applies only
    /// to models whose id begins with `anthropic/`.
    pub cache_control: bool,
    /// Whether the server accepts a forced tool choice. If not, the agent is only told in its
    /// instructions, and its reply is checked.
    pub forced_tool_choice: bool,
    /// Whether the server accepts an output schema. If not, the agent is only told in its
    /// instructions, and its reply is checked.
    pub output_schema: bool,
    /// Whether a model still calls tools when it is given an output schema.
    pub schema_with_tools: bool,
    /// Whether the server accepts a user message directly after a tool result. If not, a short
    /// assistant message goes between them.
    pub user_after_tool: bool,
    /// Whether the server accepts two user messages in a row. If not, they are merged.
    pub repeated_roles: bool,
    /// Whether the server accepts earlier calls in a request that declares no tools. If not, the
    /// calls are retold as text.
    pub calls_without_tools: bool,
    /// Whether the server accepts images. If not, the model is told that one was left out.
    pub images: bool,
    /// Whether the server accepts documents. If not, the model is told that one was left out.
    pub files: bool,
    /// Whether the server accepts audio. If not, the model is told that it was left out.
    pub audio: bool,
    /// Whether a PDF on Chat is sent as a `document_url`, as Mistral takes it, and not as a `file`.
    pub document_url: bool,
    /// Whether the model accepts a temperature. If not, an agent's is left out.
    pub temperature: bool,
    /// Whether Responses is asked to include the model's encrypted reasoning.
    pub encrypted_reasoning: bool,
    /// Whether a model on Chat takes tools while it reasons. If not, a request with tools sets
    /// `reasoning_effort` to `none`.
    pub reasoning_with_tools: bool,
    /// Whether calls on Chat must carry Gemini's thought signatures. A call that has none then gets
    /// the stand-in that Google prescribes.
    pub thought_signatures: bool,
    /// Whether replies begin with reasoning that has no opening tag. Streamed text is then held
    /// back until `</think>`.
    pub starts_in_reasoning: bool,
}

impl Quirks {
    /// The quirks under which a request suits every known server of OpenAI's protocols.
    pub(super) const PORTABLE: Self = Self {
        max_completion_tokens: false,
        stream_options: true,
        reasoning_content: false,
        cache_control: false,
        forced_tool_choice: true,
        output_schema: true,
        schema_with_tools: false,
        user_after_tool: false,
        repeated_roles: true,
        calls_without_tools: true,
        images: true,
        files: true,
        audio: false,
        document_url: false,
        temperature: true,
        encrypted_reasoning: true,
        reasoning_with_tools: true,
        thought_signatures: false,
        starts_in_reasoning: false,
    };

    /// Returns what is assumed about an unknown server of a protocol.
    pub(super) const fn default_for(protocol: Protocol) -> Self {
        match protocol {
            Protocol::Chat | Protocol::Responses => Self::PORTABLE,
            Protocol::Anthropic => Self {
                cache_control: true,
                // The newest Claude models refuse a forced choice, as older ones do while thinking.
                forced_tool_choice: false,
                repeated_roles: false,
                ..Self::PORTABLE
            },
            Protocol::Gemini => Self {
                audio: true,
                repeated_roles: false,
                ..Self::PORTABLE
            },
        }
    }
}
