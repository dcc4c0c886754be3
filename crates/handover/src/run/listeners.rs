//! Everyone who is told of a run's events.

use std::sync::Arc;

use handover_core::{Event, EventKind, Name};

use crate::model::Request;
use crate::run::handle::HandleSender;
use crate::run::logging;
use crate::team::{Observer, Team};

/// A function that is shown each request to a model, with the id of its delegate's thread, if any.
pub(super) type RequestObserver = Arc<dyn Fn(&Request<'_>, Option<&Name>) + Send + Sync>;

/// The run's own observers and handle, the team's observers, and `tracing`.
pub(super) struct Listeners {
    team: Team,
    /// The stored thread, which the core does not know.
    thread: Option<Name>,
    pub observers: Vec<Observer>,
    pub request_observer: Option<RequestObserver>,
    pub handle: Option<HandleSender>,
    pub ignores_deltas: bool,
}

impl Listeners {
    pub fn new(team: Team, thread: Option<Name>) -> Self {
        Self {
            team,
            thread,
            observers: Vec::new(),
            request_observer: None,
            handle: None,
            ignores_deltas: false,
        }
    }

    pub fn thread(&self) -> Option<&Name> {
        self.thread.as_ref()
    }

    /// Returns whether anyone listens. If no one does, no events are made.
    pub fn want_events(&self) -> bool {
        self.has_own_listener() || !self.team.observers().is_empty() || logging::is_enabled()
    }

    /// Returns whether anyone waits for text as it arrives. If no one does, nothing is streamed.
    pub fn want_deltas(&self) -> bool {
        self.has_own_listener() && !self.ignores_deltas
    }

    fn has_own_listener(&self) -> bool {
        self.handle.is_some() || !self.observers.is_empty()
    }

    /// Passes an event on to all who listen for its kind.
    pub fn tell(&self, mut event: Event) {
        event.thread = self.thread.clone();

        let is_delta = matches!(event.kind, EventKind::TextDelta { .. });
        if !is_delta {
            logging::log(&event);
            for observer in self.team.observers() {
                observer(&event);
            }
        }
        for observer in &self.observers {
            observer(&event);
        }
        if let Some(handle) = &self.handle {
            handle.send(event);
        }
    }
}
