//! Conversation tests, which run whole conversations on a team whose tools have stand-ins.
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
//! `docs/testing.md` describes the format of a [`Test`].

mod file;
mod play;
mod suite;
mod wording;

pub use self::file::Test;
pub use self::suite::{Failure, Mismatch, Results, Runner, TestResult};
