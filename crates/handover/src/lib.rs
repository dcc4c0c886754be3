//! Agent handoffs: a triage agent passes a conversation to a specialist with its own prompt, tools and model.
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
//! // A real one would be `Model::named("openai/gpt-4o-mini")?`.
//! let model = Script::new()
//!     .agent("triage", [Reply::transfer("billing")])
//!     .agent("billing", [Reply::call("lookup_invoice", r#"{"month": "March"}"#), Reply::say("You paid twice.")]);
//!
//! let team = Team::builder(model)
//!     .root(Agent::new("triage").instructions("Route the user.").handoff("billing"))
//!     .agent(Agent::new("billing").description("Invoices and refunds").tool(lookup_invoice))
//!     .build()?;
//!
//! let store = Store::memory();
//! let outcome = team.thread(&store, "t1").send("I was charged twice for March.").await?;
//! assert_eq!(outcome.text(), "You paid twice.");
//! assert_eq!(outcome.path, ["triage", "billing"]);
//! # Ok(())
//! # }
//! ```
//!
//! Start at [`Team`], [`Agent`] and [`Handoff`]. A [`Thread`] is a conversation, kept in a [`Store`]; a [`Run`] is the
//! work for one message, and ends in an [`Outcome`].
//!
//! | Feature | Adds |
//! | --- | --- |
//! | `sqlite` (default) | `Store::sqlite` |
//! | `postgres` | `Store::postgres` |
//! | `mcp` | `McpServer` |
//! | `profanity` | `Guardrail::profanity` |
//! | `router` | `Router`, `Examples` and `Evaluation` |
//! | `team-file` | `TeamFile` and `Script::from_file`, with `mcp`, `profanity` and `router` |

mod agent;
mod chart;
mod delegate;
mod driver;
mod guardrail;
mod handoff;
mod http;
mod middleware;
mod model;
mod notify;
mod process;
mod provider;
#[cfg(feature = "router")]
mod router;
mod run;
mod schema;
pub mod store;
mod team;
#[cfg(feature = "team-file")]
mod team_file;
#[cfg(feature = "router")]
mod text_file;
mod thread;
mod tool;
mod trace;
mod workflow;

/// For implementing [`Complete`], [`Middleware`] and [`store::Backend`].
pub use async_trait::async_trait;
pub use handover_core::{
    AfterAnswer, AssistantMessage, Attachment, Block, Child, Code, Context, Error, Event,
    EventKind, Exposure, Filter, Finish, History, Json, MAX_ATTACHMENT_BYTES, MAX_MESSAGE_BYTES,
    Message, MixedCalls, ModelError, Mover, Name, OnToolError, Outcome, Output, Pending, Record,
    Rejection, Reply, Source, Spend, Stage, Status, Step, Text, ToolCall, ToolChoice, ToolResult,
    ToolSpec, Usage, UserMessage, WhenBusy,
};
pub use tokio_util::sync::CancellationToken;

pub use self::agent::Agent;
pub use self::chart::{AgentInfo, Link};
pub use self::delegate::Delegate;
pub use self::guardrail::{Guardrail, Inspection, Personal, Verdict};
pub use self::handoff::Handoff;
pub use self::http::Headers;
pub use self::middleware::{ContextWindow, Middleware, NextModel, NextRun, NextTool, RunInfo};
pub use self::model::{Complete, Deltas, Model, ModelSettings, Request, Script};
pub use self::notify::Notify;
pub use self::process::Program;
pub use self::provider::{Price, Protocol, Provider, ProviderModel, Quirks};
#[cfg(feature = "router")]
pub use self::router::{Evaluation, Example, Examples, Judged, Router};
pub use self::run::{Deciding, Events, Run, Sending};
pub use self::store::Store;
pub use self::team::{Team, TeamBuilder};
#[cfg(feature = "team-file")]
pub use self::team_file::TeamFile;
pub use self::thread::Thread;
#[cfg(feature = "mcp")]
pub use self::tool::McpServer;
pub use self::tool::{
    Call, IntoTool, IntoToolOutput, Tool, ToolError, ToolFn, ToolOutput, Transfer,
};
pub use self::trace::{Tracer, printable};
pub use self::workflow::{Role, Workflow};

/// Milliseconds since the Unix epoch.
fn now() -> handover_core::Timestamp {
    std::time::UNIX_EPOCH
        .elapsed()
        .map_or(0, |since| since.as_millis() as u64)
}

fn random() -> u64 {
    getrandom::u64().expect("the operating system has random numbers")
}

/// An id that is unique across processes and machines, for a run or a new thread.
pub fn new_id() -> Name {
    format!("{:06x}{:016x}", now() & 0xff_ffff, random()).into()
}

/// The manual's Rust examples run as doc tests.
#[cfg(all(doctest, feature = "sqlite"))]
#[doc = include_str!("../../../README.md")]
#[doc = include_str!("../../../docs/library.md")]
#[doc = include_str!("../../../docs/delegation.md")]
struct Manual;
