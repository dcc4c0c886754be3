//! Keeps a command from bringing back a thread that is removed while it waits or works.
//!
//! The id of a removed thread is free again, so a message that was waiting for it would begin a new
//! thread with what was meant to be forgotten. A job therefore remembers the incarnation that it met.

use handover_core::{Code, Command, Error};

use crate::run::job::Job;
use crate::run::thread::Location;
use crate::store::{Batch, Lease, Summary, unknown_thread};

impl Job {
    /// Remembers which thread the job is about to wait for, or fails if that one is gone already.
    pub(super) async fn pin_thread(&mut self, location: &Location) -> Result<(), Error> {
        let Location { store, id, .. } = location;
        match self.incarnation {
            None => self.incarnation = store.incarnation(id).await?,
            Some(incarnation) if store.was_removed(id, incarnation).await? => {
                return Err(removed(location).await);
            }
            Some(_) => {}
        }
        Ok(())
    }

    /// Fails, and gives the lease up, if it is not on the thread that the job has waited for.
    pub(super) async fn check_lease(
        &self,
        location: &Location,
        lease: &Lease,
    ) -> Result<(), Error> {
        let Location { store, id, .. } = location;
        if self.incarnation.is_some_and(|met| met != lease.incarnation) {
            store.release(lease).await;
            return Err(removed(location).await);
        }

        // A thread with no records cannot be pinned, but its stored messages are removed with it.
        let Some(run) = self.stored_run.as_ref().filter(|_| lease.len == 0) else {
            return Ok(());
        };
        let error = match store.stored_messages(id).await {
            Ok(waiting) if waiting.iter().any(|stored| stored.new.id == *run) => return Ok(()),
            Ok(_) => unknown_thread(id),
            Err(error) => error,
        };
        store.release(lease).await;
        Err(error)
    }

    /// Tells the store whose a new thread will be, so that it can be forgotten while guardrails
    /// still check its first message.
    pub(super) async fn announce_user(
        &self,
        location: &Location,
        lease: &Lease,
    ) -> Result<(), Error> {
        let Command::Send(new) = &self.command else {
            return Ok(());
        };
        if lease.len > 0 || new.user.is_none() || self.team.guardrails().is_empty() {
            return Ok(());
        }

        let summary = Summary {
            user: new.user.clone(),
            ..Summary::default()
        };
        let batch = Batch {
            summary,
            ..Batch::default()
        };
        location.store.append(lease, batch).await?;
        Ok(())
    }
}

/// Returns the error of a run, which is another if the run lost its lease by its thread's removal.
pub(super) async fn explain(error: Error, location: &Location, lease: &Lease) -> Error {
    // A thread that has had no records cannot be told from one that is gone.
    let had_records = lease.len > 0 || error.run().is_some();
    if error.code() != Code::LeaseLost || !had_records {
        return error;
    }
    match location
        .store
        .was_removed(&location.id, lease.incarnation)
        .await
    {
        Ok(true) => removed(location).await,
        _ => error,
    }
}

/// Takes back what the job may have stored since the removal, and returns the job's error.
async fn removed(location: &Location) -> Error {
    match location.store.remove_leftovers(&location.id).await {
        Ok(()) => unknown_thread(&location.id),
        Err(error) => error,
    }
}
