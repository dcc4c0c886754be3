//! Keeps a cancel from losing the result of a delegate's tool.
//!
//! Such a result passes the delegate's guardrails before it reaches the run that can store it. A
//! cancel stops delegates wherever they are, so it first waits for the results that are on the way.

use std::future::pending;
use std::sync::atomic::{AtomicBool, Ordering};

use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;
use tokio_util::task::task_tracker::TaskTrackerToken;

/// The results that the delegates of one run, at any depth, have yet to get stored.
pub(in crate::run) struct UnstoredResults {
    tracker: TaskTracker,
    is_run_stopping: AtomicBool,
    run_stopped: CancellationToken,
}

/// An `UnstoredResult` holds a cancel back until it is dropped.
pub(super) type UnstoredResult = TaskTrackerToken;

impl Default for UnstoredResults {
    fn default() -> Self {
        // Only a tracker that is closed says when it is empty, and it still takes new tokens.
        let tracker = TaskTracker::new();
        tracker.close();
        Self {
            tracker,
            is_run_stopping: AtomicBool::new(false),
            run_stopped: CancellationToken::new(),
        }
    }
}

impl UnstoredResults {
    pub(super) fn add(&self) -> UnstoredResult {
        self.tracker.token()
    }

    /// Lets no more tools start, and waits until no result is on its way.
    pub(super) async fn drain(&self) {
        self.is_run_stopping.store(true, Ordering::Relaxed);
        self.tracker.wait().await;
        self.run_stopped.cancel();
    }

    /// Runs a delegate's tool, unless the run is stopping.
    pub(super) async fn run_tool<T>(&self, tool: impl Future<Output = T>) -> Option<T> {
        if self.is_run_stopping.load(Ordering::Relaxed) {
            return None;
        }
        tokio::select! {
            biased;
            // An abort takes a moment to reach a delegate's tasks, and the tool must not use it.
            () = self.run_stopped.cancelled() => pending().await,
            result = tool => Some(result),
        }
    }
}
