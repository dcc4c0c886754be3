//! Keeps a server's connections within the number of files that the process may open.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use handover::CancellationToken;
use parking_lot::Mutex;
use tokio::time::Instant;

/// How long a connection may be idle before it can lose its place. A new one needs a moment to
/// send its request.
const GRACE_PERIOD: Duration = Duration::from_millis(250);

/// The most places that are kept free of requests, so that a health check can get in.
const MAX_SPARE_PLACES: usize = 32;

/// A `Pool` counts the open connections, and knows which of them have no request in progress.
pub struct Pool {
    capacity: usize,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    open: usize,
    /// The idle connections by their tickets, so that the one which has been idle longest is first.
    idle: BTreeMap<u64, IdleConnection>,
    last_ticket: u64,
}

struct IdleConnection {
    since: Instant,
    close: CancellationToken,
}

impl Pool {
    /// Creates a pool that leaves a quarter of the files for the store, providers and tools.
    pub fn for_open_files(limit: Option<u64>) -> Arc<Self> {
        let files = usize::try_from(limit.unwrap_or(u64::MAX)).unwrap_or(usize::MAX);
        Arc::new(Self {
            capacity: files - files / 4,
            state: Mutex::default(),
        })
    }

    /// Returns whether every place is taken.
    pub fn is_full(&self) -> bool {
        self.state.lock().open >= self.capacity
    }

    /// Returns whether so many requests are in progress that they have begun to fill the spare
    /// places.
    pub fn is_too_busy(&self) -> bool {
        let spare_places = MAX_SPARE_PLACES.min(self.capacity / 4);
        let state = self.state.lock();
        state.open - state.idle.len() > self.capacity - spare_places
    }

    /// Closes the connection that has been idle longest. Returns whether there was one to close.
    pub fn close_longest_idle(&self) -> bool {
        let mut state = self.state.lock();
        let Some(entry) = state.idle.first_entry() else {
            return false;
        };
        if entry.get().since.elapsed() < GRACE_PERIOD {
            return false;
        }
        entry.remove().close.cancel();
        true
    }

    /// Gives a new connection a place. It is idle until its first request.
    pub fn admit(self: &Arc<Self>) -> Arc<Place> {
        self.state.lock().open += 1;
        let place = Arc::new(Place {
            pool: self.clone(),
            close: CancellationToken::new(),
            ticket: Mutex::new(None),
        });
        place.become_idle();
        place
    }
}

/// One connection's place in a [`Pool`]. Dropping it frees the place.
pub struct Place {
    pub pool: Arc<Pool>,
    /// This is cancelled when the connection must make room for another.
    pub close: CancellationToken,
    /// The connection's key among the idle ones, while it is idle.
    ticket: Mutex<Option<u64>>,
}

impl Place {
    /// Keeps the connection from being closed as idle until the returned value is dropped.
    pub fn begin_request(self: &Arc<Self>) -> RequestInProgress {
        self.stop_being_idle();
        RequestInProgress(self.clone())
    }

    fn become_idle(&self) {
        self.stop_being_idle();
        let connection = IdleConnection {
            since: Instant::now(),
            close: self.close.clone(),
        };

        let mut ticket = self.ticket.lock();
        let mut state = self.pool.state.lock();
        state.last_ticket += 1;
        let new_ticket = state.last_ticket;
        state.idle.insert(new_ticket, connection);
        *ticket = Some(new_ticket);
    }

    fn stop_being_idle(&self) {
        if let Some(ticket) = self.ticket.lock().take() {
            self.pool.state.lock().idle.remove(&ticket);
        }
    }
}

impl Drop for Place {
    fn drop(&mut self) {
        self.stop_being_idle();
        self.pool.state.lock().open -= 1;
    }
}

/// A request whose response has not ended yet.
pub struct RequestInProgress(Arc<Place>);

impl Drop for RequestInProgress {
    fn drop(&mut self) {
        self.0.become_idle();
    }
}
