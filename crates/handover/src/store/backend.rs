//! What a database must do to hold threads.

use std::error::Error as _;
use std::future;
use std::time::Duration;

use async_trait::async_trait;
use futures_util::future::BoxFuture;
use handover_core::{Code, Error, Name, ReportBuilder, Tally, Text};

use super::lease::{Acquired, Lease, Signal};
use super::listing::{Listing, ThreadInfo};
use super::memos::{Memo, MemoQuery, StoredMemo};
use super::search::{Term, Unindexed, Words};
use super::summary::Summary;

/// A `Backend` keeps append-only logs of opaque lines, and lets one writer at a time add to each.
///
/// The required methods are those for leases and the log. They are enough for threads to run,
/// pause, survive a crash and be followed. The other methods come in parts that you can add when
/// you need them:
///
/// - Without [`request_cancel`](Self::request_cancel), a run can be stopped only from its own
///   process. Trying from another process is an error.
/// - Without [`queue`](Self::queue) and [`leave_queue`](Self::leave_queue), queued messages keep
///   their order within each process only.
/// - Without [`heads`](Self::heads), followers poll with one `read` for each thread.
/// - Without [`list`](Self::list), listing is an error, so a server cannot find crashed runs.
/// - Without [`delete`](Self::delete), deleting is an error.
/// - Without [`claim_notices`](Self::claim_notices) and [`settle_notice`](Self::settle_notice),
///   sending notices is an error.
/// - Without [`put_memo`](Self::put_memo) and the four methods after it, memos last only as long as
///   the process, and no other process sees them.
/// - Without [`keeps_attachments`](Self::keeps_attachments) and [`attachment`](Self::attachment),
///   attachments stay in the log, and are read whenever it is.
/// - Without [`keeps_index`](Self::keeps_index) and the three methods after it, a listing by user,
///   by words or by wait is an error.
/// - Without [`add_tallies`](Self::add_tallies), a report reads every log. If there is no `list`
///   either, it knows only the threads that its own process has written to.
/// - Without [`forget_user`](Self::forget_user), forgetting a user is an error.
///
/// Each such error names the method to implement. Test your backend with
/// [`conformance`](super::conformance).
#[async_trait]
pub trait Backend: Send + Sync + 'static {
    /// Returns how long a lease lasts without renewal, by the database's clock.
    fn lease_time(&self) -> Duration;

    /// Takes a thread's lease if it is free or has expired, and forgets any request to cancel.
    ///
    /// A thread that does not exist can be leased. It exists once something is appended to it.
    async fn acquire(&self, thread: &str) -> Result<Acquired, Error>;

    /// Extends a lease by the lease time, or fails with [`Lease::lost`] if it is no longer valid.
    ///
    /// A lease is valid until it is released or another is granted, even after it has expired.
    async fn renew(&self, lease: &Lease) -> Result<Signal, Error>;

    /// Adds all of a batch or none of it, and extends or releases the lease.
    ///
    /// This fails with [`Lease::lost`] if the lease is no longer valid, or if the log's length is
    /// not [`Batch::at`]. A batch with no records leaves [`ThreadInfo::updated`] as it is.
    async fn append(&self, lease: &Lease, batch: Batch) -> Result<Signal, Error>;

    /// Gives up a lease, if it is still valid.
    ///
    /// The release must take effect even if the future is dropped without being polled, so do the
    /// work at once or spawn it. If the release fails, the lease simply expires.
    fn release(&self, lease: &Lease) -> BoxFuture<'static, ()>;

    /// Returns a thread's records from the index `from` on. An unknown thread has none.
    async fn read(&self, thread: &str, from: usize) -> Result<Vec<String>, Error>;

    /// Makes the holder's next renewals and appends return [`Signal::Cancel`].
    async fn request_cancel(&self, thread: &str) -> Result<(), Error> {
        let purpose = format!("stop the run that another process has on the thread `{thread}`");
        Err(missing_method("request_cancel", &purpose))
    }

    /// Returns the threads that a listing asks for, in descending order of [`ThreadInfo::cursor`].
    ///
    /// A listing by user, by words or by wait goes to [`search`](Self::search) instead.
    async fn list(&self, _listing: &Listing) -> Result<Vec<ThreadInfo>, Error> {
        Err(missing_method("list", "list threads"))
    }

    /// Returns the head of each of these threads, or `None` for a thread that has no records.
    ///
    /// Implement this if you implement [`delete`](Self::delete). Without it, a follower may
    /// overlook that another process has replaced its thread by a new one with the same id.
    async fn heads(&self, _threads: &[Name]) -> Result<Vec<Option<Head>>, Error> {
        Err(missing_method("heads", "tell how long its logs are"))
    }

    /// Removes a thread together with its lease, its notices, its memos, its attachments, its
    /// words and its tallies.
    ///
    /// This fails with [`Lease::lost`] if the lease is no longer valid.
    async fn delete(&self, _lease: &Lease) -> Result<(), Error> {
        Err(missing_method("delete", "delete threads"))
    }

    /// Puts a ticket at the end of a thread's queue, or keeps its place for another lease time.
    ///
    /// Returns the number of tickets ahead of this one that have not expired. An urgent ticket is
    /// ahead of all that are not urgent.
    async fn queue(&self, _thread: &str, _ticket: i64, _is_urgent: bool) -> Result<usize, Error> {
        Err(missing_method("queue", "queue messages"))
    }

    /// Takes a ticket out of its queue.
    ///
    /// As with [`release`](Self::release), this must take effect even if the future is dropped.
    fn leave_queue(&self, _ticket: i64) -> BoxFuture<'static, ()> {
        Box::pin(future::ready(()))
    }

    /// Returns up to `limit` of the notices that are due, preferring those that are due longest.
    ///
    /// The returned notices are not due again until the time `claim` has passed. Notices come from
    /// [`Batch::notice`], and only those count whose batch had this [`Summary::team`] or none.
    async fn claim_notices(
        &self,
        _team: &str,
        _limit: usize,
        _claim: Duration,
    ) -> Result<Vec<Notice>, Error> {
        Err(missing_method("claim_notices", "keep notices for `notify`"))
    }

    /// Makes a notice due again after `retry_in`, or removes the notice if that is `None`.
    async fn settle_notice(&self, _id: i64, _retry_in: Option<Duration>) -> Result<(), Error> {
        Err(missing_method("settle_notice", "mark a notice as sent"))
    }

    /// Stores a memo so that it survives a power cut, and holds it for the time `hold`.
    ///
    /// It replaces a memo with the same id, and keeps that one's place and time of creation.
    async fn put_memo(&self, _memo: &Memo, _hold: Duration) -> Result<(), Error> {
        Err(missing_method("put_memo", "keep memos"))
    }

    /// Returns the memos that a query asks for.
    async fn memos(&self, _query: &MemoQuery) -> Result<Vec<StoredMemo>, Error> {
        Err(missing_method("memos", "find memos"))
    }

    /// Holds a memo for the time `hold` from now, if it exists. Zero ends the hold.
    async fn hold_memo(&self, _id: &str, _hold: Duration) -> Result<(), Error> {
        Err(missing_method("hold_memo", "hold a memo"))
    }

    /// Holds a memo if it exists and is not held, in one atomic step. Returns whether it did.
    async fn claim_memo(&self, _id: &str, _hold: Duration) -> Result<bool, Error> {
        Err(missing_method("claim_memo", "claim a memo"))
    }

    /// Removes a memo. Returns whether it was there.
    async fn remove_memo(&self, _id: &str) -> Result<bool, Error> {
        Err(missing_method("remove_memo", "remove a memo"))
    }

    /// Returns whether [`append`](Self::append) stores [`Batch::attachments`]. If it does not, no
    /// batch has any.
    fn keeps_attachments(&self) -> bool {
        false
    }

    /// Returns the Base64 that was appended to a thread under this digest, if any was.
    async fn attachment(&self, _thread: &str, _digest: &str) -> Result<Option<Text>, Error> {
        Err(missing_method("attachment", "read an attachment"))
    }

    /// Returns whether [`append`](Self::append) stores [`Batch::words`] and all of
    /// [`Batch::summary`]. If it does not, no batch has any words or tallies.
    ///
    /// The backend also counts how many records of each log are indexed. Words that begin within
    /// those records, or right after them, bring that number up to the length of the log.
    fn keeps_index(&self) -> bool {
        false
    }

    /// Returns the threads that meet all of a listing and have all of these terms, in its order.
    ///
    /// The terms stand for [`Listing::words`]. They may be in the words of different batches.
    async fn search(&self, _listing: &Listing, _terms: &[Term]) -> Result<Vec<ThreadInfo>, Error> {
        Err(missing_method(
            "search",
            "list threads by user, by words or by wait",
        ))
    }

    /// Returns up to `limit` of the threads that no one holds, and whose logs are not fully indexed.
    async fn unindexed(&self, _limit: usize) -> Result<Vec<Unindexed>, Error> {
        Ok(Vec::new())
    }

    /// Adds the words and the tallies that a thread lacks, and replaces all of its summary but the
    /// team if one is given.
    ///
    /// This needs no lease, and does nothing if the thread is no longer as it was returned.
    async fn index(
        &self,
        _thread: &Unindexed,
        _summary: Option<Summary>,
        _words: Words,
        _tallies: Vec<Tally>,
    ) -> Result<(), Error> {
        Err(missing_method("index", "index the rest of a log"))
    }

    /// Adds to a report the body of each stored tally from the time [`ReportBuilder::since`] on.
    ///
    /// The tallies of one thread come together, in the order of their numbers. With a `team`, only
    /// those threads count whose [`Summary::team`] is that one or none. Tallies come from
    /// [`Batch::tallies`] and from [`index`](Self::index), so this needs an index.
    async fn add_tallies(
        &self,
        _team: Option<&str>,
        _report: &mut ReportBuilder,
    ) -> Result<(), Error> {
        Err(missing_method("add_tallies", "report without its logs"))
    }

    /// Removes each thread whose [`Summary::user`] is this one, as [`delete`](Self::delete) does.
    /// Returns the ids of those that had records.
    ///
    /// It does so whoever holds the thread, whose lease is then no longer valid.
    async fn forget_user(&self, _user: &str) -> Result<Vec<Name>, Error> {
        Err(missing_method("forget_user", "forget a user"))
    }
}

