//! The shape of a team file. `docs/team-file.md` describes each key.

use std::fmt;
use std::marker::PhantomData;
use std::time::Duration;

use handover_core::{AfterAnswer, MixedCalls, OnToolError};
use humantime_serde::Serde;
use indexmap::IndexMap;
use serde::de::value::MapAccessDeserializer;
use serde::de::{self, MapAccess, Visitor};
use serde::{Deserialize, Deserializer};
use serde_json::{Map, Value};
use toml::Spanned;

use crate::{Personal, Price, Protocol};

pub(super) type Word = Spanned<String>;
pub(super) type Tables<T> = IndexMap<Word, T>;
type Time = Option<Serde<Duration>>;

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(super) struct File {
    pub root: Option<Word>,
    pub model: Option<Word>,
    pub max_turns: Option<Spanned<usize>>,
    pub max_handoffs: Option<usize>,
    pub transfer_prefix: Option<String>,
    pub mixed_calls: MixedCalls,
    pub show_transfers: bool,
    pub on_tool_error: OnToolError,
    pub approval_timeout: Time,
    pub notify: Option<Spanned<WordOr<Notify>>>,
    pub providers: Tables<Provider>,
    pub prices: Tables<Price>,
    pub agents: Tables<Agent>,
    pub tools: Tables<Tool>,
    pub mcp: Tables<Mcp>,
    pub guardrails: Tables<Guardrail>,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(super) struct Provider {
    pub protocol: Option<Protocol>,
    pub base_url: Option<Word>,
    pub api_key_env: Option<Word>,
    pub stream: Option<bool>,
    pub retries: Option<usize>,
    pub timeout: Time,
    pub headers: Headers,
    pub body: Map<String, Value>,
    pub quirks: Tables<bool>,
}

pub(super) type Headers = IndexMap<String, WordOr<FromEnv>>;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct FromEnv {
    pub env: String,
    #[serde(default)]
    pub prefix: String,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(super) struct Agent {
    pub description: Option<String>,
    pub instructions: Option<Word>,
    pub model: Option<Word>,
    pub fallback_models: Vec<Word>,
    pub temperature: Option<f64>,
    pub max_tokens: Option<u32>,
    pub body: Map<String, Value>,
    pub context_window: Option<usize>,
    pub tools: Vec<Word>,
    pub mcp: Vec<Spanned<WordOr<McpUse>>>,
    pub handoffs: Vec<Spanned<WordOr<Handoff>>>,
    pub delegates: Vec<Spanned<WordOr<Delegate>>>,
    pub router: Option<Router>,
    pub input_guardrails: Vec<Word>,
    pub output_guardrails: Vec<Word>,
    pub tool_guardrails: Vec<Spanned<WordOr<ToolGuard>>>,
    pub output_schema: Option<Spanned<Value>>,
    pub max_turns: Option<Spanned<usize>>,
    pub max_handoffs: Option<usize>,
    pub must_route: Option<Spanned<bool>>,
    pub fallback: Option<Word>,
    pub after_answer: AfterAnswer,
    pub aliases: Vec<Word>,
    pub human: bool,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Handoff {
    pub to: String,
    pub view: Option<Spanned<WordOr<Last>>>,
    pub note: Option<String>,
    pub description: Option<String>,
    pub tool_name: Option<String>,
    pub input: Option<Value>,
    pub when: Option<Word>,
    #[serde(default)]
    pub hand_back: bool,
    #[serde(default)]
    pub approval: bool,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Delegate {
    pub to: String,
    pub description: Option<String>,
    pub tool_name: Option<String>,
    pub task: Option<Value>,
    #[serde(default)]
    pub approval: bool,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Notify {
    pub url: String,
    #[serde(default)]
    pub headers: Headers,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Router {
    pub examples: Word,
    pub precision: Option<f32>,
    pub model: Option<String>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Last {
    pub last: usize,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct McpUse {
    pub server: String,
    pub allow: Vec<String>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct ToolGuard {
    pub guardrail: String,
    #[serde(default)]
    pub tools: Vec<Word>,
}

pub(super) type Command = Option<Spanned<Vec<String>>>;

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(super) struct Tool {
    pub description: String,
    pub parameters: Option<Spanned<Value>>,
    pub command: Command,
    pub env: IndexMap<String, String>,
    pub pass_env: Vec<String>,
    pub url: Option<Word>,
    pub headers: Headers,
    pub idempotent: bool,
    pub approval: bool,
    pub transfers: bool,
    pub timeout: Time,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(super) struct Mcp {
    pub command: Command,
    pub env: IndexMap<String, String>,
    pub pass_env: Vec<String>,
    pub url: Option<Word>,
    pub headers: Headers,
    pub allow: Option<Vec<String>>,
    pub approval: Vec<String>,
    pub idempotent: Vec<String>,
    pub timeout: Time,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(super) struct Guardrail {
    pub deny: Option<Word>,
    pub profanity: bool,
    pub max_chars: Option<usize>,
    pub mask: Option<Vec<Personal>>,
    pub judge: Option<String>,
    pub model: Option<Word>,
    pub command: Command,
    pub timeout: Time,
}

/// A bare string, or a table with more to say. Unlike an untagged enum, it keeps the table's own errors.
pub(super) enum WordOr<T> {
    Word(String),
    Table(T),
}

impl<'de, T: Deserialize<'de>> Deserialize<'de> for WordOr<T> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        struct Either<T>(PhantomData<T>);

        impl<'de, T: Deserialize<'de>> Visitor<'de> for Either<T> {
            type Value = WordOr<T>;

            fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.write_str("a string or a table")
            }

            fn visit_str<E: de::Error>(self, word: &str) -> Result<Self::Value, E> {
                Ok(WordOr::Word(word.into()))
            }

            fn visit_map<A: MapAccess<'de>>(self, table: A) -> Result<Self::Value, A::Error> {
                T::deserialize(MapAccessDeserializer::new(table)).map(WordOr::Table)
            }
        }

        deserializer.deserialize_any(Either(PhantomData))
    }
}
