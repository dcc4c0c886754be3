//! The queues of messages that wait for their threads, kept in this process's memory.

use std::time::Duration;

use handover_core::{Name, Timestamp};
use parking_lot::Mutex;

use super::steady_clock::{steady_now, time_after};

/// The queues of all threads. They behave as [`Backend::queue`](super::Backend::queue) describes.
#[derive(Default)]
pub(super) struct LocalQueue {
    /// The urgent tickets come first. Otherwise the tickets are in the order in which they came.
    tickets: Mutex<Vec<Ticket>>,
}

struct Ticket {
    id: i64,
    thread: Name,
    expires: Timestamp,
    is_urgent: bool,
}

impl LocalQueue {
    /// Adds a ticket, or keeps its place, for the time `lifetime`. Returns the number of tickets
    /// for the same thread that are ahead of it.
    pub(super) fn join(&self, thread: &str, id: i64, is_urgent: bool, lifetime: Duration) -> usize {
        let mut tickets = self.tickets.lock();

        let now = steady_now();
        tickets.retain(|ticket| ticket.expires > now || ticket.id == id);

        let expires = time_after(lifetime);
        if let Some(ticket) = tickets.iter_mut().find(|ticket| ticket.id == id) {
            ticket.expires = expires;
        } else {
            tickets.push(Ticket {
                id,
                thread: thread.into(),
                expires,
                is_urgent,
            });
            tickets.sort_by_key(|ticket| !ticket.is_urgent);
        }

        let ahead = tickets.iter().take_while(|ticket| ticket.id != id);
        ahead.filter(|ticket| ticket.thread == thread).count()
    }

    /// Removes a ticket, if it is there.
    pub(super) fn leave(&self, id: i64) {
        self.tickets.lock().retain(|ticket| ticket.id != id);
    }
}
