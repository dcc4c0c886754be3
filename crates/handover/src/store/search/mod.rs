//! Finding threads by their words, their user or their wait.
//!
//! A command indexes its records with its last append. That leaves out those of a process that
//! died, and those of 0.1.0, which has no index. The backend knows how far each log is indexed, so
//! the rest is made up for before a search.

mod term;
mod words;

use futures_util::future::try_join_all;
use handover_core::{Code, Error, Name, Record, ThreadState};

pub use self::term::Term;
pub(super) use self::term::{add_terms, search_terms};
pub(crate) use self::words::WordCollector;
pub use self::words::Words;
use super::backend::Head;
use super::{Listing, Store, Summary, ThreadInfo};

/// The most bytes in the words of a search.
const MAX_SEARCH_BYTES: usize = 1024;

/// How many threads are indexed at once, so that their writes can share a transaction.
const INDEXED_AT_ONCE: usize = 8;

/// A thread whose latest records are not in the index.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Unindexed {
    /// The thread's id.
    pub thread: Name,
    /// How far the log has come.
    pub head: Head,
    /// The number of records at the start of the log that are in the index.
    pub indexed: usize,
}

impl Store {
    /// Indexes the records that 0.1.0 wrote, and those of runs that were cut off.
    ///
    /// A search or a report does this first, and a server does it unasked so that neither has to wait.
    pub async fn update_index(&self) -> Result<(), Error> {
        // Searches that come together would otherwise all index the same threads.
        let _turn = self.inner.indexing.lock().await;
        loop {
            let threads = self.inner.backend.unindexed(INDEXED_AT_ONCE).await?;
            try_join_all(threads.iter().map(|thread| self.index(thread))).await?;
            if threads.len() < INDEXED_AT_ONCE {
                return Ok(());
            }
        }
    }

    /// Returns a collector for the records from this index on, if the backend has use for words.
    pub(crate) fn word_collector(&self, from: usize) -> Option<WordCollector> {
        let keeps_index = self.inner.backend.keeps_index();
        keeps_index.then(|| WordCollector::starting_at(from))
    }

    /// Answers a listing that needs the index.
    pub(super) async fn search(&self, listing: &Listing) -> Result<Vec<ThreadInfo>, Error> {
        if listing.words.len() > MAX_SEARCH_BYTES {
            let message = format!("the search is longer than {MAX_SEARCH_BYTES} bytes");
            return Err(Error::new(Code::InvalidInput, message, "use fewer words"));
        }
        let terms = search_terms(&listing.words);
        if terms.is_empty() && listing.has_words() {
            // No thread can be found by punctuation.
            return Ok(Vec::new());
        }

        // 0.1.0 knows no users, so a user's own list need not wait until its threads are indexed.
        if listing.user.is_none() || listing.has_words() {
            self.update_index().await?;
        }
        self.inner.backend.search(listing, &terms).await
    }

    async fn index(&self, thread: &Unindexed) -> Result<(), Error> {
        let mut collector = WordCollector::starting_at(thread.indexed);
        let (state, summary, tallies) = match self.fold_log(thread).await {
            Ok((state, log)) => {
                collector.add(log.get(thread.indexed..).unwrap_or_default());
                let summary = Summary::of(&state, None);
                let tallies = state.tallies(&thread.thread, thread.indexed);
                (state, Some(summary), tallies)
            }
            Err(error) if error.code() == Code::Store => return Err(error),
            // A log that cannot be read must not stop every search. It is still found by its id.
            Err(_) => {
                let tallies = self.tally_log(&thread.thread).await?;
                (ThreadState::default(), None, tallies)
            }
        };

        let words = collector.finish(&thread.thread, &state);
        let backend = &self.inner.backend;
        backend.index(thread, summary, words, tallies).await
    }

    async fn fold_log(&self, thread: &Unindexed) -> Result<(ThreadState, Vec<Record>), Error> {
        let log = self.read_log(&thread.thread, 0).await?.records;
        Ok((ThreadState::fold(&log)?, log))
    }
}
