//! The built-in providers, and how servers differ, as data.

use handover_core::{Code, Error};
use serde::{Deserialize, Serialize};

use super::Protocol;

/// What a server needs or cannot do, beyond its protocol. The defaults are what every known server accepts.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
#[non_exhaustive]
pub struct Quirks {
    /// Chat: the token limit is `max_completion_tokens`, not `max_tokens`.
    pub max_completion_tokens: bool,
    /// Chat: usage in a stream must be asked for with `stream_options`.
    pub stream_options: bool,
    /// Chat: every assistant message with calls must carry `reasoning_content`.
    pub reasoning_content: bool,
    /// Prompt caching must be asked for with `cache_control`. On Chat this applies to `anthropic/…` models.
    pub cache_control: bool,
    /// It accepts a forced tool choice. If not, the agent is only told in words, and its reply is checked.
    pub forced_tool_choice: bool,
    /// It accepts an output schema. If not, the agent is only told in words, and its reply is checked.
    pub output_schema: bool,
    /// It still calls tools when it is given an output schema.
    pub schema_with_tools: bool,
    /// It accepts a user message directly after a tool result. If not, a short assistant message goes between.
    pub user_after_tool: bool,
    /// It accepts two user messages in a row. If not, they are merged.
    pub repeated_roles: bool,
    /// It accepts calls in the history of a request that declares no tools. If not, they are retold as text.
    pub calls_without_tools: bool,
    /// It accepts images. If not, the model is told that one was left out.
    pub images: bool,
    /// It accepts documents. If not, the model is told that one was left out.
    pub files: bool,
}

const PORTABLE: Quirks = Quirks {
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
};

/// The newest Claude models refuse a forced tool choice, and so do older ones while thinking.
const ANTHROPIC: Quirks = Quirks {
    cache_control: true,
    forced_tool_choice: false,
    repeated_roles: false,
    ..PORTABLE
};
const GEMINI: Quirks = Quirks {
    repeated_roles: false,
    ..PORTABLE
};

impl Quirks {
    /// What is assumed of an unknown server.
    pub(super) fn of(protocol: Protocol) -> Self {
        match protocol {
            Protocol::Chat | Protocol::Responses => PORTABLE,
            Protocol::Anthropic => ANTHROPIC,
            Protocol::Gemini => GEMINI,
        }
    }
}

pub(super) struct Builtin {
    name: &'static str,
    pub protocol: Protocol,
    pub base_url: &'static str,
    /// The first that is set is used.
    key_variables: &'static [&'static str],
    pub quirks: Quirks,
}

const BUILTINS: [Builtin; 8] = [
    Builtin {
        name: "openai",
        protocol: Protocol::Chat,
        base_url: "https://api.openai.com/v1",
        key_variables: &["OPENAI_API_KEY"],
        quirks: Quirks {
            max_completion_tokens: true,
            schema_with_tools: true,
            ..PORTABLE
        },
    },
    Builtin {
        name: "anthropic",
        protocol: Protocol::Anthropic,
        base_url: "https://api.anthropic.com/v1",
        key_variables: &["ANTHROPIC_API_KEY"],
        quirks: ANTHROPIC,
    },
    Builtin {
        name: "gemini",
        protocol: Protocol::Gemini,
        base_url: "https://generativelanguage.googleapis.com/v1beta",
        key_variables: &["GEMINI_API_KEY", "GOOGLE_API_KEY"],
        quirks: GEMINI,
    },
    Builtin {
        name: "ollama",
        protocol: Protocol::Chat,
        base_url: "http://localhost:11434/v1",
        key_variables: &[],
        quirks: Quirks {
            files: false,
            ..PORTABLE
        },
    },
    Builtin {
        name: "openrouter",
        protocol: Protocol::Chat,
        base_url: "https://openrouter.ai/api/v1",
        key_variables: &["OPENROUTER_API_KEY"],
        quirks: Quirks {
            cache_control: true,
            forced_tool_choice: false,
            ..PORTABLE
        },
    },
    Builtin {
        name: "groq",
        protocol: Protocol::Chat,
        base_url: "https://api.groq.com/openai/v1",
        key_variables: &["GROQ_API_KEY"],
        // Only some of its models take a schema.
        quirks: Quirks {
            output_schema: false,
            files: false,
            ..PORTABLE
        },
    },
    Builtin {
        name: "mistral",
        protocol: Protocol::Chat,
        base_url: "https://api.mistral.ai/v1",
        key_variables: &["MISTRAL_API_KEY"],
        quirks: Quirks {
            stream_options: false,
            repeated_roles: false,
            ..PORTABLE
        },
    },
    Builtin {
        name: "deepseek",
        protocol: Protocol::Chat,
        base_url: "https://api.deepseek.com",
        key_variables: &["DEEPSEEK_API_KEY"],
        quirks: Quirks {
            reasoning_content: true,
            forced_tool_choice: false,
            output_schema: false,
            files: false,
            ..PORTABLE
        },
    },
];

impl Builtin {
    pub fn key_variable(&self) -> Option<&'static str> {
        let set = self
            .key_variables
            .iter()
            .find(|variable| std::env::var_os(variable).is_some());
        set.or(self.key_variables.first()).copied()
    }
}

pub(super) fn find(name: &str) -> Result<&'static Builtin, Error> {
    BUILTINS
        .iter()
        .find(|builtin| builtin.name == name)
        .ok_or_else(|| {
            let known = BUILTINS.map(|builtin| builtin.name).join(", ");
            let hint = format!("use one of {known}, or define it with a `base_url`");
            Error::new(
                Code::InvalidTeam,
                format!("there is no provider `{name}`"),
                hint,
            )
        })
}

pub(crate) fn key_variables<'a>() -> impl Iterator<Item = &'a str> {
    BUILTINS
        .iter()
        .flat_map(|builtin| builtin.key_variables)
        .copied()
}
