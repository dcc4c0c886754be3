//! Tries a team's models and tool sources for real.

mod models;
mod sources;

use handover_core::{Error, Name};
use serde::Serialize;

use crate::team::Team;

/// A `Finding` says whether one part of a team worked when it was tried.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Finding {
    /// What kind of part was tried.
    pub kind: Tried,
    /// The name of the model or of the source.
    pub name: Name,
    /// The agents that use the part or, for a judge's model, the guardrails.
    pub used_by: Vec<Name>,
    /// Whether the part works.
    pub works: bool,
    /// What the part did, if it works.
    pub result: Option<String>,
    /// What went wrong and what to do about it, if it does not work.
    pub error: Option<Error>,
    /// What the team's author should know either way.
    pub warnings: Vec<Error>,
}

/// The kind of part that a [`Finding`] is about.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Tried {
    /// The model of an agent, or one of its fallbacks.
    Model,
    /// The model of a guardrail.
    Judge,
    /// An MCP server, or another [`ToolSource`](crate::ToolSource).
    ToolSource,
}

impl Finding {
    fn new(kind: Tried, name: Name, used_by: Vec<Name>, result: Result<String, Error>) -> Self {
        Self {
            kind,
            name,
            used_by,
            works: result.is_ok(),
            error: result.as_ref().err().map(without_run),
            result: result.ok(),
            warnings: Vec::new(),
        }
    }
}

impl Team {
    /// Tries each of the team's tool sources and models, and says what works.
    ///
    /// A source is asked for its tools. An agent's model makes one small handoff, with the agent's
    /// settings, and a judge's model gives one verdict. These are real requests, which the provider
    /// charges for. None of the team's tools runs, and nothing is stored.
    ///
    /// The sources keep running afterwards, until [`shutdown`](Self::shutdown).
    pub async fn check_live(&self) -> Vec<Finding> {
        let (mut findings, tools) = sources::try_all(self).await;
        findings.extend(models::try_agents_models(self, &tools).await);
        findings.extend(models::try_judges(self).await);
        findings
    }
}

/// Returns an error whose remedy does not speak of a run to resume, since a check leaves none.
fn without_run(error: &Error) -> Error {
    let hint = error
        .hint()
        .replace(", then resume", "")
        .replace("resume the run", "try again")
        .replace("resume", "try again");
    Error::new(error.code(), error.message(), hint)
}
