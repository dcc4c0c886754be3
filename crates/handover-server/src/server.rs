//! The server and its builder.

use std::mem;
use std::num::NonZeroU32;
use std::sync::Arc;
use std::time::Duration;

use axum::Router;
use handover::{Error, Store, Team};
use opentelemetry::global::BoxedTracer;
use parking_lot::RwLock;
use tokio::sync::Notify;
use tokio::time::timeout;
use tokio_util::task::AbortOnDropHandle;

use crate::auth::{Authenticator, CustomerRate, CustomerStreams, Origins, Visibility};
use crate::chat::openai::LocalRequests;
use crate::runs::Runs;
use crate::state::ServerState;
use crate::telemetry::{Metrics, SpanSettings};
use crate::upkeep;
use crate::{background, routes};

/// How long a server that has drained tries to deliver the notices that are left.
const LAST_NOTICES_TIMEOUT: Duration = Duration::from_secs(2);

/// A `Server` answers HTTP requests for one team's threads.
///
/// Until it is dropped, it also finishes the runs of processes that died, delivers the team's
/// notices, and deletes the unnamed chats that have long been idle. It keeps all threads in the
/// store, so any number of servers may share one store.
pub struct Server {
    state: Arc<ServerState>,
    _background: AbortOnDropHandle<()>,
    _upkeep: AbortOnDropHandle<()>,
}

impl Server {
    /// The default for [`ServerBuilder::max_runs`].
    pub const DEFAULT_MAX_RUNS: usize = 10_000;

    /// The default for [`ServerBuilder::customer_rate`].
    pub const DEFAULT_CUSTOMER_RATE: NonZeroU32 = NonZeroU32::new(60).unwrap();

    /// The default for [`ServerBuilder::customer_streams`].
    pub const DEFAULT_CUSTOMER_STREAMS: NonZeroU32 = NonZeroU32::new(20).unwrap();

    /// Creates a builder for a server that runs `team` on the threads in `store`.
    ///
    /// The `authenticator` says who sent each request. Pass [`Tokens`](crate::Tokens), or your own
    /// implementation of [`Authenticator`].
    pub fn builder(team: Team, store: Store, authenticator: impl Authenticator) -> ServerBuilder {
        let state = ServerState {
            current_team: RwLock::new(team),
            store,
            authenticator: Box::new(authenticator),
            application_visibility: Visibility::Redacted,
            origins: Origins::default(),
            customer_rate: CustomerRate::new(Self::DEFAULT_CUSTOMER_RATE),
            customer_streams: CustomerStreams::new(Self::DEFAULT_CUSTOMER_STREAMS),
            runs: Runs::new(Self::DEFAULT_MAX_RUNS),
            chats: LocalRequests::default(),
            metrics: Metrics::new(),
            span_settings: None,
            notice_stored: Notify::new(),
            on_trouble: Box::new(|_| {}),
        };
        ServerBuilder { state }
    }

    /// Returns the server's routes, to serve as they are or to nest in your own router.
    pub fn router(&self) -> Router {
        routes::router(self.state.clone())
    }

    /// Returns the server's routes under a prefix such as `/support`, to merge into your own router.
    ///
    /// The web page then opens at both `/support` and `/support/`. With [`Router::nest`] it opens
    /// only at the one that you nest it at.
    ///
    /// # Panics
    ///
    /// Panics if axum takes no such path, such as one that does not begin with `/`.
    pub fn router_at(&self, prefix: &str) -> Router {
        match prefix.trim_end_matches('/') {
            "" => self.router(),
            prefix => Router::new().nest_service(prefix, self.router()),
        }
    }

    /// Returns the team that new runs get.
    pub fn team(&self) -> Team {
        self.state.team()
    }

    /// Has all later runs use `team`. The runs at work finish with the team that they began with.
    ///
    /// A run that waits for a decision goes on with the new team. The MCP servers of the old team
    /// end once nothing holds that team any more, unless the new one has clones of them. To spare
    /// the first message the wait for a new router, [prepare](Team::prepare) the team first.
    pub fn replace_team(&self, team: Team) {
        let old_team = mem::replace(&mut *self.state.current_team.write(), team);
        // This may stop programs, so it is not done under the lock.
        drop(old_team);
    }

    /// Refuses new runs, lets the active ones finish, and ends the streams that follow threads.
    ///
    /// Runs that take longer than `patience` are left for another server to finish.
    pub async fn drain(&self, patience: Duration) {
        self.state.runs.drain(patience).await;

        // A notice that is not delivered here stays in the store, for another server to send.
        let team = self.team();
        let delivery = team.send_notices(&self.state.store);
        let _ = timeout(LAST_NOTICES_TIMEOUT, delivery).await;
    }
}

/// A `ServerBuilder` configures a [`Server`]. Create one with [`Server::builder`].
#[must_use]
pub struct ServerBuilder {
    state: ServerState,
}

impl ServerBuilder {
    /// Lets applications see the arguments and results of tools and the reasons for transfers, as
    /// operators do. Customers never see those.
    pub fn show_tools(mut self, show: bool) -> Self {
        self.state.application_visibility = if show {
            Visibility::Full
        } else {
            Visibility::Redacted
        };
        self
    }

    /// Lets the pages of an origin, such as `https://shop.example.com`, send customers' requests.
    ///
    /// Repeat it for more origins. Until one is allowed, the server sends no CORS headers.
    pub fn allow_origin(mut self, origin: &str) -> Result<Self, Error> {
        self.state.origins.allow(origin)?;
        Ok(self)
    }

    /// Sets how many messages and other commands each customer may send to this server in a minute.
    ///
    /// They may read ten times as often. A request past either limit is answered with 429.
    pub fn customer_rate(mut self, per_minute: NonZeroU32) -> Self {
        self.state.customer_rate = CustomerRate::new(per_minute);
        self
    }

    /// Sets how many streams each customer may have open on this server.
    pub fn customer_streams(mut self, streams: NonZeroU32) -> Self {
        self.state.customer_streams = CustomerStreams::new(streams);
        self
    }

    /// Sets how many runs may be active or queued at once.
    ///
    /// Twice as many streams may be open. A request past either limit is answered with 429.
    pub fn max_runs(mut self, runs: usize) -> Self {
        self.state.runs = Runs::new(runs);
        self
    }

    /// Records each run as spans that follow OpenTelemetry's GenAI conventions.
    ///
    /// The spans hold messages, arguments and results only if `with_text` is true.
    pub fn trace(mut self, tracer: BoxedTracer, with_text: bool) -> Self {
        let settings = SpanSettings { tracer, with_text };
        self.state.span_settings = Some(Arc::new(settings));
        self
    }

    /// Calls `report` with each error on the server's side, so that you can log it.
    ///
    /// Such errors are a run that fails, and a store, an authenticator or a `notify` URL that is
    /// down. They hold no text of a conversation.
    pub fn on_trouble(mut self, report: impl Fn(&Error) + Send + Sync + 'static) -> Self {
        self.state.on_trouble = Box::new(report);
        self
    }

    /// Creates the server, and starts its background work on the current Tokio runtime.
    pub fn start(self) -> Server {
        let state = Arc::new(self.state);
        let background = tokio::spawn(background::run(state.clone()));
        let upkeep = tokio::spawn(upkeep::run(state.clone()));
        Server {
            state,
            _upkeep: AbortOnDropHandle::new(upkeep),
            _background: AbortOnDropHandle::new(background),
        }
    }
}
