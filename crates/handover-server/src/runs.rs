//! Runs as tasks of their own, which go on when their client leaves: how many there may be, and how they are wound up.

use std::convert::Infallible;
use std::panic::AssertUnwindSafe;
use std::sync::Arc;
use std::time::Duration;

use axum::http::HeaderMap;
use axum::response::sse::{self, KeepAlive, Sse};
use axum::response::{IntoResponse, Response};
use futures_util::{FutureExt, Stream, StreamExt, stream};
use handover::{CancellationToken, Code, Error, Outcome, Run, Status};
use parking_lot::Mutex;
use serde::Serialize;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};
use tokio::task::JoinHandle;
use tokio_util::task::TaskTracker;

use crate::App;
use crate::failure::{for_client, status_of};
use crate::feed::{Feed, Feeder, Item};
use crate::spans::Spans;

/// A stream whose run has not begun by then is answered anyway, or a proxy would give up on one that is queued.
const HEADERS_BY: Duration = Duration::from_secs(10);

pub(crate) struct Runs {
    limit: usize,
    runs: Arc<Semaphore>,
    streams: Arc<Semaphore>,
    tasks: TaskTracker,
    /// Cancelled when draining is over, and whatever is still at work is dropped.
    pub stopped: CancellationToken,
}

impl Runs {
    pub fn new(limit: usize) -> Self {
        let limit = limit.min(Semaphore::MAX_PERMITS / 2);
        let [runs, streams] = [limit, 2 * limit].map(|permits| Arc::new(Semaphore::new(permits)));
        Self {
            limit,
            runs,
            streams,
            tasks: TaskTracker::new(),
            stopped: CancellationToken::new(),
        }
    }

    pub fn at_work(&self) -> usize {
        self.limit - self.runs.available_permits()
    }

    pub fn check_open(&self) -> Result<(), Error> {
        if self.tasks.is_closed() {
            Err(shutting_down())
        } else {
            Ok(())
        }
    }

    pub fn admit_stream(&self) -> Result<StreamPermit, Error> {
        self.admit(&self.streams, 2 * self.limit, "open streams")
            .map(StreamPermit)
    }

    fn admit(
        &self,
        pool: &Arc<Semaphore>,
        limit: usize,
        what: &str,
    ) -> Result<OwnedSemaphorePermit, Error> {
        self.check_open()?;
        pool.clone().try_acquire_owned().map_err(|_| {
            let message = format!("the server is at its limit of {limit} {what}");
            Error::new(
                Code::Overloaded,
                message,
                "try again shortly, raise `--max-runs`, or add a replica",
            )
        })
    }

    pub async fn drain(&self, patience: Duration) {
        self.tasks.close();
        let _ = tokio::time::timeout(patience, self.tasks.wait()).await;
        self.stopped.cancel();
        self.tasks.wait().await;
    }
}

fn shutting_down() -> Error {
    Error::new(
        Code::Unavailable,
        "the server is shutting down",
        "send it again under the same key, to another replica",
    )
}

fn crashed() -> Error {
    Error::new(
        Code::Unavailable,
        "the run was cut off by a panic",
        "report this as a bug",
    )
}

/// The right to keep one stream open.
pub(crate) struct StreamPermit(
    #[expect(dead_code, reason = "it is only held")] OwnedSemaphorePermit,
);

impl StreamPermit {
    pub fn respond(self, events: impl Stream<Item = sse::Event> + Send + 'static) -> Response {
        let events = events.map(move |event| {
            let _held_while_the_stream_lives = &self;
            Ok::<_, Infallible>(event)
        });
        // Keeps nginx from holding events back.
        (
            [("x-accel-buffering", "no")],
            Sse::new(events).keep_alive(KeepAlive::new()),
        )
            .into_response()
    }
}

/// One server-sent event that holds JSON.
pub(crate) fn data(value: &impl Serialize) -> sse::Event {
    sse::Event::default().data(serde_json::to_string(value).unwrap_or_default())
}

/// A run, and what its request says of it.
pub(crate) struct Launch<'a, Kind> {
    run: Run<Kind>,
    thread: &'a str,
    headers: &'a HeaderMap,
    is_provisional: bool,
    is_limited: bool,
}

impl<'a, Kind> Launch<'a, Kind> {
    pub fn new(run: Run<Kind>, thread: &'a str, headers: &'a HeaderMap) -> Self {
        Self {
            run,
            thread,
            headers,
            is_provisional: false,
            is_limited: true,
        }
    }

