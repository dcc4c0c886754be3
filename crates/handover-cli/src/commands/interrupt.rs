//! Lets Ctrl-C end long work in a way that keeps the results so far.

use std::pin::pin;

use handover::CancellationToken;

use crate::signals::Signals;

/// Awaits some work, and cancels its token if the process is asked to stop.
pub async fn cancel_on_signal<T>(stop: &CancellationToken, work: impl Future<Output = T>) -> T {
    let mut signals = Signals::listen();
    let mut work = pin!(work);

    tokio::select! {
        result = &mut work => return result,
        () = signals.next() => stop.cancel(),
    }
    work.await
}
