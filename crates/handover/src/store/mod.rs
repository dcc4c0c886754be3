//! Where threads are kept.
//!
//! A [`Store`] holds each thread as an append-only log, and lets one run at a time write to it. It
//! keeps the logs in a [`Backend`]: memory, SQLite, Postgres, or a database of your own.

mod attachments;
mod backend;
mod cache;
mod cancel;
pub mod conformance;
mod expiry;
mod follow;
mod forget;
mod history;
mod import;
mod lease;
mod listing;
mod local_memos;
mod memory;
mod memos;
mod outage;
#[cfg(feature = "postgres")]
mod postgres;
mod queue;
mod queued;
mod report;
mod runs;
mod search;
mod snapshot;
mod snapshot_runs;
#[cfg(any(feature = "sqlite", feature = "postgres"))]
mod sql;
#[cfg(any(feature = "sqlite", feature = "postgres"))]
mod sql_search;
#[cfg(feature = "sqlite")]
mod sqlite;
mod steady_clock;
mod summary;
mod threads;

use std::sync::Arc;

/// The future that [`Backend::release`] and [`Backend::leave_queue`] return.
pub use futures_util::future::BoxFuture;
pub use handover_core::{
    Conversation, ConversationList, Conversations, Counts, DayReport, Decisions, DelegationCount,
    Figures, HandoffCount, Report, ReportBuilder, Since, Tally, VersionReport, Waits,
};
use handover_core::{Error, Name, Record, ThreadState};
use tokio::sync::Mutex;

pub use self::backend::{Backend, Batch, Head, Notice, StoredAttachment};
pub(crate) use self::cache::CachedThread;
use self::cache::ThreadCache;
use self::cancel::LocalRuns;
pub use self::expiry::Expiry;
pub(crate) use self::follow::DeltaPublisher;
pub use self::follow::Follower;
use self::follow::Watches;
use self::history::SharedHistory;
pub use self::import::{Import, MAX_IMPORT_BYTES, Omission, Omitted, parse_chat, parse_import};
pub use self::lease::{Acquired, LEASE_TIME, Lease, Signal};
pub use self::listing::{Listing, Order, ThreadInfo};
use self::local_memos::LocalMemos;
pub use self::memory::Memory;
pub use self::memos::{Memo, MemoQuery, StoredMemo};
use self::outage::Outages;
#[cfg(feature = "postgres")]
pub use self::postgres::Postgres;
use self::queue::LocalQueue;
pub use self::queued::QueuedMessage;
pub(crate) use self::queued::StoredMessage;
use self::report::WrittenThreads;
pub use self::report::{MAX_REPORT_LIMIT, ReportQuery};
pub(crate) use self::search::WordCollector;
pub use self::search::{Term, Unindexed, Words};
pub use self::snapshot::{Prompt, Snapshot};
#[cfg(feature = "sqlite")]
pub use self::sqlite::Sqlite;
pub use self::summary::{Preview, Summary};
pub(crate) use self::threads::{check_id, unknown_thread};

/// A `Store` keeps threads between runs.
///
/// Open a store once and clone it. Clones are cheap, and they share the connection and a cache of
/// the threads that were used last.
#[derive(Clone)]
pub struct Store {
    inner: Arc<Inner>,
}

struct Inner {
    backend: Box<dyn Backend>,
    /// The threads of the latest runs. A run takes its thread out, and puts it back when it ends.
    cache: ThreadCache<CachedThread>,
    /// The threads that were read last without a lease.
    histories: ThreadCache<SharedHistory>,
    /// Held while threads are added to the index.
    indexing: Mutex<()>,
    local_runs: LocalRuns,
    /// Stands in for the queue of a backend that has none.
    local_queue: LocalQueue,
    /// Stands in for the memos of a backend that has none.
    local_memos: LocalMemos,
    /// Stands in for the list of a backend that has none.
    written: WrittenThreads,
    outages: Outages,
    watches: Watches,
}

impl Store {
    /// Creates a store that keeps threads in this process's memory.
    pub fn memory() -> Self {
        Self::new(Memory::default())
    }

    /// Opens a store in a SQLite file, which several processes may share.
    ///
    /// The file and its folder are created if they are missing, readable by their owner only.
    #[cfg(feature = "sqlite")]
    pub fn sqlite(path: impl AsRef<std::path::Path>) -> Result<Self, Error> {
        let backend = Sqlite::open(path)?;
        Ok(Self::new(backend))
    }

    /// Opens a store in Postgres, which several machines may share.
    ///
    /// [`Postgres::connect`] describes the URL.
    #[cfg(feature = "postgres")]
    pub async fn postgres(url: &str) -> Result<Self, Error> {
        let backend = Postgres::connect(url).await?;
        Ok(Self::new(backend))
    }

    /// Creates a store that keeps threads in a database of your own.
    pub fn new(backend: impl Backend) -> Self {
        let inner = Inner {
            backend: Box::new(backend),
            cache: ThreadCache::new(),
            histories: ThreadCache::new(),
            indexing: Mutex::default(),
            local_runs: LocalRuns::default(),
            local_queue: LocalQueue::default(),
            local_memos: LocalMemos::default(),
            written: WrittenThreads::new(),
            outages: Outages::default(),
            watches: Watches::default(),
        };
        Self {
            inner: Arc::new(inner),
        }
    }

    /// Creates a store in memory that holds one thread with this log.
    pub(crate) fn memory_with(thread: &Name, log: &[Record]) -> Result<Self, Error> {
        attachments::check_loaded(log)?;
        let summary = Summary::of(&ThreadState::fold(log)?, None);
        let records = log.iter().map(Record::encode).collect();
        Ok(Self::new(Memory::with_thread(thread, records, summary)))
    }
}
