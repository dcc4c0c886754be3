//! One life of one replica, which can freeze and crash.

use std::future::{pending, poll_fn};
use std::panic::AssertUnwindSafe;
use std::pin::pin;
use std::sync::Arc;
use std::task::ready;

use futures_util::FutureExt;
use handover::CancellationToken;
use parking_lot::Mutex;
use tokio::task::JoinHandle;
use tokio::time::{Instant, sleep, sleep_until};

use super::tally::Occurrence;
use super::world::{LEASE_TIME, World};

/// A `Process` stops all its work at once when it freezes or crashes.
///
/// The engine runs tools and delegates as tasks of their own. Those stop as soon as they next touch
/// the world, which no one outside can tell from their having stopped at once.
pub struct Process {
    pub world: Arc<World>,
    pub crashed: CancellationToken,
    wakes_at: Mutex<Instant>,
}

impl Process {
    pub fn new(world: &Arc<World>) -> Arc<Self> {
        Arc::new(Self {
            world: Arc::clone(world),
            crashed: CancellationToken::new(),
            wakes_at: Mutex::new(Instant::now()),
        })
    }

    /// Does some work in a task of this process. The task gives `None` if the process crashes.
    pub fn spawn<T: Send + 'static>(
        self: &Arc<Self>,
        work: impl Future<Output = T> + Send + 'static,
    ) -> JoinHandle<Option<T>> {
        tokio::spawn(Arc::clone(self).perform(work))
    }

    /// Does what [`Process::spawn`] does, for a command that the simulation must see the end of.
    pub fn serve<T: Send + 'static>(
        self: &Arc<Self>,
        work: impl Future<Output = T> + Send + 'static,
    ) -> JoinHandle<Option<T>> {
        let world = Arc::clone(&self.world);
        let performing = Arc::clone(self).perform(work);
        tokio::spawn(async move { world.during_request(performing).await })
    }

    async fn perform<T>(self: Arc<Self>, work: impl Future<Output = T>) -> Option<T> {
        let work = AssertUnwindSafe(self.only_while_awake(work)).catch_unwind();
        let result = self.crashed.run_until_cancelled(work).await?;
        if result.is_err() {
            self.world.report("panic", "see the message above");
        }
        result.ok()
    }

    async fn only_while_awake<T>(&self, work: impl Future<Output = T>) -> T {
        let mut work = pin!(work);
        let mut alarm = pin!(sleep_until(Instant::now()));
        poll_fn(|context| {
            if let Some(wakes_at) = self.frozen_until() {
                alarm.as_mut().reset(wakes_at);
                ready!(alarm.as_mut().poll(context));
            }
            work.as_mut().poll(context)
        })
        .await
    }

    pub fn frozen_until(&self) -> Option<Instant> {
        let wakes_at = *self.wakes_at.lock();
        (Instant::now() < wakes_at).then_some(wakes_at)
    }

    /// Returns whether the process is dead or frozen, or has only just woken.
    pub fn has_stopped_lately(&self) -> bool {
        self.crashed.is_cancelled() || self.wakes_at.lock().elapsed() < LEASE_TIME / 2
    }

    /// Stops the process for less than a lease lasts, or for long enough that it is replaced.
    pub fn freeze(&self) {
        *self.wakes_at.lock() = Instant::now() + self.world.draw_millis(1_000..12_000);
    }

    /// Waits while the process is frozen. After a crash, this never returns.
    pub async fn when_running(&self) {
        while let Some(wakes_at) = self.frozen_until() {
            sleep_until(wakes_at).await;
        }
        if self.crashed.is_cancelled() {
            pending::<()>().await;
        }
    }

    /// Passes a point at which the process crashes once in `n` times, and freezes as often.
    pub async fn risk(&self, n: u64) {
        self.when_running().await;
        if self.world.strikes(Occurrence::Crash, n) {
            self.crashed.cancel();
        } else if self.world.strikes(Occurrence::Freeze, n) {
            self.freeze();
        }
        self.when_running().await;
    }

    /// Waits for a service that takes up to this long, at some risk to the process.
    pub async fn wait_for_service(&self, longest_millis: u64) {
        sleep(self.world.draw_millis(0..longest_millis)).await;
        self.risk(400).await;
    }
}
