//! A handle on one conversation.

use handover_core::{
    Command, Decider, Decision, Error, Name, Record, Terms, Text, ThreadState, UserMessage, Version,
};

use crate::run::{Deciding, Run, Sending, restorable};
use crate::store::{Snapshot, Store, unknown_thread};
use crate::team::Team;

/// A `Thread` is one conversation of a team.
///
/// Most of its methods return a [`Run`], which does the work when it is awaited or started. Only
/// one run at a time holds a thread, across processes. By default any other is refused with
/// [`Code::Busy`](crate::Code::Busy).
#[derive(Clone)]
pub struct Thread {
    team: Team,
    location: Location,
    terms: Option<Box<Terms>>,
}

/// Where a thread is kept.
#[derive(Clone)]
pub(super) struct Location {
    pub store: Store,
    pub id: Name,
    /// Whether the caller keeps the log, and the store only holds it for this one handle.
    pub is_carried: bool,
}

impl Team {
    /// Returns a conversation in a store. It comes into being with its first message.
    pub fn thread(&self, store: &Store, id: &str) -> Thread {
        let location = Location {
            store: store.clone(),
            id: id.into(),
            is_carried: false,
        };
        Thread {
            team: self.clone(),
            location,
            terms: None,
        }
    }

    /// Returns a conversation that goes on from the [`log`](crate::Outcome::log) of a run that had
    /// no store, such as a suspended one.
    ///
    /// Nothing stops two copies of a log from both going on, so take care to do this only once.
    pub fn carry(&self, log: &[Record]) -> Result<Thread, Error> {
        let id = Name::new_static("carried");
        let location = Location {
            store: Store::memory_with(&id, log)?,
            id,
            is_carried: true,
        };
        Ok(Thread {
            team: self.clone(),
            location,
            terms: None,
        })
    }
}

// The terms on which the handle's commands are given.
impl Thread {
    /// Limits the handle to what this user may reach, for a thread whose id the user has given.
    ///
    /// A first message makes the thread theirs. On any other thread than their own, each command
    /// gets the error of a thread that does not exist.
    #[must_use]
    pub fn for_user(mut self, user: &str) -> Self {
        self.terms.get_or_insert_default().user = Some(user.into());
        self
    }

    /// Has the handle's decisions, replies, takeovers and settlements recorded under this name.
    #[must_use]
    pub fn by_operator(mut self, name: &str) -> Self {
        self.terms.get_or_insert_default().operator = Some(name.into());
        self
    }

    /// Gives the handle's command an idempotency key, which makes it safe to give again.
    ///
    /// A repeat does nothing, and gets the latest run's outcome. Another command under the same key
    /// is refused with [`Code::KeyReused`](crate::Code::KeyReused).
    #[must_use]
    pub fn once(mut self, key: &str) -> Self {
        self.terms.get_or_insert_default().key = Some(key.into());
        self
    }

    /// Has the handle's command refused with [`Code::Stale`](crate::Code::Stale) if its sender has
    /// missed something since this [version](crate::store::Snapshot::version).
    ///
    /// That is a message, a pending call, a decision, a move, an incident, or anything that a
    /// colleague has done. For [`Thread::cancel`], it is only the start of another run.
    #[must_use]
    pub fn if_unchanged(mut self, seen: Version) -> Self {
        self.terms.get_or_insert_default().seen = Some(seen);
        self
    }
}

impl Thread {
    /// Returns the thread's id in its store.
    pub fn id(&self) -> &str {
        &self.location.id
    }

    /// Sends a user's message to the agent that holds the thread.
    pub fn send(&self, message: impl Into<UserMessage>) -> Run<Sending> {
        let location = Some(self.location.clone());
        let mut run = Run::sending(self.team.clone(), location, message.into());
        run.job.terms = self.terms.clone();
        run
    }

    /// Finishes a run that failed or whose process died, after waiting out that process's lease.
    ///
    /// If there is nothing to finish, it gives the last run's outcome.
    pub fn resume(&self) -> Run {
        self.run(Command::Resume)
    }

    /// Does what is due on the thread although no one has asked for it. A server calls this.
    ///
    /// It finishes a run whose process died, denies calls whose approval has expired, and answers
    /// queued messages. A run that was cut off more than an hour ago, or three more times since, is
    /// given up: it fails with [`Code::Abandoned`](crate::Code::Abandoned).
    ///
    /// Unlike [`Thread::resume`], it neither waits for a lease nor tries a failed run again. So it
    /// is safe to call on any of the team's threads at any time.
    pub fn recover(&self) -> Run {
        self.run(Command::Recover)
    }

    /// Approves the pending calls, and goes on once none is left.
    ///
    /// This also agrees to a question in the user's place. For the user's own word, use
    /// [`Thread::confirm`].
    pub fn approve(&self) -> Run<Deciding> {
        self.decide(Decision::approval(), None)
    }

    /// Denies the pending calls, and goes on once none is left.
    ///
    /// The agent is told of the denial, and stays in charge.
    pub fn deny(&self) -> Run<Deciding> {
        self.decide(Decision::denial(), None)
    }

