//! Forgetting a user, and making sure that nothing of a removed thread comes back.

use handover_core::Error;

use super::Store;
use super::history::Identity;
use super::lease::{Acquired, Lease};

impl Store {
    /// Removes all of a user's threads for good, with all that belongs to them. Returns how many
    /// there were, so a repeat returns 0.
    ///
    /// This does not wait for runs. A run that is at work on such a thread, or a message that waits
    /// for it, stores nothing more and fails with [`Code::UnknownThread`](crate::Code).
    pub async fn forget_user(&self, user: &str) -> Result<usize, Error> {
        // No user has such a name, and a database may refuse it.
        if user.contains('\0') {
            return Ok(0);
        }

        let threads = self.inner.backend.forget_user(user).await?;
        for thread in &threads {
            self.drop_copies(thread);
            self.inner.local_runs.cancel(thread);
        }
        Ok(threads.len())
    }

    /// Returns a thread's incarnation, if the thread has records and the backend can tell.
    pub(crate) async fn incarnation(&self, thread: &str) -> Result<Option<i64>, Error> {
        match self.identify(thread).await? {
            Identity::Incarnation(incarnation) => Ok(Some(incarnation)),
            Identity::Absent | Identity::Unknown => Ok(None),
        }
    }

    /// Returns whether a thread that had this incarnation has been removed since.
    pub(crate) async fn was_removed(&self, thread: &str, incarnation: i64) -> Result<bool, Error> {
        match self.identify(thread).await? {
            Identity::Incarnation(current) => Ok(current != incarnation),
            Identity::Absent => Ok(true),
            Identity::Unknown => Ok(false),
        }
    }

    /// Removes the memos that were on their way to a thread when it was removed.
    pub(crate) async fn remove_leftovers(&self, thread: &str) -> Result<(), Error> {
        let Acquired::Granted(lease) = self.acquire(thread).await? else {
            return Ok(());
        };
        if lease.len > 0 {
            // A new thread has the id by now.
            self.release(&lease).await;
            return Ok(());
        }
        self.delete_leased(&lease).await
    }

    /// Deletes a leased thread, or gives the lease up if that fails.
    pub(super) async fn delete_leased(&self, lease: &Lease) -> Result<(), Error> {
        if let Err(error) = self.inner.backend.delete(lease).await {
            self.release(lease).await;
            return Err(error);
        }
        self.drop_copies(&lease.thread);
        Ok(())
    }

    /// Drops what this process holds of a thread that was removed, and ends its followers.
    fn drop_copies(&self, thread: &str) {
        self.inner.cache.remove(thread);
        self.inner.histories.remove(thread);
        self.inner.local_memos.remove_thread(thread);
        self.inner.written.remove(thread);
        self.inner.watches.close(thread);
    }
}