    /// For a run with no store: its thread is stored only if someone needs to look at it.
    pub fn provisional(self, is_provisional: bool) -> Self {
        Self {
            is_provisional,
            ..self
        }
    }

    pub fn beyond_the_limit(self) -> Self {
        Self {
            is_limited: false,
            ..self
        }
    }

    /// A run that began and failed gives its outcome too.
    pub async fn outcome(self, app: &Arc<App>) -> Result<Outcome, Error> {
        self.admitted(app)?.await
    }

    /// As [`Launch::outcome`]. After the first error, unlike the second, nothing can have run.
    pub fn admitted(
        self,
        app: &Arc<App>,
    ) -> Result<impl Future<Output = Result<Outcome, Error>> + use<Kind>, Error> {
        Ok(self
            .spawn(app, None)?
            .map(|joined| joined.unwrap_or_else(|_| Err(crashed()))))
    }

    /// Answers with what `translate` makes of each item, once the run has begun; a refusal is an error.
    pub async fn stream(
        self,
        app: &Arc<App>,
        mut translate: impl FnMut(Item) -> Vec<sse::Event> + Send + 'static,
    ) -> Result<Response, Error> {
        let (permit, (feed, feeder)) = (app.runs.admit_stream()?, Feed::new());
        self.spawn(app, Some(feeder))?;
        let first = match tokio::time::timeout(HEADERS_BY, feed.next()).await {
            Ok(Some(Item::End(Err(refusal)))) => return Err(refusal),
            first => first.ok().flatten(),
        };
        let rest = stream::unfold(feed, async |feed| Some((feed.next().await?, feed)));
        Ok(permit.respond(
            stream::iter(first)
                .chain(rest)
                .flat_map(move |item| stream::iter(translate(item))),
        ))
    }

    pub fn spawn(
        self,
        app: &Arc<App>,
        feeder: Option<Feeder>,
    ) -> Result<JoinHandle<Result<Outcome, Error>>, Error> {
        let permit = self
            .is_limited
            .then(|| {
                app.runs
                    .admit(&app.runs.runs, app.runs.limit, "runs at once")
            })
            .transpose()?;
        let spans = app
            .tracing
            .clone()
            .map(|it| Box::new(Mutex::new(Spans::new(it, self.thread, self.headers))));
        let (observer, client) = (app.clone(), feeder.clone());
        let run = if feeder.is_some() {
            self.run
        } else {
            self.run.without_deltas()
        }
        .on_event(move |event| {
            observer.metrics.count(event);
            spans.iter().for_each(|spans| spans.lock().record(event));
            client
                .iter()
                .for_each(|client| client.push(Item::Event(event.clone())));
        });
        let run = AssertUnwindSafe(run.into_future()).catch_unwind();
        let (tasks, app, thread, is_provisional) = (
            &app.runs.tasks,
            app.clone(),
            self.thread.to_owned(),
            self.is_provisional,
        );
        Ok(tasks.spawn(async move {
            let result = app.runs.stopped.run_until_cancelled(run).await;
            let result = result.map_or_else(
                || Err(shutting_down()),
                |it| it.unwrap_or_else(|_| Err(crashed())),
            );
            let result = Box::pin(app.conclude(result, &thread, is_provisional)).await;
            drop(permit);
            feeder
                .into_iter()
                .for_each(|feeder| feeder.end(result.clone()));
            result
        }))
    }
}

impl App {
    async fn conclude(
        &self,
        result: Result<Outcome, Error>,
        id: &str,
        is_provisional: bool,
    ) -> Result<Outcome, Error> {
        let mut outcome = result.or_else(|error| {
            self.report(id, &error);
            error.outcome().cloned().ok_or_else(|| for_client(error))
        })?;
        if matches!(
            outcome.status,
            Status::Suspended | Status::WithHuman | Status::Failed
        ) {
            if is_provisional {
                self.team
                    .thread(&self.store, id)
                    .keep(&outcome.log)
                    .await
                    .inspect_err(|it| self.report(id, it))?;
                outcome.thread = Some(id.into());
            }
            self.doorbell.notify_one();
        }
        Ok(outcome)
    }

    fn report(&self, thread: &str, error: &Error) {
        let error = match error.outcome() {
            // The cause may quote the conversation.
            Some(_) => &Error::new(
                error.code(),
                format!("its run failed ({})", error.code()),
                "the thread has the cause",
            ),
            None if status_of(error).is_server_error() => error,
            None => return,
        };
        (self.on_trouble)(&error.clone().within(format_args!("the thread `{thread}`")));
    }
}
