//! A process's connection to the shared database, which is slow, and goes away at the worst times.

use std::future::ready;
use std::sync::Arc;
use std::time::Duration;

use futures_util::FutureExt;
use futures_util::future::BoxFuture;
use handover::store::{
    Acquired, Backend, Batch, Head, Lease, Listing, Memo, MemoQuery, Memory, Signal, StoredMemo,
    ThreadInfo,
};
use handover::{Code, Error, Name, async_trait};
use tokio::time::sleep;

use super::process::Process;
use super::tally::Occurrence;
use super::world::{StoredNotice, Tenure, TenureState, World};

/// Each kind of trouble strikes once in this many writes.
const WRITE_ODDS: u64 = 700;

/// The same for all other requests, of which those who wait make a great many.
const POLL_ODDS: u64 = 8_000;

pub struct Connection {
    pub process: Arc<Process>,
}

impl Connection {
    fn world(&self) -> &World {
        &self.process.world
    }

    fn memory(&self) -> &Memory {
        &self.world().memory
    }

    /// Makes a request. Trouble may come before the database acts on it, or before its answer does.
    async fn request<T>(
        &self,
        odds: u64,
        operation: impl Future<Output = Result<T, Error>>,
    ) -> Result<T, Error> {
        let world = self.world();
        self.process.risk(odds * 2).await;
        if world.one_in(4) {
            sleep(world.draw_millis(1..30)).await;
        }

        if !world.has_outage() && world.strikes(Occurrence::OutageBeforeCommit, odds) {
            world.begin_outage();
        }
        let mut result = if world.has_outage() {
            Err(unreachable_database())
        } else {
            operation.await
        };
        if result.is_ok() && world.strikes(Occurrence::OutageAfterCommit, odds) {
            world.begin_outage();
            result = Err(unreachable_database());
        }

        self.process.risk(odds * 2).await;
        result
    }

    /// Returns whether a request that no one waits for would get through.
    fn is_connected(&self) -> bool {
        !self.process.crashed.is_cancelled() && !self.world().has_outage()
    }

    fn begin_tenure(&self, lease: &Lease) {
        let mut facts = self.world().facts();
        if let Some(index) = facts.latest_tenure(&lease.thread)
            && facts.tenures[index].state == TenureState::Held
        {
            let earlier = &mut facts.tenures[index];
            earlier.state = match earlier.process.upgrade() {
                Some(holder) if !holder.has_stopped_lately() => TenureState::Snatched,
                _ => TenureState::Forfeited,
            };
        }
        facts.tenures.push(Tenure {
            thread: lease.thread.clone(),
            epoch: lease.epoch,
            process: Arc::downgrade(&self.process),
            state: TenureState::Held,
        });
    }

    fn end_tenure(&self, lease: &Lease) {
        let mut facts = self.world().facts();
        let mut tenures = facts.tenures.iter_mut();
        let own = tenures.rfind(|own| own.thread == lease.thread && own.epoch == lease.epoch);
        let own = own.expect("the lease was granted");

        match own.state {
            TenureState::Held => own.state = TenureState::GivenUp,
            TenureState::Forfeited => self.world().count(Occurrence::WakeAfterReplacement),
            TenureState::GivenUp | TenureState::Snatched => {}
        }
    }

    async fn commit(&self, lease: &Lease, batch: Batch) -> Result<Signal, Error> {
        let signal = self.memory().append(lease, batch.clone()).await?;
        if batch.release {
            self.end_tenure(lease);
        }
        if let Some(body) = batch.notice {
            self.world().facts().notices.push(StoredNotice {
                thread: lease.thread.clone(),
                body,
                records: batch.at + batch.records.len(),
            });
        }

        let starts_a_tool = batch
            .records
            .iter()
            .any(|line| line.contains("tool_started"));
        if starts_a_tool && self.world().strikes(Occurrence::FreezeAtToolStart, 150) {
            self.process.freeze();
        }
        Ok(signal)
    }
}

fn unreachable_database() -> Error {
    Error::new(Code::Store, "the database is away", "try again")
}

#[async_trait]
impl Backend for Connection {
    fn lease_time(&self) -> Duration {
        self.memory().lease_time()
    }

    async fn acquire(&self, thread: &str) -> Result<Acquired, Error> {
        let acquiring = async {
            let acquired = self.memory().acquire(thread).await?;
            if let Acquired::Granted(lease) = &acquired {
                self.begin_tenure(lease);
            }
            Ok(acquired)
        };
        self.request(POLL_ODDS, acquiring).await
    }

    async fn renew(&self, lease: &Lease) -> Result<Signal, Error> {
        // A replica that has just woken must not learn at once that it has been replaced.
        sleep(Duration::from_millis(1)).await;
        self.request(POLL_ODDS, self.memory().renew(lease)).await
    }

    async fn append(&self, lease: &Lease, batch: Batch) -> Result<Signal, Error> {
        self.request(WRITE_ODDS, self.commit(lease, batch)).await
    }

    fn release(&self, lease: &Lease) -> BoxFuture<'static, ()> {
        if !self.process.crashed.is_cancelled() {
            self.end_tenure(lease);
        }
        if self.is_connected() {
            return self.memory().release(lease);
        }
        ready(()).boxed()
    }

    async fn read(&self, thread: &str, from: usize) -> Result<Vec<String>, Error> {
        let reading = self.memory().read(thread, from);
        self.request(POLL_ODDS, reading).await
    }

    async fn request_cancel(&self, thread: &str) -> Result<(), Error> {
        let requesting = self.memory().request_cancel(thread);
        self.request(POLL_ODDS, requesting).await
    }

    async fn list(&self, listing: &Listing) -> Result<Vec<ThreadInfo>, Error> {
        self.request(POLL_ODDS, self.memory().list(listing)).await
    }

    async fn heads(&self, threads: &[Name]) -> Result<Vec<Option<Head>>, Error> {
        self.request(POLL_ODDS, self.memory().heads(threads)).await
    }

    async fn queue(&self, thread: &str, ticket: i64, is_urgent: bool) -> Result<usize, Error> {
        let queueing = self.memory().queue(thread, ticket, is_urgent);
        self.request(POLL_ODDS, queueing).await
    }

    fn leave_queue(&self, ticket: i64) -> BoxFuture<'static, ()> {
        if self.is_connected() {
            return self.memory().leave_queue(ticket);
        }
        ready(()).boxed()
    }

    async fn put_memo(&self, memo: &Memo, hold: Duration) -> Result<(), Error> {
        let putting = self.memory().put_memo(memo, hold);
        self.request(WRITE_ODDS, putting).await
    }

    async fn memos(&self, query: &MemoQuery) -> Result<Vec<StoredMemo>, Error> {
        self.request(POLL_ODDS, self.memory().memos(query)).await
    }

    async fn hold_memo(&self, id: &str, hold: Duration) -> Result<(), Error> {
        let holding = self.memory().hold_memo(id, hold);
        self.request(WRITE_ODDS, holding).await
    }

    async fn claim_memo(&self, id: &str, hold: Duration) -> Result<bool, Error> {
        let claiming = self.memory().claim_memo(id, hold);
        self.request(WRITE_ODDS, claiming).await
    }

    async fn remove_memo(&self, id: &str) -> Result<bool, Error> {
        let removing = self.memory().remove_memo(id);
        self.request(WRITE_ODDS, removing).await
    }
}
