//! A backend that keeps threads in Postgres.
//!
//! Every change is one statement, so a process that freezes holds no lock. Every statement is also
//! safe to repeat, so one whose connection broke is simply tried again, and a run outlives a
//! restart of the database.

mod database;
mod error;
mod list;
mod migrate;
mod param;
mod password_file;
mod session;
mod settings;
mod statements;
mod tallies;
mod target;
mod tls;

use std::time::Duration;

use async_trait::async_trait;
use futures_util::future::BoxFuture;
use handover_core::{Error, Name, ReportBuilder, Tally, Text, Timestamp};
use tokio::runtime::Handle;
use tokio_postgres::Row;

use self::database::Database;
use self::param::{Param, Params};
use self::tallies::TallyColumns;
use self::target::Target;
use super::backend::{Backend, Batch, Head, Notice};
use super::lease::{Acquired, LEASE_TIME, Lease, Signal};
use super::listing::{Listing, ThreadInfo};
use super::memos::{Memo, MemoQuery, StoredMemo};
use super::search::{Term, Unindexed, Words};
use super::sql::{SummaryColumns, millis, missing_records, row_limit};
use super::sql_search::{self, FullText, Plan, WordRows};
use super::summary::Summary;
use crate::plumbing::id::random;

/// The backend of [`Store::postgres`](super::Store::postgres).
///
/// It waits for every commit to reach the disk.
pub struct Postgres {
    db: Database,
    /// The runtime for statements that must run even if no one waits for them.
    runtime: Handle,
    lease_time: Duration,
}

impl Postgres {
    /// Connects to `postgres://user:password@host:port/database`, and creates or migrates the
    /// tables `handover_*`.
    ///
    /// As for `psql`, what the URL leaves out comes from a service file, from variables such as
    /// `PGHOST` and `PGUSER`, and from `~/.pgpass`. Only `sslmode=verify-full` checks who is at the
    /// other end. The URL may also be that of PgBouncer, in session or in transaction mode.
    pub async fn connect(url: &str) -> Result<Self, Error> {
        let db = Database::connect(Target::parse(url)?).await?;
        migrate::migrate(&db).await?;
        Ok(Self {
            db,
            runtime: Handle::current(),
            lease_time: LEASE_TIME,
        })
    }

    /// Changes how long a lease lasts without renewal.
    #[must_use]
    pub fn with_lease_time(self, lease_time: Duration) -> Self {
        Self { lease_time, ..self }
    }

    /// Runs an append that has these parameters, and stores the batch's words, attachments and
    /// tallies in the same statement.
    async fn append_with_extras(
        &self,
        batch: &Batch,
        params: Params<'_>,
    ) -> Result<Vec<Row>, Error> {
        let words = WordRows::of(batch.words.as_deref());
        let files = &batch.attachments;
        let digests: Vec<&str> = files.iter().map(|file| &*file.digest).collect();
        let contents: Vec<&str> = files.iter().map(|file| &*file.base64).collect();

        let extras: Params<'_> = &[
            &words.from,
            &words.shown,
            &words.hidden,
            &digests,
            &contents,
        ];
        let tallies = TallyColumns::of(&batch.tallies);
        let params = [params, extras, &tallies.params()].concat();
        self.db
            .query(&statements::APPEND_WITH_EXTRAS, &params)
            .await
    }

    /// Starts work whose failure does not matter. It goes on even if the future is dropped.
    fn spawn_detached(
        &self,
        work: impl Future<Output = Result<Vec<Row>, Error>> + Send + 'static,
    ) -> BoxFuture<'static, ()> {
        let task = self.runtime.spawn(work);
        Box::pin(async move {
            let _ = task.await;
        })
    }
}

#[async_trait]
impl Backend for Postgres {
    fn lease_time(&self) -> Duration {
        self.lease_time
    }

