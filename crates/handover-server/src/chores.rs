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
/// After an outage of the store every lease has run out, and the runs that are alive need a moment to renew theirs.
const GRACE: Duration = Duration::from_secs(2);
/// How long a run that could not be taken up is left alone.
const RETRY: Duration = Duration::from_secs(30);

pub(crate) async fn run(app: Arc<App>) {
    tokio::join!(recover_runs(&app), send_notices(&app));
}

/// Finishes the runs whose process has lost its lease. Replicas race for each, and the store picks one.
async fn recover_runs(app: &Arc<App>) {
    let abandoned = Listing {
        status: Some(Status::Running),
        unheld: true,
        ..Listing::default()
    };
    // By thread and length.
    let mut due: HashMap<(Name, usize), Instant> = HashMap::new();
    while app.runs.check_open().is_ok() {
        let asked = Instant::now();
        let threads = app
            .store
            .page(&abandoned)
            .await
            .inspect_err(&app.on_trouble)
            .unwrap_or_default();
        let (now, earlier) = (Instant::now(), std::mem::take(&mut due));
        for thread in threads {
            let state = (thread.id.clone(), thread.records);
            let mut at = earlier
                .get(&state)
                .copied()
                .filter(|_| now - asked < GRACE)
                .unwrap_or(now + GRACE);
            let run = app.team.thread(&app.store, &thread.id).recover();
            if at <= now
                && Launch::new(run, &thread.id, &HeaderMap::new())
                    .spawn(app, None)
                    .is_ok()
            {
                at = now + RETRY;
            }
            due.insert(state, at);
        }
        sleep(ROUND).await;
    }
}

async fn send_notices(app: &App) {
    loop {
        let _ = app
            .team
            .send_notices(&app.store)
            .await
            .inspect_err(&app.on_trouble);
        let _ = timeout(ROUND, app.doorbell.notified()).await;
    }
}
