//! Where threads are kept.

mod backend;
mod cache;
pub mod conformance;
mod follow;
mod import;
mod memory;
#[cfg(feature = "postgres")]
mod postgres;
mod snapshot;
#[cfg(feature = "sqlite")]
mod sqlite;

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use futures_util::future::BoxFuture;
use handover_core::{Code, Command, Error, Name, Record, Status, ThreadState};
use parking_lot::Mutex;
use tokio_util::sync::CancellationToken;

pub use self::backend::{
    Acquired, Backend, Batch, Head, LEASE_TIME, Lease, Listing, Notice, Signal, Summary, ThreadInfo,
};
pub(crate) use self::cache::CachedThread;
use self::cache::ThreadCache;
pub(crate) use self::follow::DeltaPublisher;
pub use self::follow::Follower;
use self::follow::Watches;
pub use self::import::{MAX_IMPORT_BYTES, parse_chat, parse_import};
pub use self::memory::Memory;
#[cfg(feature = "postgres")]
pub use self::postgres::Postgres;
pub use self::snapshot::{Prompt, Snapshot};
#[cfg(feature = "sqlite")]
pub use self::sqlite::Sqlite;

const MAX_ID_BYTES: usize = 256;

/// A place for threads. It is cheap to clone; clones share the connection, and a cache of the threads last used.
#[derive(Clone)]
pub struct Store(Arc<Inner<dyn Backend>>);

struct Inner<B: ?Sized> {
    cache: ThreadCache,
    /// How to stop the runs of this process, which need not wait to hear of that from the backend.
    holders: Mutex<HashMap<Name, (i64, CancellationToken)>>,
    watches: Mutex<Watches>,
    backend: B,
}

/// A folded thread and the size of its log.
#[derive(Default)]
pub(crate) struct Warm {
    pub thread: ThreadState,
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

    /// Threads in Postgres, which several machines may share. See [`Postgres::connect`] for the URL.
    #[cfg(feature = "postgres")]
    pub async fn postgres(url: &str) -> Result<Self, Error> {
        Postgres::connect(url).await.map(Self::new)
    }

    /// Threads in a database of your own.
    pub fn new(backend: impl Backend) -> Self {
        let cache = ThreadCache::new();
        Self(Arc::new(Inner {
            cache,
            holders: Mutex::default(),
            watches: Mutex::default(),
            backend,
        }))
    }

    pub(crate) fn memory_with(id: &Name, log: &[Record]) -> Result<Self, Error> {
        let summary = Summary::of(&ThreadState::fold(log)?);
        Ok(Self::new(Memory::holding(
            id,
            log.iter().map(Record::encode).collect(),
            summary,
        )))
    }

    /// The threads with this status, or all; the latest changed first.
    pub async fn list(&self, status: Option<Status>) -> Result<Vec<ThreadInfo>, Error> {
        self.page(&Listing {
            status,
            ..Listing::default()
        })
        .await
    }

    /// A part of that list.
    pub async fn page(&self, listing: &Listing) -> Result<Vec<ThreadInfo>, Error> {
        let mut ids = listing
            .after
            .iter()
            .map(|(_, id)| id.as_str())
            .chain([listing.prefix.as_str()]);
        if ids.any(|id| id.contains(char::is_control)) {
            return Ok(Vec::new());
        }
        self.backend().list(listing).await
    }

    /// A thread's whole log.
    pub async fn log(&self, thread: &str) -> Result<Vec<Record>, Error> {
        let (records, _) = self.records(thread, 0).await?;
        if records.is_empty() {
            Err(unknown_thread(thread))
        } else {
            Ok(records)
        }
    }

    /// A thread as it stands now.
    pub async fn snapshot(&self, thread: &str) -> Result<Snapshot, Error> {
        Snapshot::of(self.log(thread).await?)
    }

    /// What a model was sent, given the [`seq`](crate::Event::seq) of its `model.request` event.
    pub async fn prompt(&self, thread: &str, seq: usize) -> Result<Prompt, Error> {
        Prompt::of(self.log(thread).await?.get(..seq).unwrap_or_default())
    }

    /// Makes a new thread from a log, such as one that [`parse_import`] read.
    pub async fn import(&self, thread: &str, log: &[Record]) -> Result<(), Error> {
        self.create(thread, log, None).await
    }

    pub(crate) async fn create(
        &self,
        thread: &str,
        log: &[Record],
        notice: Option<String>,
    ) -> Result<(), Error> {
        let summary = Summary::of(&ThreadState::fold(log)?);
        let lease = self.lease(thread).await?;
        let batch = Batch {
            at: 0,
            records: log.iter().map(Record::encode).collect(),
            summary,
            notice,
            sync: true,
            release: false,
        };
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
        self.0.cache.take(&lease);
        self.backend().delete(&lease).await?;
        if lease.len == 0 {
            Err(unknown_thread(thread))
        } else {
            Ok(())
        }
    }

    pub(crate) fn backend(&self) -> &dyn Backend {
        &self.0.backend
    }

    pub(crate) async fn acquire(&self, thread: &str) -> Result<Acquired, Error> {
        check_id(thread)?;
        self.backend().acquire(thread).await
    }

    /// Notes how to stop the run that holds a lease, until [`Store::unregister_run`].
    pub(crate) fn register_run(&self, lease: &Lease, cancel: CancellationToken) {
        self.0
            .holders
            .lock()
            .insert(lease.thread.clone(), (lease.epoch, cancel));
    }

