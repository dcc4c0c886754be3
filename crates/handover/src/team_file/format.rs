//! The shape of a team file. The comments on its keys are what editors show.

use handover_core::{AfterAnswer, MixedCalls, OnToolError};
use indexmap::IndexMap;
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Map, Value};

pub(super) use super::values::{Spanned, Time, WordOr};
use crate::{Personal, Price, Protocol};

pub(super) type Word = Spanned<String>;
pub(super) type Tables<T> = IndexMap<Word, T>;

#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
#[schemars(title = "A handover team")]
pub(super) struct File {
    /// The agent that each thread starts with. Default: the first.
    pub root: Option<Word>,
    /// `provider/model`, or `script:FILE`.
    pub model: Option<Word>,
    /// Model calls in one run. Default: 10.
    pub max_turns: Option<Spanned<usize>>,
    /// Transfers in one run. Default: 5.
    pub max_handoffs: Option<usize>,
    /// Default: `transfer_to_`.
    pub transfer_prefix: Option<String>,
    pub mixed_calls: MixedCalls,
    /// Keeps transfer calls in the receiver's view.
    pub show_transfers: bool,
    pub on_tool_error: OnToolError,
    /// Default: 24h.
    pub approval_timeout: Option<Time>,
    /// A URL that is told when a thread needs an approval or a person.
    pub notify: Option<Spanned<WordOr<Notify>>>,
    pub providers: Tables<Provider>,
    /// By `provider/model`.
    pub prices: Tables<Price>,
    pub agents: Tables<Agent>,
    pub tools: Tables<Tool>,
    pub mcp: Tables<Mcp>,
    pub guardrails: Tables<Guardrail>,
}

#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub(super) struct Provider {
    pub protocol: Option<Protocol>,
    /// Up to and including the version segment.
    pub base_url: Option<Word>,
    /// The variable that holds its key.
    pub api_key_env: Option<Word>,
    pub stream: Option<bool>,
    pub retries: Option<usize>,
    /// For one try. Default: 120s.
    pub timeout: Option<Time>,
    pub headers: Headers,
    /// Further fields for every request.
    pub body: Map<String, Value>,
    /// What it can and cannot do.
    pub quirks: Tables<bool>,
}

pub(super) type Headers = IndexMap<String, WordOr<FromEnv>>;

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct FromEnv {
    pub env: String,
    #[serde(default)]
    pub prefix: String,
}

#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub(super) struct Agent {
    /// What senders are told of it.
    pub description: Option<String>,
    /// Its system prompt: a Jinja template over the run's context.
    pub instructions: Option<Word>,
    pub model: Option<Word>,
    /// Tried in order when its model fails.
    pub fallback_models: Vec<Word>,
    pub temperature: Option<f64>,
    pub max_tokens: Option<u32>,
    /// Further fields for its requests.
    pub body: Map<String, Value>,
    /// A budget of tokens; old exchanges past it are left out.
    pub context_window: Option<usize>,
    /// Names from `[tools]`.
    pub tools: Vec<Word>,
    /// Names from `[mcp]`.
    pub mcp: Vec<Spanned<WordOr<McpUse>>>,
    /// The agents that it may give the conversation to.
    pub handoffs: Vec<Spanned<WordOr<Handoff>>>,
    /// The agents that it may lend a task to.
    pub delegates: Vec<Spanned<WordOr<Delegate>>>,
    /// Decides clear cases with no model call.
    pub router: Option<Router>,
    pub input_guardrails: Vec<Word>,
    pub output_guardrails: Vec<Word>,
    pub tool_guardrails: Vec<Spanned<WordOr<ToolGuard>>>,
    /// The JSON Schema of the output: on the root of every run, on a delegate of its report.
    pub output_schema: Option<Spanned<Value>>,
    pub max_turns: Option<Spanned<usize>>,
    pub max_handoffs: Option<usize>,
    /// It may not answer.
    pub must_route: Option<Spanned<bool>>,
    /// The handoff to take if it must route and does not.
    pub fallback: Option<Word>,
    pub after_answer: AfterAnswer,
    /// Its earlier ids.
    pub aliases: Vec<Word>,
    /// It is a person.
    pub human: bool,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct Handoff {
    pub to: String,
    /// `"all"`, `"last_user"`, `"no_tools"` or `{ last = 4 }`.
    pub view: Option<Spanned<WordOr<Last>>>,
    /// What the receiver is told.
    pub note: Option<String>,
    pub description: Option<String>,
    pub tool_name: Option<String>,
    /// A JSON Schema to ask for in place of a reason.
    pub input: Option<Value>,
    /// A Jinja expression over the context.
    pub when: Option<Word>,
    /// Allowed although the receiver has had this message.
    #[serde(default)]
    pub hand_back: bool,
    #[serde(default)]
    pub approval: bool,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct Delegate {
    pub to: String,
    pub description: Option<String>,
    pub tool_name: Option<String>,
    /// A JSON Schema to ask for in place of a task in words.
    pub task: Option<Value>,
    #[serde(default)]
    pub approval: bool,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct Notify {
    pub url: String,
    #[serde(default)]
    pub headers: Headers,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct Router {
    /// A CSV file of `text,agent` rows.
    pub examples: Word,
    /// Default: 0.98.
    pub precision: Option<f32>,
    /// A Sentence Transformers model, by name or folder.
    pub model: Option<String>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct Last {
    pub last: usize,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct McpUse {
    pub server: String,
    pub allow: Vec<String>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct ToolGuard {
    pub guardrail: String,
    #[serde(default)]
    pub tools: Vec<Word>,
}

pub(super) type Command = Option<Spanned<Vec<String>>>;

#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub(super) struct Tool {
    pub description: String,
    /// A JSON Schema. Default: any object.
    pub parameters: Option<Spanned<Value>>,
    /// A program and its arguments. There is no shell.
    pub command: Command,
    pub env: IndexMap<String, String>,
    /// Variables with keys that it may see.
    pub pass_env: Vec<String>,
    /// Gets the arguments as a JSON POST.
    pub url: Option<Word>,
    pub headers: Headers,
    /// It may run again after a crash.
    pub idempotent: bool,
    pub approval: bool,
    /// Its result may hand the conversation on.
    pub transfers: bool,
    /// Default: 30s.
    pub timeout: Option<Time>,
}

#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub(super) struct Mcp {
    pub command: Command,
    pub env: IndexMap<String, String>,
    pub pass_env: Vec<String>,
    pub url: Option<Word>,
    pub headers: Headers,
    /// Default: all of its tools.
    pub allow: Option<Vec<String>>,
    /// The tools that need approval.
    pub approval: Vec<String>,
    /// The tools that may run again after a crash.
    pub idempotent: Vec<String>,
    pub timeout: Option<Time>,
}

#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub(super) struct Guardrail {
    /// A regular expression.
    pub deny: Option<Word>,
    pub profanity: bool,
    pub max_chars: Option<usize>,
    pub mask: Option<Vec<Personal>>,
    /// A policy for a model to apply.
    pub judge: Option<String>,
    /// The judge's. Default: the team's.
    pub model: Option<Word>,
    pub command: Command,
    pub timeout: Option<Time>,
}
