//! What a database must do to hold threads.

use std::time::Duration;

use async_trait::async_trait;
use futures_util::future::BoxFuture;
use handover_core::{Code, Error, Name, Status, ThreadState, Timestamp};
use schemars::JsonSchema;
use serde::Serialize;

/// How long a lease lasts without renewal, in the stores that come with handover.
pub const LEASE_TIME: Duration = Duration::from_secs(10);

/// Append-only logs of opaque lines, each with one writer at a time. Check yours with [`conformance`](super::conformance).
#[async_trait]
pub trait Backend: Send + Sync + 'static {
    /// How long a lease lasts without renewal, by the store's clock.
    fn lease_time(&self) -> Duration;

    /// Takes a thread's lease if it is free or has expired, and forgets any request to cancel. A thread that does
    /// not exist can be leased, and exists once something is appended.
    async fn acquire(&self, thread: &str) -> Result<Acquired, Error>;

    /// Extends a lease. One that has expired is still good unless another was granted since.
    async fn renew(&self, lease: &Lease) -> Result<Signal, Error>;

    /// Adds all of a batch or none, and extends or releases the lease. It fails with [`Lease::lost`] if the lease is
    /// no longer good or the log's length is not `batch.at`.
    async fn append(&self, lease: &Lease, batch: Batch) -> Result<Signal, Error>;

    /// Gives a lease up, if it is still good. This must take effect even if the future is dropped unpolled; if it
    /// fails, the lease simply expires.
    fn release(&self, lease: &Lease) -> BoxFuture<'static, ()>;

    /// A thread's records from an index on; none if there is no such thread.
    async fn read(&self, thread: &str, from: usize) -> Result<Vec<String>, Error>;

    /// Has the holder's next renewals and appends answered with [`Signal::Cancel`].
    async fn request_cancel(&self, thread: &str) -> Result<(), Error>;

    /// The threads that a listing asks for, in descending order of [`ThreadInfo::cursor`].
    async fn list(&self, listing: &Listing) -> Result<Vec<ThreadInfo>, Error>;

    /// How far each of these threads has come, in their order; none for one that has no records.
    async fn heads(&self, threads: &[Name]) -> Result<Vec<Option<Head>>, Error>;

    /// Removes a thread, and its lease and its notices with it.
    async fn delete(&self, lease: &Lease) -> Result<(), Error>;

    /// Puts a ticket at the end of a thread's queue, or keeps its place there for another lease time. It gives the
    /// number of tickets ahead of it that have not expired. An urgent ticket is ahead of all that are not.
    async fn queue(&self, thread: &str, ticket: i64, is_urgent: bool) -> Result<usize, Error>;

    /// Takes a ticket out of its queue. As with `release`, this must take effect even if the future is dropped.
    fn leave_queue(&self, ticket: i64) -> BoxFuture<'static, ()>;

    /// Up to `limit` notices that are due, those due longest if there are more. They are not due again for `claim`.
    async fn claim_notices(&self, limit: usize, claim: Duration) -> Result<Vec<Notice>, Error>;

    /// Makes a notice due after a time, or with none removes it.
    async fn settle_notice(&self, id: i64, retry_in: Option<Duration>) -> Result<(), Error>;
}

/// Which threads to list. The default is all of them.
#[derive(Clone, Debug, Default)]
pub struct Listing {
    /// Only those with this status.
    pub status: Option<Status>,
    /// Only those that no one holds.
    pub unheld: bool,
    /// Only those whose id begins with this.
    pub prefix: String,
    /// Only those after the thread with this [`ThreadInfo::cursor`].
    pub after: Option<(Timestamp, Name)>,
    /// At most so many.
    pub limit: Option<usize>,
}

/// How far a thread has come.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Head {
    /// As in its [`Lease`].
    pub incarnation: i64,
    /// The records in its log.
    pub len: usize,
}

/// Word that a thread needs someone, kept until it has been delivered.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Notice {
    /// No other notice ever has it.
    pub id: i64,
    /// As it was appended.
    pub body: String,
    /// How often it has been claimed, this time included.
    pub tries: u32,
}

/// The answer to [`Backend::acquire`].
#[derive(Debug)]
pub enum Acquired {
    /// The thread is the caller's.
    Granted(Lease),
    /// It is another's.
    Held {
        /// When that lease runs out, unless it is renewed.
        expires: Timestamp,
        /// The records in the log.
        len: usize,
    },
}

/// The right to append to one thread.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Lease {
    /// The thread.
    pub thread: Name,
    /// Tells this thread from a deleted one with the same id.
    pub incarnation: i64,
    /// Differs from that of every earlier lease on this incarnation.
    pub epoch: i64,
    /// The records in the log when the lease was granted.
    pub len: usize,
}

impl Lease {
    /// The error for using a lease that is no longer good.
    pub fn lost(&self) -> Error {
        let message = format!(
            "another process took over the thread `{}` while this one stalled",
            self.thread
        );
        Error::new(
            Code::LeaseLost,
            message,
            "look at the thread: that process finishes the run",
        )
    }
}

/// Records to append.
#[derive(Clone, Debug, Default)]
pub struct Batch {
    /// The index of the first.
    pub at: usize,
    /// One line of JSON each.
    pub records: Vec<String>,
    /// Where the thread stands after them.
    pub summary: Summary,
    /// Whether they, and all before them, must survive a power cut once `append` returns. Others need only survive
    /// the death of the process.
    pub sync: bool,
    /// The body of a [`Notice`] to keep with them, due at once.
    pub notice: Option<String>,
    /// Whether the lease ends with them.
    pub release: bool,
}

/// What a list of threads shows without reading their logs.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, JsonSchema)]
pub struct Summary {
    /// The status of the latest run; `with_human` for just as long as a person holds the thread.
    pub status: Option<Status>,
    /// The agent that gets the next message.
    pub agent: Option<Name>,
}

impl Summary {
    pub(crate) fn of(thread: &ThreadState) -> Self {
        Self {
            status: thread.status(),
            agent: thread.active().cloned(),
        }
    }

    /// From the columns of a database.
    #[cfg(any(feature = "sqlite", feature = "postgres"))]
    pub(super) fn from_columns(status: Option<&str>, agent: Option<&str>) -> Self {
        Self {
            status: status.and_then(|it| serde_json::from_value(it.into()).ok()),
            agent: agent.map(Name::from),
        }
    }
}

/// What a store tells the holder of a lease.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Signal {
    /// Nothing.
    Continue,
    /// Someone asked for the run to stop.
    Cancel,
}

/// One line in a list of threads.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, JsonSchema)]
pub struct ThreadInfo {
    /// The thread.
    pub id: Name,
    /// Where it stands.
    #[serde(flatten)]
    pub summary: Summary,
    /// The records in its log.
    pub records: usize,
    /// When the last was appended.
    pub updated: Timestamp,
    /// Whether a lease on it is current. A `running` thread that is not held was interrupted, and can be resumed.
    pub held: bool,
}

impl ThreadInfo {
    /// Its place in a list. Ids compare by their bytes.
    pub fn cursor(&self) -> (Timestamp, Name) {
        (self.updated, self.id.clone())
    }
}
