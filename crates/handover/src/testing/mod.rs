//! Conversation tests and replays, which run whole conversations with stand-ins for the tools.
//!
//! ```
//! use handover::testing::{Runner, Test};
//! use handover::{Agent, Reply, Script, Team, Tool};
//!
//! # #[tokio::main(flavor = "current_thread")]
//! # async fn main() -> Result<(), handover::Error> {
//! # let script = Script::new().agent("billing", [Reply::call("refund", "{}"), Reply::say("Done.")]);
//! # let billing = Agent::new("billing").tool(Tool::new("refund", async || "paid"));
//! # let team = Team::builder(script).root(billing).build()?;
//! let test = Test::parse(
//!     "a refund",
//!     r#"
//!     tools.refund.result = "refunded"
//!
//!     [[turn]]
//!     user = "Please refund me."
//!     calls = ["refund"]
//!     says = "(?i)done"
//!     "#,
//! )?;
//!
//! let results = Runner::new(&team).run(&[test]).await?;
//! assert!(results.passed, "{results}");
//! # Ok(())
//! # }
//! ```
//!
//! `docs/testing.md` describes the format of a [`Test`]. [`thread_to_test`] writes one from a stored
//! thread, and a [`Replay`] tries all stored messages on a team that has changed.

mod file;
mod play;
mod recording;
mod replay;
mod suite;
mod to_test;
mod wording;

pub use self::file::Test;
pub use self::replay::{
    Difference, DifferenceKind, Differences, Occurrence, Plan, Replay, Spending,
};
pub use self::suite::{Failure, Mismatch, Results, Runner, TestResult};
pub use self::to_test::{Words, thread_to_test};
