//! The world outside the simulated process, which also decides when that process dies.

use std::collections::HashMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicIsize, AtomicUsize, Ordering};

use futures_util::FutureExt;
use handover::store::Batch;
use handover::{CancellationToken, Name, Text};
use parking_lot::Mutex;

use crate::support::Disk;

/// A number of crash points that no conversation reaches.
const NEVER: isize = isize::MAX;

/// The `World` holds what a crash cannot undo: payments made, replies bought, and promises given.
///
/// The process passes a crash point wherever it touches the world: before a model replies, before
/// a guardrail decides, and both before and after a tool acts or a batch is stored.
#[derive(Default)]
pub struct World {
    /// The number of crash points that the process will still get past.
    points_left: AtomicIsize,
    /// A token that is cancelled when the process dies.
    crashed: CancellationToken,
    /// How often money was paid under each idempotency key.
    payments: Mutex<HashMap<Name, usize>>,
    /// The messages that the user has been told are stored.
    acknowledged: Mutex<Vec<Text>>,
    /// The number of replies that the model has given.
    replies: AtomicUsize,
}

impl World {
    /// Creates a world in which the process dies at this crash point, counted from 0.
    pub fn with_a_crash_at(crash_point: isize) -> Arc<Self> {
        Arc::new(Self {
            points_left: AtomicIsize::new(crash_point),
            ..Self::default()
        })
    }

    pub fn without_a_crash() -> Arc<Self> {
        Self::with_a_crash_at(NEVER)
    }

    /// Passes one crash point. Once the process has died, this never returns to any of its tasks.
    pub async fn crash_point(&self) {
        let points_left = self.points_left.fetch_sub(1, Ordering::Relaxed);
        if points_left <= 0 {
            self.crashed.cancel();
            std::future::pending::<()>().await;
        }
    }

    /// Awaits the process's work, and drops it if the process dies. Returns `None` in that case.
    pub async fn run_until_crash<T>(&self, work: impl Future<Output = T>) -> Option<T> {
        self.crashed.run_until_cancelled(work).await
    }

    /// Clears the way for a new process, which will not crash.
    pub async fn restart(&self) {
        // Yielding lets the runtime drop the tasks of the dead process.
        tokio::task::yield_now().await;
        self.points_left.store(NEVER, Ordering::Relaxed);
    }

    /// Creates storage that has a crash point before and after each append.
    pub fn disk(self: &Arc<Self>) -> Disk {
        let world = Arc::clone(self);
        let hook = Arc::new(move |_: &Batch| {
            let world = Arc::clone(&world);
            let pass_crash_point = async move {
                world.crash_point().await;
                Ok(())
            };
            pass_crash_point.boxed()
        });

        Disk {
            before: Some(hook.clone()),
            after: Some(hook),
            ..Disk::default()
        }
    }

    /// Does the work of a tool that changes nothing. It has the same crash points as a payment.
    pub async fn look(self: Arc<Self>) {
        self.crash_point().await;
        self.crash_point().await;
    }

    /// Does the work of a tool that pays. The process may die just before or just after it pays.
    pub async fn pay(self: Arc<Self>, key: Name) {
        self.crash_point().await;
        *self.payments.lock().entry(key).or_default() += 1;
        self.crash_point().await;
    }

    /// Returns how often money was paid under each idempotency key.
    pub fn payments(&self) -> HashMap<Name, usize> {
        self.payments.lock().clone()
    }

    /// Notes that the user has been told that a message is stored.
    pub fn acknowledge(&self, message: Text) {
        self.acknowledged.lock().push(message);
    }

    /// Returns the messages that the user has been told are stored.
    pub fn acknowledged(&self) -> Vec<Text> {
        self.acknowledged.lock().clone()
    }

    /// Counts a reply of the model, and returns the number of replies before it.
    pub fn count_reply(&self) -> usize {
        self.replies.fetch_add(1, Ordering::Relaxed)
    }

    /// Returns the number of replies that the model has given, whether or not they were stored.
    pub fn reply_count(&self) -> usize {
        self.replies.load(Ordering::Relaxed)
    }
}
