//! The tables and keys of a team file.
//!
//! The doc comments on the structs and their fields go into the JSON Schema, so editors show them
//! to the person who writes the file.

use indexmap::IndexMap;
use schemars::JsonSchema;
use schemars::generate::SchemaSettings;
use serde::Deserialize;
use serde_json::{Map, Value};

use super::mcp::Mcp;
use super::routers::Router;
use super::values::{Spanned, StringOr, Time};
use crate::{AfterAnswer, MixedCalls, OnToolError, Personal, Price, Protocol, WhenBusy};

/// Values by name, in the order of the file.
pub(super) type Tables<T> = IndexMap<Spanned<String>, T>;

/// HTTP headers by name. A value is either written out or read from the environment.
pub(super) type Headers = IndexMap<String, StringOr<FromEnv>>;

/// A URL, which is either written out or read from the environment.
pub(super) type Url = Spanned<StringOr<UrlFromEnv>>;

/// A program and then its arguments.
pub(super) type Command = Spanned<Vec<String>>;

/// The values of environment variables, by name.
pub(super) type Environment = IndexMap<String, String>;

/// Returns the JSON Schema of a team file.
pub(super) fn schema() -> Value {
    let generator = SchemaSettings::draft07().into_generator();
    generator.into_root_schema_for::<File>().to_value()
}

/// A team of agents, with the models, tools and guardrails that they use.
#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
#[schemars(title = "A handover team")]
pub(super) struct File {
    /// The name that tells the team from others in its store. The default is the file's name.
    pub name: Option<Spanned<String>>,
    /// The agent that each thread starts with. The default is the first agent.
    pub root: Option<Spanned<String>>,
    /// The model of the agents that have none of their own: `provider/model` or `script:FILE`.
    pub model: Option<Spanned<String>>,
    /// The most model calls in one run. The default is 10.
    pub max_turns: Option<Spanned<usize>>,
    /// The most transfers in one run. The default is 5.
    pub max_handoffs: Option<usize>,
    /// What the names of transfer tools begin with. The default is `transfer_to_`.
    pub transfer_prefix: Option<String>,
    /// What happens when a reply has a transfer beside other calls.
    pub mixed_calls: MixedCalls,
    /// Whether transfer calls stay in the receiver's view.
    pub show_transfers: bool,
    /// What happens when a tool fails or times out.
    pub on_tool_error: OnToolError,
    /// What a message does if its thread is not free, unless its sender chooses.
    pub when_busy: WhenBusy,
    /// The messages with which a user confirms a call. The default is "yes" and a few others.
    pub confirm_words: Option<Vec<String>>,
    /// What a user is told when a run stops without an answer.
    pub phrases: Phrases,
    /// How long a call may wait for a decision. The default is 24h.
    pub approval_timeout: Option<Time>,
    /// How long a thread is kept after its last change, such as 90d. The default is for ever.
    pub keep_threads: Option<Time>,
    /// A URL that is told when a thread needs an approval or a person, or has an incident.
    pub notify: Option<Spanned<StringOr<Notify>>>,
    /// Model servers by name. The name of a built-in provider adjusts that provider.
    pub providers: Tables<Provider>,
    /// The prices of models, by `provider/model`.
    pub prices: Tables<Price>,
    /// The agents, by id.
    pub agents: Tables<Agent>,
    /// The tools that agents can list, by name.
    pub tools: Tables<Tool>,
    /// The MCP servers that agents can list, by name.
    pub mcp: Tables<Mcp>,
    /// The path of a JSON file with further MCP servers, under `mcpServers`.
    pub mcp_file: Option<Spanned<String>>,
    /// The guardrails that agents can list, by name.
    pub guardrails: Tables<Guardrail>,
}

/// The fixed texts for users, as Jinja templates over the context. An empty one says nothing.
#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub(super) struct Phrases {
    /// This is said when a guardrail blocks a message or a reply, and has no `message`.
    pub blocked: Option<Spanned<String>>,
    /// This is said when a call waits for an operator's approval.
    pub waiting: Option<Spanned<String>>,
    /// This is said once when a person has got the thread.
    pub with_human: Option<Spanned<String>>,
    /// This is said when a run fails.
    pub failed: Option<Spanned<String>>,
    /// This is said when a run uses up its turns. The default is your `failed`.
    pub turn_limit: Option<Spanned<String>>,
}

/// The part of a tool's result that enters the context.
#[derive(Clone, Deserialize, JsonSchema)]
#[serde(
    untagged,
    expecting = "a key for the whole result, or a list of its fields"
)]
pub(super) enum Sets {
    /// The key whose value is the whole result.
    Whole(String),
    /// The fields of the result that become keys of the same name.
    Fields(Vec<String>),
}

impl From<Sets> for crate::Sets {
    fn from(sets: Sets) -> Self {
        match sets {
            Sets::Whole(key) => Self::Whole(key.into()),
            Sets::Fields(fields) => Self::Fields(fields.into_iter().map(Into::into).collect()),
        }
    }
}