    /// Agrees to the calls that the user was [asked about](crate::Tool::confirm), as a button would.
    ///
    /// It never decides a call that waits for an operator. That is refused with
    /// [`Code::Forbidden`](crate::Code::Forbidden).
    pub fn confirm(&self) -> Run<Deciding> {
        self.decide(Decision::approval(), Some(Decider::User))
    }

    /// Declines the calls that [`Thread::confirm`] would agree to. The agent is told so.
    pub fn decline(&self) -> Run<Deciding> {
        self.decide(Decision::denial(), Some(Decider::User))
    }

    /// Stops the current run, in whichever process it is, or denies the pending calls.
    ///
    /// If there is nothing to stop, it gives the last run's outcome.
    pub fn cancel(&self) -> Run {
        self.run(Command::Cancel { run: None })
    }

    /// Answers the user as the person who holds the thread, and records `by` as the author.
    pub async fn reply(&self, text: impl Into<Text>, by: Option<&str>) -> Result<(), Error> {
        self.reply_then(text, by, None).await
    }

    /// Answers as [`Thread::reply`] does, and then gives the thread to `agent`, if there is one.
    ///
    /// It does both or neither.
    pub async fn reply_then(
        &self,
        text: impl Into<Text>,
        by: Option<&str>,
        agent: Option<&str>,
    ) -> Result<(), Error> {
        self.apply(Command::Reply {
            text: text.into(),
            by: by.map(Name::from),
            then: agent.map(Name::from),
        })
        .await
    }

    /// Makes an agent the active one, and denies any pending calls.
    ///
    /// Use this to take a thread over, to give it back, or to rescue one whose agent is gone. If a
    /// person gives it back without having answered the user's last message, the agent answers that
    /// message before this returns.
    pub async fn reassign(&self, agent: &str) -> Result<(), Error> {
        let state = self.location.store.read_state(self.id()).await?;
        let is_unanswered = state.awaits_staff_reply();
        drop(state);
        if !is_unanswered {
            return self.apply(Command::Reassign(agent.into())).await;
        }

        match self.hand_back(agent).await {
            Err(refusal) if refusal.outcome().is_none() => Err(refusal),
            // The thread has been reassigned even if the answer failed, which is now an incident.
            _ => Ok(()),
        }
    }

    /// Does what [`Thread::reassign`] does, as a run whose events and outcome you can have.
    ///
    /// Use this if the thread [awaits a reply](crate::store::Snapshot::awaits_staff_reply).
    pub fn hand_back(&self, agent: &str) -> Run {
        self.run(Command::Reassign(agent.into()))
    }

    /// Notes that a person has dealt with these [incidents](crate::Incident), or with all of them.
    ///
    /// After an unknown outcome is settled, only an equal call still needs approval.
    pub async fn settle(
        &self,
        incidents: &[&str],
        by: Option<&str>,
        note: Option<&str>,
    ) -> Result<(), Error> {
        self.apply(Command::Settle {
            incidents: incidents.iter().map(Name::new).collect(),
            by: by.map(Name::from),
            note: note.map(Text::from),
        })
        .await
    }

    /// Takes over the values that masks restore, for a thread that begins as a copy of another.
    ///
    /// `log` is the part of the thread `from` that is copied, and `message` is the text that will be
    /// sent next. Only the values in those can be restored here, and each keeps its placeholder.
    pub async fn copy_masked_values(
        &self,
        from: &str,
        log: &[Record],
        message: &str,
    ) -> Result<(), Error> {
        let original = self.team.thread(&self.location.store, from);
        restorable::copy(&original.location, &self.location, log, message).await
    }

    /// Returns the thread as it stands now, as [`Store::snapshot`] does.
    pub async fn snapshot(&self) -> Result<Snapshot, Error> {
        let snapshot = self.location.store.snapshot(self.id()).await?;
        if let Some(user) = self.limited_to()
            && Some(user) != snapshot.user()
        {
            return Err(unknown_thread(self.id()));
        }
        Ok(snapshot)
    }

    /// Reads the thread's whole log.
    pub async fn log(&self) -> Result<Vec<Record>, Error> {
        let log = self.location.store.log(self.id()).await?;
        if let Some(user) = self.limited_to()
            && Some(user) != ThreadState::fold(&log)?.user()
        {
            return Err(unknown_thread(self.id()));
        }
        Ok(log)
    }

    /// Returns the user that the handle is [for](Self::for_user).
    fn limited_to(&self) -> Option<&Name> {
        self.terms.as_ref()?.user.as_ref()
    }

    fn decide(&self, decision: Decision, only_for: Option<Decider>) -> Run<Deciding> {
        let all_pending = Vec::new();
        self.run(Command::Decide {
            calls: all_pending,
            decision,
            only_for,
        })
    }

    fn run<Kind>(&self, command: Command) -> Run<Kind> {
        let mut run = Run::new(self.team.clone(), Some(self.location.clone()), command);
        run.job.terms = self.terms.clone();
        run
    }

    async fn apply(&self, command: Command) -> Result<(), Error> {
        self.run::<()>(command).job.apply().await
    }
}
