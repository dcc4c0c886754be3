//! Measures a team's routing.
//!
//! It uses the ordinary run loop, on a copy of the team that stops once a specialist gets the message.

mod routing_only;

use std::collections::{HashMap, hash_map};

use futures_util::{StreamExt, stream};
use handover_core::{Code, Entry, Error, EventKind, Message, Mover, Name, Record, Status, Text};
use serde::Serialize;
use serde_json::{Value, json};

use self::routing_only::team_that_only_routes;
use crate::router::{Example, Examples, progress_bar};
use crate::run::{Run, Sending};
use crate::team::Team;

/// A model is shown at most so many of the turns before a case.
const MAX_EARLIER_TURNS: usize = 10;
/// What stands for the reply to each of those turns, since cases hold none.
const EARLIER_REPLY: &str = "(This was answered.)";

/// An `Evaluation` measures where a team sends messages.
///
/// Each turn of a conversation starts with the agent of the turn before. No tool runs, no agent that
/// receives a message is called, and nothing is stored.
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
    /// The agent that held the conversation, unless that was the root.
    pub from: Option<Name>,
    /// The agent that the conversation was moved to, if it was. That is `none` for the root.
    pub got: Option<Name>,
    /// Who chose that agent.
    pub by: Option<Mover>,
    /// The number of transfers that a router made, each in place of a model call.
    #[serde(skip)]
    pub calls_saved: usize,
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
        self.error.is_none() && self.destination() == self.expected
    }

    /// Returns the agent that has the message in the end, or `none`.
    pub fn destination(&self) -> &str {
        let agent = self.got.as_ref().or(self.from.as_ref());
        agent.map_or(Example::NO_AGENT, Name::as_str)
    }

    fn note_transfer(&mut self, to: Name, by: Mover, confidence: Option<f64>) {
        self.got = Some(to);
        self.calls_saved += usize::from(by == Mover::Router);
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

        let rows = cases.rows();
        let mut teams = HashMap::new();
        for holder in rows.iter().map(|case| case.from.as_deref()) {
            if let hash_map::Entry::Vacant(entry) = teams.entry(holder) {
                entry.insert(team_that_only_routes(&self.team, holder, self.router_only)?);
            }
        }

        let bar = progress_bar(rows.len() as u64, "routing", "{pos}/{len}");
        let mut results = stream::iter(rows.iter().enumerate())
            .map(|(index, case)| {
                let earlier = &rows[index - case.earlier_turns.min(MAX_EARLIER_TURNS)..index];
                self.judge(&teams[&case.from.as_deref()], earlier, case)
            })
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

    async fn judge(&self, team: &Team, earlier: &[Example], case: &Example) -> Judged {
        let mut judged = Judged {
            text: case.text.clone(),
            expected: case
                .agent
                .clone()
                .unwrap_or_else(|| Example::NO_AGENT.into()),
            from: case.from.clone(),
            got: None,
            by: None,
            calls_saved: 0,
            confidence: None,
            error: None,
        };
        judged.error = self.route(team, earlier, &mut judged).await.err();
        if judged.got.as_ref() == Some(&team.root().spec.id) {
            judged.got = Some(Example::NO_AGENT.into());
        }
        judged
    }

    /// Runs a case's message to its end, and notes the transfers that it leads to.
    async fn route(
        &self,
        team: &Team,
        earlier: &[Example],
        judged: &mut Judged,
    ) -> Result<(), Error> {
        let run = send_after(team, earlier, judged).await?;
        let mut run = run.context(&self.context).spawn();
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
}

/// Prepares the run of a case's message, on a thread that has had the earlier turns.
async fn send_after(
    team: &Team,
    earlier: &[Example],
    case: &Judged,
) -> Result<Run<Sending>, Error> {
    if earlier.is_empty() {
        return Ok(team.run(case.text.clone()));
    }

    let mut messages = Vec::new();
    for turn in earlier {
        messages.push(Message::user(turn.text.clone()));
        messages.push(Message::assistant(EARLIER_REPLY));
    }
    let thread = team.carry(&[Record::new(0, Entry::Imported { messages })])?;
    if let Some(holder) = &case.from {
        thread.reassign(holder).await?;
    }
    Ok(thread.send(case.text.clone()))
}