/// A model server.
#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub(super) struct Provider {
    /// The API that the server speaks.
    pub protocol: Option<Protocol>,
    /// The server's URL, up to and including the version segment.
    pub base_url: Option<Url>,
    /// The environment variable that holds the API key.
    pub api_key_env: Option<Spanned<String>>,
    /// Whether replies are streamed. By default they are when someone is waiting for the text.
    pub stream: Option<bool>,
    /// How often a request is tried again after a temporary failure. The default is 2.
    pub retries: Option<usize>,
    /// The longest that the server may be silent. The default is 2m, or 10m if it does not stream.
    pub timeout: Option<Time>,
    /// Further headers for every request.
    pub headers: Headers,
    /// Further fields for the body of every request.
    pub body: Map<String, Value>,
    /// What the server can and cannot do.
    pub quirks: Tables<bool>,
}

/// A header's value that is read from the environment.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct FromEnv {
    /// The name of the environment variable.
    pub env: String,
    /// Text to put before the variable's value, such as `"Bearer "`.
    #[serde(default)]
    pub prefix: String,
}

/// A URL that is read from the environment.
#[derive(Clone, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct UrlFromEnv {
    /// The name of the environment variable.
    pub env: String,
    /// Text to put after the path in the variable's value, such as `"/sign-in"`.
    #[serde(default)]
    pub suffix: String,
}

/// One member of the team.
#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub(super) struct Agent {
    /// What the agent is for. The agents that can hand off to this one read the description.
    pub description: Option<String>,
    /// The system prompt, as a Jinja template over the run's context.
    pub instructions: Option<Spanned<String>>,
    /// The path of a text file that holds the `instructions`.
    pub instructions_file: Option<Spanned<String>>,
    /// The agent's own model, in place of the team's.
    pub model: Option<Spanned<String>>,
    /// The models to try, in order, when the agent's model fails.
    pub fallback_models: Vec<Spanned<String>>,
    /// The sampling temperature.
    pub temperature: Option<f64>,
    /// The most tokens in one reply.
    pub max_tokens: Option<u32>,
    /// Further fields for the body of the agent's requests.
    pub body: Map<String, Value>,
    /// A budget of tokens. Old exchanges that do not fit in it are left out of requests.
    pub context_window: Option<usize>,
    /// The agent's tools, as names from `[tools]`.
    pub tools: Vec<Spanned<String>>,
    /// The tool from `[tools]` that runs whenever the agent receives the conversation.
    pub on_arrival: Option<Spanned<String>>,
    /// The agent's MCP servers, as names from `[mcp]`.
    pub mcp: Vec<Spanned<StringOr<McpUse>>>,
    /// The agents that this one may give the conversation to.
    pub handoffs: Vec<Spanned<StringOr<Handoff>>>,
    /// The agents that this one may give a task to.
    pub delegates: Vec<Spanned<StringOr<Delegate>>>,
    /// A router, which decides clear cases with no model call.
    pub router: Option<Spanned<Router>>,
    /// The guardrails that check the user's message, as names from `[guardrails]`.
    pub input_guardrails: Vec<Spanned<String>>,
    /// The guardrails that check text for the user, as names from `[guardrails]`.
    pub output_guardrails: Vec<Spanned<String>>,
    /// The guardrails that check the arguments of calls, as names from `[guardrails]`.
    pub tool_guardrails: Vec<Spanned<StringOr<ToolGuard>>>,
    /// The guardrails that check what tools return, as names from `[guardrails]`.
    pub result_guardrails: Vec<Spanned<String>>,
    /// A JSON Schema. On the root it shapes every run's output, and on a delegate its report.
    pub output_schema: Option<Spanned<Value>>,
    /// The most model calls in a run while this agent acts, in place of the team's limit.
    pub max_turns: Option<Spanned<usize>>,
    /// The most transfers in a run while this agent acts, in place of the team's limit.
    pub max_handoffs: Option<usize>,
    /// Whether the agent must transfer, and may not answer.
    pub must_route: Option<Spanned<bool>>,
    /// The handoff to take if the agent must route and does not.
    pub fallback: Option<Spanned<String>>,
    /// Who gets the next message once this agent has answered.
    pub after_answer: AfterAnswer,
    /// The agent's earlier ids, so that threads stored under them go on.
    pub aliases: Vec<Spanned<String>>,
    /// Whether the agent is a person.
    pub human: bool,
}

impl Agent {
    /// Returns the names of all the guardrails that the agent lists.
    pub fn guardrail_names(&self) -> impl Iterator<Item = &str> {
        let on_texts = [
            &self.input_guardrails,
            &self.output_guardrails,
            &self.result_guardrails,
        ];
        let on_texts = on_texts.into_iter().flatten().map(Spanned::as_str);
        let on_calls = self.tool_guardrails.iter();
        on_texts.chain(on_calls.map(|entry| entry.get_ref().guardrail_name()))
    }
}

