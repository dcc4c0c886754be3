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

mod guardrail;
mod model;
mod plumbing;
mod router;
mod run;
pub mod store;
mod team;
#[cfg(feature = "team-file")]
mod team_file;
mod tool;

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

pub use handover_core::{Problem, Reasoning, Schema, Timestamp};

/// The stored form of a thread, for programs that read [`Record::entry`].
pub mod log {
    pub use handover_core::{
        CallEnding, Decision, Entry, FORMAT_VERSION, Move, ReplyFault, RequestedTransfer,
        RunOptions, RunStart,
    };
}

pub use self::guardrail::*;
pub use self::model::*;
pub use self::plumbing::http::Headers;
pub use self::plumbing::id::new_id;
pub use self::plumbing::process::Program;
pub use self::plumbing::terminal::printable;
#[cfg(feature = "router")]
pub use self::plumbing::text_file::*;
pub use self::router::*;
pub use self::run::*;
pub use self::store::Store;
pub use self::team::*;
#[cfg(feature = "team-file")]
pub use self::team_file::TeamFile;
pub use self::tool::*;

/// The manual's Rust examples run as doc tests.
#[cfg(all(doctest, feature = "sqlite"))]
#[doc = include_str!("../../../README.md")]
#[doc = include_str!("../../../docs/library.md")]
#[doc = include_str!("../../../docs/delegation.md")]
#[doc = include_str!("../../../docs/tools.md")]
#[doc = include_str!("../../../docs/providers.md")]
#[doc = include_str!("../../../docs/threads.md")]
#[doc = include_str!("../../../docs/router.md")]
struct Manual;
