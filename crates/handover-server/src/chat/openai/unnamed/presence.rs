//! Shows other requests, in any process, that a client still waits for its answer.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;
use std::time::Duration;

use handover::{CancellationToken, Name};
use parking_lot::Mutex;
use tokio::sync::{Mutex as AsyncMutex, OwnedMutexGuard};
use tokio::time::sleep;

use crate::state::ServerState;

/// How long a request's mark stays held after its server has died.
pub(super) const HOLD_TIME: Duration = Duration::from_secs(3);

const RENEWAL_INTERVAL: Duration = Duration::from_secs(1);

/// What a server knows of its own requests without asking the store.
#[derive(Default)]
pub(crate) struct LocalRequests {
    /// The ids of the marks whose clients are connected to this server.
    connected: Mutex<HashSet<Name>>,
    locks: Mutex<HashMap<String, Arc<AsyncMutex<()>>>>,
}

impl LocalRequests {
    pub(super) fn is_connected(&self, mark_id: &Name) -> bool {
        self.connected.lock().contains(mark_id)
    }

    /// Waits until no other request of this server has a turn under this name.
    pub(super) async fn take_turn<'a>(&'a self, name: &'a str) -> Turn<'a> {
        // The turn is made first, so that it also tidies up if its request is dropped as it waits.
        let mut turn = Turn {
            requests: self,
            name,
            guard: None,
        };
        let lock = self.locks.lock().entry(name.into()).or_default().clone();
        turn.guard = Some(lock.lock_owned().await);
        turn
    }
}

/// One request's turn. Dropping it lets the next request in.
pub(super) struct Turn<'a> {
    requests: &'a LocalRequests,
    name: &'a str,
    guard: Option<OwnedMutexGuard<()>>,
}

impl Drop for Turn<'_> {
    fn drop(&mut self) {
        self.guard = None;
        let mut locks = self.requests.locks.lock();
        let is_unused = |lock: &Arc<_>| Arc::strong_count(lock) == 1;
        if locks.get(self.name).is_some_and(is_unused) {
            locks.remove(self.name);
        }
    }
}

/// A `Presence` keeps a request's mark held until it is dropped.
pub(super) struct Presence {
    state: Arc<ServerState>,
    mark_id: Name,
    stop_renewing: CancellationToken,
}

impl Presence {
    pub fn begin(state: &Arc<ServerState>, mark_id: Name) -> Self {
        state.chats.connected.lock().insert(mark_id.clone());
        let presence = Self {
            state: state.clone(),
            mark_id: mark_id.clone(),
            stop_renewing: CancellationToken::new(),
        };

        let store = state.store.clone();
        let stop = presence.stop_renewing.clone();
        tokio::spawn(async move {
            while let Some(()) = stop.run_until_cancelled(sleep(RENEWAL_INTERVAL)).await {
                // The next renewal may get through. If none does, an equal request joins the run.
                let _ = store.hold_memo(&mark_id, HOLD_TIME).await;
            }
        });
        presence
    }
}

impl Drop for Presence {
    fn drop(&mut self) {
        self.stop_renewing.cancel();
        self.state.chats.connected.lock().remove(&self.mark_id);
    }
}
