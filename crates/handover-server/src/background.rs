//! The server's background work: it does what is due on idle threads, and delivers notices.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use handover::store::{Listing, ThreadInfo};
use handover::{Decider, Error, Name, Status};
use tokio::time::{Instant, sleep, timeout};

use crate::clock::unix_millis;
use crate::runs::Launch;
use crate::state::ServerState;

/// How often the store is asked for abandoned runs, and for notices.
const POLL_INTERVAL: Duration = Duration::from_secs(1);

/// How long a run must stay without a lease before it is recovered.
///
/// After an outage of the store every lease has run out, and the runs that are alive need a moment
/// to renew theirs.
const GRACE_PERIOD: Duration = Duration::from_secs(2);

/// How long a run is left alone after an attempt to recover it made no progress.
const RETRY_DELAY: Duration = Duration::from_secs(5);

/// How often the rate limit drops what it knows of idle customers.
const SWEEP_INTERVAL: Duration = Duration::from_secs(60);

/// Does the background work until the future is dropped.
pub(crate) async fn run(state: Arc<ServerState>) {
    tokio::join!(
        recover_runs(&state),
        keep_routers_learning(&state),
        answer_queued_messages(&state),
        forget_idle_customers(&state),
        deliver_notices(&state)
    );
}

/// Has the routers that learn follow the store, also those of a team that replaces this one.
async fn keep_routers_learning(state: &ServerState) {
    while state.runs.ensure_open().is_ok() {
        state.team().keep_learning(&state.store);
        sleep(POLL_INTERVAL).await;
    }
}

/// A thread at one length of its log. A run that makes progress gets a new grace period.
#[derive(PartialEq, Eq, Hash)]
struct ThreadVersion {
    id: Name,
    records: usize,
}

/// Recovers the threads that [`overdue_threads`] finds, until the server drains.
///
/// Replicas race for each thread, and the store picks one of them.
async fn recover_runs(state: &Arc<ServerState>) {
    let mut reporter = Reporter::new(state);
    // When each abandoned run is due to be recovered.
    let mut deadlines: HashMap<ThreadVersion, Instant> = HashMap::new();

    while state.runs.ensure_open().is_ok() {
        let asked_at = Instant::now();
        let page = overdue_threads(state).await;
        let now = Instant::now();

        reporter.report_new_error(&page);
        let abandoned = page.unwrap_or_default();

        // A slow answer may mean an outage, after which every run needs a whole grace period.
        if now - asked_at >= GRACE_PERIOD {
            deadlines.clear();
        }

        let mut next_deadlines = HashMap::new();
        for thread in abandoned {
            let version = ThreadVersion {
                id: thread.id,
                records: thread.records,
            };
            let known_deadline = deadlines.get(&version).copied();
            let mut deadline = known_deadline.unwrap_or(now + GRACE_PERIOD);

            if deadline <= now && recover(state, &version.id).is_ok() {
                deadline = now + RETRY_DELAY;
            }
            next_deadlines.insert(version, deadline);
        }
        deadlines = next_deadlines;

        sleep(POLL_INTERVAL).await;
    }
}

/// Lists the team's threads whose run has lost its lease, or whose approval has expired.
async fn overdue_threads(state: &ServerState) -> Result<Vec<ThreadInfo>, Error> {
    let idle = Listing {
        team: Some(state.team().name().clone()),
        unheld: true,
        ..Listing::default()
    };
    let interrupted = Listing {
        status: Some(Status::Running),
        ..idle.clone()
    };

    let since_epoch = Duration::from_millis(unix_millis());
    let asked_before = since_epoch.saturating_sub(state.team().approval_timeout());
    let expired = Listing {
        status: Some(Status::Suspended),
        after: Some((asked_before.as_millis() as u64, Name::default())),
        ..idle
    };

    let mut threads = state.store.page(&interrupted).await?;
    threads.extend(state.store.page(&expired).await?);
    Ok(threads)
}

/// Answers the stored messages whose senders are gone, until the server drains.
async fn answer_queued_messages(state: &Arc<ServerState>) {
    let mut reporter = Reporter::new(state);
    while state.runs.ensure_open().is_ok() {
        let team_name = state.team().name().clone();
        let claimed = state.store.claim_queued_threads(&team_name).await;
        reporter.report_new_error(&claimed);

        for id in claimed.unwrap_or_default() {
            // Whoever ends a run that is still open answers the messages behind it.
            let snapshot = state.store.snapshot(&id).await;
            let snapshot = snapshot.unwrap_or_default();
            let is_running = snapshot.status() == Some(Status::Running);
            if !is_running && snapshot.waits_for() != Some(Decider::Operator) {
                // If the server is full, the thread is claimed again in some seconds.
                let _ = recover(state, &id);
            }
        }
        sleep(POLL_INTERVAL).await;
    }
}

/// Starts the work that is due on a thread, and does not wait for it.
fn recover(state: &Arc<ServerState>, id: &str) -> Result<(), Error> {
    let run = state.team().thread(&state.store, id).recover();
    Launch::new(state, id, run).spawn()?;
    Ok(())
}

/// Delivers a notice as soon as this server stores it, and polls for those of other processes.
async fn deliver_notices(state: &ServerState) {
    let mut reporter = Reporter::new(state);
    loop {
        let delivery = state.team().send_notices(&state.store).await;
        reporter.report_new_error(&delivery);

        let _ = timeout(POLL_INTERVAL, state.notice_stored.notified()).await;
    }
}

/// Keeps the rate limit's memory to the customers of the last few minutes.
async fn forget_idle_customers(state: &ServerState) {
    loop {
        sleep(SWEEP_INTERVAL).await;
        state.customer_rate.forget_idle_customers();
    }
}

/// A `Reporter` reports the errors of work that is repeated, without repeating itself.
///
/// A store that is down, or that cannot list threads at all, would otherwise fill the log.
pub(crate) struct Reporter<'a> {
    state: &'a ServerState,
    /// The error of the last attempt, if that failed.
    last_error: Option<Error>,
}

impl<'a> Reporter<'a> {
    pub fn new(state: &'a ServerState) -> Self {
        Self {
            state,
            last_error: None,
        }
    }

    /// Reports an attempt's error, unless the attempt before failed in the same way.
    pub fn report_new_error<T>(&mut self, result: &Result<T, Error>) {
        let Err(error) = result else {
            self.last_error = None;
            return;
        };
        if self.last_error.as_ref() != Some(error) {
            self.state.report(error);
            self.last_error = Some(error.clone());
        }
    }
}
