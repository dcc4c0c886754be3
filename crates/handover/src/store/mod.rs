//! Where threads are kept.

mod backend;
pub mod conformance;
mod import;
mod memory;
mod snapshot;
#[cfg(feature = "sqlite")]
mod sqlite;

use std::sync::Arc;

use handover_core::{Code, Command, Error, Name, Record, Status, Thread};
use lru::LruCache;
use parking_lot::Mutex;

pub use self::backend::{Acquired, Backend, Batch, LEASE_TIME, Lease, Signal, Summary, ThreadInfo};
pub use self::import::{MAX_IMPORT_BYTES, parse_import};
pub use self::memory::Memory;
pub use self::snapshot::Snapshot;
#[cfg(feature = "sqlite")]
pub use self::sqlite::Sqlite;

const MAX_ID_BYTES: usize = 256;
/// How many folded threads are kept for their next message, and how large their logs may be together.
const WARM_THREADS: usize = 256;
const WARM_BYTES: usize = 64 << 20;

/// A place for threads. It is cheap to clone; clones share the connection, and a cache of the threads last used.
#[derive(Clone)]
pub struct Store(Arc<Inner<dyn Backend>>);

struct Inner<B: ?Sized> {
    cache: Mutex<Cache>,
    backend: B,
}

struct Cache {
    /// By id and incarnation. A log only grows, so an entry can be behind but never wrong.
    threads: LruCache<(Name, i64), Warm>,
    bytes: usize,
}

/// A folded thread and the size of its log.
#[derive(Default)]
pub(crate) struct Warm {
    pub thread: Thread,
    pub bytes: usize,
}

impl Store {
    /// Threads in this process's memory.
    pub fn memory() -> Self {
        Self::new(Memory::default())
    }

    /// Threads in a SQLite file, which several processes may share. The file and its folder are made if need be,
    /// readable by their owner only.
    #[cfg(feature = "sqlite")]
    pub fn sqlite(path: impl AsRef<std::path::Path>) -> Result<Self, Error> {
        Sqlite::open(path).map(Self::new)
    }

    /// Threads in a database of your own.
    pub fn new(backend: impl Backend) -> Self {
        Self(Arc::new(Inner { cache: Mutex::new(Cache { threads: LruCache::unbounded(), bytes: 0 }), backend }))
    }

    pub(crate) fn memory_with(id: &Name, log: &[Record]) -> Result<Self, Error> {
        let summary = Summary::of(&Thread::fold(log)?);
        Ok(Self::new(Memory::holding(id, log.iter().map(Record::encode).collect(), summary)))
    }

    /// The threads with this status, or all; the latest changed first.
    pub async fn list(&self, status: Option<Status>) -> Result<Vec<ThreadInfo>, Error> {
        self.backend().list(status).await
    }

    /// A thread's whole log.
    pub async fn log(&self, thread: &str) -> Result<Vec<Record>, Error> {
        let (records, _) = self.records(thread, 0).await?;
        if records.is_empty() { Err(unknown_thread(thread)) } else { Ok(records) }
    }

    /// A thread as it stands now.
    pub async fn snapshot(&self, thread: &str) -> Result<Snapshot, Error> {
        Snapshot::of(self.log(thread).await?)
    }

    /// Makes a new thread from a log, such as one that [`parse_import`] read.
    pub async fn import(&self, thread: &str, log: &[Record]) -> Result<(), Error> {
        let summary = Summary::of(&Thread::fold(log)?);
        let lease = self.lease(thread).await?;
        let batch =
            Batch { at: 0, records: log.iter().map(Record::encode).collect(), summary, sync: true, release: false };
        let result = match lease.len {
            0 => self.backend().append(&lease, batch).await.map(drop),
            _ => Err(Error::new(
                Code::WrongState,
                format!("the thread `{thread}` already exists"),
                "use another id, or delete it",
            )),
        };
        self.backend().release(&lease).await;
        result
    }

    /// Removes a thread for good. One that a run holds is refused.
    pub async fn delete(&self, thread: &str) -> Result<(), Error> {
        let lease = self.lease(thread).await?;
        self.take_warm(&lease);
        self.backend().delete(&lease).await?;
        if lease.len == 0 { Err(unknown_thread(thread)) } else { Ok(()) }
    }

    pub(crate) fn backend(&self) -> &dyn Backend {
        &self.0.backend
    }

    pub(crate) async fn acquire(&self, thread: &str) -> Result<Acquired, Error> {
        if thread.is_empty() || thread.len() > MAX_ID_BYTES || thread.contains(char::is_control) {
            let hint = format!("use 1 to {MAX_ID_BYTES} bytes, with no control characters");
            return Err(Error::new(Code::InvalidInput, "the thread's id is not valid", hint));
        }
        self.backend().acquire(thread).await
    }

    async fn lease(&self, thread: &str) -> Result<Lease, Error> {
        match self.acquire(thread).await? {
            Acquired::Granted(lease) => Ok(lease),
            Acquired::Held { .. } => Err(Command::busy()),
        }
    }

    /// The records from an index on, and their size.
    pub(crate) async fn records(&self, thread: &str, from: usize) -> Result<(Vec<Record>, usize), Error> {
        let lines = self.backend().read(thread, from).await?;
        let records: Result<_, _> = lines.iter().map(|line| Record::decode(line)).collect();
        Ok((records.map_err(|error| error.within(format_args!("`{thread}`")))?, lines.iter().map(String::len).sum()))
    }

    /// Folds a leased thread, reading only what was added since this process last held it.
    pub(crate) async fn load(&self, lease: &Lease) -> Result<Warm, Error> {
        let mut warm = self.take_warm(lease).filter(|warm| warm.thread.len() <= lease.len).unwrap_or_default();
        if warm.thread.len() < lease.len {
            let (records, bytes) = self.records(&lease.thread, warm.thread.len()).await?;
            records.iter().try_for_each(|record| warm.thread.apply(record))?;
            warm.bytes += bytes;
        }
        match warm.thread.len() {
            len if len == lease.len => Ok(warm),
            len => Err(Error::damaged(format!("it has {len} of its {} records", lease.len))),
        }
    }

    fn take_warm(&self, lease: &Lease) -> Option<Warm> {
        let mut cache = self.0.cache.lock();
        cache.threads.pop(&(lease.thread.clone(), lease.incarnation)).inspect(|warm| cache.bytes -= warm.bytes)
    }

    pub(crate) fn keep_warm(&self, lease: &Lease, warm: Warm) {
        let mut cache = self.0.cache.lock();
        cache.bytes += warm.bytes;
        let mut evicted = Vec::from_iter(cache.threads.put((lease.thread.clone(), lease.incarnation), warm));
        cache.bytes -= evicted.first().map_or(0, |replaced| replaced.bytes);
        while cache.threads.len() > WARM_THREADS || cache.bytes > WARM_BYTES {
            let Some((_, oldest)) = cache.threads.pop_lru() else { break };
            cache.bytes -= oldest.bytes;
            evicted.push(oldest);
        }
        // Freeing a long thread takes a while, and others need not wait for it.
        drop(cache);
    }
}

pub(crate) fn unknown_thread(id: &str) -> Error {
    Error::new(
        Code::UnknownThread,
        format!("there is no thread `{id}`"),
        "list the threads, and check which store you use",
    )
}
