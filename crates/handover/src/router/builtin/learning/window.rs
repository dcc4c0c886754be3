//! The newest threads of a store, which are all that a router looks at.
//!
//! The limits here bound its time and memory, however large the store is.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use handover_core::{Code, Error, Name, Timestamp};

use super::runs::{self, PastRun};
use crate::router::Traffic;
use crate::store::{Listing, Store, ThreadInfo};

/// The window ends with the thread that reaches one of these limits.
const MAX_THREADS: usize = 5_000;
const MAX_RUNS: usize = 16_000;
/// The limit on the runs that began with the router's agent or moved, which cost the most to learn.
const MAX_ROUTED_RUNS: usize = 4_000;
/// The same limit for a router that only audits, and so needs only today's traffic.
const MAX_ROUTED_RUNS_TO_AUDIT: usize = 1_500;

/// Of a long thread, only so many of the last records are read.
const MAX_RECORDS: usize = 1_000;
const PAGE_SIZE: usize = 500;

/// The window has changed much once one in so many of its threads has.
const MUCH_CHANGE: usize = 10;

/// A thread as it was at one moment.
#[derive(Clone, PartialEq, Eq, Hash)]
struct Version {
    id: Name,
    records: usize,
    updated: Timestamp,
}

/// A `Window` holds the finished runs of the newest threads.
#[derive(Default)]
pub(super) struct Window {
    /// The threads, with the latest changed first.
    threads: Vec<(Version, Arc<[PastRun]>)>,
    /// The number of threads that have come, changed or gone since the runs were last taken.
    changes: usize,
    /// Whether any of those was deleted.
    has_lost_a_thread: bool,
}

impl Window {
    /// Lists the newest threads, reads those that have changed, and drops all others.
    pub async fn refresh(&mut self, traffic: &Traffic, is_for_learning: bool) -> Result<(), Error> {
        let max_routed = if is_for_learning {
            MAX_ROUTED_RUNS
        } else {
            MAX_ROUTED_RUNS_TO_AUDIT
        };
        let mut known: HashMap<Version, Arc<[PastRun]>> = self.threads.iter().cloned().collect();
        let mut threads = Vec::new();
        let mut read = 0;
        let mut runs = 0;
        let mut routed = 0;

        let listed = newest_threads(traffic).await?;
        for info in &listed {
            let version = Version {
                id: info.id.clone(),
                records: info.records,
                updated: info.updated,
            };
            let of_thread = if let Some(unchanged) = known.remove(&version) {
                unchanged
            } else {
                read += 1;
                read_runs(&traffic.store, &version).await?
            };

            runs += of_thread.len();
            let is_routed = |run: &&PastRun| run.path.len() > 1 || run.path[0] == traffic.agent;
            routed += of_thread.iter().filter(is_routed).count();
            threads.push((version, of_thread));
            if runs >= MAX_RUNS || routed >= max_routed {
                break;
            }
        }

        let dropped: Vec<Version> = known.into_keys().collect();
        self.has_lost_a_thread |= is_any_deleted(&traffic.store, &dropped, &listed).await;
        self.changes += dropped.len().max(read);
        self.threads = threads;
        Ok(())
    }

    /// Returns whether what was learned is far behind, or holds something that must be forgotten.
    pub fn calls_for_learning(&self) -> bool {
        self.has_lost_a_thread || self.changes * MUCH_CHANGE > self.threads.len()
    }

    /// Returns all runs, with the newest first, and counts changes from here on.
    pub fn take_runs(&mut self) -> Vec<&PastRun> {
        self.changes = 0;
        self.has_lost_a_thread = false;
        let threads = self.threads.iter();
        threads.flat_map(|(_, runs)| runs.iter().rev()).collect()
    }
}

async fn newest_threads(traffic: &Traffic) -> Result<Vec<ThreadInfo>, Error> {
    let mut listing = Listing {
        team: Some(traffic.team.clone()),
        limit: Some(PAGE_SIZE),
        ..Listing::default()
    };

    // Other requests get their turn at the store between the pages.
    let mut threads = Vec::new();
    while threads.len() < MAX_THREADS {
        let page = traffic.store.page(&listing).await?;
        let is_last = page.len() < PAGE_SIZE;
        threads.extend(page);
        if is_last {
            break;
        }
        listing.after = threads.last().map(ThreadInfo::cursor);
    }
    Ok(threads)
}

/// Returns whether any of these threads is gone from the store, and not merely from its newest.
async fn is_any_deleted(store: &Store, threads: &[Version], listed: &[ThreadInfo]) -> bool {
    let listed: HashSet<&Name> = listed.iter().map(|info| &info.id).collect();
    for thread in threads {
        if listed.contains(&thread.id) {
            continue;
        }
        let last_record = store
            .read_log(&thread.id, thread.records.saturating_sub(1))
            .await;
        if last_record.is_ok_and(|log| log.records.is_empty()) {
            return true;
        }
    }
    false
}

async fn read_runs(store: &Store, thread: &Version) -> Result<Arc<[PastRun]>, Error> {
    let from = thread.records.saturating_sub(MAX_RECORDS);
    match store.read_log(&thread.id, from).await {
        Ok(log) => Ok(runs::in_log(&log.records).into()),
        // One thread that cannot be read must not keep the router from all others.
        Err(error) if matches!(error.code(), Code::Damaged | Code::NewerFormat) => {
            Ok(Arc::default())
        }
        Err(error) => Err(error),
    }
}
