//! The built-in providers, as data.

use handover_core::{Code, Error};

use super::protocol::Protocol;
use super::quirks::Quirks;

/// The settings of a provider that can be used by its name alone.
pub(super) struct Builtin {
    name: &'static str,
    pub(super) protocol: Protocol,
    pub(super) base_url: &'static str,
    /// The environment variables that may hold the key, in order of preference.
    key_variables: &'static [&'static str],
    pub(super) quirks: Quirks,
}

const BUILTINS: &[Builtin] = &[
    Builtin {
        name: "openai",
        // On Chat, the current models take tools only if their reasoning is turned off.
        protocol: Protocol::Responses,
        base_url: "https://api.openai.com/v1",
        key_variables: &["OPENAI_API_KEY"],
        quirks: Quirks {
            max_completion_tokens: true,
            schema_with_tools: true,
            ..Quirks::PORTABLE
        },
    },
    Builtin {
        name: "anthropic",
        protocol: Protocol::Anthropic,
        base_url: "https://api.anthropic.com/v1",
        key_variables: &["ANTHROPIC_API_KEY"],
        quirks: Quirks::default_for(Protocol::Anthropic),
    },
    Builtin {
        name: "gemini",
        protocol: Protocol::Gemini,
        base_url: "https://generativelanguage.googleapis.com/v1beta",
        key_variables: &["GEMINI_API_KEY", "GOOGLE_API_KEY"],
        quirks: Quirks {
            // This counts only if the provider is changed to Google's Chat endpoint.
            thought_signatures: true,
            ..Quirks::default_for(Protocol::Gemini)
        },
    },
    Builtin {
        name: "ollama",
        protocol: Protocol::Chat,
        base_url: "http://localhost:11434/v1",
        key_variables: &[],
        quirks: Quirks {
            files: false,
            ..Quirks::PORTABLE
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
            ..Quirks::PORTABLE
        },
    },
    Builtin {
        name: "groq",
        protocol: Protocol::Chat,
        base_url: "https://api.groq.com/openai/v1",
        key_variables: &["GROQ_API_KEY"],
        // Only some of Groq's models accept an output schema.
        quirks: Quirks {
            output_schema: false,
            files: false,
            ..Quirks::PORTABLE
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
            document_url: true,
            ..Quirks::PORTABLE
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
            ..Quirks::PORTABLE
        },
    },
];

impl Builtin {
    /// Returns the provider of this name, or an error that lists the names.
    pub(super) fn find(name: &str) -> Result<&'static Self, Error> {
        if let Some(builtin) = BUILTINS.iter().find(|builtin| builtin.name == name) {
            return Ok(builtin);
        }

        let names: Vec<&str> = BUILTINS.iter().map(|builtin| builtin.name).collect();
        let names = names.join(", ");
        Err(Error::new(
            Code::InvalidTeam,
            format!("there is no provider `{name}`"),
            format!("use one of {names}, or define it with a `base_url`"),
        ))
    }

    /// Returns the variable to read the key from: the first that is set, or else the first of all.
    pub(super) fn key_variable(&self) -> Option<&'static str> {
        for &variable in self.key_variables {
            if std::env::var_os(variable).is_some() {
                return Some(variable);
            }
        }
        self.key_variables.first().copied()
    }
}

/// Returns the names of all the environment variables that built-in providers read keys from.
pub(crate) fn key_variables<'a>() -> impl Iterator<Item = &'a str> {
    BUILTINS
        .iter()
        .flat_map(|builtin| builtin.key_variables)
        .copied()
}

#[cfg(test)]
mod tests {
    use crate::model::{Protocol, Provider};

    #[test]
    fn openai_speaks_responses_on_its_own_server() {
        let openai = Provider::builtin("openai").unwrap();
        let spelled_out = openai.clone().base_url("https://api.openai.com/v1/");

        assert_eq!(openai.protocol, Protocol::Responses);
        assert_eq!(spelled_out.unwrap().protocol, Protocol::Responses);
    }
}
