//! A message's place in the queue for a thread.
//!
//! The store keeps the queue, so its order holds across processes.

use futures_util::future::BoxFuture;
use handover_core::{Code, Error, WhenBusy};

use crate::plumbing::id::random;
use crate::run::claim::POLL_INTERVAL;
use crate::run::thread::Location;
use crate::store::check_id;

/// The most messages that wait for one thread.
pub(super) const MAX_QUEUED: usize = 32;

/// A `Ticket` is a place in a thread's queue. Dropping it leaves the queue, but not at once.
pub(super) struct Ticket {
    location: Location,
    id: i64,
    /// An interrupting message goes first, or else those that wait would start only to be
    /// interrupted in their turn.
    is_urgent: bool,
    /// The number of tickets ahead of this one, when the store was last asked.
    ahead: usize,
    has_left: bool,
}

impl Ticket {
    /// Gives a message a place, unless the queue is full.
    pub async fn join(location: &Location, when_busy: WhenBusy) -> Result<Self, Error> {
        let ticket = Self::at_end(location, when_busy).await?;
        if ticket.ahead >= MAX_QUEUED {
            ticket.leave().await;
            return Err(queue_is_full());
        }
        Ok(ticket)
    }

    /// Takes the last place, however long the queue is.
    pub async fn at_end(location: &Location, when_busy: WhenBusy) -> Result<Self, Error> {
        check_id(&location.id)?;
        let mut ticket = Self {
            location: location.clone(),
            id: random().cast_signed(),
            is_urgent: when_busy == WhenBusy::Interrupt,
            ahead: 0,
            has_left: false,
        };
        ticket.renew().await?;
        Ok(ticket)
    }

    pub fn is_first(&self) -> bool {
        self.ahead == 0
    }

    /// Returns the number of tickets ahead of this one, when the store was last asked.
    pub fn ahead(&self) -> usize {
        self.ahead
    }

    /// Does what [`Ticket::is_first`] does, but asks the store again.
    pub async fn is_still_first(&mut self) -> Result<bool, Error> {
        self.renew().await?;
        Ok(self.is_first())
    }

    pub fn is_urgent(&self) -> bool {
        self.is_urgent
    }

    /// Keeps the ticket from expiring, and learns how many are ahead of it.
    pub async fn renew(&mut self) -> Result<(), Error> {
        let Location { store, id, .. } = &self.location;
        self.ahead = store.queue(id, self.id, self.is_urgent).await?;
        Ok(())
    }

    /// Waits until no ticket is ahead of this one.
    pub async fn wait_for_turn(&mut self) -> Result<(), Error> {
        while self.ahead > 0 {
            // The further back a ticket is, the less often it needs to look.
            let pause = POLL_INTERVAL / 2 * self.ahead as u32;
            tokio::time::sleep(pause).await;
            self.renew().await?;
        }
        Ok(())
    }

    /// Leaves the queue, and waits until the store has removed the ticket.
    ///
    /// A process that exits sooner leaves its ticket behind, and the next message waits for that to
    /// expire.
    pub fn leave(mut self) -> BoxFuture<'static, ()> {
        self.has_left = true;
        self.location.store.leave_queue(self.id)
    }
}

/// Gives up the ticket in `slot`, if there is one.
pub(super) async fn give_up(slot: &mut Option<Ticket>) {
    if let Some(ticket) = slot.take() {
        ticket.leave().await;
    }
}

impl Drop for Ticket {
    fn drop(&mut self) {
        if !self.has_left {
            // Leaving takes effect even if no one awaits it.
            drop(self.location.store.leave_queue(self.id));
        }
    }
}

pub(super) fn queue_is_full() -> Error {
    Error::new(
        Code::Overloaded,
        format!("the limit of {MAX_QUEUED} messages already wait for the thread"),
        "send it again when some have been answered",
    )
}
