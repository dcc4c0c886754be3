//! A backend that keeps threads in a SQLite file.
//!
//! Each method hands a job to the thread that owns the connection. The jobs' SQL is in `threads`,
//! `attachments`, `list`, `words`, `tallies`, `queue`, `notices` and `memos`.
//!
//! Processes share no clock but the time of day, which can be set back. So whatever runs out is
//! stored with its term, and one that has more than its term left is cut back to that.

mod attachments;
mod error;
mod list;
mod memos;
mod migrate;
mod notices;
mod open;
mod queue;
mod tallies;
mod threads;
mod words;
mod worker;

use std::path::Path;
use std::time::Duration;

use async_trait::async_trait;
use futures_util::future::BoxFuture;
use handover_core::{Error, Name, ReportBuilder, Tally, Text};

use self::worker::{Access, Worker};
use super::backend::{Backend, Batch, Head, Notice};
use super::lease::{Acquired, LEASE_TIME, Lease, Signal};
use super::listing::{Listing, ThreadInfo};
use super::memos::{Memo, MemoQuery, StoredMemo};
use super::search::{Term, Unindexed, Words};
use super::sql::{SummaryColumns, TALLIES_PER_PAGE};
use super::sql_search::{self, FullText, Plan, WordRows};
use super::summary::Summary;
use crate::plumbing::clock::now;

/// SQLite takes a negative `LIMIT` to mean that there is none.
const NO_LIMIT: i64 = -1;

/// The backend of [`Store::sqlite`](super::Store::sqlite).
pub struct Sqlite {
    worker: Worker,
    lease_time: Duration,
}

impl Sqlite {
    /// Opens a database, or creates one that only its owner can read.
    pub fn open(path: impl AsRef<Path>) -> Result<Self, Error> {
        let path = path.as_ref();
        let db = open::open(path)?;
        Ok(Self {
            worker: Worker::start(db, path)?,
            lease_time: LEASE_TIME,
        })
    }

    /// Changes how long a lease lasts without renewal.
    #[must_use]
    pub fn with_lease_time(self, lease_time: Duration) -> Self {
        Self { lease_time, ..self }
    }
}

#[async_trait]
impl Backend for Sqlite {
    fn lease_time(&self) -> Duration {
        self.lease_time
    }

    async fn acquire(&self, thread: &str) -> Result<Acquired, Error> {
        let thread = Name::from(thread);
        let lease_time = self.lease_time;
        let job = move |db: &_| threads::acquire(db, &thread, lease_time);
        self.worker.submit(Access::Write, job).await
    }

    async fn renew(&self, lease: &Lease) -> Result<Signal, Error> {
        let lease = lease.clone();
        let lease_time = self.lease_time;
        let job = move |db: &_| threads::renew(db, &lease, lease_time);
        self.worker.submit(Access::Write, job).await
    }

    async fn append(&self, lease: &Lease, batch: Batch) -> Result<Signal, Error> {
        let access = if batch.sync {
            Access::SyncedWrite
        } else {
            Access::Write
        };
        let lease = lease.clone();
        let lease_time = self.lease_time;
        let words = WordRows::of(batch.words.as_deref());
        let job = move |db: &_| threads::append(db, &lease, &batch, &words, lease_time);
        self.worker.submit(access, job).await
    }

