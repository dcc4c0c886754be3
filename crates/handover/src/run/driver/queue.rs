//! A message's place in the queue for a thread. The queue is the store's, so its order holds across processes.

use handover_core::{Code, Error};

use super::hold::POLL;
use crate::run::thread::Place;
use crate::store::check_id;

/// The most messages that wait for one thread.
const MAX_QUEUED: usize = 32;

pub(super) struct Ticket<'a> {
    place: &'a Place,
    id: i64,
    is_urgent: bool,
    ahead: usize,
}

impl<'a> Ticket<'a> {
    /// An urgent ticket keeps those that wait from starting, only to be interrupted in their turn.
    pub async fn join(place: &'a Place, is_urgent: bool) -> Result<Self, Error> {
        check_id(&place.id)?;
        let mut ticket = Self {
            place,
            id: crate::plumbing::id::random().cast_signed(),
            is_urgent,
            ahead: 0,
        };
        ticket.renew().await?;
        if ticket.ahead >= MAX_QUEUED {
            let message = format!("the limit of {MAX_QUEUED} messages already wait for the thread");
            return Err(Error::new(
                Code::Overloaded,
                message,
                "send it again when some have been answered",
            ));
        }
        Ok(ticket)
    }

    pub async fn renew(&mut self) -> Result<(), Error> {
        self.ahead = self
            .place
            .store
            .backend()
            .queue(&self.place.id, self.id, self.is_urgent)
            .await?;
        Ok(())
    }

    /// Returns once no one is ahead.
    pub async fn reach_the_front(&mut self) -> Result<(), Error> {
        while self.ahead > 0 {
            tokio::time::sleep(POLL / 2 * self.ahead as u32).await;
            self.renew().await?;
        }
        Ok(())
    }
}

impl Drop for Ticket<'_> {
    fn drop(&mut self) {
        drop(self.place.store.backend().leave_queue(self.id));
    }
}
