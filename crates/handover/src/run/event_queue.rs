//! The events of a detached run, on their way to whoever holds its handle.
//!
//! The run never waits for the reader. Unread text deltas are joined, so the queue is never much
//! larger than the run's own records, and it is freed when the reader leaves.

use std::collections::VecDeque;
use std::sync::{Arc, Weak};
use std::task::{Context, Poll, Waker};

use handover_core::{Event, EventKind};
use parking_lot::Mutex;

/// The number of unread events from which text deltas are joined.
const JOIN_DELTAS_FROM: usize = 256;

/// The room that an empty queue keeps. A server holds thousands of them.
const IDLE_CAPACITY: usize = 4;

#[derive(Default)]
struct Queue {
    unread: VecDeque<Event>,
    reader: Option<Waker>,
    is_closed: bool,
}

/// Creates the two ends of a queue.
pub(super) fn channel() -> (EventSender, EventReceiver) {
    let queue = Arc::default();
    let sender = EventSender {
        queue: Arc::downgrade(&queue),
    };
    (sender, EventReceiver { queue })
}

/// The run's end of the queue. Dropping it ends the reader's stream.
pub(super) struct EventSender {
    queue: Weak<Mutex<Queue>>,
}

impl EventSender {
    /// Adds an event, unless the reader has left.
    pub(super) fn send(&self, event: Event) {
        self.update(|queue| queue.push(event));
    }

    /// Changes the queue, and wakes its reader.
    fn update(&self, change: impl FnOnce(&mut Queue)) {
        let Some(queue) = self.queue.upgrade() else {
            return;
        };
        let reader = {
            let mut queue = queue.lock();
            change(&mut queue);
            queue.reader.take()
        };
        if let Some(reader) = reader {
            reader.wake();
        }
    }
}

impl Drop for EventSender {
    fn drop(&mut self) {
        self.update(|queue| queue.is_closed = true);
    }
}

/// The reader's end of the queue.
pub(super) struct EventReceiver {
    queue: Arc<Mutex<Queue>>,
}

impl EventReceiver {
    /// Returns the next event, or `None` once the run has ended and all were read.
    pub(super) fn poll_next(&self, cx: &Context<'_>) -> Poll<Option<Event>> {
        let mut queue = self.queue.lock();
        if let Some(event) = queue.unread.pop_front() {
            return Poll::Ready(Some(event));
        }
        if queue.is_closed {
            return Poll::Ready(None);
        }
        queue.unread.shrink_to(IDLE_CAPACITY);
        queue.reader = Some(cx.waker().clone());
        Poll::Pending
    }
}

impl Queue {
    fn push(&mut self, event: Event) {
        if self.unread.len() >= JOIN_DELTAS_FROM
            && let EventKind::TextDelta { text: more } = &event.kind
            && let Some(last) = self.unread.back_mut()
            && let EventKind::TextDelta { text } = &mut last.kind
        {
            text.push_str(more);
        } else {
            self.unread.push_back(event);
        }
    }
}
