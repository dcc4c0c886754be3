//! Deletes threads that have not changed for long.

use std::time::Duration;

use handover_core::{Code, Error, Name, Status, Timestamp};

use super::lease::{Acquired, Lease};
use super::{Listing, Store, ThreadInfo};
use crate::plumbing::clock::now;

const PAGE_SIZE: usize = 200;

/// An `Expiry` says which threads [`Store::expire`] deletes.
#[derive(Clone, Debug)]
pub struct Expiry {
    /// The name of the team whose threads they are.
    pub team: Name,
    /// The ids of that team's agents. A thread that names no team, as those of 0.1.0 do, is the
    /// team's if all the agents that have held it are among these.
    pub agents: Vec<Name>,
    /// What their ids begin with.
    pub prefix: String,
    /// How long a thread is kept after its last change.
    pub keep: Duration,
}

impl Store {
    /// Deletes the threads that have been unchanged for too long, and returns how many those were.
    ///
    /// A thread stays while its run is unfinished, a message waits for it, or it needs a person.
    /// Several processes may do this at once. A thread that fails does not stop the others, and the
    /// first such error is returned at the end.
    pub async fn expire(&self, expiry: &Expiry) -> Result<usize, Error> {
        // Only the index tells whether a thread of 0.1.0 needs a person.
        self.update_index().await?;

        let keep_millis = Timestamp::try_from(expiry.keep.as_millis()).unwrap_or(Timestamp::MAX);
        let cutoff = now().saturating_sub(keep_millis);
        let mut listing = Listing {
            team: Some(expiry.team.clone()),
            prefix: expiry.prefix.clone(),
            unheld: true,
            after: Some((cutoff, Name::default())),
            limit: Some(PAGE_SIZE),
            ..Listing::default()
        };

        let mut deleted = 0;
        let mut first_error = None;
        loop {
            let page = self.page(&listing).await?;
            for thread in page.iter().filter(|thread| self.is_at_rest(thread)) {
                match self.expire_thread(thread, expiry, cutoff).await {
                    Ok(was_deleted) => deleted += usize::from(was_deleted),
                    Err(error) if error.code() == Code::Store => return Err(error),
                    Err(error) => first_error = first_error.or(Some(error)),
                }
            }
            let Some(last) = page.last() else {
                return first_error.map_or(Ok(deleted), Err);
            };
            listing.after = Some(last.cursor());
        }
    }

    /// Deletes a listed thread, unless something speaks against that. Returns whether it did.
    async fn expire_thread(
        &self,
        thread: &ThreadInfo,
        expiry: &Expiry,
        cutoff: Timestamp,
    ) -> Result<bool, Error> {
        if thread.summary.team.is_none() && !self.is_held_only_by(&thread.id, expiry).await? {
            return Ok(false);
        }
        let Acquired::Granted(lease) = self.acquire(&thread.id).await? else {
            return Ok(false);
        };

        let is_idle = self.is_still_idle(&lease, thread, cutoff).await;
        if is_idle == Ok(true) {
            self.delete_leased(&lease).await?;
        } else {
            self.release(&lease).await;
        }
        is_idle
    }

    async fn is_held_only_by(&self, thread: &str, expiry: &Expiry) -> Result<bool, Error> {
        let agents = self.read_state(thread).await?.agents();
        let are_known = agents.iter().all(|agent| expiry.agents.contains(agent));
        Ok(are_known && !agents.is_empty())
    }

    /// Returns whether a thread is as it was listed. Under its lease, it then stays so.
    async fn is_still_idle(
        &self,
        lease: &Lease,
        listed: &ThreadInfo,
        cutoff: Timestamp,
    ) -> Result<bool, Error> {
        if lease.len != listed.records {
            return Ok(false);
        }
        // Another process may have deleted the thread, and a new one may be just as long.
        let tail = self.read_log(&lease.thread, lease.len - 1).await?;
        if tail.records.iter().any(|record| record.at > cutoff) {
            return Ok(false);
        }
        Ok(self.stored_messages(&lease.thread).await?.is_empty())
    }

    fn is_at_rest(&self, thread: &ThreadInfo) -> bool {
        let summary = &thread.summary;
        let is_open = match summary.status {
            Some(Status::Running | Status::Suspended) => true,
            // Without an index, nothing tells whether that person has answered.
            Some(Status::WithHuman) => !self.inner.backend.keeps_index(),
            _ => false,
        };
        !is_open && summary.waiting_since.is_none() && summary.incidents == 0
    }
}
