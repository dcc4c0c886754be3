//! A backend that keeps threads in memory.

use std::collections::{BTreeMap, HashMap};
use std::future;
use std::time::Duration;

use async_trait::async_trait;
use futures_util::future::BoxFuture;
use handover_core::{Error, Name, ReportBuilder, Tally, Text, Timestamp};
use parking_lot::Mutex;

use super::backend::{Backend, Batch, Head, Notice};
use super::lease::{Acquired, LEASE_TIME, Lease, Signal};
use super::listing::{Listing, Order, ThreadInfo};
use super::local_memos::LocalMemos;
use super::memos::{Memo, MemoQuery, StoredMemo};
use super::queue::LocalQueue;
use super::search::{Term, Unindexed, Words};
use super::steady_clock::{steady_now, time_after};
use super::summary::Summary;
use crate::plumbing::clock::now;
use crate::plumbing::id::random;

/// The backend of [`Store::memory`](super::Store::memory).
pub struct Memory {
    threads: Mutex<Threads>,
    queue: LocalQueue,
    notices: Mutex<Vec<StoredNotice>>,
    memos: LocalMemos,
    lease_time: Duration,
}

type Threads = HashMap<Name, StoredThread>;

/// A thread's log and lease. A thread with no records is here only while it is leased.
#[derive(Default)]
struct StoredThread {
    records: Vec<String>,
    /// The Base64 of each attachment, by its digest.
    attachments: HashMap<String, Text>,
    summary: Summary,
    words: Words,
    /// The number of records at the start of the log whose words are in `words`.
    indexed: usize,
    /// The tallies by their numbers.
    tallies: BTreeMap<usize, Tally>,
    updated: Timestamp,
    incarnation: i64,
    /// The epoch of the latest lease.
    epoch: i64,
    /// When the latest lease expires, or `None` if it was released.
    expires: Option<Timestamp>,
    is_cancel_requested: bool,
}

struct StoredNotice {
    notice: Notice,
    thread: Name,
    /// The summary of the batch that brought the notice, which says whose it is.
    summary: Summary,
    due: Timestamp,
}

impl Default for Memory {
    fn default() -> Self {
        Self {
            threads: Mutex::default(),
            queue: LocalQueue::default(),
            notices: Mutex::default(),
            memos: LocalMemos::default(),
            lease_time: LEASE_TIME,
        }
    }
}

impl Memory {
    /// Changes how long a lease lasts without renewal.
    #[must_use]
    pub fn with_lease_time(self, lease_time: Duration) -> Self {
        Self { lease_time, ..self }
    }

    /// Creates a backend that holds one thread.
    pub(super) fn with_thread(id: &Name, records: Vec<String>, summary: Summary) -> Self {
        let thread = StoredThread {
            records,
            summary,
            ..StoredThread::default()
        };
        let mut memory = Self::default();
        memory.threads.get_mut().insert(id.clone(), thread);
        memory
    }

    fn remove(&self, threads: &mut Threads, id: &str) {
        threads.remove(id);
        self.notices.lock().retain(|stored| stored.thread != id);
        self.memos.remove_thread(id);
    }

    fn add_notice(&self, thread: &Name, summary: &Summary, body: String) {
        let notice = Notice {
            id: random().cast_signed(),
            body,
            tries: 0,
        };
        self.notices.lock().push(StoredNotice {
            notice,
            thread: thread.clone(),
            summary: summary.clone(),
            due: steady_now(),
        });
    }
}

#[async_trait]
impl Backend for Memory {
    fn lease_time(&self) -> Duration {
        self.lease_time
    }

    async fn acquire(&self, id: &str) -> Result<Acquired, Error> {
        let mut threads = self.threads.lock();
        let entry = threads.entry(id.into());
        let thread = entry.or_insert_with(StoredThread::with_random_incarnation);

        let len = thread.records.len();
        if let Some(expires) = thread.held_until() {
            return Ok(Acquired::Held { expires, len });
        }

        thread.epoch += 1;
        thread.expires = Some(time_after(self.lease_time));
        thread.is_cancel_requested = false;
        Ok(Acquired::Granted(Lease {
            thread: id.into(),
            incarnation: thread.incarnation,
            epoch: thread.epoch,
            len,
        }))
    }

    async fn renew(&self, lease: &Lease) -> Result<Signal, Error> {
        let mut threads = self.threads.lock();
        let thread = leased_thread(&mut threads, lease)?;
        thread.expires = Some(time_after(self.lease_time));
        Ok(Signal::from_cancel_flag(thread.is_cancel_requested))
    }