    async fn acquire(&self, thread: &str) -> Result<Acquired, Error> {
        // The epoch is chosen here, so that a repeat recognizes a lease that the first try got.
        let epoch = random().cast_signed();
        let lease_time = millis(self.lease_time);
        let params: Params<'_> = &[&thread, &epoch, &lease_time];

        // The holder may release the thread between the two statements, and then both are repeated.
        loop {
            let granted = self.db.query(&statements::ACQUIRE, params).await?;
            if let Some(row) = granted.first() {
                return Ok(Acquired::Granted(Lease {
                    thread: thread.into(),
                    incarnation: row.get("incarnation"),
                    epoch,
                    len: get_count(row, "len"),
                }));
            }

            let holder = self.db.query(&statements::HOLDER, &[&thread]).await?;
            if let Some(row) = holder.first() {
                return Ok(Acquired::Held {
                    expires: get_time(row, "expires"),
                    len: get_count(row, "len"),
                });
            }
        }
    }

    async fn renew(&self, lease: &Lease) -> Result<Signal, Error> {
        let thread = lease.thread.as_str();
        let lease_time = millis(self.lease_time);
        let params: Params<'_> = &[&thread, &lease.incarnation, &lease.epoch, &lease_time];

        let rows = self.db.query(&statements::RENEW, params).await?;
        signal_or_lost(&rows, lease)
    }

    async fn append(&self, lease: &Lease, batch: Batch) -> Result<Signal, Error> {
        /// How many of the append's parameters `WAS_APPENDED` takes too.
        const SHARED_PARAMS: usize = 5;

        let lease_time = if batch.release {
            None
        } else {
            Some(millis(self.lease_time))
        };
        let params: Params<'_> = &[
            &lease.thread.as_str(),
            &lease.incarnation,
            &lease.epoch,
            &(batch.at as i64),
            &batch.records,
            &lease_time,
            &batch.notice,
        ];
        let summary = SummaryColumns::of(&batch.summary);
        let params = [params, &summary_params(&summary)].concat();

