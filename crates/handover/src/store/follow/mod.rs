//! Following a thread as it grows, whichever process writes to it.
//!
//! A run of this process tells the followers of its thread at once. For the runs of other
//! processes, one task polls the backend about all followed threads together. Each follower reads
//! the events from the log at its own pace, so a slow one holds nothing up.

mod follower;
mod poll;
mod watches;

use std::sync::Arc;

use handover_core::{Error, Name};

pub use self::follower::Follower;
use self::poll::{poll_while_followed, read_progress};
pub(crate) use self::watches::DeltaPublisher;
pub(super) use self::watches::Watches;
use super::Store;
use super::backend::Head;
use super::threads::{check_id, unknown_thread};

impl Store {
    /// Follows a thread: first its events whose [`seq`](crate::Event::seq) is above `after`, and
    /// then each new event.
    ///
    /// The text of a new reply also comes as deltas. It comes word by word from a run on this store
    /// or one of its clones, and in one piece from any other run. A reply that is under way
    /// comes from its start, if its request is among the events.
    pub async fn follow(&self, thread: &str, after: usize) -> Result<Follower, Error> {
        check_id(thread)?;
        let thread = Name::from(thread);
        let Some(progress) = read_progress(&*self.inner.backend, &thread).await? else {
            return Err(unknown_thread(&thread));
        };

        let cached = self.history(&thread, progress.incarnation);
        let subscription = self.inner.watches.subscribe(&thread, progress, cached);
        if self.inner.watches.start_polling() {
            tokio::spawn(poll_while_followed(Arc::downgrade(&self.inner)));
        }
        Ok(Follower::new(self.clone(), thread, after, subscription))
    }

    /// Tells a thread's followers in this process that records were appended.
    pub(crate) fn publish_head(&self, thread: &str, head: Head) {
        self.inner.watches.publish(thread, head.into());
    }

    /// Returns a way to send one reply's text deltas to a thread's followers in this process.
    pub(crate) fn delta_publisher<'a>(&'a self, thread: &'a str) -> DeltaPublisher<'a> {
        DeltaPublisher::new(&self.inner.watches, thread)
    }
}

/// How far a followed thread has come. This is a [`Head`] whose incarnation may be unknown.
#[derive(Clone, Copy, PartialEq, Eq)]
struct Progress {
    /// The thread's incarnation, unless the backend does not implement `heads`.
    incarnation: Option<i64>,
    /// The number of records in the log.
    len: usize,
}

impl Progress {
    /// Returns whether this is the progress of that incarnation, as far as anyone can tell.
    fn belongs_to(self, incarnation: Option<i64>) -> bool {
        match (self.incarnation, incarnation) {
            (Some(own), Some(other)) => own == other,
            _ => true,
        }
    }
}

impl From<Head> for Progress {
    fn from(head: Head) -> Self {
        Self {
            incarnation: Some(head.incarnation),
            len: head.len,
        }
    }
}
