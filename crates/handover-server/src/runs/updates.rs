//! What a streaming client is told of its run, and what happens if it stops reading.
//!
//! A run never waits for its client, so its handle keeps the events that are unread. A client that
//! keeps its connection open and reads nothing must not hold on to that memory for good.

use std::future::ready;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll};
use std::time::Duration;

use futures_util::stream::{self, BoxStream};
use futures_util::{Stream, StreamExt};
use handover::{Code, Error, Event, Outcome};
use parking_lot::Mutex;
use tokio::time::{Instant, sleep};
use tokio_util::task::AbortOnDropHandle;

/// How long a client may read nothing before its stream is ended.
const STALL_TIMEOUT: Duration = Duration::from_secs(30);

/// One item of a run's stream.
pub(crate) enum Update {
    Event(Event),
    /// The last item. A run that began and then failed has an outcome too.
    End(Result<Outcome, Error>),
}

/// A `StallGuard` passes a run's updates on, until the client stalls for [`STALL_TIMEOUT`].
///
/// Then it drops the updates that are unread, and ends the stream with an error. The run goes on.
pub(crate) struct StallGuard {
    source: Arc<Mutex<Source>>,
    /// A stalled stream is not polled, so another task has to notice the stall.
    _watchdog: AbortOnDropHandle<()>,
}

/// The state that a [`StallGuard`] shares with its watchdog.
struct Source {
    updates: BoxStream<'static, Update>,
    /// When the connection took its last update, unless it has since asked for the next one.
    ///
    /// A connection asks again at once if it has room, so this gets old only when it is full.
    last_taken_at: Option<Instant>,
}

impl StallGuard {
    pub fn new(updates: BoxStream<'static, Update>) -> Self {
        let source = Arc::new(Mutex::new(Source {
            updates,
            last_taken_at: None,
        }));
        let watchdog = tokio::spawn(end_when_stalled(source.clone()));
        Self {
            source,
            _watchdog: AbortOnDropHandle::new(watchdog),
        }
    }
}

impl Stream for StallGuard {
    type Item = Update;

    fn poll_next(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Option<Update>> {
        let mut source = self.source.lock();
        let poll = source.updates.poll_next_unpin(cx);

        source.last_taken_at = match &poll {
            Poll::Ready(Some(Update::Event(_))) => Some(Instant::now()),
            // The client waits for the run, or has had all of it.
            Poll::Pending | Poll::Ready(Some(Update::End(_)) | None) => None,
        };
        poll
    }
}

/// Waits until the client has stalled, and then replaces its unread updates with an error.
async fn end_when_stalled(source: Arc<Mutex<Source>>) {
    loop {
        let time_left = source.lock().end_if_stalled();
        match time_left {
            Some(time_left) => sleep(time_left).await,
            None => return,
        }
    }
}

impl Source {
    /// Ends the stream if the client has stalled. If not, returns how soon it could have.
    fn end_if_stalled(&mut self) -> Option<Duration> {
        let idle_time = match self.last_taken_at {
            Some(taken_at) => taken_at.elapsed(),
            None => Duration::ZERO,
        };
        if idle_time < STALL_TIMEOUT {
            return Some(STALL_TIMEOUT - idle_time);
        }

        let last_update = Update::End(Err(stalled()));
        self.updates = stream::once(ready(last_update)).boxed();
        None
    }
}

fn stalled() -> Error {
    let message = format!(
        "the client read nothing for {STALL_TIMEOUT:?}, so its stream was ended; the run went on"
    );
    let hint = "read the thread's events from the last one that you got";
    Error::new(Code::Overloaded, message, hint)
}

#[cfg(test)]
mod tests {
    use futures_util::StreamExt;
    use handover::{Agent, Code, EventKind, Reply, Script, Team, Tool};
    use tokio::time::sleep;

    use super::{STALL_TIMEOUT, StallGuard, Update};

    /// Starts a run whose one tool takes three times as long as a client may stall.
    fn slow_run() -> StallGuard {
        let replies = [Reply::call("work", "{}"), Reply::say("It is done.")];
        let work = Tool::new("work", async || sleep(STALL_TIMEOUT * 3).await);
        let agent = Agent::new("worker").tool(work.timeout(STALL_TIMEOUT * 4));
        let script = Script::new().agent("worker", replies);
        let team = Team::builder(script).root(agent).build().unwrap();

        let handle = team.run("Work.").spawn();
        StallGuard::new(handle.map(Update::Event).boxed())
    }

    /// Returns the text that the deltas hold, and panics if the stream was cut short.
    fn text_of(updates: Vec<Update>) -> String {
        let mut whole_text = String::new();
        for update in updates {
            let Update::Event(event) = update else {
                panic!("the stream was ended");
            };
            if let EventKind::TextDelta { text, .. } = event.kind {
                whole_text.push_str(&text);
            }
        }
        whole_text
    }

    #[tokio::test(start_paused = true)]
    async fn a_client_that_waits_for_a_slow_run_has_not_stalled() {
        let updates = slow_run().collect().await;

        assert_eq!(text_of(updates), "It is done.");
    }

    #[tokio::test(start_paused = true)]
    async fn a_slow_client_gets_all_of_the_text() {
        let mut stream = slow_run();

        let mut updates = Vec::new();
        while let Some(update) = stream.next().await {
            updates.push(update);
            sleep(STALL_TIMEOUT * 9 / 10).await;
        }

        assert_eq!(text_of(updates), "It is done.");
    }

    #[tokio::test(start_paused = true)]
    async fn a_stalled_client_gets_an_error_in_place_of_its_unread_events() {
        let mut stream = slow_run();
        assert!(matches!(stream.next().await, Some(Update::Event(_))));

        sleep(STALL_TIMEOUT * 2).await;

        let Some(Update::End(Err(error))) = stream.next().await else {
            panic!("the stream did not end with an error");
        };
        assert_eq!(error.code(), Code::Overloaded);
        assert!(stream.next().await.is_none());
    }
}
