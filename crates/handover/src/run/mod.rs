//! A run that is yet to be awaited, and its stream of events.

pub(crate) mod driver;
#[cfg(feature = "router")]
mod evaluation;
mod event_queue;
mod events;
mod handle;
pub(crate) mod thread;
mod trace;
mod workflow;

#[cfg(feature = "router")]
pub use self::evaluation::{Evaluation, Judged};
pub use self::events::Events;
pub use self::handle::{RunControl, RunHandle};
pub use self::thread::Thread;
pub use self::trace::Tracer;
pub use self::workflow::{Role, Workflow};

use std::marker::PhantomData;

use futures_util::FutureExt;
use futures_util::future::BoxFuture;
use handover_core::{
    Attachment, Command, Context, Error, Event, Message, Name, NewRun, Outcome, Text, ToolChoice,
    UserMessage, WhenBusy,
};
use serde::Serialize;
use tokio_util::sync::CancellationToken;

use crate::run::driver::{Job, Listeners};
use crate::run::thread::Place;
use crate::{NextRun, RunInfo, Team};

/// Work that starts when it is awaited or [streamed](Run::stream).
///
/// It gives an error if it was refused, and then nothing was stored; or if it failed, and then the error has the
/// [outcome](Error::outcome). Every other status, from `completed` to `blocked`, is an [`Outcome`].
///
/// Dropping it midway is like a crash, which [`Thread::resume`](crate::Thread::resume) recovers from. To stop it
/// cleanly, use [`Run::cancel_on`].
#[must_use = "a run does nothing until it is awaited or streamed"]
pub struct Run<Kind = ()> {
    job: Job,
    /// What was wrong with an option; reported when the run is awaited.
    refusal: Option<Error>,
    kind: PhantomData<Kind>,
}

/// Marks a [`Run`] that answers a new message.
pub enum Sending {}

/// Marks a [`Run`] that decides pending calls.
pub enum Deciding {}

impl<Kind> Run<Kind> {
    pub(crate) fn new(team: Team, place: Option<Place>, command: Command) -> Self {
        let job = Job {
            team,
            place,
            command,
            listeners: Listeners::default(),
            cancel: None,
        };
        Self {
            job,
            refusal: None,
            kind: PhantomData,
        }
    }

    /// Calls a function with each event. It should return quickly, since the run waits for it.
    pub fn on_event(mut self, observer: impl Fn(&Event) + Send + Sync + 'static) -> Self {
        self.job.listeners.observers.push(Box::new(observer));
        self
    }

    /// Leaves `text.delta` out of its events, which spares the provider and this process the work of streaming.
    pub fn without_deltas(mut self) -> Self {
        self.job.listeners.ignore_deltas = true;
        self
    }

    /// Prints a readable trace to standard error.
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

    /// For commands that may find no run, and so have no outcome.
    pub(crate) async fn apply(self) -> Result<(), Error> {
        self.job.perform().await.map(drop)
    }
}

impl<Kind> IntoFuture for Run<Kind> {
    type Output = Result<Outcome, Error>;
    type IntoFuture = BoxFuture<'static, Self::Output>;

    fn into_future(self) -> Self::IntoFuture {
        let Self { job, refusal, .. } = self;
        if let Some(error) = refusal {
            return std::future::ready(Err(error)).boxed();
        }
        let team = job.team.clone();
        let message = match &job.command {
            Command::Send(new) => Some(new.message.clone()),
            _ => None,
        };
        let info = RunInfo {
            thread: job.place.as_ref().map(|place| place.id.clone()),
            message,
        };
        let run = job.outcome().boxed();
        async move {
            NextRun {
                layers: &team.0.source.agents[0].middleware,
                info: &info,
                run,
            }
            .run()
            .await
        }
        .boxed()
    }
}

impl Run<Sending> {
    pub(crate) fn sending(team: Team, place: Option<Place>, message: UserMessage) -> Self {
        Self::new(
            team,
            place,
            Command::Send(Box::new(NewRun {
                id: crate::plumbing::id::new_id(),
                message,
                ..NewRun::default()
            })),
        )
    }

    pub(crate) fn with(mut self, change: impl FnOnce(&mut NewRun)) -> Self {
        if let Command::Send(new) = &mut self.job.command {
            change(new);
        }
        self
    }

    /// Sets the [`Context`] of this run and of later ones.
    pub fn context(mut self, context: &impl Serialize) -> Self {
        let context = Context::new(context).map_err(|error| self.refusal = Some(error));
        self.with(|new| new.context = context.ok())
    }

    /// Adds an image or a file to the message.
    pub fn attach(self, attachment: Attachment) -> Self {
        self.with(|new| new.message.attachments.push(attachment))
    }

    /// Makes it safe to send again: with the same key, the message gives the first run's outcome or finishes that run.
    pub fn key(self, key: &str) -> Self {
        self.with(|new| new.key = Some(key.into()))
    }

    /// Puts earlier messages before this one. Guardrails do not check them.
    pub fn history(self, messages: impl IntoIterator<Item = Message>) -> Self {
        self.with(|new| new.history.extend(messages))
    }

    /// As [`Run::history`], for messages from a client that you do not trust. Only what users and assistants said is
    /// kept, as the input and output guardrails leave it, and only if the thread is new.
    pub fn client_history(self, messages: impl IntoIterator<Item = Message>) -> Self {
        self.with(|new| new.hearsay.extend(messages))
    }

    /// What to do if another run holds the thread. By default the message is refused.
    pub fn when_busy(self, policy: WhenBusy) -> Self {
        self.with(|new| new.when_busy = policy)
    }

    /// Transfers to this agent first, with no model call. No edge is needed.
    pub fn to(self, agent: &str) -> Self {
        self.with(|new| new.to = Some(agent.into()))
    }

    /// Has this agent answer by itself: with no handoffs, and under its own output schema.
    pub fn alone(self, agent: &str) -> Self {
        self.to(agent).with(|new| new.options.alone = true)
    }

    /// Forces or forbids a call in the first turn.
    pub fn tool_choice(self, choice: ToolChoice) -> Self {
        self.with(|new| new.options.tool_choice = choice)
    }

    /// The most model calls in this run, whatever the team and its agents say.
    pub fn max_turns(self, turns: usize) -> Self {
        self.with(|new| new.options.max_turns = Some(turns))
    }

    /// The most transfers in this run, whatever the team and its agents say.
    pub fn max_handoffs(self, handoffs: usize) -> Self {
        self.with(|new| new.options.max_handoffs = Some(handoffs))
    }
}

impl Run<Deciding> {
    /// Decides the call with this id, and not all. It can be given more than once.
    pub fn call(mut self, id: &str) -> Self {
        if let Command::Decide { calls, .. } = &mut self.job.command {
            calls.push(id.into());
        }
        self
    }

    /// Records who decided.
    pub fn by(mut self, who: impl Into<Name>) -> Self {
        if let Command::Decide { decision, .. } = &mut self.job.command {
            decision.by = Some(who.into());
        }
        self
    }

    /// Records why. On a denial the model reads it.
    pub fn reason(mut self, reason: impl Into<Text>) -> Self {
        if let Command::Decide { decision, .. } = &mut self.job.command {
            decision.reason = Some(reason.into());
        }
        self
    }
}
