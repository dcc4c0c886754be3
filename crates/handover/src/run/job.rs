//! Sets a command up for the driver: its middleware, its span, and its thread's lease.

use futures_util::FutureExt;
use futures_util::future::BoxFuture;
use handover_core::{
    Code, Command, Error, FinishedRun, Machine, Name, Outcome, Terms, ThreadState, Timestamp,
};
use tokio_util::sync::CancellationToken;
use tracing::Instrument;

use crate::guardrail::Numbering;
use crate::plumbing::clock::now;
use crate::run::claim::Claim;
use crate::run::driver::{Cancellation, Driver, Scope, Storage, ThreadLease};
use crate::run::listeners::Listeners;
use crate::run::queue::Queueing;
use crate::run::thread::Location;
use crate::run::{logging, removal, restorable};
use crate::store::unknown_thread;
use crate::team::{NextRun, RunInfo, Team};

/// A `Job` is a command with all that it needs to be performed.
pub(super) struct Job {
    pub team: Team,
    /// Where the thread is kept. There is no location for a run that stores nothing.
    pub location: Option<Location>,
    pub command: Command,
    pub terms: Option<Box<Terms>>,
    pub listeners: Listeners,
    pub cancel: Option<CancellationToken>,
    pub created_at: Timestamp,
    pub queueing: Queueing,
    /// The run whose message is in the store's queue, if that is this job's.
    pub stored_run: Option<Name>,
    /// Whether the job has adopted a message whose sender may come back to interrupt for it.
    pub was_sent_to_interrupt: bool,
    /// The incarnation of the thread that the job has had to wait for.
    pub incarnation: Option<i64>,
}

impl Job {
    pub fn new(team: Team, location: Option<Location>, command: Command) -> Self {
        let thread = location.as_ref().and_then(Location::stored_id);
        Self {
            listeners: Listeners::new(team.clone(), thread.cloned()),
            team,
            location,
            command,
            terms: None,
            cancel: None,
            created_at: now(),
            queueing: Queueing::None,
            stored_run: None,
            was_sent_to_interrupt: false,
            incarnation: None,
        }
    }

    /// Gives the job a cancel token of its own, and returns it.
    ///
    /// The caller's token still cancels the job, but cancelling the job leaves that token alone.
    pub fn own_cancel_token(&mut self) -> CancellationToken {
        let token = match &self.cancel {
            Some(callers) => callers.child_token(),
            None => CancellationToken::new(),
        };
        self.cancel = Some(token.clone());
        token
    }

    /// Performs a command that has an outcome, within the team's and the root's middleware.
    pub async fn run(mut self) -> Result<Outcome, Error> {
        if self.terms.is_some() {
            Box::pin(self.bind_terms()).await?;
        }

        let team = self.team.clone();
        let backlog = self.backlog();
        let info = run_info(self.listeners.thread(), &self.command);
        let run = async move {
            let outcome = self.perform().await?;
            outcome.ok_or_else(no_run)?.into_result()
        };

        let next = NextRun {
            layers: team.run_middleware(),
            info: &info,
            run: run.boxed(),
        };
        let result = next.run().await;

        if let Some(backlog) = backlog {
            backlog.answer_after(&result).await;
        }
        result
    }

    /// Performs a command that changes the thread between runs, and so has no outcome.
    pub async fn apply(mut self) -> Result<(), Error> {
        self.bind_terms().await?;

        let backlog = self.backlog();
        let result = self.perform().await;

        if let Some(backlog) = backlog {
            backlog.answer_after(&result).await;
        }
        result.map(drop)
    }

    /// Ties the terms to the command, and turns a user away before they touch another's thread.
    async fn bind_terms(&mut self) -> Result<(), Error> {
        let (Some(terms), Some(location)) = (&mut self.terms, &self.location) else {
            return Ok(());
        };
        terms.bind(&mut self.command)?;
        if terms.user.is_none() {
            return Ok(());
        }

        let thread = location.store.read_state(&location.id).await?;
        let access = terms.check_access(&self.command, &thread);
        access.map_err(|_| unknown_thread(&location.id))
    }