    pub(crate) fn unregister_run(&self, lease: &Lease) {
        let mut holders = self.0.holders.lock();
        if holders
            .get(&lease.thread)
            .is_some_and(|(epoch, _)| *epoch == lease.epoch)
        {
            holders.remove(&lease.thread);
        }
    }

    pub(crate) async fn request_cancel(&self, thread: &str) -> Result<(), Error> {
        let local = self.0.holders.lock().remove(thread);
        match local {
            Some((_, cancel)) => cancel.cancel(),
            None => self.backend().request_cancel(thread).await?,
        }
        Ok(())
    }

    async fn lease(&self, thread: &str) -> Result<Lease, Error> {
        match self.acquire(thread).await? {
            Acquired::Granted(lease) => Ok(lease),
            Acquired::Held { .. } => Err(Command::busy()),
        }
    }

    /// The records from an index on, and their size.
    pub(crate) async fn records(
        &self,
        thread: &str,
        from: usize,
    ) -> Result<(Vec<Record>, usize), Error> {
        check_id(thread)?;
        let lines = self.backend().read(thread, from).await?;
        let records: Result<_, _> = lines.iter().map(|line| Record::decode(line)).collect();
        Ok((
            records.map_err(|error| error.within(format_args!("`{thread}`")))?,
            lines.iter().map(String::len).sum(),
        ))
    }

    /// Folds a leased thread, reading only what was added since this process last held it.
    pub(crate) async fn load_thread(&self, lease: &Lease) -> Result<CachedThread, Error> {
        let mut thread = match self.0.cache.take(lease) {
            Some(cached) if cached.state.len() <= lease.len => cached,
            _ => CachedThread::default(),
        };
        if thread.state.len() < lease.len {
            let (records, bytes) = self.records(&lease.thread, thread.state.len()).await?;
            for record in &records {
                thread.state.apply(record)?;
            }
            thread.log_bytes += bytes;
        }
        let found = thread.state.len();
        if found != lease.len {
            let why = format!("it has {found} of its {} records", lease.len);
            return Err(Error::damaged(why));
        }
        Ok(thread)
    }

    /// Keeps a folded thread for its next run. All of its records must have been stored.
    pub(crate) fn cache_thread(&self, lease: &Lease, thread: CachedThread) {
        self.0.cache.insert(lease, thread);
    }

    /// Folds a thread's log without taking its lease. An unknown thread has the empty state.
    pub(crate) async fn read_state(&self, thread: &str) -> Result<ThreadState, Error> {
        let (records, _) = self.records(thread, 0).await?;
        ThreadState::fold(&records)
    }

    pub(crate) fn lease_time(&self) -> Duration {
        self.backend().lease_time()
    }

    pub(crate) async fn renew(&self, lease: &Lease) -> Result<Signal, Error> {
        self.backend().renew(lease).await
    }

    pub(crate) async fn append(&self, lease: &Lease, batch: Batch) -> Result<Signal, Error> {
        self.backend().append(lease, batch).await
    }

    pub(crate) fn release(&self, lease: &Lease) -> BoxFuture<'static, ()> {
        self.backend().release(lease)
    }

    pub(crate) async fn queue(
        &self,
        thread: &str,
        ticket: i64,
        is_urgent: bool,
    ) -> Result<usize, Error> {
        self.backend().queue(thread, ticket, is_urgent).await
    }

    pub(crate) fn leave_queue(&self, ticket: i64) -> BoxFuture<'static, ()> {
        self.backend().leave_queue(ticket)
    }

    pub(crate) async fn claim_notices(
        &self,
        limit: usize,
        claim: Duration,
    ) -> Result<Vec<Notice>, Error> {
        self.backend().claim_notices(limit, claim).await
    }

    pub(crate) async fn settle_notice(
        &self,
        id: i64,
        retry_in: Option<Duration>,
    ) -> Result<(), Error> {
        self.backend().settle_notice(id, retry_in).await
    }

    pub(crate) fn enrol(&self, lease: &Lease, cancel: CancellationToken) {
        self.register_run(lease, cancel);
    }

    pub(crate) fn dismiss(&self, lease: &Lease) {
        self.unregister_run(lease);
    }

    pub(crate) async fn load(&self, lease: &Lease) -> Result<Warm, Error> {
        let loaded = self.load_thread(lease).await?;
        Ok(Warm {
            thread: loaded.state,
            bytes: loaded.log_bytes,
        })
    }

    pub(crate) fn keep_warm(&self, lease: &Lease, warm: Warm) {
        self.cache_thread(
            lease,
            CachedThread {
                state: warm.thread,
                log_bytes: warm.bytes,
            },
        );
    }

    pub(crate) fn announce(&self, thread: &str, head: Head) {
        self.publish_head(thread, head);
    }

    pub(crate) fn followers(&self, thread: &str) -> Option<DeltaPublisher> {
        self.delta_publisher(thread)
    }
}

pub(crate) fn check_id(thread: &str) -> Result<(), Error> {
    // No URL can name a thread whose id is dots.
    let is_readable = !thread.contains(char::is_control)
        && crate::plumbing::terminal::printable(thread) == thread;
    if matches!(thread.trim(), "" | "." | "..") || thread.len() > MAX_ID_BYTES || !is_readable {
        let hint = format!(
            "use 1 to {MAX_ID_BYTES} bytes, with no control characters, and not only spaces or dots"
        );
        return Err(Error::new(
            Code::InvalidInput,
            "the thread's id is not valid",
            hint,
        ));
    }
    Ok(())
}

pub(crate) fn unknown_thread(id: &str) -> Error {
    Error::new(
        Code::UnknownThread,
        format!("there is no thread `{id}`"),
        "list the threads, and check which store you use",
    )
}
