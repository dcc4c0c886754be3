//! The signals that ask a program to stop, or a server to reload.

#[cfg(not(unix))]
pub use self::other::Signals;
#[cfg(unix)]
pub use self::unix::Signals;

#[cfg(unix)]
mod unix {
    use std::future;
    use std::task::{Context, Poll};

    use tokio::signal::unix::{Signal, SignalKind, signal};

    /// Listens for some signals.
    pub struct Signals {
        listeners: Vec<Signal>,
    }

    impl Signals {
        /// Catches SIGINT, SIGTERM and SIGHUP from this moment on.
        pub fn listen() -> Self {
            Self::of(&[
                SignalKind::interrupt(),
                SignalKind::terminate(),
                SignalKind::hangup(),
            ])
        }

        /// Catches SIGINT and SIGTERM, which stop a server.
        pub fn to_stop_serving() -> Self {
            Self::of(&[SignalKind::interrupt(), SignalKind::terminate()])
        }

        /// Catches SIGHUP, which has a server read its team again.
        pub fn to_reload() -> Self {
            Self::of(&[SignalKind::hangup()])
        }

        fn of(kinds: &[SignalKind]) -> Self {
            // A signal that cannot be caught keeps its default effect, which ends the process.
            let mut listeners = Vec::new();
            for kind in kinds {
                if let Ok(listener) = signal(*kind) {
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

    /// Listens for Ctrl-C, or for nothing.
    pub struct Signals {
        catches_ctrl_c: bool,
    }

    impl Signals {
        /// Creates the listener. Ctrl-C is caught from the first wait on.
        pub fn listen() -> Self {
            Self {
                catches_ctrl_c: true,
            }
        }

        /// Creates the listener for what stops a server, which is Ctrl-C too.
        pub fn to_stop_serving() -> Self {
            Self::listen()
        }

        /// Creates a listener that waits for ever, since this system has no signal to reload.
        pub fn to_reload() -> Self {
            Self {
                catches_ctrl_c: false,
            }
        }

        /// Waits for the next Ctrl-C, or for ever if that is not caught.
        pub async fn next(&mut self) {
            if !self.catches_ctrl_c || tokio::signal::ctrl_c().await.is_err() {
                future::pending::<()>().await;
            }
        }
    }
}