        let has_extras =
            batch.words.is_some() || !batch.attachments.is_empty() || !batch.tallies.is_empty();
        let mut rows = if has_extras {
            self.append_with_extras(&batch, &params).await?
        } else {
            self.db.query(&statements::APPEND, &params).await?
        };
        if rows.is_empty() {
            // An earlier try, whose answer was lost, may have appended the records.
            let params = &params[..SHARED_PARAMS];
            rows = self.db.query(statements::WAS_APPENDED, params).await?;
        }
        signal_or_lost(&rows, lease)
    }

    fn release(&self, lease: &Lease) -> BoxFuture<'static, ()> {
        let db = self.db.clone();
        let lease = lease.clone();
        self.spawn_detached(async move {
            let params: Params<'_> = &[&lease.thread.as_str(), &lease.incarnation, &lease.epoch];
            db.query(&statements::RELEASE, params).await
        })
    }

    async fn read(&self, thread: &str, from: usize) -> Result<Vec<String>, Error> {
        let params: Params<'_> = &[&thread, &(from as i64)];
        let rows = self.db.query(statements::READ, params).await?;

        if let Some(row) = rows.first()
            && get_count(row, "len") != from + rows.len()
        {
            return Err(missing_records(thread));
        }
        Ok(rows.into_iter().map(|row| row.get("body")).collect())
    }

    fn keeps_attachments(&self) -> bool {
        true
    }

    async fn attachment(&self, thread: &str, digest: &str) -> Result<Option<Text>, Error> {
        let params: Params<'_> = &[&thread, &digest];
        let rows = self.db.query(statements::READ_ATTACHMENT, params).await?;
        let base64: Option<String> = rows.first().map(|row| row.get("base64"));
        Ok(base64.map(Text::from))
    }

    async fn request_cancel(&self, thread: &str) -> Result<(), Error> {
        let params: Params<'_> = &[&thread];
        self.db.query(statements::REQUEST_CANCEL, params).await?;
        Ok(())
    }

    async fn list(&self, listing: &Listing) -> Result<Vec<ThreadInfo>, Error> {
        self.db.select(listing, &Plan::default()).await
    }

    fn keeps_index(&self) -> bool {
        true
    }

    async fn search(&self, listing: &Listing, terms: &[Term]) -> Result<Vec<ThreadInfo>, Error> {
        sql_search::search(&self.db, listing, terms).await
    }

    async fn unindexed(&self, limit: usize) -> Result<Vec<Unindexed>, Error> {
        let params: Params<'_> = &[&row_limit(limit)];
        let rows = self.db.query(&statements::UNINDEXED, params).await?;
        Ok(rows.iter().map(unindexed).collect())
    }

    async fn index(
        &self,
        thread: &Unindexed,
        summary: Option<Summary>,
        words: Words,
        tallies: Vec<Tally>,
    ) -> Result<(), Error> {
        let words = WordRows::of(Some(&words));
        let params: Params<'_> = &[
            &thread.thread.as_str(),
            &thread.head.incarnation,
            &(thread.head.len as i64),
            &(thread.indexed as i64),
            &words.shown,
            &words.hidden,
        ];
        let tallies = TallyColumns::of(&tallies);
        let params: Params<'_> = &[params, &tallies.params()].concat();

        if let Some(summary) = summary.as_ref().map(SummaryColumns::of) {
            let params = [params, &summary_params(&summary)].concat();
            self.db
                .query(&statements::INDEX_WITH_SUMMARY, &params)
                .await?;
        } else {
            self.db.query(&statements::INDEX, params).await?;
        }
        Ok(())
    }

    async fn add_tallies(
        &self,
        team: Option<&str>,
        report: &mut ReportBuilder,
    ) -> Result<(), Error> {
        tallies::add_to(report, &self.db, team).await
    }

    async fn heads(&self, threads: &[Name]) -> Result<Vec<Option<Head>>, Error> {
        let threads: Vec<&str> = threads.iter().map(Name::as_str).collect();
        let rows = self.db.query(statements::HEADS, &[&threads]).await?;
        Ok(rows.iter().map(head).collect())
    }

    async fn delete(&self, lease: &Lease) -> Result<(), Error> {
        let params: Params<'_> = &[&lease.thread.as_str(), &lease.incarnation, &lease.epoch];
        let deleted = self.db.query(&statements::DELETE, params).await?;
        if deleted.is_empty() {
            return Err(lease.lost());
        }
        Ok(())
    }

    async fn forget_user(&self, user: &str) -> Result<Vec<Name>, Error> {
        let rows = self.db.query(statements::FORGET_USER, &[&user]).await?;
        Ok(rows.iter().map(|row| get_name(row, "id")).collect())
    }

    async fn queue(&self, thread: &str, ticket: i64, is_urgent: bool) -> Result<usize, Error> {
        let params: Params<'_> = &[&thread, &ticket, &millis(self.lease_time), &is_urgent];
        let rows = self.db.query(&statements::JOIN_QUEUE, params).await?;
        Ok(rows.first().map_or(0, |row| get_count(row, "ahead")))
    }

    fn leave_queue(&self, ticket: i64) -> BoxFuture<'static, ()> {
        let db = self.db.clone();
        self.spawn_detached(async move { db.query(statements::LEAVE_QUEUE, &[&ticket]).await })
    }

    async fn claim_notices(
        &self,
        team: &str,
        limit: usize,
        claim: Duration,
    ) -> Result<Vec<Notice>, Error> {
        let params: Params<'_> = &[&row_limit(limit), &millis(claim), &team];
        let rows = self.db.query(&statements::CLAIM_NOTICES, params).await?;
        Ok(rows.iter().map(notice).collect())
    }

    async fn settle_notice(&self, id: i64, retry_in: Option<Duration>) -> Result<(), Error> {
        if let Some(pause) = retry_in {
            let params: Params<'_> = &[&id, &millis(pause)];
            self.db.query(&statements::POSTPONE_NOTICE, params).await?;
        } else {
            self.db.query(statements::DELETE_NOTICE, &[&id]).await?;
        }
        Ok(())
    }

    async fn put_memo(&self, memo: &Memo, hold: Duration) -> Result<(), Error> {
        let params: Params<'_> = &[
            &memo.id.as_str(),
            &memo.key,
            &memo.thread.as_str(),
            &memo.body,
            &millis(hold),
        ];
        self.db.query(&statements::PUT_MEMO, params).await?;
        Ok(())
    }

    async fn memos(&self, query: &MemoQuery) -> Result<Vec<StoredMemo>, Error> {
        let params: Params<'_> = &[
            &query.key,
            &query.thread.as_deref(),
            &query.unheld,
            &query.limit.map(row_limit),
        ];
        let rows = self.db.query(&statements::memos(query), params).await?;
        Ok(rows.iter().map(stored_memo).collect())
    }

    async fn hold_memo(&self, id: &str, hold: Duration) -> Result<(), Error> {
        let params: Params<'_> = &[&id, &millis(hold)];
        self.db.query(&statements::HOLD_MEMO, params).await?;
        Ok(())
    }

    async fn claim_memo(&self, id: &str, hold: Duration) -> Result<bool, Error> {
        let params: Params<'_> = &[&id, &millis(hold)];
        let claimed = self.db.query(&statements::CLAIM_MEMO, params).await?;
        Ok(!claimed.is_empty())
    }

    async fn remove_memo(&self, id: &str) -> Result<bool, Error> {
        let removed = self.db.query(statements::REMOVE_MEMO, &[&id]).await?;
        Ok(!removed.is_empty())
    }
}

