//! The signals that ask a program to stop.

#[cfg(not(unix))]
pub use self::other::Signals;
#[cfg(unix)]
pub use self::unix::Signals;

#[cfg(unix)]
mod unix {
    use std::future;
    use std::task::{Context, Poll};

    use tokio::signal::unix::{Signal, SignalKind, signal};

    /// Listens for SIGINT, SIGTERM and SIGHUP.
    pub struct Signals {
        listeners: Vec<Signal>,
    }

    impl Signals {
        /// Catches the signals from this moment on.
        pub fn listen() -> Self {
            let kinds = [
                SignalKind::interrupt(),
                SignalKind::terminate(),
                SignalKind::hangup(),
            ];

            // A signal that cannot be caught keeps its default effect, which ends the process.
            let mut listeners = Vec::new();
            for kind in kinds {
                if let Ok(listener) = signal(kind) {
                    listeners.push(listener);
                }
            }
            Self { listeners }
        }

        /// Waits for the next of the signals.
        pub async fn next(&mut self) {
            future::poll_fn(|context| self.poll_next(context)).await;
        }

        fn poll_next(&mut self, context: &mut Context<'_>) -> Poll<()> {
            for listener in &mut self.listeners {
                if listener.poll_recv(context).is_ready() {
                    return Poll::Ready(());
                }
            }
            Poll::Pending
        }
    }
}

#[cfg(not(unix))]
mod other {
    use std::future;

    /// Listens for Ctrl-C.
    pub struct Signals;

    impl Signals {
        /// Creates the listener. Ctrl-C is caught from the first wait on.
        pub fn listen() -> Self {
            Self
        }

        /// Waits for the next Ctrl-C, or for ever if that cannot be caught.
        pub async fn next(&mut self) {
            if tokio::signal::ctrl_c().await.is_err() {
                future::pending::<()>().await;
            }
        }
    }
}
