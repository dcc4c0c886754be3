//! How long a team keeps its threads.

use std::time::Duration;

use handover_core::{Error, Name};

use super::Team;
use crate::store::{Expiry, Store};

impl Team {
    /// Returns how long a thread is [kept](super::TeamBuilder::keep_threads) after its last change,
    /// or `None` if that is for ever.
    pub fn keep_threads(&self) -> Option<Duration> {
        self.inner.builder.keep_threads
    }

    /// Deletes the team's threads that are older than [`Team::keep_threads`], as [`Store::expire`]
    /// describes. Returns how many those were.
    ///
    /// A server does this by itself.
    pub async fn expire_threads(&self, store: &Store) -> Result<usize, Error> {
        let Some(keep) = self.keep_threads() else {
            return Ok(0);
        };
        let expiry = Expiry {
            team: self.name().clone(),
            agents: self.agents().into_iter().map(Name::from).collect(),
            prefix: String::new(),
            keep,
        };
        store.expire(&expiry).await
    }
}
