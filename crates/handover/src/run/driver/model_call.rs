//! Sends the acting agent's view to its model, and streams the text that comes back.

use std::borrow::Cow;
use std::pin::pin;

use handover_core::{
    Attachment, Error, Event, Input, Message, ModelCall, ModelEnd, ModelError, Name, Rejection,
    Reply, Text,
};
use parking_lot::Mutex;
use tracing::Instrument;

use crate::model::{Deltas, Request, StreamFilter};
use crate::plumbing::clock::now;
use crate::run::driver::{Driver, Storage, unless_cancelled};
use crate::run::logging;
use crate::run::thread::Location;
use crate::store::DeltaPublisher;
use crate::team::{NextModel, Team};

impl Driver<'_> {
    pub(super) async fn call_model(&mut self, call: ModelCall) -> Input {
        let agent = self.team.agent(call.agent);
        let thread = self.machine.thread();
        let messages = match self.load_view(&agent.spec.id).await {
            Ok(messages) => messages,
            Err(error) => return not_sent(error),
        };

        // Text goes to the run's own listeners, and to those who follow its thread.
        let listeners = self.listeners.filter(|listeners| listeners.want_deltas());
        let followers = self.followers();
        let requested_at = now();
        let show_text = |text: String| {
            let delta = Event::delta(call.run.clone(), agent.spec.id.clone(), requested_at, text);
            if let Some(followers) = &followers {
                followers.publish(thread.len(), &delta);
            }
            if let Some(listeners) = listeners {
                listeners.tell(delta);
            }
        };

        let deltas = if (listeners.is_some() || followers.is_some())
            && let Some(guardrails) = &call.stream_through
            && let Some(filters) = stream_filters(self.team, guardrails)
        {
            Deltas::filtered(&show_text, filters)
        } else {
            Deltas::none()
        };

        let request = Request {
            agent: agent.spec.id.clone(),
            instructions: call.instructions,
            messages,
            tools: call.tools,
            tool_choice: call.tool_choice,
            output: call.output,
            settings: agent.settings.clone(),
            context: thread.context().clone(),
        };
        let rejections = Mutex::default();
        let next = NextModel {
            layers: self.team.call_middleware(call.agent),
            models: &self.team.models(call.agent)[call.models],
            rejections: &rejections,
            deltas: &deltas,
        };
        let span = logging::model_call_span(&agent.spec.id, next.models[0].name());
        let calling = next.run(request).instrument(span);
        let result = unless_cancelled(self.cancel.by_anyone, pin!(calling)).await;

        let shown = Text::from(deltas.into_shown());
        let is_for_listeners = listeners.is_some() && call.stream_through.is_some();
        self.shown_text = is_for_listeners.then(|| shown.clone());

        let end = model_end(result, rejections.into_inner());
        Input::ModelEnded { end, shown }
    }

    /// Returns an agent's view, with the contents of the attachments that the log only refers to.
    async fn load_view(&self, agent: &str) -> Result<Vec<Cow<'_, Message>>, Error> {
        let mut view = self.machine.thread().view(agent);
        let Storage::Store(lease) = &self.storage else {
            return Ok(view);
        };

        let Location { store, id, .. } = &lease.location;
        for message in &mut view {
            if message.attachments().iter().any(Attachment::is_stored) {
                store.load_attachments(id, message.to_mut()).await?;
            }
        }
        Ok(view)
    }

    /// Returns the way to those who follow the thread in this process, if anyone does.
    fn followers(&self) -> Option<DeltaPublisher> {
        let Storage::Store(lease) = &self.storage else {
            return None;
        };
        lease.location.store.delta_publisher(&lease.location.id)
    }
}

/// Says how a call ended, given its result, which is `None` if it was cancelled.
fn model_end(
    result: Option<Result<Reply, ModelError>>,
    rejections: Vec<Option<Rejection>>,
) -> ModelEnd {
    match result {
        Some(Ok(reply)) => ModelEnd::Replied(with_model_name(reply)),
        Some(Err(failure)) => ModelEnd::Failed {
            failure,
            rejections,
        },
        None => ModelEnd::Cancelled,
    }
}

/// Returns the end of a call whose request could not be put together.
fn not_sent(error: Error) -> Input {
    let end = ModelEnd::Failed {
        failure: error.into(),
        rejections: Vec::new(),
    };
    Input::ModelEnded {
        end,
        shown: Text::default(),
    }
}

/// Returns the filters that do these guardrails' work on a stream.
///
/// It returns `None` if one of them needs the whole text, and then nothing is streamed.
fn stream_filters(team: &Team, guardrails: &[Name]) -> Option<Vec<Box<dyn StreamFilter>>> {
    let known = team.guardrails();
    guardrails
        .iter()
        .map(|name| known[name].stream_filter())
        .collect()
}

/// Names the source of a reply that no model gave.
fn with_model_name(mut reply: Reply) -> Reply {
    if reply.message.model.is_empty() {
        reply.message.model = "middleware".into();
    }
    reply
}
