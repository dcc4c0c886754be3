//! A test file, as it is written.

use handover_core::{Decider, Status};
use indexmap::IndexMap;
use serde::Deserialize;

use super::values::{Data, OneOrMany, Table};
use crate::team_file::hints::Format;
use crate::team_file::values::{Spanned, StringOr};

pub(super) const TEST: Format = Format {
    subject: "test",
    reference: "the manual's page on testing",
    is_top_level_key: |name| matches!(name, "context" | "overrides" | "history"),
};

/// A list of calls, each of which is a tool's name or a table.
pub(super) type Calls = Vec<Spanned<StringOr<Call>>>;

/// A list of files, each of which is a path or a table.
pub(super) type Attachments = Spanned<OneOrMany<StringOr<Attachment>>>;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct File {
    /// The context that comes with the first message.
    pub context: Option<Spanned<Table>>,
    /// The keys of the context that no tool can change, as those of a token.
    pub overrides: Option<Spanned<Table>>,
    /// The messages before the first turn, in OpenAI's chat format.
    pub history: Option<Spanned<Vec<Data>>>,
    #[serde(default)]
    pub tools: IndexMap<Spanned<String>, OneOrMany<StandIn>>,
    #[serde(default)]
    pub turn: Vec<Spanned<Turn>>,
}

/// A `[tools.NAME]` table, or one of several `[[tools.NAME]]` tables.
#[derive(Deserialize)]
#[serde(deny_unknown_fields, expecting = "a table with a `result`")]
pub(super) struct StandIn {
    /// A part of the arguments of the calls that it answers.
    pub arguments: Option<Table>,

    // A stand-in has one of these four.
    pub result: Option<Data>,
    pub error: Option<String>,
    /// Why the call's outcome is unknown.
    pub unknown: Option<String>,
    #[serde(default)]
    pub real: bool,

    // These go with a result.
    pub sets: Option<Table>,
    pub transfer: Option<Spanned<StringOr<Transfer>>>,
    pub attach: Option<Attachments>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Transfer {
    pub to: String,
    #[serde(default)]
    pub reason: String,
}

/// A `[[turn]]` table.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Turn {
    // A turn has one of these five.
    pub user: Option<String>,
    pub approve: Option<bool>,
    /// What the person who holds the thread writes.
    pub reply: Option<String>,
    pub reassign: Option<Spanned<String>>,
    #[serde(default)]
    pub cancel: bool,

    // These go with `user`.
    pub attach: Option<Attachments>,
    /// The agent that the caller sends the message to.
    pub to: Option<Spanned<String>>,
    pub with_context: Option<Spanned<Table>>,
    pub with_overrides: Option<Spanned<Table>>,

    // These go with `approve`.
    /// The pending calls that are decided, if not all are.
    pub only: Option<Spanned<Calls>>,
    pub arguments: Option<Spanned<Table>>,
    pub reason: Option<Spanned<String>>,

    /// The messages that the user adds while the run is at work.
    #[serde(default)]
    pub joined: Vec<Spanned<StringOr<Joined>>>,
    /// Whether the run is cancelled once the tools of `calls` have been called.
    pub stop_after_calls: Option<Spanned<bool>>,

    // The checks.
    /// The agents that have acted in the run.
    pub path: Option<Vec<Spanned<String>>>,
    /// The agent that acted last.
    pub agent: Option<Spanned<String>>,
    pub status: Option<Status>,
    pub waits_for: Option<Decider>,
    /// A guardrail that must have objected.
    pub blocked_by: Option<Spanned<String>>,
    /// A part of the context after the turn.
    pub context: Option<Table>,
    /// Calls that must be made in this order. Others may come between them.
    pub calls: Option<Calls>,
    #[serde(default)]
    pub no_other_calls: bool,
    #[serde(default)]
    pub never_calls: Calls,
    /// Patterns, each of which must be in something that the user is told.
    pub says: Option<Spanned<OneOrMany<String>>>,
    pub never_says: Option<Spanned<OneOrMany<String>>>,
    /// What a good answer does, for a model to judge.
    pub judge: Option<Spanned<OneOrMany<String>>>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Call {
    pub tool: String,
    pub arguments: Option<Table>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Joined {
    pub user: String,
    /// The number of the turn's model calls that come before the message.
    #[serde(default)]
    pub after: usize,
    pub attach: Option<Attachments>,
    pub with_context: Option<Spanned<Table>>,
    pub with_overrides: Option<Spanned<Table>>,
}

/// A file whose contents stand in the test. It has one of `text`, `base64` and `url`.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Attachment {
    pub name: String,
    pub media_type: Option<String>,
    pub text: Option<String>,
    pub base64: Option<String>,
    pub url: Option<String>,
}
