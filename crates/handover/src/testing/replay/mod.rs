//! Puts stored conversations through a team that may have changed, and says what goes differently.

mod calls;
mod compare;
mod differences;
mod plan;
mod trial;

use handover_core::{Error, Name};
use tokio_util::sync::CancellationToken;

pub use self::differences::{Difference, DifferenceKind, Differences, Occurrence, Spending};
pub use self::plan::Plan;
use super::Words;
use crate::store::{Since, Store};
use crate::team::Team;

/// A `Replay` tries each stored message on a team, from the history that the message had.
///
/// Tools answer from the record, and a call that has no recorded result ends its message. The
/// team's models, guardrails, routers and middleware are the real ones. No tool runs, no notice is
/// sent, and the store is only read.
///
/// ```
/// # use handover::testing::Replay;
/// # use handover::{Agent, Reply, Script, Store, Team};
/// # #[tokio::main(flavor = "current_thread")]
/// # async fn main() -> Result<(), handover::Error> {
/// # let script = Script::from_fn(|_| Ok(Reply::say("Hello.")));
/// # let team = Team::builder(script).root(Agent::new("triage")).build()?;
/// # let store = Store::memory();
/// # team.thread(&store, "t1").send("Hi.").await?;
/// let plan = Replay::new(&team, &store).plan().await?;
/// println!("{plan}");
///
/// let differences = plan.run().await?;
/// assert_eq!(differences.different, 0, "{differences}");
/// # Ok(())
/// # }
/// ```
#[derive(Clone)]
#[must_use]
pub struct Replay {
    team: Team,
    store: Store,
    since: Option<Since>,
    threads: Vec<Name>,
    recorded_by: Option<Name>,
    limit: usize,
    words: Words,
    price_tolerance: f64,
    concurrency: usize,
    cancel: CancellationToken,
}

impl Replay {
    /// Creates a replay of all the team's threads in a store, and of those that were imported.
    ///
    /// If no thread has the team's name, as when a copy of its file is tried, the threads are those
    /// that began with one of its agents.
    pub fn new(team: &Team, store: &Store) -> Self {
        Self {
            team: team.clone(),
            store: store.clone(),
            since: None,
            threads: Vec::new(),
            recorded_by: None,
            limit: usize::MAX,
            words: Words::Shown,
            price_tolerance: 0.25,
            concurrency: 8,
            cancel: CancellationToken::new(),
        }
    }

    /// Tries only the messages that are at most a `Duration` old, or were sent [`Since`] a date.
    pub fn since(mut self, start: impl Into<Since>) -> Self {
        self.since = Some(start.into());
        self
    }

    /// Tries only this thread, whichever team recorded it. Repeat this for more threads.
    pub fn thread(mut self, id: &str) -> Self {
        if !self.threads.iter().any(|known| known == id) {
            self.threads.push(id.into());
        }
        self
    }

    /// Tries only the threads of the team with this name.
    pub fn recorded_by(mut self, team: &str) -> Self {
        self.recorded_by = Some(team.into());
        self
    }

    /// Tries about this many messages at most, from the threads that changed last.
    pub fn limit(mut self, messages: usize) -> Self {
        self.limit = messages;
        self
    }

    /// Sets whether other wording is a difference. By default it is not.
    pub fn words(mut self, words: Words) -> Self {
        self.words = words;
        self
    }

    /// Sets the share by which a message's cost may change unremarked, which is 0.25 by default.
    pub fn price_tolerance(mut self, share: f64) -> Self {
        self.price_tolerance = share;
        self
    }

    /// Sets how many messages are under way at once, which is 8 by default.
    pub fn concurrency(mut self, concurrency: usize) -> Self {
        self.concurrency = concurrency.max(1);
        self
    }

    /// Stops when the token is cancelled. The differences are then those found so far.
    pub fn cancel_on(mut self, token: CancellationToken) -> Self {
        self.cancel = token;
        self
    }

    /// Finds the messages to try. This calls no model.
    ///
    /// # Errors
    ///
    /// Fails if the store or a thread that was asked for cannot be read, or if there is no message.
    pub async fn plan(self) -> Result<Plan, Error> {
        Plan::make(self).await
    }
}