    async fn append(&self, lease: &Lease, batch: Batch) -> Result<Signal, Error> {
        let mut threads = self.threads.lock();
        let thread = leased_thread(&mut threads, lease)?;
        if thread.records.len() != batch.at {
            return Err(lease.lost());
        }

        if !batch.records.is_empty() {
            thread.updated = now();
        }
        thread.records.extend(batch.records);
        for attachment in batch.attachments {
            let digest = attachment.digest.to_string();
            thread.attachments.insert(digest, attachment.base64);
        }
        thread.summary = batch.summary;
        if let Some(words) = batch.words {
            thread.add_words(*words);
        }
        thread.put_tallies(batch.tallies);
        thread.expires = if batch.release {
            None
        } else {
            Some(time_after(self.lease_time))
        };
        if let Some(body) = batch.notice {
            self.add_notice(&lease.thread, &thread.summary, body);
        }
        Ok(Signal::from_cancel_flag(thread.is_cancel_requested))
    }

    fn release(&self, lease: &Lease) -> BoxFuture<'static, ()> {
        let mut threads = self.threads.lock();
        if let Ok(thread) = leased_thread(&mut threads, lease) {
            thread.expires = None;
            if thread.records.is_empty() {
                threads.remove(&lease.thread);
            }
        }
        Box::pin(future::ready(()))
    }

    async fn read(&self, id: &str, from: usize) -> Result<Vec<String>, Error> {
        let threads = self.threads.lock();
        let Some(thread) = threads.get(id) else {
            return Ok(Vec::new());
        };
        let records = thread.records.get(from..).unwrap_or_default();
        Ok(records.to_vec())
    }

    fn keeps_attachments(&self) -> bool {
        true
    }

    async fn attachment(&self, thread: &str, digest: &str) -> Result<Option<Text>, Error> {
        let threads = self.threads.lock();
        let Some(thread) = threads.get(thread) else {
            return Ok(None);
        };
        Ok(thread.attachments.get(digest).cloned())
    }

    async fn request_cancel(&self, id: &str) -> Result<(), Error> {
        if let Some(thread) = self.threads.lock().get_mut(id) {
            thread.is_cancel_requested = true;
        }
        Ok(())
    }

    async fn list(&self, listing: &Listing) -> Result<Vec<ThreadInfo>, Error> {
        self.search(listing, &[]).await
    }

    fn keeps_index(&self) -> bool {
        true
    }

    async fn search(&self, listing: &Listing, terms: &[Term]) -> Result<Vec<ThreadInfo>, Error> {
        let threads = self.threads.lock();
        let mut list: Vec<_> = threads
            .iter()
            .filter(|(_, thread)| thread.has_terms(terms, listing.as_customer))
            .map(|(id, thread)| thread.info(id))
            .filter(|info| info.records > 0 && listing.matches(info))
            .collect();

        list.sort_unstable_by_key(|info| listing.order.cursor(info));
        if listing.order == Order::Updated {
            list.reverse();
        }
        if let Some(limit) = listing.limit {
            list.truncate(limit);
        }
        Ok(list)
    }

    async fn unindexed(&self, limit: usize) -> Result<Vec<Unindexed>, Error> {
        let threads = self.threads.lock();
        let unindexed = threads
            .iter()
            .filter(|(_, thread)| thread.held_until().is_none())
            .filter_map(|(id, thread)| thread.unindexed(id));
        Ok(unindexed.take(limit).collect())
    }

    async fn index(
        &self,
        seen: &Unindexed,
        summary: Option<Summary>,
        words: Words,
        tallies: Vec<Tally>,
    ) -> Result<(), Error> {
        let mut threads = self.threads.lock();
        if let Some(thread) = threads.get_mut(&seen.thread)
            && thread.unindexed(&seen.thread).as_ref() == Some(seen)
        {
            thread.add_words(words);
            thread.put_tallies(tallies);
            if let Some(summary) = summary {
                let team = thread.summary.team.take();
                thread.summary = Summary { team, ..summary };
            }
        }
        Ok(())
    }

    async fn add_tallies(
        &self,
        team: Option<&str>,
        report: &mut ReportBuilder,
    ) -> Result<(), Error> {
        for thread in self.threads.lock().values() {
            if team.is_none_or(|team| thread.summary.belongs_to(team)) {
                for tally in thread.tallies.values() {
                    report.add(&tally.body);
                }
            }
        }
        Ok(())
    }

    async fn heads(&self, ids: &[Name]) -> Result<Vec<Option<Head>>, Error> {
        let threads = self.threads.lock();
        Ok(ids.iter().map(|id| threads.get(id)?.head()).collect())
    }

    async fn delete(&self, lease: &Lease) -> Result<(), Error> {
        let mut threads = self.threads.lock();
        leased_thread(&mut threads, lease)?;
        self.remove(&mut threads, &lease.thread);
        Ok(())
    }

    async fn forget_user(&self, user: &str) -> Result<Vec<Name>, Error> {
        let mut threads = self.threads.lock();
        let owned: Vec<ThreadInfo> = threads
            .iter()
            .filter(|(_, thread)| thread.summary.user.as_deref() == Some(user))
            .map(|(id, thread)| thread.info(id))
            .collect();

        let mut ids = Vec::new();
        for thread in owned {
            self.remove(&mut threads, &thread.id);
            if thread.records > 0 {
                ids.push(thread.id);
            }
        }
        Ok(ids)
    }

    async fn queue(&self, thread: &str, ticket: i64, is_urgent: bool) -> Result<usize, Error> {
        Ok(self.queue.join(thread, ticket, is_urgent, self.lease_time))
    }

    fn leave_queue(&self, ticket: i64) -> BoxFuture<'static, ()> {
        self.queue.leave(ticket);
        Box::pin(future::ready(()))
    }

    async fn claim_notices(
        &self,
        team: &str,
        limit: usize,
        claim: Duration,
    ) -> Result<Vec<Notice>, Error> {
        let mut notices = self.notices.lock();
        notices.sort_by_key(|stored| stored.due);

        let now = steady_now();
        let mut claimed = Vec::new();
        let own = notices
            .iter_mut()
            .filter(|stored| stored.summary.belongs_to(team));
        for stored in own.take(limit) {
            if stored.due > now {
                break;
            }
            stored.due = time_after(claim);
            stored.notice.tries += 1;
            claimed.push(stored.notice.clone());
        }
        Ok(claimed)
    }

    async fn settle_notice(&self, id: i64, retry_in: Option<Duration>) -> Result<(), Error> {
        let mut notices = self.notices.lock();
        let Some(index) = notices.iter().position(|stored| stored.notice.id == id) else {
            return Ok(());
        };
        if let Some(pause) = retry_in {
            notices[index].due = time_after(pause);
        } else {
            notices.remove(index);
        }
        Ok(())
    }

    async fn put_memo(&self, memo: &Memo, hold: Duration) -> Result<(), Error> {
        self.memos.put(memo, hold);
        Ok(())
    }

    async fn memos(&self, query: &MemoQuery) -> Result<Vec<StoredMemo>, Error> {
        Ok(self.memos.find(query))
    }

    async fn hold_memo(&self, id: &str, hold: Duration) -> Result<(), Error> {
        self.memos.hold(id, hold);
        Ok(())
    }

    async fn claim_memo(&self, id: &str, hold: Duration) -> Result<bool, Error> {
        Ok(self.memos.claim(id, hold))
    }

    async fn remove_memo(&self, id: &str) -> Result<bool, Error> {
        Ok(self.memos.remove(id))
    }
}

