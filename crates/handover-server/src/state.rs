//! The state that a server's handlers and background tasks share.

use std::sync::Arc;

use handover::{Error, Store, Team};
use parking_lot::RwLock;
use tokio::sync::Notify;

use crate::auth::{Authenticator, CustomerRate, CustomerStreams, Origins, Visibility};
use crate::chat::openai::LocalRequests;
use crate::runs::Runs;
use crate::telemetry::{Metrics, SpanSettings};

/// The team, the store and the settings of one server. Threads are kept only in the store.
pub(crate) struct ServerState {
    /// The team that new runs get. Each run keeps the one that it began with.
    pub current_team: RwLock<Team>,
    pub store: Store,
    pub authenticator: Box<dyn Authenticator>,
    /// How much of a run applications may see. Operators always see all of it.
    pub application_visibility: Visibility,
    pub origins: Origins,
    pub customer_rate: CustomerRate,
    pub customer_streams: CustomerStreams,
    pub runs: Runs,
    /// The requests in OpenAI's format that this server is answering.
    pub chats: LocalRequests,
    pub metrics: Metrics,
    /// How runs are traced, if they are.
    pub span_settings: Option<Arc<SpanSettings>>,
    /// Wakes the task that delivers notices when a run has stored one.
    pub notice_stored: Notify,
    pub on_trouble: Box<dyn Fn(&Error) + Send + Sync>,
}

impl ServerState {
    /// Returns the team as it is now. Do not keep it, since it may be replaced.
    pub fn team(&self) -> Team {
        self.current_team.read().clone()
    }

    /// Passes an error on the server's side to the application's log.
    pub fn report(&self, error: &Error) {
        (self.on_trouble)(error);
    }
}
