//! A [`handover`] team over HTTP, as an axum [`Router`]: the thread API, an OpenAI-compatible model, AG-UI, metrics,
//! and a web page for the people on duty.
//!
//! ```no_run
//! use std::time::Duration;
//!
//! use handover::{Agent, Model, Store, Team};
//! use handover_server::{Server, Tokens};
//!
//! # #[tokio::main]
//! # async fn main() -> Result<(), Box<dyn std::error::Error>> {
//! let team = Team::builder(Model::named("openai/gpt-4o-mini")?).root(Agent::new("support")).build()?;
//! let tokens = Tokens::new(&std::env::var("APP_TOKEN")?, &std::env::var("OPERATOR_TOKEN")?)?;
//! let server = Server::builder(team, Store::memory(), tokens).start();
//!
//! let app = axum::Router::new().nest("/support", server.router());
//! axum::serve(tokio::net::TcpListener::bind("127.0.0.1:8700").await?, app.into_make_service()).await?;
//! server.drain(Duration::from_secs(25)).await;
//! # Ok(())
//! # }
//! ```

mod ag_ui;
mod auth;
mod chores;
mod commands;
mod extract;
mod failure;
mod feed;
mod metrics;
mod openai;
mod openapi;
mod page;
mod queries;
mod routes;
mod runs;
mod spans;
mod speech;

use std::sync::Arc;
use std::time::Duration;

use axum::Router;
use handover::{Error, Store, Team};
use opentelemetry::global::BoxedTracer;
use tokio::sync::Notify;
use tokio_util::task::AbortOnDropHandle;

pub use self::auth::Tokens;
use self::metrics::Metrics;
use self::runs::Runs;
use self::spans::Tracing;

/// A team at work for HTTP clients. While it lives, it also finishes the runs of processes that died, and delivers
/// the team's notices. It holds no state of its own, so any number may share a store.
pub struct Server {
    app: Arc<App>,
    _chores: AbortOnDropHandle<()>,
}

/// A [`Server`] in the making.
#[must_use]
pub struct ServerBuilder(App);

/// What every request can reach.
struct App {
    team: Team,
    store: Store,
    tokens: Tokens,
    show_tools: bool,
    runs: Runs,
    metrics: Metrics,
    tracing: Option<Arc<Tracing>>,
    /// Rung when a run has stored a notice.
    doorbell: Notify,
    on_trouble: Box<dyn Fn(&Error) + Send + Sync>,
}

impl Server {
    /// How many runs may be at work or queued at once, unless [`ServerBuilder::max_runs`] says otherwise.
    pub const DEFAULT_MAX_RUNS: usize = 10_000;

    /// Begins a server for one team's threads.
    pub fn builder(team: Team, store: Store, tokens: Tokens) -> ServerBuilder {
        let (runs, metrics, doorbell) = (
            Runs::new(Self::DEFAULT_MAX_RUNS),
            Metrics::new(),
            Notify::new(),
        );
        let on_trouble = Box::new(|_: &Error| {});
        ServerBuilder(App {
            team,
            store,
            tokens,
            show_tools: false,
            runs,
            metrics,
            tracing: None,
            doorbell,
            on_trouble,
        })
    }

    /// Its routes, to serve or to nest in your own.
    pub fn router(&self) -> Router {
        routes::router(self.app.clone())
    }

    /// Refuses new runs, lets those at work finish, and ends the streams that follow threads. Runs that take longer
    /// than `patience` are left for another server to finish.
    pub async fn drain(&self, patience: Duration) {
        self.app.runs.drain(patience).await;
        let _ = tokio::time::timeout(
            Duration::from_secs(2),
            self.app.team.send_notices(&self.app.store),
        )
        .await;
    }
}

impl ServerBuilder {
    /// Lets applications see the arguments and results of tools and the reasons for transfers, as operators do.
    pub fn show_tools(mut self, show: bool) -> Self {
        self.0.show_tools = show;
        self
    }

    /// The most runs at work or queued at once; twice as many streams may be open. More are answered with 429.
    pub fn max_runs(mut self, runs: usize) -> Self {
        self.0.runs = Runs::new(runs);
        self
    }

    /// Records each run as spans by OpenTelemetry's GenAI conventions. Only `with_text` do they hold messages,
    /// arguments and results.
    pub fn trace(mut self, tracer: BoxedTracer, with_text: bool) -> Self {
        self.0.tracing = Some(Arc::new(Tracing { tracer, with_text }));
        self
    }

    /// Calls a function with what goes wrong on the server's side: a run that fails, a store or a `notify` URL that is
    /// down. It is for your log, and gets no text of a conversation.
    pub fn on_trouble(mut self, report: impl Fn(&Error) + Send + Sync + 'static) -> Self {
        self.0.on_trouble = Box::new(report);
        self
    }

    /// Starts its work in the background, on the current Tokio runtime.
    pub fn start(self) -> Server {
        let app = Arc::new(self.0);
        Server {
            _chores: AbortOnDropHandle::new(tokio::spawn(chores::run(app.clone()))),
            app,
        }
    }
}

fn unix_seconds() -> u64 {
    std::time::UNIX_EPOCH
        .elapsed()
        .map_or(0, |since| since.as_secs())
}
