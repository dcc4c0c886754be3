//! A message's place in the queue for a thread. The queue is the store's, so its order holds across processes.

use handover_core::{Code, Error};

use super::hold::POLL;
use crate::store::check_id;
use crate::thread::Place;

/// The most messages that wait for one thread.
const MAX_QUEUED: usize = 32;

pub(super) struct Ticket<'a> {
    place: &'a Place,
    id: i64,
}

impl<'a> Ticket<'a> {
    pub fn new(place: &'a Place) -> Result<Self, Error> {
        check_id(&place.id).map(|()| Self { place, id: crate::random().cast_signed() })
    }

    /// Joins the queue or keeps its place, and returns once no one is ahead.
    pub async fn reach_the_front(&self) -> Result<(), Error> {
        loop {
            match self.place.store.backend().queue(&self.place.id, self.id).await? {
                0 => return Ok(()),
                ahead @ ..MAX_QUEUED => tokio::time::sleep(POLL / 2 * ahead as u32).await,
                _ => {
                    let message = format!("the limit of {MAX_QUEUED} messages already wait for the thread");
                    return Err(Error::new(Code::Overloaded, message, "send it again when some have been answered"));
                }
            }
        }
    }
}

impl Drop for Ticket<'_> {
    fn drop(&mut self) {
        drop(self.place.store.backend().leave_queue(self.id));
    }
}
