//! Asking the backend how far the followed threads have come.

use std::slice;
use std::sync::Weak;
use std::time::{Duration, Instant};

use handover_core::{Error, Name};

use super::Progress;
use super::watches::Followed;
use crate::store::Inner;
use crate::store::backend::{Backend, Head, is_missing_method};

const MIN_INTERVAL: Duration = Duration::from_millis(100);
const MAX_INTERVAL: Duration = Duration::from_secs(2);
/// The wait after a poll is this many times as long as the poll took. However many threads are
/// followed, that leaves most of the backend's time to the runs.
const IDLE_FACTOR: u32 = 10;

/// Polls the backend until no thread is followed, or the store is dropped.
pub(super) async fn poll_while_followed(store: Weak<Inner>) {
    let mut interval = MIN_INTERVAL;
    loop {
        tokio::time::sleep(interval).await;
        let Some(store) = store.upgrade() else {
            return;
        };
        let followed = store.watches.threads_to_poll();
        if followed.is_empty() {
            return;
        }

        let start = Instant::now();
        let polled = poll(&*store.backend, &followed).await;
        interval = (start.elapsed() * IDLE_FACTOR).clamp(MIN_INTERVAL, MAX_INTERVAL);

        // If the backend is down, the next poll makes up for this one.
        let Ok(answers) = polled else {
            continue;
        };
        for (asked, answer) in followed.iter().zip(answers) {
            store.watches.publish_polled(asked, answer);
        }
    }
}

/// Returns how far one thread has come, or `None` if it has no records.
pub(super) async fn read_progress(
    backend: &dyn Backend,
    thread: &Name,
) -> Result<Option<Progress>, Error> {
    match backend.heads(slice::from_ref(thread)).await {
        Ok(heads) => {
            let head = heads.first().copied().flatten();
            Ok(head.map(Progress::from))
        }
        Err(error) if is_missing_method(&error) => count_records(backend, thread, 0).await,
        Err(error) => Err(error),
    }
}

/// Returns how far each of the followed threads has come, or `None` for one that is gone.
async fn poll(
    backend: &dyn Backend,
    followed: &[Followed],
) -> Result<Vec<Option<Progress>>, Error> {
    let threads: Vec<Name> = followed.iter().map(|asked| asked.thread.clone()).collect();
    match backend.heads(&threads).await {
        Ok(heads) => Ok(progress_of_each(heads)),
        Err(error) if is_missing_method(&error) => poll_by_reading(backend, followed).await,
        Err(error) => Err(error),
    }
}

fn progress_of_each(heads: Vec<Option<Head>>) -> Vec<Option<Progress>> {
    let progress = heads.into_iter().map(|head| head.map(Progress::from));
    progress.collect()
}

/// Polls a backend that does not implement `heads`.
async fn poll_by_reading(
    backend: &dyn Backend,
    followed: &[Followed],
) -> Result<Vec<Option<Progress>>, Error> {
    let mut answers = Vec::with_capacity(followed.len());
    for asked in followed {
        // The last known record is read again, to tell an unchanged thread from a deleted one.
        let last_known = asked.progress.len.saturating_sub(1);
        answers.push(count_records(backend, &asked.thread, last_known).await?);
    }
    Ok(answers)
}

/// Finds a log's length by reading it from the index `from`. Returns `None` if no record is there.
async fn count_records(
    backend: &dyn Backend,
    thread: &str,
    from: usize,
) -> Result<Option<Progress>, Error> {
    let records = backend.read(thread, from).await?;
    if records.is_empty() {
        return Ok(None);
    }
    Ok(Some(Progress {
        incarnation: None,
        len: from + records.len(),
    }))
}
