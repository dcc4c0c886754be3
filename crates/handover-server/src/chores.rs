//! What a server does without being asked.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use axum::http::HeaderMap;
use handover::store::Listing;
use handover::{Name, Status};
use tokio::time::{Instant, sleep, timeout};

use crate::App;
use crate::runs::Launch;

const ROUND: Duration = Duration::from_secs(1);
/// How long a run that could not be taken up is left alone.
const RETRY: Duration = Duration::from_secs(30);

pub(crate) async fn run(app: Arc<App>) {
    tokio::join!(recover_runs(&app), send_notices(&app));
}

/// Finishes the runs whose process has lost its lease. Replicas race for each, and the store picks one.
async fn recover_runs(app: &Arc<App>) {
    let abandoned = Listing { status: Some(Status::Running), unheld: true, ..Listing::default() };
    let mut tried: HashMap<(Name, usize), Instant> = HashMap::new();
    while app.runs.check_open().is_ok() {
        tried.retain(|_, at| at.elapsed() < RETRY);
        for thread in app.store.page(&abandoned).await.inspect_err(&app.on_trouble).unwrap_or_default() {
            let state = (thread.id.clone(), thread.records);
            if tried.contains_key(&state) {
                continue;
            }
            let run = app.team.thread(&app.store, &thread.id).recover();
            if Launch::new(run, &thread.id, &HeaderMap::new()).spawn(app, None).is_err() {
                break;
            }
            tried.insert(state, Instant::now());
        }
        sleep(ROUND).await;
    }
}

async fn send_notices(app: &App) {
    loop {
        let _ = app.team.send_notices(&app.store).await.inspect_err(&app.on_trouble);
        let _ = timeout(ROUND, app.doorbell.notified()).await;
    }
}
