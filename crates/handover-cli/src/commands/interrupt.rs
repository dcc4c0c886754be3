//! Lets Ctrl-C end long work in a way that keeps the results so far.

use std::pin::pin;

use handover::CancellationToken;

use crate::signals::Signals;

/// Awaits some work, whose token is cancelled when the process is asked to stop.
pub async fn until_interrupted<T>(work: impl AsyncFnOnce(CancellationToken) -> T) -> T {
    let mut signals = Signals::listen();
    let stop = CancellationToken::new();
    let mut working = pin!(work(stop.clone()));

    tokio::select! {
        result = &mut working => return result,
        () = signals.next() => stop.cancel(),
    }
    working.await
}
