//! Agent handoffs: a triage agent passes a conversation to a specialist with its own prompt, tools
//! and model.
//!
//! ```
//! use handover::{Agent, Reply, Script, Store, Team};
//!
//! /// The charges of one month.
//! #[derive(serde::Deserialize, schemars::JsonSchema)]
//! struct Month {
//!     month: String,
//! }
//!
//! async fn lookup_invoice(arguments: Month) -> String {
//!     format!("{}: 49.00 USD, paid twice", arguments.month)
//! }
//!
//! # #[tokio::main(flavor = "current_thread")]
//! # async fn main() -> Result<(), handover::Error> {
//! // A real one would be `Model::named("openai/gpt-6-luna")?`.
//! let lookup = Reply::call("lookup_invoice", r#"{"month": "March"}"#);
//! let model = Script::new()
//!     .agent("triage", [Reply::transfer("billing")])
//!     .agent("billing", [lookup, Reply::say("You paid twice.")]);
//!
//! let triage = Agent::new("triage")
//!     .instructions("Route the user.")
//!     .handoff("billing");
//! let billing = Agent::new("billing")
//!     .description("Invoices and refunds")
//!     .tool(lookup_invoice);
//! let team = Team::builder(model).root(triage).agent(billing).build()?;
//!
//! let thread = team.thread(&Store::memory(), "t1");
//! let outcome = thread.send("I was charged twice for March.").await?;
//! assert_eq!(outcome.text(), "You paid twice.");
//! assert_eq!(outcome.path, ["triage", "billing"]);
//! # Ok(())
//! # }
//! ```
//!
//! Start at [`Team`], [`Agent`] and [`Handoff`]. A [`Thread`] is a conversation, which a [`Store`]
//! keeps. A [`Run`] is the work for one message, and ends in an [`Outcome`].
//!
//! | To bring your own | Implement |
//! | --- | --- |
//! | Model | [`Complete`] |
//! | Source of tools | [`ToolSource`] |
//! | Router | [`Route`] |
//! | Database | [`store::Backend`] |
//! | Code around runs and calls | [`Middleware`] |
//!
//! | Feature | Adds |
//! | --- | --- |
//! | `sqlite` (default) | `Store::sqlite` |
//! | `postgres` | `Store::postgres` |
//! | `mcp` | `McpServer` |
//! | `profanity` | `Guardrail::profanity` |
//! | `router` | `Router`, `Examples` and `Evaluation` |
//! | `team-file` | `TeamFile`, `TeamLoader`, `Script::from_file` and `testing`, with `mcp`, `profanity` and `router` |

mod guardrail;
mod model;
mod plumbing;
mod router;
mod run;
pub mod store;
mod team;
#[cfg(feature = "team-file")]
mod team_file;
#[cfg(feature = "team-file")]
pub mod testing;
mod tool;

/// The traits of this crate are implemented with this attribute.
pub use async_trait::async_trait;
#[doc(hidden)]
pub use handover_core::check_name;
pub use handover_core::{
    AfterAnswer, AssistantMessage, Attachment, Block, Child, Code, Context, Decider, Effects,
    Error, Event, EventKind, Exposure, Filter, Finish, History, Incident, IncidentKind,
    JoinedSummary, Json, MAX_ATTACHMENT_BYTES, MAX_MESSAGE_BYTES, Message, MixedCalls, ModelError,
    Mover, Name, OnToolError, Outcome, Output, Pending, Phrase, Phrases, Problem, Question,
    Reasoning, Record, Rejection, Reply, RunSummary, Schema, Sets, Source, Spend, Stage, Status,
    Step, Text, Timestamp, ToolCall, ToolChoice, ToolResult, ToolSpec, Usage, UserMessage, Version,
    WhenBusy, mend_surrogates,
};
pub use tokio_util::sync::CancellationToken;

pub use self::guardrail::{Guardrail, Inspection, Personal, Verdict};
pub use self::model::{
    Complete, Deltas, Model, ModelSettings, Price, Protocol, Provider, ProviderFailure,
    ProviderModel, Quirks, Request, Script,
};
pub use self::plumbing::http::{Headers, HttpClient};
pub use self::plumbing::id::new_id;
pub use self::plumbing::process::Program;
pub use self::plumbing::terminal::printable;
#[cfg(feature = "router")]
pub use self::plumbing::text_file::{read_text, read_text_file};
#[cfg(feature = "router")]
pub use self::router::{Example, Examples, Router};
pub use self::router::{Route, RouteChoice, RouteRequest, RouterStatus, Traffic};
pub use self::run::{
    Deciding, Events, Finding, Role, Run, RunControl, RunHandle, RunLocal, Sending, Thread, Tracer,
    Tried, Workflow,
};
#[cfg(feature = "router")]
pub use self::run::{Evaluation, Judged};
pub use self::store::Store;
pub use self::team::{
    Agent, AgentInfo, ContextWindow, Delegate, Handoff, Link, Middleware, NextModel, NextRun,
    NextTool, Notify, RunInfo, Team, TeamBuilder,
};
#[cfg(feature = "team-file")]
pub use self::team_file::{TeamFile, TeamLoader};
#[cfg(feature = "mcp")]
pub use self::tool::McpServer;
pub use self::tool::{
    Call, IntoTool, IntoToolOutput, StatefulToolFn, Tool, ToolError, ToolFn, ToolOutput,
    ToolSource, ToolsRequest, Transfer,
};

/// The stored form of a thread, for programs that read [`Record::entry`].
pub mod log {
    pub use handover_core::{
        ArrivalCall, Audit, CallEnding, Decision, Entry, FORMAT_VERSION, JoinedMessage, Move,
        Offer, PlannedTransfer, ReplyFault, RequestedTransfer, RunOptions, RunStart, Trim,
    };
}

/// The manual's Rust examples run as doc tests.
#[cfg(all(doctest, feature = "sqlite"))]
#[doc = include_str!("../../../README.md")]
#[doc = include_str!("../../../docs/tutorial.md")]
#[doc = include_str!("../../../docs/handoffs.md")]
#[doc = include_str!("../../../docs/library.md")]
#[doc = include_str!("../../../docs/recipes.md")]
#[doc = include_str!("../../../docs/delegation.md")]
#[doc = include_str!("../../../docs/tools.md")]
#[doc = include_str!("../../../docs/providers.md")]
#[doc = include_str!("../../../docs/threads.md")]
#[doc = include_str!("../../../docs/router.md")]
#[doc = include_str!("../../../docs/report.md")]
struct Manual;

/// The page on testing needs a feature that the others do not.
#[cfg(all(doctest, feature = "team-file"))]
#[doc = include_str!("../../../docs/testing.md")]
struct ManualOnTesting;
