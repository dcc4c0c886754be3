//! A handle on one conversation.

use handover_core::{Command, Decision, Error, Name, Record, Text, UserMessage};

use crate::{Deciding, Run, Sending, Store, Team};

/// One conversation of a team. Its methods say what to do; await what they return to do it.
///
/// One run at a time holds a thread, across processes. Any other is refused with [`Code::Busy`](crate::Code::Busy).
#[derive(Clone)]
pub struct Thread {
    team: Team,
    place: Place,
}

/// Where a thread is kept.
#[derive(Clone)]
pub(crate) struct Place {
    pub store: Store,
    pub id: Name,
    /// The store is only this handle's, and the caller keeps the log.
    pub is_carried: bool,
}

impl Thread {
    pub(crate) fn new(team: Team, store: Store, id: &str) -> Self {
        Self {
            team,
            place: Place {
                store,
                id: id.into(),
                is_carried: false,
            },
        }
    }

    pub(crate) fn carrying(team: Team, log: &[Record]) -> Result<Self, Error> {
        let id = Name::new_static("carried");
        Ok(Self {
            team,
            place: Place {
                store: Store::memory_with(&id, log)?,
                id,
                is_carried: true,
            },
        })
    }

    /// Its id in the store.
    pub fn id(&self) -> &str {
        &self.place.id
    }

    /// Sends a user's message to the agent that holds the thread.
    pub fn send(&self, message: impl Into<UserMessage>) -> Run<Sending> {
        Run::sending(self.team.clone(), Some(self.place.clone()), message.into())
    }

    /// Finishes a run that failed or whose process died, after waiting out that process's lease. If there is nothing
    /// to finish, it gives the last run's outcome.
    pub fn resume(&self) -> Run {
        self.command(Command::Resume)
    }

    /// Finishes a run whose process died. Unlike [`Thread::resume`] it neither waits for a lease nor tries a failed
    /// run again, so it is safe to call on any thread at any time.
    pub fn recover(&self) -> Run {
        self.command(Command::Recover)
    }

    /// Approves the pending calls, and goes on once none is left.
    pub fn approve(&self) -> Run<Deciding> {
        self.decide(true)
    }

    /// Denies the pending calls, and goes on once none is left. The agent is told, and stays in charge.
    pub fn deny(&self) -> Run<Deciding> {
        self.decide(false)
    }

    /// Stops the current run, in whichever process, or denies what is pending. If there is nothing to stop, it gives
    /// the last run's outcome.
    pub fn cancel(&self) -> Run {
        self.command(Command::Cancel { run: None })
    }

    /// Answers the user as the person who holds the thread. `by` is recorded with it.
    pub async fn reply(&self, text: impl Into<Text>, by: Option<&str>) -> Result<(), Error> {
        self.reply_then(text, by, None).await
    }

    /// As [`Thread::reply`], and then gives the thread to `agent`, if there is one. It does both or neither.
    pub async fn reply_then(
        &self,
        text: impl Into<Text>,
        by: Option<&str>,
        agent: Option<&str>,
    ) -> Result<(), Error> {
        let (text, by, then) = (text.into(), by.map(Name::from), agent.map(Name::from));
        self.command::<()>(Command::Reply { text, by, then })
            .apply()
            .await
    }

    /// Makes an agent the active one: to take a thread over, give it back, or rescue one whose agent is gone. Any
    /// pending calls are denied.
    pub async fn reassign(&self, agent: &str) -> Result<(), Error> {
        self.command::<()>(Command::Reassign(agent.into()))
            .apply()
            .await
    }

    /// Begins it with the [`log`](crate::Outcome::log) of a run that had no store, such as one that now needs a person.
    pub async fn keep(&self, log: &[Record]) -> Result<(), Error> {
        let notice = self
            .team
            .notice(self.id(), &handover_core::ThreadState::fold(log)?, log);
        self.place.store.create(self.id(), log, notice).await
    }

    /// Its whole log.
    pub async fn log(&self) -> Result<Vec<Record>, Error> {
        self.place.store.log(&self.place.id).await
    }

    fn decide(&self, approve: bool) -> Run<Deciding> {
        self.command(Command::Decide {
            calls: Vec::new(),
            decision: Decision {
                approve,
                by: None,
                reason: None,
            },
        })
    }

    fn command<Kind>(&self, command: Command) -> Run<Kind> {
        Run::new(self.team.clone(), Some(self.place.clone()), command)
    }
}
