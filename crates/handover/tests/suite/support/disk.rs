//! Storage that survives a simulated crash, and whose writes a test can delay or fail.

use std::ops::Range;
use std::sync::Arc;
use std::time::Duration;

use futures_util::future::BoxFuture;
use handover::store::{
    Acquired, Backend, Batch, Head, Lease, Listing, Memo, MemoQuery, Memory, Notice, Signal,
    StoredMemo, ThreadInfo,
};
use handover::{Code, Error, Name, Text, async_trait};
use tokio::time::Instant;

/// A function that is awaited around an append. If it returns an error, so does the append.
type Hook = dyn Fn(&Batch) -> BoxFuture<'static, Result<(), Error>> + Send + Sync;

/// A `Disk` is a backend in memory that stands in for a database.
///
/// Its clones share their contents, so a new [`Store`](handover::Store) over a clone sees what a
/// new process would see.
#[derive(Clone, Default)]
pub struct Disk {
    /// The backend that does the work.
    pub memory: Arc<Memory>,
    /// A hook that runs before each batch is stored.
    pub before: Option<Arc<Hook>>,
    /// A hook that runs after each batch is stored, but before the caller learns of that.
    pub after: Option<Arc<Hook>>,
    /// How long the caller waits for each lease after it has been granted.
    pub acquire_delay: Duration,
    /// A time in which no log can be leased, read or appended to.
    pub outage: Option<Range<Instant>>,
}

impl Disk {
    fn ensure_reachable(&self) -> Result<(), Error> {
        match &self.outage {
            Some(outage) if outage.contains(&Instant::now()) => {
                Err(Error::new(Code::Store, "the database is away", "try again"))
            }
            _ => Ok(()),
        }
    }
}

#[async_trait]
impl Backend for Disk {
    fn lease_time(&self) -> Duration {
        self.memory.lease_time()
    }

    async fn acquire(&self, thread: &str) -> Result<Acquired, Error> {
        self.ensure_reachable()?;
        let acquired = self.memory.acquire(thread).await?;
        if matches!(acquired, Acquired::Granted(_)) && !self.acquire_delay.is_zero() {
            tokio::time::sleep(self.acquire_delay).await;
        }
        Ok(acquired)
    }

    async fn renew(&self, lease: &Lease) -> Result<Signal, Error> {
        self.ensure_reachable()?;
        self.memory.renew(lease).await
    }

    async fn append(&self, lease: &Lease, batch: Batch) -> Result<Signal, Error> {
        self.ensure_reachable()?;
        if let Some(hook) = &self.before {
            hook(&batch).await?;
        }
        let signal = self.memory.append(lease, batch.clone()).await?;
        if let Some(hook) = &self.after {
            hook(&batch).await?;
        }
        Ok(signal)
    }

    fn release(&self, lease: &Lease) -> BoxFuture<'static, ()> {
        self.memory.release(lease)
    }

    async fn read(&self, thread: &str, from: usize) -> Result<Vec<String>, Error> {
        self.ensure_reachable()?;
        self.memory.read(thread, from).await
    }

    fn keeps_attachments(&self) -> bool {
        self.memory.keeps_attachments()
    }

    async fn attachment(&self, thread: &str, digest: &str) -> Result<Option<Text>, Error> {
        self.memory.attachment(thread, digest).await
    }

    async fn request_cancel(&self, thread: &str) -> Result<(), Error> {
        self.memory.request_cancel(thread).await
    }

    async fn list(&self, listing: &Listing) -> Result<Vec<ThreadInfo>, Error> {
        self.memory.list(listing).await
    }

    async fn heads(&self, threads: &[Name]) -> Result<Vec<Option<Head>>, Error> {
        self.memory.heads(threads).await
    }

    async fn queue(&self, thread: &str, ticket: i64, is_urgent: bool) -> Result<usize, Error> {
        self.memory.queue(thread, ticket, is_urgent).await
    }

    fn leave_queue(&self, ticket: i64) -> BoxFuture<'static, ()> {
        self.memory.leave_queue(ticket)
    }

    async fn claim_notices(
        &self,
        team: &str,
        limit: usize,
        claim: Duration,
    ) -> Result<Vec<Notice>, Error> {
        self.memory.claim_notices(team, limit, claim).await
    }

    async fn settle_notice(&self, id: i64, retry_in: Option<Duration>) -> Result<(), Error> {
        self.memory.settle_notice(id, retry_in).await
    }

    async fn delete(&self, lease: &Lease) -> Result<(), Error> {
        self.memory.delete(lease).await
    }

    async fn put_memo(&self, memo: &Memo, hold: Duration) -> Result<(), Error> {
        self.memory.put_memo(memo, hold).await
    }

    async fn memos(&self, query: &MemoQuery) -> Result<Vec<StoredMemo>, Error> {
        self.memory.memos(query).await
    }

    async fn hold_memo(&self, id: &str, hold: Duration) -> Result<(), Error> {
        self.memory.hold_memo(id, hold).await
    }

    async fn claim_memo(&self, id: &str, hold: Duration) -> Result<bool, Error> {
        self.memory.claim_memo(id, hold).await
    }

    async fn remove_memo(&self, id: &str) -> Result<bool, Error> {
        self.memory.remove_memo(id).await
    }
}
