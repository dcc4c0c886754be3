//! Follows what the models do in a store, to learn from that and to keep the precision on it.
//!
//! What the router knows of the traffic is a function of the store's newest threads, and is kept
//! only in memory. So replicas come to know the same, and a deleted thread leaves nothing behind.
//!
//! `window` keeps up with those threads, `runs` reads what happened in each, `labels` decides what
//! that teaches today's team, and `lesson` learns it.

mod labels;
mod lesson;
mod runs;
mod window;

use std::sync::{Arc, Weak};
use std::time::Duration;

use handover_core::{Code, Error};
use parking_lot::Mutex;
use tokio::sync::{OwnedMutexGuard, oneshot};
use tokio::task::JoinHandle;
use tokio::time::{Instant, sleep};

use self::labels::Labelled;
use self::lesson::{Embeddings, Lesson};
use self::window::Window;
use super::{Router, Settings, Shared};
use crate::router::Traffic;

/// The shortest and the longest pause between two looks at the store.
const MIN_PAUSE: Duration = Duration::from_secs(2);
const MAX_PAUSE: Duration = Duration::from_secs(30);

/// Work is followed by a rest of this many times its length, so that it takes a tenth of one core.
const REST_FACTOR: u32 = 10;

/// `Learning` is the part of a router's state that follows a store.
#[derive(Default)]
pub(super) struct Learning {
    latest: Mutex<Lesson>,
    follower: Mutex<Option<Follower>>,
    /// Whoever is looking at the store or learning from it holds this lock.
    progress: Arc<tokio::sync::Mutex<Progress>>,
}

impl Learning {
    pub fn latest(&self) -> Lesson {
        self.latest.lock().clone()
    }
}

/// The background task, and what it is to follow.
struct Follower {
    traffic: Traffic,
    task: JoinHandle<()>,
}

/// How far the router has come with the traffic.
#[derive(Default)]
struct Progress {
    window: Window,
    embeddings: Embeddings,
    /// The messages that the latest lesson is of.
    labelled: Labelled,
    /// When the rest after that lesson ends.
    rest_ends: Option<Instant>,
}

/// Has the background task follow this traffic, and starts that task unless it is running.
pub(super) fn follow(router: &Router, traffic: Traffic) {
    let mut follower = router.shared.learning.follower.lock();
    match &mut *follower {
        // A task ends with its runtime, which a router may outlive.
        Some(follower) if !follower.task.is_finished() => follower.traffic = traffic,
        _ => {
            let following = keep_following(router.settings.clone(), Arc::downgrade(&router.shared));
            let task = tokio::spawn(following);
            *follower = Some(Follower { traffic, task });
        }
    }
}

/// Learns from the traffic as it is now.
pub(super) async fn catch_up(router: &Router, traffic: Traffic) -> Result<(), Error> {
    let progress = look(router, &traffic).await?;
    learn(router, &traffic, progress).await
}

/// Looks at the store again and again, until the router is dropped.
async fn keep_following(settings: Settings, shared: Weak<Shared>) {
    let mut pause = MIN_PAUSE;
    let mut is_failing = false;
    loop {
        // A process that answers one message has ended before the first look.
        sleep(pause).await;
        let Some(shared) = shared.upgrade() else {
            return;
        };
        let router = Router {
            settings: settings.clone(),
            shared,
        };

        let result = look_and_learn_if_due(&router).await;
        if let Err(error) = &result
            && !is_failing
        {
            tracing::warn!("the router cannot follow the store, and keeps trying: {error}");
        }
        is_failing = result.is_err();
        pause = result.unwrap_or(MAX_PAUSE);
    }
}

/// Returns how long to pause afterwards.
async fn look_and_learn_if_due(router: &Router) -> Result<Duration, Error> {
    let traffic = match &*router.shared.learning.follower.lock() {
        Some(follower) => follower.traffic.clone(),
        None => return Ok(MIN_PAUSE),
    };

    let started = Instant::now();
    let progress = look(router, &traffic).await?;
    let pause = (started.elapsed() * REST_FACTOR).clamp(MIN_PAUSE, MAX_PAUSE);

    let is_rested = progress.rest_ends.is_none_or(|end| end <= Instant::now());
    let has_other_agents = progress.labelled.handoffs != traffic.handoffs;
    if is_rested || has_other_agents || progress.window.calls_for_learning() {
        learn(router, &traffic, progress).await?;
    }
    Ok(pause)
}

/// Brings the window up to date, and returns with the lock on it.
async fn look(router: &Router, traffic: &Traffic) -> Result<OwnedMutexGuard<Progress>, Error> {
    let mut progress = Arc::clone(&router.shared.learning.progress)
        .lock_owned()
        .await;
    progress
        .window
        .refresh(traffic, router.settings.learn)
        .await?;
    Ok(progress)
}

/// Learns from the window, unless it teaches just what it did the last time.
async fn learn(
    router: &Router,
    traffic: &Traffic,
    mut progress: OwnedMutexGuard<Progress>,
) -> Result<(), Error> {
    let labelled = Labelled::new(progress.window.take_runs(), traffic);
    if labelled == progress.labelled {
        return Ok(());
    }

    // The model may still be missing. That has been said, and a later look finds it.
    router.prepare().await;
    if router.shared.setup.get().is_none() {
        return Ok(());
    }

    // A thread of its own keeps neither the runtime nor its shutdown waiting.
    let Router { settings, shared } = router.clone();
    let (sender, receiver) = oneshot::channel();
    let learning = move || {
        let Some(setup) = shared.setup.get() else {
            return;
        };
        let started = Instant::now();
        let lesson = Lesson::learn(&settings, setup, &labelled, &mut progress.embeddings);

        *shared.learning.latest.lock() = lesson;
        progress.labelled = labelled;
        progress.rest_ends = Some(Instant::now() + started.elapsed() * REST_FACTOR);
        // No one may be waiting any more.
        let _ = sender.send(());
    };

    std::thread::Builder::new()
        .spawn(learning)
        .map_err(could_not_learn)?;
    receiver.await.map_err(could_not_learn)
}

fn could_not_learn(cause: impl std::error::Error + Send + Sync + 'static) -> Error {
    let message = format!("the router could not learn: {cause}");
    Error::new(
        Code::Internal,
        message,
        "check the limits on memory and threads",
    )
    .with_source(cause)
}
