//! Reading a thread without its lease, through a cache that all readers share.
//!
//! Each read asks the backend, and folds only the records that are new. Readers of one thread take
//! turns, so however many come at once, each record is folded once.

use std::slice;
use std::sync::Arc;

use handover_core::{Entry, Error, Name, Record};
use tokio::sync::Mutex;
use xxhash_rust::xxh3::xxh3_64;

use super::Store;
use super::backend::is_missing_method;
use super::snapshot::Snapshot;
use super::threads::{check_id, decode_record};

/// A history that several readers use. It is as large as its thread.
pub(super) type SharedHistory = Arc<Mutex<History>>;

/// One incarnation of a thread, as far as any of its readers has read it.
#[derive(Default)]
pub(super) struct History {
    snapshot: Snapshot,
    /// The `seq` of each model request whose reply is shown to the user as it comes, in order.
    streamed_requests: Vec<usize>,
    /// A hash of the last record that was read.
    last_record: u64,
    /// The size of the records that were read.
    log_bytes: usize,
}

/// What a backend says about the thread that has some id.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Identity {
    /// No thread with that id has any records.
    Absent,
    Incarnation(i64),
    /// The backend does not implement `heads`.
    Unknown,
}

impl Store {
    /// Returns a thread as it stands now. An unknown thread has an empty snapshot.
    pub(super) async fn read_snapshot(&self, thread: &str) -> Result<Snapshot, Error> {
        check_id(thread)?;

        // The thread may be replaced while it is read, and then the new one is read.
        loop {
            let incarnation = match self.identify(thread).await? {
                Identity::Incarnation(incarnation) => Some(incarnation),
                Identity::Unknown => None,
                Identity::Absent => {
                    self.inner.histories.remove(thread);
                    return Ok(Snapshot::default());
                }
            };

            let history = self.history(thread, incarnation);
            let mut history = history.lock().await;
            if self.catch_up(thread, incarnation, &mut history).await? {
                return Ok(history.snapshot.clone());
            }
        }
    }

    /// Returns the cached history of an incarnation, which may be empty.
    ///
    /// Without an incarnation, nothing tells a thread from its successor, so nothing is cached.
    pub(super) fn history(&self, thread: &str, incarnation: Option<i64>) -> SharedHistory {
        match incarnation {
            Some(incarnation) => self.inner.histories.get_or_default(thread, incarnation),
            None => SharedHistory::default(),
        }
    }

    /// Adds the records that a history lacks. Returns `false` if its thread is gone.
    pub(super) async fn catch_up(
        &self,
        thread: &str,
        incarnation: Option<i64>,
        history: &mut History,
    ) -> Result<bool, Error> {
        // The last known record is read again. It differs if the database has lost records, as it
        // may in a failover or when a backup is restored.
        let backend = &self.inner.backend;
        let mut lines = backend
            .read(thread, history.len().saturating_sub(1))
            .await?;
        let is_continued = history.ends_with(lines.first());
        if is_continued {
            lines.remove(0);
            if lines.is_empty() {
                return Ok(true);
            }
        } else if history.len() > 0 {
            lines = backend.read(thread, 0).await?;
        }

        // An incarnation never comes back, so if it is there now, the lines are its own.
        if let Some(incarnation) = incarnation
            && self.identify(thread).await? != Identity::Incarnation(incarnation)
        {
            return Ok(false);
        }

        if !is_continued {
            *history = History::default();
        }
        if let Err(error) = history.extend(&thread.into(), lines) {
            // The record that failed may have been applied in part.
            *history = History::default();
            return Err(error);
        }
        if let Some(incarnation) = incarnation {
            let histories = &self.inner.histories;
            histories.resize(thread, incarnation, history.log_bytes);
        }
        Ok(true)
    }

    pub(super) async fn identify(&self, thread: &str) -> Result<Identity, Error> {
        let thread = Name::from(thread);
        let heads = match self.inner.backend.heads(slice::from_ref(&thread)).await {
            Ok(heads) => heads,
            Err(error) if is_missing_method(&error) => return Ok(Identity::Unknown),
            Err(error) => return Err(error),
        };
        match heads.first() {
            Some(Some(head)) => Ok(Identity::Incarnation(head.incarnation)),
            _ => Ok(Identity::Absent),
        }
    }
}

impl History {
    /// Returns the number of records that have been read.
    pub(super) fn len(&self) -> usize {
        self.snapshot.state().len()
    }

    pub(super) fn snapshot(&self) -> &Snapshot {
        &self.snapshot
    }

    /// Returns whether the event with this `seq` is a request whose reply is shown as it comes.
    pub(super) fn streams_text(&self, seq: usize) -> bool {
        self.streamed_requests.binary_search(&seq).is_ok()
    }

    fn ends_with(&self, line: Option<&String>) -> bool {
        self.len() > 0 && line.is_some_and(|line| xxh3_64(line.as_bytes()) == self.last_record)
    }

    /// Adds the records that follow those that have been read. Each line is freed once it is folded.
    fn extend(&mut self, thread: &Name, lines: Vec<String>) -> Result<(), Error> {
        if let Some(last) = lines.last() {
            self.last_record = xxh3_64(last.as_bytes());
        }
        for line in lines {
            self.log_bytes += line.len();
            self.apply(thread, decode_record(thread, &line)?)?;
        }
        Ok(())
    }

    fn apply(&mut self, thread: &Name, record: Record) -> Result<(), Error> {
        if matches!(record.entry, Entry::ModelRequested { silent: false, .. }) {
            self.streamed_requests.push(self.len() + 1);
        }
        self.snapshot.apply(thread, record)
    }
}
