//! Measures a team's routing.
//!
//! It uses the ordinary run loop, on a copy of the team that stops at the first transfer.

use std::sync::Arc;

use async_trait::async_trait;
use futures_util::{StreamExt, stream};
use handover_core::{Code, Error, EventKind, Json, Mover, Name, Reply, Status, Text};
use serde::Serialize;
use serde_json::{Value, json};

use crate::model::Script;
use crate::router::{Example, Examples, progress_bar};
use crate::team::{Agent, Middleware, NextTool, Team};
use crate::tool::{Call, Tool, ToolError, ToolOutput};

/// What stands for the agent of a message that no specialist should get.
const NO_AGENT: &str = "none";

/// An `Evaluation` measures where a team's root sends messages.
///
/// No tool runs, no specialist is called, and nothing is stored.
#[must_use]
pub struct Evaluation {
    team: Team,
    router_only: bool,
    concurrency: usize,
    context: Value,
}

/// A `Judged` says where one message went.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Judged {
    /// The message.
    pub text: Text,
    /// The agent that should have got the message, or `none`.
    pub expected: Name,
    /// The agent that got the message, if any did.
    pub got: Option<Name>,
    /// Who chose that agent.
    pub by: Option<Mover>,
    /// How sure the router was, if it chose.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub confidence: Option<f64>,
    /// Why the run failed, if it did.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub error: Option<Error>,
}

impl Judged {
    /// Returns whether the message went where it should. If its run failed, it did not.
    pub fn is_right(&self) -> bool {
        self.error.is_none() && self.got.as_deref().unwrap_or(NO_AGENT) == self.expected
    }

    fn note_transfer(&mut self, to: Name, by: Mover, confidence: Option<f64>) {
        self.got = Some(to);
        self.confidence = confidence;
        // A fallback counts as the model's choice.
        self.by = match by {
            Mover::Router => Some(Mover::Router),
            _ => Some(Mover::Model),
        };
    }
}

impl Evaluation {
    /// Creates an evaluation of the root's router, if it has one, and of its model on the rest.
    pub fn of(team: &Team) -> Self {
        Self {
            team: team.clone(),
            router_only: false,
            concurrency: 8,
            context: json!({}),
        }
    }

    /// Calls no model and runs no guardrail. A message that the router leaves is not routed.
    pub fn router_only(mut self) -> Self {
        self.router_only = true;
        self
    }

    /// Sets how many messages are under way at once, which is 8 by default.
    pub fn concurrency(mut self, concurrency: usize) -> Self {
        self.concurrency = concurrency.max(1);
        self
    }

    /// Sets the context of every run.
    pub fn context(mut self, context: Value) -> Self {
        self.context = context;
        self
    }

    /// Routes each case, with a progress bar, and returns the results in the same order.
    ///
    /// # Errors
    ///
    /// Stops with the error of the very first run if that fails, since then all runs would.
    pub async fn run(self, cases: &Examples) -> Result<Vec<Judged>, Error> {
        let cases = cases.spelt_as(&self.team.root().handoff_targets())?;
        self.prepare_router().await?;
        let team = self.team_that_only_routes()?;

        let bar = progress_bar(cases.rows().len() as u64, "routing", "{pos}/{len}");
        let mut results = stream::iter(cases.rows())
            .map(|case| self.judge(&team, case))
            .buffered(self.concurrency);

        let mut all = Vec::new();
        while let Some(judged) = results.next().await {
            if all.is_empty()
                && let Some(error) = judged.error
            {
                return Err(error);
            }
            bar.inc(1);
            all.push(judged);
        }
        Ok(all)
    }

    async fn prepare_router(&self) -> Result<(), Error> {
        let root = self.team.root();
        let can_route = match &root.router {
            Some(router) => router.prepare().await,
            None => false,
        };
        if self.router_only && !can_route {
            return Err(Error::new(
                Code::WrongState,
                format!("the root `{}` has no router that can route", root.spec.id),
                "give it one or mend it, or evaluate its model too",
            ));
        }
        Ok(())
    }

    async fn judge(&self, team: &Team, case: &Example) -> Judged {
        let mut judged = Judged {
            text: case.text.clone(),
            expected: case.agent.clone().unwrap_or_else(|| NO_AGENT.into()),
            got: None,
            by: None,
            confidence: None,
            error: None,
        };
        judged.error = self.route(team, &mut judged).await.err();
        judged
    }

    /// Runs a case's message to its end, and notes the transfer that it leads to.
    async fn route(&self, team: &Team, judged: &mut Judged) -> Result<(), Error> {
        let mut run = team.run(judged.text.clone()).context(&self.context).spawn();
        loop {
            while let Some(event) = run.next().await {
                if let EventKind::HandoffStart {
                    to, by, confidence, ..
                } = event.kind
                {
                    judged.note_transfer(to, by, confidence);
                }
            }

            let outcome = run.await?;
            if outcome.status != Status::Suspended {
                return Ok(());
            }
            // No tool can run, so whatever asks for approval may have it.
            run = team.carry(&outcome.log)?.approve().spawn();
        }
    }

    /// Copies the team with a person in each specialist's place, since a person ends the run.
    fn team_that_only_routes(&self) -> Result<Team, Error> {
        let mut builder = self.team.extend();
        for specialist in &mut builder.agents[1..] {
            *specialist = person_in_place_of(specialist);
        }
        builder.agents[0] = if self.router_only {
            self.root_with_only_its_router()
        } else {
            self.root_without_delegates()
        };

        // These runs are no real traffic, so the team's observers are not told of them.
        builder.observers.clear();
        if self.router_only {
            builder.middleware.clear();
        }
        builder.middleware.insert(0, Arc::new(SkipTools));
        builder.build()
    }

    fn root_with_only_its_router(&self) -> Agent {
        let original = self.team.root();
        let no_model = Script::from_fn(|_| Ok(Reply::say("Not routed."))).forgetful();

        let mut root = Agent::new(&original.spec.id).model(no_model);
        root.spec.handoffs = original.spec.handoffs.clone();
        root.spec.has_router = true;
        root.router = original.router.clone();
        root
    }

    /// Copies the root with a plain tool in place of each delegate, so that its model is still
    /// offered them.
    fn root_without_delegates(&self) -> Agent {
        let mut root = self.team.root().clone();
        let delegates = std::mem::take(&mut root.spec.delegates);

        // The tools of an agent's delegates come right after its own.
        let all_tools = self.team.spec().tools(&root.spec.id);
        let of_delegates = all_tools
            .into_iter()
            .skip(root.tools.len())
            .take(delegates.len());
        for spec in of_delegates {
            let mut tool = Tool::new(&spec.name, async || ());
            tool.spec = Arc::new(spec.clone());
            root = root.tool(tool);
        }
        root
    }
}

/// Returns a person whom the root's model cannot tell from the specialist.
fn person_in_place_of(specialist: &Agent) -> Agent {
    let person = Agent::human(&specialist.spec.id);
    match specialist.summary() {
        Some(summary) => person.description(summary),
        None => person,
    }
}

/// Middleware that gives every call a result without running it. That is all a transfer needs.
struct SkipTools;

#[async_trait]
impl Middleware for SkipTools {
    async fn tool_call(&self, _: Call, _: NextTool<'_>) -> Result<ToolOutput, ToolError> {
        Ok(Json::string("This tool is not available now. Go on without it.").into())
    }
}
