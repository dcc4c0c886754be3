//! The keys of an `[mcp.NAME]` table.

use indexmap::IndexMap;
use schemars::JsonSchema;
use serde::Deserialize;

use super::super::format::{Environment, Headers, Sets, Url};
use super::super::values::{Spanned, Time};

/// An MCP server. It has a `command` or a `url`, unless `mcp_file` has a server of its name.
#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub(in super::super) struct Mcp {
    /// The program of a server that speaks over standard input and output, or a list of the
    /// program and its arguments.
    pub(super) command: Option<Spanned<Command>>,
    /// Arguments for the program.
    pub(super) args: Vec<String>,
    /// The folder to run the program in. The default is the team file's.
    pub(super) cwd: Option<String>,
    /// Environment variables to set for the program.
    pub(super) env: Environment,
    /// Environment variables that the program inherits besides the basic ones.
    pub(super) pass_env: Vec<String>,
    /// The URL of a server that speaks streamable HTTP.
    pub(super) url: Option<Url>,
    /// Further headers for the requests to `url`.
    pub(super) headers: Headers,
    /// `"stdio"` or `"http"`. The default follows from `command` or `url`.
    #[serde(rename = "type")]
    pub(super) transport: Option<String>,
    /// Whether the server is left out, so that the agents which list it have none of its tools.
    pub(super) disabled: Option<bool>,
    /// The tools that agents may call. The default is all of the server's tools.
    pub(super) allow: Option<Vec<String>>,
    /// The tools that need approval.
    pub(super) approval: Vec<String>,
    /// The tools that may run again after a crash.
    pub(super) idempotent: Vec<String>,
    /// The tools whose calls are meant to run again although they equal earlier ones.
    pub(super) repeatable: Vec<String>,
    /// By tool, the question that the user must agree to before each call, as a Jinja template.
    pub(super) confirm: IndexMap<String, Spanned<String>>,
    /// By tool, the part of its result that enters the context.
    pub(super) sets: IndexMap<String, Sets>,
    /// The tools whose arguments and results applications and customers see.
    pub(super) show: Vec<String>,
    /// What the tools' names begin with for the model. By default, only a name that clashes with
    /// another gets the server's name.
    pub(super) prefix: Option<String>,
    /// Whether each call has the run's context in `_meta`, as `handover/context`.
    pub(super) send_context: bool,
    /// The longest that a call may take. The default is 30s.
    pub(super) timeout: Option<Time>,
}

impl Mcp {
    /// Returns whether the table says how its server is reached, and needs no entry in a file.
    pub(super) fn has_address(&self) -> bool {
        self.command.is_some() || self.url.is_some()
    }
}

/// A program, alone or with its arguments.
#[derive(Clone, Deserialize, JsonSchema)]
#[serde(
    untagged,
    expecting = "expected a program, or a list of it and its arguments"
)]
pub(super) enum Command {
    Program(String),
    /// These words are taken as they are, since a shell's script has its own use for `${…}`.
    Words(Vec<String>),
}