/// Reads the answer of a statement that returns `cancel` only if the lease is still valid.
fn signal_or_lost(rows: &[Row], lease: &Lease) -> Result<Signal, Error> {
    match rows.first() {
        Some(row) => Ok(Signal::from_cancel_flag(row.get("cancel"))),
        None => Err(lease.lost()),
    }
}

/// Returns a summary's columns as parameters, in their order.
fn summary_params(summary: &SummaryColumns) -> [&dyn Param; 9] {
    [
        &summary.status,
        &summary.agent,
        &summary.team,
        &summary.incidents,
        &summary.owner,
        &summary.waits_for,
        &summary.waiting_since,
        &summary.holder,
        &summary.preview,
    ]
}

fn unindexed(row: &Row) -> Unindexed {
    let head = Head {
        incarnation: row.get("incarnation"),
        len: get_count(row, "len"),
    };
    Unindexed {
        thread: get_name(row, "id"),
        head,
        indexed: get_count(row, "indexed_len"),
    }
}

fn head(row: &Row) -> Option<Head> {
    let incarnation: Option<i64> = row.get("incarnation");
    Some(Head {
        incarnation: incarnation?,
        len: get_count(row, "len"),
    })
}

fn notice(row: &Row) -> Notice {
    Notice {
        id: row.get("id"),
        body: row.get("body"),
        tries: get_count(row, "tries") as u32,
    }
}

fn stored_memo(row: &Row) -> StoredMemo {
    let memo = Memo {
        id: get_name(row, "id"),
        key: row.get("key"),
        thread: get_name(row, "thread"),
        body: row.get("body"),
    };
    StoredMemo {
        memo,
        created: get_time(row, "created"),
        held: row.get("held"),
    }
}

fn get_name(row: &Row, column: &str) -> Name {
    let name: &str = row.get(column);
    name.into()
}

fn get_count(row: &Row, column: &str) -> usize {
    let count: i64 = row.get(column);
    count as usize
}

fn get_time(row: &Row, column: &str) -> Timestamp {
    let time: i64 = row.get(column);
    time.cast_unsigned()
}
