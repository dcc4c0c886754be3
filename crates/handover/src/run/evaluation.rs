//! Measures a team's routing with the ordinary run loop, on a copy of the team that stops at the first transfer.

use std::sync::Arc;

use async_trait::async_trait;
use futures_util::future::OptionFuture;
use futures_util::{StreamExt, TryStreamExt, stream};
use handover_core::{AgentSpec, Error, EventKind, Json, Mover, Name, Reply, Status, Text};
use serde::Serialize;

use crate::router::{Example, Examples, Router, progress_bar};
use crate::{Agent, Call, Middleware, NextTool, Script, Team, ToolError, ToolOutput};

/// Measures where a team's root sends messages. No tool runs, no specialist is called, and nothing is stored.
#[must_use]
pub struct Evaluation {
    team: Team,
    router_only: bool,
    concurrency: usize,
    context: serde_json::Value,
}

/// Where one message went.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Judged {
    /// The message.
    pub text: Text,
    /// The agent that should have got it, or `none`.
    pub expected: Name,
    /// The agent that got it, if any did.
    pub got: Option<Name>,
    /// Who chose that.
    pub by: Option<Mover>,
    /// How surely, if the router chose.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub confidence: Option<f64>,
    /// Why the run failed, if it did.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub error: Option<Error>,
}

impl Judged {
    /// Whether it went where it should. A run that failed never did.
    pub fn is_right(&self) -> bool {
        self.error.is_none() && self.got.as_deref().unwrap_or("none") == self.expected
    }
}

impl Evaluation {
    /// Of the router, if there is one, and of the model on what that leaves.
    pub fn of(team: &Team) -> Self {
        Self {
            team: team.clone(),
            router_only: false,
            concurrency: 8,
            context: serde_json::json!({}),
        }
    }

    /// Calls no model, and so runs no guardrail either. What the router leaves is not routed.
    pub fn router_only(self) -> Self {
        Self {
            router_only: true,
            ..self
        }
    }

    /// How many messages are under way at once: 8 by default.
    pub fn concurrency(self, concurrency: usize) -> Self {
        Self {
            concurrency: concurrency.max(1),
            ..self
        }
    }

    /// The context of every run.
    pub fn context(self, context: serde_json::Value) -> Self {
        Self { context, ..self }
    }

    /// Routes each case, with a progress bar, and gives the results in the same order. It stops if the very first run
    /// fails, since then all would.
    pub async fn run(self, cases: &Examples) -> Result<Vec<Judged>, Error> {
        let root = &self.team.0.source.agents[0];
        let cases = cases.spelt_as(&self.team.handoff_targets(&root.spec.id))?;
        let can_route = OptionFuture::from(root.router.as_ref().map(Router::prepare)).await;
        if self.router_only && can_route != Some(true) {
            let message = format!("the root `{}` has no router that can route", root.spec.id);
            return Err(Error::new(
                crate::Code::WrongState,
                message,
                "give it one or mend it, or evaluate its model too",
            ));
        }
        let (team, bar) = (
            self.stand_in()?,
            progress_bar(cases.rows().len() as u64, "routing", "{pos}/{len}"),
        );
        let judge = async |(index, case): (usize, &Example)| {
            let judged = self.judge(&team, case).await;
            bar.inc(1);
            judged
                .error
                .clone()
                .filter(|_| index == 0)
                .map_or(Ok(judged), Err)
        };
        stream::iter(cases.rows().iter().enumerate())
            .map(judge)
            .buffered(self.concurrency)
            .try_collect()
            .await
    }

    async fn judge(&self, team: &Team, case: &Example) -> Judged {
        let expected = case.agent.clone().unwrap_or_else(|| "none".into());
        let mut judged = Judged {
            text: case.text.clone(),
            expected,
            got: None,
            by: None,
            confidence: None,
            error: None,
        };
        let mut events = team.run(case.text.clone()).context(&self.context).stream();
        loop {
            while let Some(event) = events.next().await {
                if let EventKind::HandoffStart {
                    to, by, confidence, ..
                } = event.kind
                {
                    let by = if by == Mover::Router {
                        by
                    } else {
                        Mover::Model
                    };
                    (judged.got, judged.by, judged.confidence) = (Some(to), Some(by), confidence);
                }
            }
            // Nothing can run, so whatever asks for approval may have it.
            match events.outcome().await.and_then(|it| {
                (it.status == Status::Suspended)
                    .then(|| team.carry(&it.log))
                    .transpose()
            }) {
                Ok(Some(thread)) => events = thread.approve().stream(),
                result => {
                    return Judged {
                        error: result.err(),
                        ..judged
                    };
                }
            }
        }
    }

    /// The team with a person in each specialist's place, since a transfer to a person ends the run.
    fn stand_in(&self) -> Result<Team, Error> {
        let mut team = self.team.extend();
        for specialist in &mut team.agents[1..] {
            let AgentSpec {
                id,
                description,
                instructions,
                ..
            } = std::mem::take(&mut specialist.spec);
            *specialist = Agent {
                spec: AgentSpec {
                    id,
                    description,
                    instructions,
                    human: true,
                    ..AgentSpec::default()
                },
                ..Agent::default()
            };
        }
        let root = &mut team.agents[0];
        // Its model is still offered its delegates, as tools that never run.
        let asks = self
            .team
            .0
            .blueprint
            .tools(&root.spec.id)
            .skip(root.spec.tools.len());
        root.spec.tools.extend(
            asks.zip(root.spec.delegates.drain(..))
                .map(|(tool, _)| Arc::new(tool.clone())),
        );
        if self.router_only {
            let spec = AgentSpec {
                id: root.spec.id.clone(),
                edges: root.spec.edges.clone(),
                ..AgentSpec::default()
            };
            let silent = Script::from_fn(|_| Ok(Reply::say("Not routed."))).forgetful();
            let router = root.router.take();
            *root = Agent {
                spec: AgentSpec {
                    has_router: true,
                    ..spec
                },
                router,
                ..Agent::default()
            }
            .model(silent);
        }
        root.middleware.insert(0, Arc::new(NoTools));
        team.build()
    }
}

struct NoTools;

#[async_trait]
impl Middleware for NoTools {
    /// A transfer needs no more than any result.
    async fn tool_call(&self, _: Call, _: NextTool<'_>) -> Result<ToolOutput, ToolError> {
        Ok(Json::string("This tool is not available now. Go on without it.").into())
    }
}
