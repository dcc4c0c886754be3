//! The signals that ask a program to stop.

/// They are caught from the moment that this is made.
pub struct Signals(#[cfg(unix)] Vec<tokio::signal::unix::Signal>);

impl Signals {
    #[cfg(unix)]
    pub fn listen() -> Self {
        use tokio::signal::unix::{SignalKind, signal};
        Self(
            [
                SignalKind::interrupt(),
                SignalKind::terminate(),
                SignalKind::hangup(),
            ]
            .into_iter()
            .flat_map(signal)
            .collect(),
        )
    }

    #[cfg(unix)]
    pub async fn next(&mut self) {
        use std::task::Poll::{Pending, Ready};
        std::future::poll_fn(|cx| {
            if self.0.iter_mut().any(|it| it.poll_recv(cx).is_ready()) {
                Ready(())
            } else {
                Pending
            }
        })
        .await;
    }

    #[cfg(not(unix))]
    pub fn listen() -> Self {
        Self()
    }

    #[cfg(not(unix))]
    pub async fn next(&mut self) {
        if tokio::signal::ctrl_c().await.is_err() {
            std::future::pending().await
        }
    }
}
