//! Sets a command up for the driver: its middleware, its span, and its thread's lease.

use futures_util::FutureExt;
use handover_core::{Code, Command, Error, FinishedRun, Machine, Name, Outcome, ThreadState};
use tokio_util::sync::CancellationToken;
use tracing::Instrument;

use crate::run::driver::{Claim, Driver, Storage, ThreadLease};
use crate::run::listeners::Listeners;
use crate::run::logging;
use crate::run::thread::Location;
use crate::team::{NextRun, RunInfo, Team};

/// A `Job` is a command with all that it needs to be performed.
pub(super) struct Job {
    team: Team,
    /// Where the thread is kept. There is no location for a run that stores nothing.
    location: Option<Location>,
    pub command: Command,
    pub listeners: Listeners,
    pub cancel: Option<CancellationToken>,
}

impl Job {
    pub fn new(team: Team, location: Option<Location>, command: Command) -> Self {
        let thread = location.as_ref().and_then(Location::stored_id);
        Self {
            listeners: Listeners::new(team.clone(), thread.cloned()),
            team,
            location,
            command,
            cancel: None,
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
    pub async fn run(self) -> Result<Outcome, Error> {
        let team = self.team.clone();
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
        next.run().await
    }

    /// Performs the command, and returns the outcome if the thread has had a run.
    pub async fn perform(mut self) -> Result<Option<Outcome>, Error> {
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
        let machine = Machine::new(self.team.spec(), ThreadState::default());
        let mut driver = Driver::new(&self.team, machine, Storage::Memory(Vec::new()))
            .listeners(&self.listeners, span)
            .cancel_on(self.cancel.as_ref());
        driver.run(self.command).await
    }

    async fn perform_stored(
        mut self,
        location: Location,
        span: &tracing::Span,
    ) -> Result<Option<Outcome>, Error> {
        // The store can ask for a stop too.
        let cancel = self.own_cancel_token();

        let (lease, thread) =
            match ThreadLease::claim(&location, &mut self.command, &cancel).await? {
                Claim::Granted(lease, thread) => (lease, *thread),
                Claim::AlreadyDone(finished) => {
                    let FinishedRun { outcome, event } = *finished;
                    self.listeners.tell(event);
                    return location.complete(outcome).await.map(Some);
                }
            };

        let machine = Machine::new(self.team.spec(), thread);
        let mut driver = Driver::new(&self.team, machine, Storage::Store(&lease))
            .listeners(&self.listeners, span)
            .cancel_on(Some(&cancel));
        let result = tokio::select! {
            biased;
            result = driver.run(self.command) => result,
            lost = lease.keep_alive() => Err(lost),
        };

        let thread = driver.shut_down().await;
        lease.release(thread).await;
        result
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