/// A handoff with settings.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct Handoff {
    /// The id of the receiver.
    pub to: String,
    /// What the receiver sees: `"all"`, `"own"`, `"last_user"`, `"no_tools"` or `{ last = 4 }`.
    pub view: Option<Spanned<StringOr<Last>>>,
    /// What the receiver is told.
    pub note: Option<String>,
    /// Tells the sender when to take the handoff. The default is the receiver's description.
    pub description: Option<String>,
    /// The name of the transfer tool.
    pub tool_name: Option<String>,
    /// The JSON Schema of what the sender is asked for, in place of a reason.
    pub input: Option<Value>,
    /// A Jinja expression over the run's context. The handoff is offered only while it holds.
    pub when: Option<Spanned<String>>,
    /// Whether the handoff is allowed although the receiver has already had this message.
    #[serde(default)]
    pub hand_back: bool,
    /// Whether a person must approve the transfer.
    #[serde(default)]
    pub approval: bool,
}

/// A delegate with settings.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct Delegate {
    /// The id of the agent that gets the task.
    pub to: String,
    /// Tells the caller when to ask the delegate.
    pub description: Option<String>,
    /// The name of the tool that asks the delegate.
    pub tool_name: Option<String>,
    /// The JSON Schema of what the caller is asked for, in place of a task in words.
    pub task: Option<Value>,
    /// Whether a person must approve the task.
    #[serde(default)]
    pub approval: bool,
}

/// A URL to notify, with headers.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct Notify {
    /// The URL that gets each notice as a JSON POST.
    pub url: Option<StringOr<UrlFromEnv>>,
    /// The environment variable that holds the URL, in place of `url`.
    pub env: Option<String>,
    /// Text to put after the path in the value of `env`.
    pub suffix: Option<String>,
    /// Further headers for every notice.
    #[serde(default)]
    pub headers: Headers,
}

/// A view of only the end of the conversation.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct Last {
    /// The number of messages that the receiver sees.
    pub last: usize,
}

/// An MCP server, narrowed to some of its tools for one agent.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct McpUse {
    /// A name from `[mcp]`.
    pub server: String,
    /// The server's tools that the agent may call.
    pub allow: Vec<String>,
}

/// A guardrail that checks the calls of some tools only.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct ToolGuard {
    /// A name from `[guardrails]`.
    pub guardrail: String,
    /// The tools whose calls are checked. The default is all of them.
    #[serde(default)]
    pub tools: Vec<Spanned<String>>,
}

impl StringOr<ToolGuard> {
    /// Returns the name of the guardrail, in whichever form the entry is.
    pub fn guardrail_name(&self) -> &str {
        match self {
            Self::String(name) => name,
            Self::Table(table) => &table.guardrail,
        }
    }
}

/// A tool, which has either a `command` or a `url`.
#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
#[expect(clippy::struct_excessive_bools, reason = "each is a key of the file")]
pub(super) struct Tool {
    /// Tells the model what the tool does.
    pub description: String,
    /// The JSON Schema of the arguments. By default any object is accepted.
    pub parameters: Option<Spanned<Value>>,
    /// A program and its arguments. There is no shell.
    pub command: Option<Command>,
    /// Environment variables to set for the program.
    pub env: Environment,
    /// Environment variables that the program may see although they hold keys.
    pub pass_env: Vec<String>,
    /// A URL that gets the arguments as a JSON POST.
    pub url: Option<Url>,
    /// Further headers for the requests to `url`.
    pub headers: Headers,
    /// Whether a call may run again after a crash.
    pub idempotent: bool,
    /// Whether a call is meant to run again although it equals an earlier one.
    pub repeatable: bool,
    /// Whether a person must approve each call.
    pub approval: bool,
    /// What the user must agree to before each call: a Jinja template over `arguments` and the context.
    pub confirm: Option<Spanned<String>>,
    /// The part of the result that enters the context: a list of its fields, or a key for all of it.
    pub sets: Option<Sets>,
    /// Whether applications and end users see each call's arguments and its result.
    pub show: bool,
    /// Whether the tool's result may transfer the conversation.
    pub transfers: bool,
    /// The longest that a call may take. The default is 30s.
    pub timeout: Option<Time>,
}

/// A guardrail, with one of `deny`, `profanity`, `max_chars`, `mask`, `judge`, `command` and `url`.
#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub(super) struct Guardrail {
    /// Blocks text that matches this regular expression.
    pub deny: Option<Spanned<String>>,
    /// Whether profanity is blocked.
    pub profanity: bool,
    /// Blocks text that has more characters than this.
    pub max_chars: Option<usize>,
    /// The kinds of personal data to replace with placeholders.
    pub mask: Option<Vec<Personal>>,
    /// Whether tools get the values that `mask` replaced. Models, logs and clients never do.
    pub restore: bool,
    /// A policy for a model to apply.
    pub judge: Option<String>,
    /// The judge's model. The default is the team's.
    pub model: Option<Spanned<String>>,
    /// The program that gives the verdict, and its arguments.
    pub command: Option<Command>,
    /// A URL that gets the text as a POST, and gives the verdict.
    pub url: Option<Url>,
    /// Further headers for the requests to `url`.
    pub headers: Headers,
    /// What the user is told when this guardrail blocks, in place of `phrases.blocked`.
    pub message: Option<Spanned<String>>,
    /// The longest that a check may take.
    pub timeout: Option<Time>,
}
