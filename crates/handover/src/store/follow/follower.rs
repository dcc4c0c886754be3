//! One reader of a followed thread, which puts stored events and live text deltas in order.

use std::sync::Arc;

use handover_core::{Error, Event, EventKind, Name};
use tokio::sync::broadcast::{self, error::RecvError};

use super::Progress;
use super::watches::{Delta, Subscription, Update};
use crate::store::Store;
use crate::store::history::{History, SharedHistory};

/// A `Follower` yields the events of one thread, past and future. See [`Store::follow`].
pub struct Follower {
    store: Store,
    thread: Name,
    incarnation: Option<i64>,
    updates: broadcast::Receiver<Update>,
    history: SharedHistory,
    cursor: Cursor,
}

/// A follower's place among its thread's events.
struct Cursor {
    /// The caller wants only the events whose `seq` is above this.
    after: usize,
    /// The index of the next event in the history.
    next_index: usize,
    /// The number of records that the log had when the follower began.
    initial_len: usize,
    /// The number of records that the follower has been told of. It reads no further, so that text
    /// deltas keep their place among the stored events.
    known_len: usize,
    reply: Option<OpenReply>,
}

/// A reply that is being written, and whose text is for the user.
struct OpenReply {
    request_seq: usize,
    /// The text that the follower has yielded so far.
    shown: String,
}

impl Follower {
    pub(super) fn new(store: Store, thread: Name, after: usize, start: Subscription) -> Self {
        let cursor = Cursor {
            after,
            next_index: 0,
            initial_len: start.progress.len,
            known_len: start.progress.len,
            reply: None,
        };
        Self {
            store,
            thread,
            incarnation: start.progress.incarnation,
            updates: start.updates,
            history: start.history,
            cursor,
        }
    }

    /// Returns the next event that is stored already, without waiting for a new one.
    pub async fn next_stored(&mut self) -> Result<Option<Event>, Error> {
        let mut history = self.history.lock().await;
        if history.len() < self.cursor.known_len {
            // If the thread is gone, the history stays as it is, and the updates tell of the end.
            let store = &self.store;
            store
                .catch_up(&self.thread, self.incarnation, &mut history)
                .await?;
        }
        Ok(self.cursor.next_event(&history))
    }

    /// Waits for the next event. Returns `None` once the thread is deleted.
    ///
    /// This is cancel safe: no event is lost if the future is dropped.
    pub async fn next(&mut self) -> Result<Option<Event>, Error> {
        loop {
            if let Some(event) = self.next_stored().await? {
                return Ok(Some(event));
            }

            let progress = match self.updates.recv().await {
                Ok(Update::Progress(progress)) => Some(progress),
                Ok(Update::Delta(delta)) => {
                    let Some(mut event) = self.cursor.accept_delta(delta) else {
                        continue;
                    };
                    event.thread = Some(self.thread.clone());
                    return Ok(Some(event));
                }
                Err(RecvError::Lagged(_)) => self.skip_backlog(),
                Err(RecvError::Closed) => None,
            };

            match progress {
                Some(progress) if progress.belongs_to(self.incarnation) => {
                    self.cursor.known_len = self.cursor.known_len.max(progress.len);
                }
                // The thread was deleted, and perhaps another has its id.
                _ => return Ok(None),
            }
        }
    }

    /// Catches up after updates were missed. Returns how far the thread has come, if it exists.
    fn skip_backlog(&mut self) -> Option<Progress> {
        // What is left in the channel is of no use with a gap before it.
        self.updates = self.updates.resubscribe();
        self.store.inner.watches.progress(&self.thread)
    }
}

impl Cursor {
    /// Moves on to the next event to yield, if the follower has been told of one.
    fn next_event(&mut self, history: &History) -> Option<Event> {
        loop {
            let event = history.snapshot().events().get(self.next_index)?;
            // Every stored event has a `seq`.
            let seq = event.seq?;
            if seq > self.known_len {
                return None;
            }

            // The rest of a reply's text comes before the event that ends the reply.
            if let Some(rest) = self.close_reply(event, seq) {
                return Some(rest);
            }
            if history.streams_text(seq) {
                self.reply = Some(OpenReply {
                    request_seq: seq,
                    shown: String::new(),
                });
            }

            self.next_index += 1;
            if seq > self.after {
                return Some(event.clone());
            }
        }
    }

    /// Ends the open reply at the event that follows its request. Returns a delta with the text
    /// that has not been shown, if there is any.
    fn close_reply(&mut self, next: &Event, seq: usize) -> Option<Event> {
        // These come between a request and its reply.
        if let EventKind::ModelFallback { .. } | EventKind::GuardrailUsage { .. } = next.kind {
            return None;
        }
        let reply = self.reply.take()?;

        // A reply that was complete before the follower began has no deltas.
        let is_new = seq > self.initial_len;
        let is_wanted = reply.request_seq > self.after;
        if !is_new || !is_wanted {
            return None;
        }

        let mut rest = next.rest_of_text(&reply.shown)?;
        rest.thread = next.thread.clone();
        Some(rest)
    }

    /// Adds a live delta to the open reply, and returns it with any text that was missed before it.
    fn accept_delta(&mut self, delta: Delta) -> Option<Event> {
        let reply = self.reply.as_mut()?;
        // A caller who has had the request before may have had some of its text too.
        if delta.request_seq != reply.request_seq || delta.request_seq <= self.after {
            return None;
        }

        let unseen = reply.shown.len()..delta.end;
        let text = delta.reply.lock().get(unseen)?.to_owned();
        reply.shown.push_str(&text);

        let mut event = Arc::unwrap_or_clone(delta.event);
        event.kind = EventKind::TextDelta { text };
        Some(event)
    }
}