impl StoredThread {
    fn with_random_incarnation() -> Self {
        Self {
            incarnation: random().cast_signed(),
            ..Self::default()
        }
    }

    /// Returns when the lease expires, if the thread has one that has not expired yet.
    fn held_until(&self) -> Option<Timestamp> {
        self.expires.filter(|expires| *expires > steady_now())
    }

    fn is_leased_to(&self, lease: &Lease) -> bool {
        self.incarnation == lease.incarnation && self.epoch == lease.epoch && self.expires.is_some()
    }

    fn head(&self) -> Option<Head> {
        if self.records.is_empty() {
            return None;
        }
        Some(Head {
            incarnation: self.incarnation,
            len: self.records.len(),
        })
    }

    fn unindexed(&self, id: &Name) -> Option<Unindexed> {
        let head = self.head().filter(|head| self.indexed < head.len)?;
        Some(Unindexed {
            thread: id.clone(),
            head,
            indexed: self.indexed,
        })
    }

    fn add_words(&mut self, words: Words) {
        if words.from <= self.indexed {
            self.indexed = self.records.len();
        }
        self.words.shown.extend(words.shown);
        self.words.hidden.extend(words.hidden);
    }

    fn put_tallies(&mut self, tallies: Vec<Tally>) {
        for tally in tallies {
            self.tallies.insert(tally.number, tally);
        }
    }

    fn has_terms(&self, terms: &[Term], as_customer: bool) -> bool {
        let Words { shown, hidden, .. } = &self.words;
        let has_term = |term| shown.contains(term) || (!as_customer && hidden.contains(term));
        terms.iter().all(has_term)
    }

    fn info(&self, id: &Name) -> ThreadInfo {
        ThreadInfo {
            id: id.clone(),
            summary: self.summary.clone(),
            records: self.records.len(),
            updated: self.updated,
            held: self.held_until().is_some(),
        }
    }
}

/// Returns the thread that a lease is for, if the lease is still valid.
fn leased_thread<'a>(
    threads: &'a mut Threads,
    lease: &Lease,
) -> Result<&'a mut StoredThread, Error> {
    match threads.get_mut(&lease.thread) {
        Some(thread) if thread.is_leased_to(lease) => Ok(thread),
        _ => Err(lease.lost()),
    }
}
