//! A run as a task of its own, which goes on whether or not anyone waits for it.

use std::fmt;
use std::panic::AssertUnwindSafe;
use std::pin::Pin;
use std::task::{Context, Poll};

use futures_util::future::BoxFuture;
use futures_util::{FutureExt, Stream, StreamExt};
use handover_core::{Code, Error, Event, Outcome};
use tokio::sync::watch;
use tokio::task::AbortHandle;
use tokio_util::sync::CancellationToken;
use tracing::Instrument;

use crate::run::event_queue::{self, EventReceiver, EventSender};
use crate::run::{Run, local};

impl<Kind> Run<Kind> {
    /// Starts the run as a task of its own, and returns once it has begun.
    ///
    /// From then on the run and its lease go on, whether or not anyone reads its events or keeps
    /// its handle. That makes this the way to run a team in a request handler: a client that
    /// disconnects cannot stop a tool halfway through a payment.
    ///
    /// ```
    /// # use handover::{Agent, EventKind, Reply, Script, Store, Team};
    /// # #[tokio::main(flavor = "current_thread")]
    /// # async fn main() -> Result<(), handover::Error> {
    /// # let script = Script::new().agent("support", [Reply::say("Hello there.")]);
    /// # let team = Team::builder(script).root(Agent::new("support")).build()?;
    /// # let thread = team.thread(&Store::memory(), "t1");
    /// let mut run = thread.send("Hi.").start().await?;
    /// while let Some(event) = run.next().await {
    ///     if let EventKind::TextDelta { text } = event.kind {
    ///         print!("{text}");
    ///     }
    /// }
    /// let outcome = run.await?;
    /// # assert_eq!(outcome.text(), "Hello there.");
    /// # Ok(())
    /// # }
    /// ```
    ///
    /// # Errors
    ///
    /// Returns the refusal if the run cannot begin, such as [`Code::Busy`] for a thread that
    /// another run holds.
    pub fn start(self) -> impl Future<Output = Result<RunHandle, Error>> + Send + use<Kind> {
        let run = self.without_kind();
        async move {
            let handle = run.spawn();
            handle.accepted().await?;
            Ok(handle)
        }
    }

    /// Starts the run as [`start`](Self::start) does, but returns at once.
    ///
    /// [`RunHandle::accepted`] then tells whether it began. Use this to cancel or time out a
    /// message that is still waiting for its thread.
    ///
    /// # Panics
    ///
    /// Panics outside a tokio runtime.
    pub fn spawn(mut self) -> RunHandle {
        let (event_sender, events) = event_queue::channel();
        let (progress_sender, progress) = watch::channel(Progress::default());

        let cancel = self.job.own_cancel_token();
        self.job.listeners.handle = Some(HandleSender {
            events: event_sender,
            progress: progress_sender.clone(),
        });

        let run = AssertUnwindSafe(self.into_future()).catch_unwind();
        let work = async move {
            let result = run.await.unwrap_or_else(|_| Err(panicked()));
            progress_sender.send_modify(|progress| progress.result = Some(result));
        };
        let task = tokio::spawn(local::inherit(work.in_current_span()));

        let control = RunControl {
            progress,
            cancel,
            task: task.abort_handle(),
        };
        RunHandle { events, control }
    }
}

/// A run that works as a task of its own. See [`Run::start`].
///
/// The handle is a [`Stream`] of the run's events, and awaiting it gives the run's result.
/// Dropping it leaves the run going. The run never waits for its reader; if the reader falls far
/// behind, text deltas are joined.
pub struct RunHandle {
    events: EventReceiver,
    control: RunControl,
}

impl RunHandle {
    /// Waits until the run has begun. It is safe to drop this future and to call it again.
    ///
    /// # Errors
    ///
    /// Returns the refusal if the run cannot begin.
    pub async fn accepted(&self) -> Result<(), Error> {
        let mut progress = self.control.progress.clone();
        let is_known = |progress: &Progress| progress.has_begun || progress.result.is_some();
        let Ok(progress) = progress.wait_for(is_known).await else {
            return Err(aborted());
        };
        match &progress.result {
            Some(Err(error)) if !progress.has_begun && error.outcome().is_none() => {
                Err(error.clone())
            }
            _ => Ok(()),
        }
    }

    /// Returns the next event, or `None` once the run has stopped.
    pub async fn next(&mut self) -> Option<Event> {
        StreamExt::next(self).await
    }

    /// Asks the run to stop. Its tools are stopped, and it ends as `cancelled` with a valid thread.
    pub fn cancel(&self) {
        self.control.cancel();
    }

    /// Returns a second handle, which can stop and await the run but reads no events.
    pub fn control(&self) -> RunControl {
        self.control.clone()
    }

    /// Drops the unread events, and waits for the run's result.
    pub async fn outcome(self) -> Result<Outcome, Error> {
        drop(self.events);
        self.control.outcome().await
    }
}

impl Stream for RunHandle {
    type Item = Event;

    fn poll_next(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Option<Event>> {
        self.events.poll_next(cx)
    }
}

impl IntoFuture for RunHandle {
    type Output = Result<Outcome, Error>;
    type IntoFuture = BoxFuture<'static, Self::Output>;

    fn into_future(self) -> Self::IntoFuture {
        self.outcome().boxed()
    }
}

impl fmt::Debug for RunHandle {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("RunHandle").finish_non_exhaustive()
    }
}

/// Stops or awaits a run from any task, such as one that drains a server at shutdown.
///
/// [`RunHandle::control`] returns one. Dropping it leaves the run going.
#[derive(Clone, Debug)]
pub struct RunControl {
    progress: watch::Receiver<Progress>,
    cancel: CancellationToken,
    task: AbortHandle,
}

impl RunControl {
    /// Asks the run to stop. Its tools are stopped, and it ends as `cancelled` with a valid thread.
    pub fn cancel(&self) {
        self.cancel.cancel();
    }

    /// Drops the run as a crash would, so that another process can resume it.
    ///
    /// Its result is then an error with [`Code::Unavailable`].
    pub fn abort(&self) {
        self.task.abort();
    }

    /// Waits for the run's result.
    pub async fn outcome(&self) -> Result<Outcome, Error> {
        let mut progress = self.progress.clone();
        let has_ended = |progress: &Progress| progress.result.is_some();

        // The wait fails if the task was dropped, and then there is no result.
        if let Ok(progress) = progress.wait_for(has_ended).await
            && let Some(result) = &progress.result
        {
            return result.clone();
        }
        Err(aborted())
    }
}

/// How far a detached run has come.
#[derive(Debug, Default)]
struct Progress {
    /// Whether the run has had an event, which it has only once its first records are stored.
    has_begun: bool,
    result: Option<Result<Outcome, Error>>,
}

/// The driver's side of a [`RunHandle`].
pub(super) struct HandleSender {
    events: EventSender,
    progress: watch::Sender<Progress>,
}

impl HandleSender {
    /// Passes an event on to the handle.
    pub(super) fn send(&self, event: Event) {
        self.events.send(event);

        let has_begun = self.progress.borrow().has_begun;
        if !has_begun {
            self.progress
                .send_modify(|progress| progress.has_begun = true);
        }
    }
}

fn aborted() -> Error {
    Error::new(
        Code::Unavailable,
        "the run was aborted, or its runtime shut down",
        "resume the thread, or send the message again under its key",
    )
}

fn panicked() -> Error {
    Error::new(
        Code::Internal,
        "the run was cut off by a panic",
        "look at the panic's message: a model, middleware or observer may be the cause",
    )
}
