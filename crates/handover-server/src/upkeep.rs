//! The server's slow background work: it completes the store's index, and deletes old threads.

use std::sync::Arc;
use std::time::Duration;

use handover::store::Expiry;
use handover::{Code, Error, Store, Team};
use tokio::time::{Instant, sleep};

use crate::background::Reporter;
use crate::chat::openai::UNNAMED_PREFIX;
use crate::state::ServerState;

/// How long the thread of a chat that no client named is kept after its last change.
const KEEP_UNNAMED_CHATS: Duration = Duration::from_hours(30 * 24);

const INDEX_INTERVAL: Duration = Duration::from_secs(5);

const MIN_SWEEP_INTERVAL: Duration = Duration::from_secs(1);
const MAX_SWEEP_INTERVAL: Duration = Duration::from_hours(1);

/// Does the upkeep until the future is dropped.
pub(crate) async fn run(state: Arc<ServerState>) {
    tokio::join!(update_index(&state), expire_threads(&state));
}

async fn update_index(state: &ServerState) {
    let mut reporter = Reporter::new(state);
    loop {
        reporter.report_new_error(&state.store.update_index().await);
        sleep(INDEX_INTERVAL).await;
    }
}

async fn expire_threads(state: &ServerState) {
    let mut reporter = Reporter::new(state);
    loop {
        let team = state.team();
        let of_team = team.expire_threads(&state.store).await;
        let unnamed = expire_unnamed_chats(&team, &state.store).await;
        // An old team's MCP servers end only when it is dropped.
        drop(team);
        reporter.report_new_error(&of_team.and(unnamed));

        // A reload may shorten the interval.
        let swept_at = Instant::now();
        while swept_at.elapsed() < sweep_interval(state) {
            sleep(MIN_SWEEP_INTERVAL).await;
        }
    }
}

/// Returns how long to wait between sweeps, so that a thread outlives its time by a tenth at most.
fn sweep_interval(state: &ServerState) -> Duration {
    let keep = state.team().keep_threads().unwrap_or(KEEP_UNNAMED_CHATS);
    (keep / 10).clamp(MIN_SWEEP_INTERVAL, MAX_SWEEP_INTERVAL)
}

async fn expire_unnamed_chats(team: &Team, store: &Store) -> Result<usize, Error> {
    let expiry = Expiry {
        team: team.name().clone(),
        // A thread with no team was not made by this server, whatever its id is.
        agents: Vec::new(),
        prefix: UNNAMED_PREFIX.into(),
        keep: KEEP_UNNAMED_CHATS,
    };
    match store.expire(&expiry).await {
        // The recovery of runs lists threads too, and reports a store that cannot.
        Err(error) if error.code() == Code::Store => Ok(0),
        result => result,
    }
}
