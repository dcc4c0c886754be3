//! Threads, runs, workflows, and the driver that performs them.

mod claim;
mod driver;
#[cfg(feature = "router")]
mod evaluation;
mod event_queue;
mod events;
mod handle;
mod job;
mod listeners;
mod live_check;
mod local;
mod logging;
#[cfg(feature = "team-file")]
pub(crate) mod masked;
mod options;
mod queue;
mod removal;
mod restorable;
#[cfg(feature = "router")]
pub(crate) mod stand_ins;
mod thread;
mod ticket;
pub(crate) mod trace;
mod workflow;

use std::marker::PhantomData;
use std::sync::Arc;

use futures_util::FutureExt;
use futures_util::future::BoxFuture;
use handover_core::{Command, Error, Event, Name, NewRun, Outcome, UserMessage};
use tokio_util::sync::CancellationToken;

#[cfg(feature = "router")]
pub use self::evaluation::{Evaluation, Judged};
pub use self::events::Events;
pub use self::handle::{RunControl, RunHandle};
use self::job::Job;
pub use self::live_check::{Finding, Tried};
pub use self::local::RunLocal;
pub use self::options::{Deciding, Sending};
use self::thread::Location;
pub use self::thread::Thread;
pub use self::trace::Tracer;
pub use self::workflow::{Role, Workflow};
use crate::model::Request;
use crate::plumbing::id::new_id;
use crate::team::Team;

/// A `Run` is work that has not started yet. Set its options, and then await or start it.
///
/// - Awaiting a run does the work in your own task. Dropping that future midway is like a crash,
///   which [`Thread::resume`] recovers from. To stop it cleanly, use [`Run::cancel_on`].
/// - [`Run::start`] does the work in a task of its own, which goes on if you stop waiting. Use it
///   wherever a future may be dropped, such as in a request handler.
///
/// The result is an [`Outcome`] for every status but `failed`, so a run that is suspended or
/// blocked is `Ok`. It is an error if the run was refused, and then nothing was stored. It is also
/// an error if the run failed, and then [`Error::outcome`] says how far it came.
///
/// `Kind` says which options the run has: those of [`Sending`], those of [`Deciding`], or none.
#[must_use = "a run does nothing until it is awaited or started"]
pub struct Run<Kind = ()> {
    job: Job,
    /// What was wrong with an option. It is reported when the run is awaited.
    refusal: Option<Error>,
    kind: PhantomData<Kind>,
}

impl Team {
    /// Answers one message, and stores nothing.
    pub fn run(&self, message: impl Into<UserMessage>) -> Run<Sending> {
        Run::sending(self.clone(), None, message.into())
    }
}

impl Run<Sending> {
    fn sending(team: Team, location: Option<Location>, message: UserMessage) -> Self {
        let new = NewRun {
            id: new_id(),
            message,
            when_busy: team.when_busy(),
            ..NewRun::default()
        };
        Self::new(team, location, Command::Send(Box::new(new)))
    }
}

impl<Kind> Run<Kind> {
    fn new(team: Team, location: Option<Location>, command: Command) -> Self {
        Self {
            job: Job::new(team, location, command),
            refusal: None,
            kind: PhantomData,
        }
    }

    /// Calls a function with each of the run's events.
    ///
    /// The function should return quickly, because the run waits for it.
    pub fn on_event(mut self, observer: impl Fn(&Event) + Send + Sync + 'static) -> Self {
        self.job.listeners.observers.push(Arc::new(observer));
        self
    }

    /// Shows a function what each model is asked, after the `model.request` event and before any
    /// middleware. It replaces an earlier such function.
    ///
    /// For a delegate's request, the function also gets the [id](crate::Child::id) of its thread.
    pub fn on_model_request(
        mut self,
        observer: impl Fn(&Request<'_>, Option<&Name>) + Send + Sync + 'static,
    ) -> Self {
        self.job.listeners.request_observer = Some(Arc::new(observer));
        self
    }

    /// Leaves `text.delta` out of the run's events, which spares the work of streaming.
    pub fn without_deltas(mut self) -> Self {
        self.job.listeners.ignores_deltas = true;
        self
    }

    /// Prints a readable trace of the run to standard error.
    pub fn traced(self) -> Self {
        let tracer = Tracer::stderr();
        self.on_event(move |event| tracer.show(event))
    }

    /// Stops the run when the token is cancelled. Its tools are stopped, and the thread stays valid.
    pub fn cancel_on(mut self, token: CancellationToken) -> Self {
        self.job.cancel = Some(token);
        self
    }

    fn without_kind(self) -> Run {
        Run {
            job: self.job,
            refusal: self.refusal,
            kind: PhantomData,
        }
    }
}

impl<Kind> IntoFuture for Run<Kind> {
    type Output = Result<Outcome, Error>;
    type IntoFuture = BoxFuture<'static, Self::Output>;

    fn into_future(self) -> Self::IntoFuture {
        match self.refusal {
            Some(refusal) => std::future::ready(Err(refusal)).boxed(),
            None => self.job.run().boxed(),
        }
    }
}
