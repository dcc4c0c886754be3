//! The threads that are followed in this process, and the channels that reach their followers.

use std::collections::HashMap;
use std::sync::{Arc, Weak};

use handover_core::{Event, EventKind, Name};
use parking_lot::Mutex;
use tokio::sync::{Mutex as AsyncMutex, broadcast};

use super::Progress;
use crate::store::history::{History, SharedHistory};

/// How many updates a follower may fall behind. One that falls further gets the text that it
/// has missed in one piece.
const MAX_BACKLOG: usize = 128;

/// All threads that are followed in this process.
#[derive(Default)]
pub(in crate::store) struct Watches {
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    threads: HashMap<Name, Watch>,
    /// Whether the task that polls the backend is running.
    is_polling: bool,
}

/// One followed thread.
struct Watch {
    updates: broadcast::Sender<Update>,
    /// What the followers were told last.
    progress: Progress,
    history: Weak<AsyncMutex<History>>,
    /// The incarnation that `history` was read from.
    history_incarnation: Option<i64>,
}

/// A message to the followers of a thread. Their channel closes when the thread is deleted.
#[derive(Clone)]
pub(super) enum Update {
    /// The log has come this far.
    Progress(Progress),
    /// A model has written more of its reply.
    Delta(Delta),
}

/// A piece of a reply, with the way to the pieces before it.
#[derive(Clone)]
pub(super) struct Delta {
    /// The `seq` of the request that the reply answers.
    pub request_seq: usize,
    pub event: Arc<Event>,
    /// The reply's text, which goes on growing.
    pub reply: Arc<Mutex<String>>,
    /// Where this piece ends in that text.
    pub end: usize,
}

/// What a new follower starts with.
pub(super) struct Subscription {
    pub updates: broadcast::Receiver<Update>,
    pub history: SharedHistory,
    /// How far the thread had come when `updates` began.
    pub progress: Progress,
}

/// A followed thread to ask the backend about.
pub(super) struct Followed {
    pub thread: Name,
    /// What its followers were told last.
    pub progress: Progress,
}

impl Watches {
    /// Adds a follower to a thread, given the progress that the backend has just reported.
    ///
    /// The follower reads into `history`, unless the other followers have one already.
    pub(super) fn subscribe(
        &self,
        thread: &Name,
        mut progress: Progress,
        history: SharedHistory,
    ) -> Subscription {
        let mut state = self.state.lock();
        let entry = state.threads.entry(thread.clone());
        let watch = entry.or_insert_with(|| Watch::new(progress));

        // The other followers may have been told of more while the backend was being asked.
        if watch.progress.belongs_to(progress.incarnation) {
            progress.len = progress.len.max(watch.progress.len);
        }
        Subscription {
            updates: watch.updates.subscribe(),
            history: watch.share_history(progress.incarnation, history),
            progress,
        }
    }

    /// Returns what a thread's followers were told last, or `None` if the thread was deleted.
    pub(super) fn progress(&self, thread: &str) -> Option<Progress> {
        let state = self.state.lock();
        state.threads.get(thread).map(|watch| watch.progress)
    }

    /// Tells a thread's followers how far it has come.
    pub(super) fn publish(&self, thread: &str, progress: Progress) {
        if let Some(watch) = self.state.lock().threads.get_mut(thread) {
            watch.publish(progress);
        }
    }

    /// Tells a thread's followers that it was deleted.
    pub(in crate::store) fn close(&self, thread: &str) {
        self.state.lock().threads.remove(thread);
    }

    /// Returns the channel to a thread's followers, if it has any.
    fn channel(&self, thread: &str) -> Option<broadcast::Sender<Update>> {
        let state = self.state.lock();
        Some(state.threads.get(thread)?.updates.clone())
    }

    /// Notes that the backend is being polled. Returns whether the caller must start that task.
    pub(super) fn start_polling(&self) -> bool {
        let mut state = self.state.lock();
        let was_polling = state.is_polling;
        state.is_polling = true;
        !was_polling
    }

    /// Returns the threads that still have followers. If there are none, the polling task must end.
    pub(super) fn threads_to_poll(&self) -> Vec<Followed> {
        let mut state = self.state.lock();
        state.threads.retain(|_, watch| watch.has_followers());
        state.is_polling = !state.threads.is_empty();

        let followed = state.threads.iter().map(|(thread, watch)| Followed {
            thread: thread.clone(),
            progress: watch.progress,
        });
        followed.collect()
    }

    /// Passes on what the backend said about a thread, which is `None` if the thread is gone.
    pub(super) fn publish_polled(&self, asked: &Followed, answer: Option<Progress>) {
        let mut state = self.state.lock();
        let Some(watch) = state.threads.get_mut(&asked.thread) else {
            return;
        };
        // A run of this process has published since the backend was asked, so the answer is stale.
        if watch.progress != asked.progress {
            return;
        }

        if let Some(progress) = answer {
            watch.publish(progress);
        } else {
            state.threads.remove(&asked.thread);
        }
    }
}

impl Watch {
    fn new(progress: Progress) -> Self {
        Self {
            updates: broadcast::Sender::new(MAX_BACKLOG),
            progress,
            history: Weak::new(),
            history_incarnation: progress.incarnation,
        }
    }

    fn has_followers(&self) -> bool {
        self.updates.receiver_count() > 0
    }

    fn publish(&mut self, progress: Progress) {
        if progress != self.progress {
            self.progress = progress;
            // This fails only if the last follower has left.
            let _ = self.updates.send(Update::Progress(progress));
        }
    }

    /// Returns the history that other followers of this incarnation use, or else has them use `new`.
    fn share_history(&mut self, incarnation: Option<i64>, new: SharedHistory) -> SharedHistory {
        if self.history_incarnation == incarnation
            && let Some(history) = self.history.upgrade()
        {
            return history;
        }

        self.history = Arc::downgrade(&new);
        self.history_incarnation = incarnation;
        new
    }
}

/// Sends the text of a reply, as it comes, to those who follow one thread in this process.
///
/// It keeps the text, so that someone who begins to follow in mid-reply can catch up.
pub(crate) struct DeltaPublisher<'a> {
    watches: &'a Watches,
    thread: &'a str,
    reply: Arc<Mutex<String>>,
}

impl<'a> DeltaPublisher<'a> {
    pub(super) fn new(watches: &'a Watches, thread: &'a str) -> Self {
        Self {
            watches,
            thread,
            reply: Arc::default(),
        }
    }

    pub(crate) fn has_followers(&self) -> bool {
        self.watches.channel(self.thread).is_some()
    }

    /// Sends a text delta of the reply to the request with this `seq`.
    pub(crate) fn publish(&self, request_seq: usize, delta: &Event) {
        let mut reply = self.reply.lock();
        if let EventKind::TextDelta { text } = &delta.kind {
            reply.push_str(text);
        }
        let end = reply.len();
        drop(reply);

        let Some(channel) = self.watches.channel(self.thread) else {
            return;
        };
        // This fails only if the last follower has left.
        let _ = channel.send(Update::Delta(Delta {
            request_seq,
            event: Arc::new(delta.clone()),
            reply: self.reply.clone(),
            end,
        }));
    }
}