    fn release(&self, lease: &Lease) -> BoxFuture<'static, ()> {
        let lease = lease.clone();
        let job = move |db: &_| threads::release(db, &lease);
        self.worker.submit_detached(Access::Write, job)
    }

    async fn read(&self, thread: &str, from: usize) -> Result<Vec<String>, Error> {
        let thread = Name::from(thread);
        let job = move |db: &_| threads::read(db, &thread, from);
        self.worker.submit(Access::Read, job).await
    }

    fn keeps_attachments(&self) -> bool {
        true
    }

    async fn attachment(&self, thread: &str, digest: &str) -> Result<Option<Text>, Error> {
        let thread = Name::from(thread);
        let digest = Name::from(digest);
        let job = move |db: &_| attachments::read(db, &thread, &digest);
        self.worker.submit(Access::Read, job).await
    }

    async fn request_cancel(&self, thread: &str) -> Result<(), Error> {
        let thread = Name::from(thread);
        let job = move |db: &_| threads::request_cancel(db, &thread);
        self.worker.submit(Access::Write, job).await
    }

    async fn list(&self, listing: &Listing) -> Result<Vec<ThreadInfo>, Error> {
        self.worker.select(listing, &Plan::default()).await
    }

    fn keeps_index(&self) -> bool {
        true
    }

    async fn search(&self, listing: &Listing, terms: &[Term]) -> Result<Vec<ThreadInfo>, Error> {
        sql_search::search(&self.worker, listing, terms).await
    }

    async fn unindexed(&self, limit: usize) -> Result<Vec<Unindexed>, Error> {
        let job = move |db: &_| words::unindexed(db, limit);
        self.worker.submit(Access::Read, job).await
    }

    async fn index(
        &self,
        thread: &Unindexed,
        summary: Option<Summary>,
        words: Words,
        tallies: Vec<Tally>,
    ) -> Result<(), Error> {
        let thread = thread.clone();
        let summary = summary.as_ref().map(SummaryColumns::of);
        let words = WordRows::of(Some(&words));
        let job = move |db: &_| threads::index(db, &thread, summary.as_ref(), &words, &tallies);
        self.worker.submit(Access::Write, job).await
    }

    async fn add_tallies(
        &self,
        team: Option<&str>,
        report: &mut ReportBuilder,
    ) -> Result<(), Error> {
        let since = report.since();
        let read_after = |position| {
            let team = team.map(Name::from);
            let job = move |db: &_| tallies::page(db, since, team.as_deref(), position);
            self.worker.submit(Access::Read, job)
        };

        let mut next_page = Some(read_after(i64::MIN));
        while let Some(reading) = next_page {
            let page = reading.await?;
            // The worker reads on while this page is added up.
            let last = page.get(TALLIES_PER_PAGE - 1);
            next_page = last.map(|(position, _)| read_after(*position));
            for (_, body) in &page {
                report.add(body);
            }
        }
        Ok(())
    }

    async fn heads(&self, ids: &[Name]) -> Result<Vec<Option<Head>>, Error> {
        let ids = ids.to_vec();
        let job = move |db: &_| ids.iter().map(|id| threads::head(db, id)).collect();
        self.worker.submit(Access::Read, job).await
    }

    async fn delete(&self, lease: &Lease) -> Result<(), Error> {
        let lease = lease.clone();
        let job = move |db: &_| threads::delete(db, &lease);
        self.worker.submit(Access::Erase, job).await
    }

    async fn forget_user(&self, user: &str) -> Result<Vec<Name>, Error> {
        let user = Name::from(user);
        let job = move |db: &_| threads::forget_user(db, &user);
        self.worker.submit(Access::EraseOrFail, job).await
    }

    async fn queue(&self, thread: &str, ticket: i64, is_urgent: bool) -> Result<usize, Error> {
        let thread = Name::from(thread);
        let lease_time = self.lease_time;
        let job = move |db: &_| queue::join(db, &thread, ticket, is_urgent, lease_time);
        self.worker.submit(Access::Write, job).await
    }

    fn leave_queue(&self, ticket: i64) -> BoxFuture<'static, ()> {
        let job = move |db: &_| queue::leave(db, ticket);
        self.worker.submit_detached(Access::Write, job)
    }

    async fn claim_notices(
        &self,
        team: &str,
        limit: usize,
        claim: Duration,
    ) -> Result<Vec<Notice>, Error> {
        let team = Name::from(team);
        let job = move |db: &_| notices::claim(db, &team, limit, claim);
        self.worker.submit(Access::Write, job).await
    }

    async fn settle_notice(&self, id: i64, retry_in: Option<Duration>) -> Result<(), Error> {
        let job = move |db: &_| notices::settle(db, id, retry_in);
        self.worker.submit(Access::Write, job).await
    }

    async fn put_memo(&self, memo: &Memo, hold: Duration) -> Result<(), Error> {
        let memo = memo.clone();
        let job = move |db: &_| memos::put(db, &memo, hold);
        self.worker.submit(Access::SyncedWrite, job).await
    }

    async fn memos(&self, query: &MemoQuery) -> Result<Vec<StoredMemo>, Error> {
        let query = query.clone();
        let job = move |db: &_| memos::find(db, &query);
        self.worker.submit(Access::Read, job).await
    }

    async fn hold_memo(&self, id: &str, hold: Duration) -> Result<(), Error> {
        let id = Name::from(id);
        let job = move |db: &_| memos::hold(db, &id, hold);
        self.worker.submit(Access::Write, job).await
    }

    async fn claim_memo(&self, id: &str, hold: Duration) -> Result<bool, Error> {
        let id = Name::from(id);
        let job = move |db: &_| memos::claim(db, &id, hold);
        self.worker.submit(Access::Write, job).await
    }

    async fn remove_memo(&self, id: &str) -> Result<bool, Error> {
        let id = Name::from(id);
        let job = move |db: &_| memos::remove(db, &id);
        self.worker.submit(Access::Write, job).await
    }
}

#[async_trait]
impl FullText for Worker {
    async fn is_common(&self, term: Term) -> Result<bool, Error> {
        let job = move |db: &_| words::is_common(db, term);
        self.submit(Access::Read, job).await
    }

    async fn select(&self, listing: &Listing, plan: &Plan) -> Result<Vec<ThreadInfo>, Error> {
        let listing = listing.clone();
        let plan = plan.clone();
        let job = move |db: &_| list::list(db, &listing, &plan);
        self.submit(Access::Read, job).await
    }
}

/// Returns the time of day as the database stores it.
fn now_millis() -> i64 {
    now().cast_signed()
}
