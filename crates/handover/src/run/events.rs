//! A run as a stream of events that starts when it is first read.

use std::pin::Pin;
use std::task::{Context, Poll};

use futures_util::{Stream, StreamExt};
use handover_core::{Error, Event, Outcome};

use crate::run::Run;
use crate::run::handle::RunHandle;

impl<Kind> Run<Kind> {
    /// Returns the run as a stream of events. It starts when the stream is first read.
    ///
    /// A refusal shows only in [`Events::outcome`]. To learn of it before you answer a client, use
    /// [`start`](Self::start).
    pub fn stream(self) -> Events {
        Events {
            unstarted: Some(self.without_kind()),
            handle: None,
        }
    }
}

/// The events of a run. Once the run has started, it goes on even if this is dropped.
///
/// ```
/// # use handover::{Agent, EventKind, Reply, Script, Team};
/// # #[tokio::main(flavor = "current_thread")]
/// # async fn main() -> Result<(), handover::Error> {
/// # let script = Script::new().agent("support", [Reply::say("Hello there.")]);
/// # let team = Team::builder(script).root(Agent::new("support")).build()?;
/// let mut events = team.run("Hi.").stream();
/// while let Some(event) = events.next().await {
///     if let EventKind::TextDelta { text } = event.kind {
///         print!("{text}");
///     }
/// }
/// let outcome = events.outcome().await?;
/// # Ok(())
/// # }
/// ```
#[must_use = "a run does nothing until its events are read"]
pub struct Events {
    unstarted: Option<Run>,
    handle: Option<RunHandle>,
}

impl Events {
    /// Returns the next event, or `None` once the run has stopped or was refused.
    pub async fn next(&mut self) -> Option<Event> {
        StreamExt::next(self).await
    }

    /// Waits for the run's result.
    pub async fn outcome(mut self) -> Result<Outcome, Error> {
        let control = self.handle().control();
        drop(self);
        control.outcome().await
    }

    /// Returns the run's handle, and starts the run if it has not started yet.
    fn handle(&mut self) -> &mut RunHandle {
        if let Some(run) = self.unstarted.take() {
            self.handle = Some(run.spawn());
        }
        self.handle
            .as_mut()
            .expect("a run that has started has a handle")
    }
}

impl Stream for Events {
    type Item = Event;

    fn poll_next(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Option<Event>> {
        self.handle().poll_next_unpin(cx)
    }
}