/// A `Batch` holds the records of one append, which are stored all or none.
#[derive(Clone, Debug, Default)]
pub struct Batch {
    /// The index that the first record gets in the log.
    pub at: usize,
    /// The records, each of which is one line of JSON.
    pub records: Vec<String>,
    /// The files that the records refer to. The thread may have some of them already.
    pub attachments: Vec<StoredAttachment>,
    /// Where the thread stands after these records. Only the optional parts need this.
    pub summary: Summary,
    /// The words of these records, and of those before them under the same lease. Only the last
    /// batch of a command has them, and only [`Backend::search`] needs them.
    pub words: Option<Box<Words>>,
    /// The tallies of the runs that the command has changed. They come with the words, and only
    /// [`Backend::add_tallies`] needs them.
    pub tallies: Vec<Tally>,
    /// Whether these records, and all before them, must survive a power cut once `append` returns.
    /// Other records need only survive the death of the process.
    pub sync: bool,
    /// The body of a [`Notice`] to store with the records, which is due at once. Only
    /// [`Backend::claim_notices`] needs this.
    pub notice: Option<String>,
    /// Whether the lease ends with this append.
    pub release: bool,
}

/// A `StoredAttachment` is a large file that is kept beside its thread's log.
#[derive(Clone, Debug)]
pub struct StoredAttachment {
    /// A short hash of the contents, by which the file is found within its thread.
    pub digest: Text,
    /// The contents.
    pub base64: Text,
}

/// A `Head` says how far a thread's log has come.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Head {
    /// The thread's [incarnation](Lease::incarnation).
    pub incarnation: i64,
    /// The number of records in the log.
    pub len: usize,
}

/// A `Notice` says that a thread waits for a person. It is kept until it has been delivered.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Notice {
    /// An id that no other notice ever has.
    pub id: i64,
    /// The text that was appended as [`Batch::notice`].
    pub body: String,
    /// How often the notice has been claimed, this time included.
    pub tries: u32,
}

/// The source of an error from an optional method's default, by which the store recognizes one.
#[derive(Debug, thiserror::Error)]
#[error("`Backend::{method}` is not implemented")]
struct MissingMethod {
    method: &'static str,
}

fn missing_method(method: &'static str, purpose: &str) -> Error {
    let message = format!("this store cannot {purpose}");
    let hint = format!("implement `Backend::{method}` for the store's backend");
    Error::new(Code::Store, message, hint).with_source(MissingMethod { method })
}

/// Returns whether an error says that the backend does not implement the method that was called.
pub(super) fn is_missing_method(error: &Error) -> bool {
    let source = error.source();
    source.is_some_and(|source| source.is::<MissingMethod>())
}