    /// Does what [`Job::perform`] does, for a job that is performed within another.
    pub fn perform_boxed(self) -> BoxFuture<'static, Result<Option<Outcome>, Error>> {
        self.perform().boxed()
    }

    /// Performs the command, and returns the outcome if the thread has had a run.
    async fn perform(mut self) -> Result<Option<Outcome>, Error> {
        let span = logging::run_span(self.listeners.thread());
        match self.location.take() {
            None => self.perform_unstored(&span).instrument(span.clone()).await,
            Some(location) => {
                // The box keeps runs with no store from carrying the room for one.
                let stored = Box::pin(self.perform_stored(location, &span));
                stored.instrument(span.clone()).await
            }
        }
    }

    async fn perform_unstored(self, span: &tracing::Span) -> Result<Option<Outcome>, Error> {
        let thread = ThreadState::default();
        let scope = Scope {
            vault: restorable::load(&self.team, None, &thread, Numbering::Counted).await?,
            ..Scope::default()
        };
        let cancellation = Cancellation {
            by_anyone: self.cancel.as_ref(),
            by_caller: self.cancel.as_ref(),
        };

        let machine = Machine::new(self.team.spec(), thread);
        let mut driver = Driver::new(&self.team, machine, Storage::Memory(Vec::new()), scope)
            .listeners(&self.listeners, span)
            .cancel_on(cancellation);
        driver.run(self.command).await
    }

    async fn perform_stored(
        mut self,
        location: Location,
        span: &tracing::Span,
    ) -> Result<Option<Outcome>, Error> {
        // The store can ask for a stop too.
        let cancel = match &self.cancel {
            Some(callers) => callers.child_token(),
            None => CancellationToken::new(),
        };

        let result = match self.claim(&location, &cancel).await {
            Ok(Claim::Granted(lease, thread)) => {
                let granted = lease.granted().clone();
                match self.perform_leased(*lease, *thread, &cancel, span).await {
                    Err(error) => Err(Box::pin(removal::explain(error, &location, &granted)).await),
                    result => result,
                }
            }
            Ok(Claim::Answered(finished)) => self.answer_with(*finished, &location).await,
            Err(error) => Err(error),
        };
        self.remove_message_after(&location, &result).await;

        match result {
            // Another's thread must be refused in the very words of one that does not exist.
            Err(error) if error.code() == Code::UnknownThread => Err(unknown_thread(&location.id)),
            result => result,
        }
    }

    async fn perform_leased(
        &mut self,
        lease: ThreadLease,
        thread: ThreadState,
        cancel: &CancellationToken,
        span: &tracing::Span,
    ) -> Result<Option<Outcome>, Error> {
        let team = self.team.clone();
        let location = lease.location.clone();
        let mut machine = Machine::new(team.spec(), thread);
        if location.stored_id().is_some() {
            machine.record_offers();
            machine.set_received_at(self.created_at);
        }

        if let Command::Send(new) = &self.command
            && machine.must_wait_for_approval(new, now())
            && let Some(finished) = Box::pin(self.park(&location, &lease, machine.thread())).await?
        {
            lease.release(Some(machine.into_thread())).await;
            return self.answer_with(*finished, &location).await;
        }

        if let Some(mut terms) = self.terms.clone() {
            if terms.seen.is_some() {
                let waiting = Box::pin(location.store.stored_messages(&location.id));
                terms.queued = waiting.await?.len();
            }
            machine.set_terms(terms);
        }

        let vault = restorable::load(&team, Some(&location), machine.thread(), Numbering::Counted);
        let scope = Scope {
            thread: location.stored_id().cloned(),
            fence: Some(lease.fence.clone()),
            vault: vault.await?,
            ..Scope::default()
        };
        let cancellation = Cancellation {
            by_anyone: Some(cancel),
            by_caller: self.cancel.as_ref(),
        };
        let mut driver = Driver::new(&team, machine, Storage::Store(&lease), scope)
            .listeners(&self.listeners, span)
            .cancel_on(cancellation);

        let result = tokio::select! {
            biased;
            result = driver.run(self.command.clone()) => result,
            lost = lease.keep_alive() => Err(lost),
        };
        let result = result.map_err(|error| driver.name_the_run(error));

        let thread = driver.shut_down().await;
        lease.release(thread).await;
        result
    }

    async fn answer_with(
        &self,
        finished: FinishedRun,
        location: &Location,
    ) -> Result<Option<Outcome>, Error> {
        for event in finished.events {
            self.listeners.tell(event);
        }
        location.complete(finished.outcome).await.map(Some)
    }
}

impl Location {
    /// Returns the thread's id, unless the thread is only carried.
    fn stored_id(&self) -> Option<&Name> {
        if self.is_carried {
            return None;
        }
        Some(&self.id)
    }

    /// Adds to an outcome what its caller needs in order to go on: the thread's id, or its log.
    pub(super) async fn complete(&self, mut outcome: Outcome) -> Result<Outcome, Error> {
        match self.stored_id() {
            Some(id) => outcome.thread = Some(id.clone()),
            None => outcome.log = self.store.log(&self.id).await?,
        }
        Ok(outcome)
    }
}

/// Describes a command for middleware.
pub(super) fn run_info(thread: Option<&Name>, command: &Command) -> RunInfo {
    let message = match command {
        Command::Send(new) => Some(new.message.clone()),
        _ => None,
    };
    RunInfo {
        thread: thread.cloned(),
        message,
    }
}

/// The error for a command that needs a run, on a thread that has had none.
pub(super) fn no_run() -> Error {
    Error::new(
        Code::WrongState,
        "the thread has had no run",
        "send it a message",
    )
}
