//! Sends the acting agent's view to its model, and streams the text that comes back.

use std::borrow::Cow;
use std::pin::pin;
use std::sync::OnceLock;

use handover_core::{
    Attachment, CallFilter, Error, Event, FailedModel, Input, Message, ModelCall, ModelEnd,
    ModelError, Reply, Text,
};
use parking_lot::Mutex;
use tracing::Instrument;

use crate::model::{Deltas, Request, StreamFilter};
use crate::plumbing::clock::now;
use crate::run::driver::joining::TextGate;
use crate::run::driver::{Driver, Storage, unless_cancelled};
use crate::run::logging;
use crate::run::thread::Location;
use crate::store::DeltaPublisher;
use crate::team::{NextModel, Team};

impl Driver<'_> {
    pub(super) async fn call_model(&mut self, call: ModelCall) -> Input {
        let agent = self.team.agent(call.agent);
        let thread = self.machine.thread();
        let messages = match self.load_view(&agent.spec.id, &call).await {
            Ok(messages) => messages,
            Err(error) => return not_sent(error),
        };

        // Text goes to the run's own listeners, and to those who follow its thread.
        let listeners = self.listeners.filter(|listeners| listeners.want_deltas());
        let followers = self.followers();
        let requested_at = now();
        let first_shown_at = OnceLock::new();
        let show_text = |text: String| {
            first_shown_at.get_or_init(now);
            let delta = Event::delta(call.run.clone(), agent.spec.id.clone(), requested_at, text);
            if let Some(followers) = &followers {
                followers.publish(thread.len(), &delta);
            }
            if let Some(listeners) = listeners {
                listeners.tell(delta);
            }
        };

        let takes_messages = self.inbox().is_some();
        let gate = TextGate::new(&show_text, takes_messages);
        let pass_gate = |text| gate.push(text);

        let is_followed = followers
            .as_ref()
            .is_some_and(DeltaPublisher::has_followers);
        let deltas = if (listeners.is_some() || is_followed)
            && let Some(filters) = stream_filters(self.team, &call)
        {
            Deltas::filtered(&pass_gate, filters)
        } else {
            Deltas::none()
        };
        if !call.may_retry {
            deltas.forbid_retries();
        }

        let failed = Mutex::default();
        let send = || self.send_request(&call, messages, &deltas, &failed);
        let mut end = if takes_messages {
            // The box keeps runs with no store from carrying the room for this.
            Box::pin(self.unless_superseded(&gate, send())).await
        } else {
            send().await
        };

        if let Some(reply) = reply_of(&mut end) {
            reply.first_shown_at = first_shown_at.get().copied();
        }

        let shown = match end {
            ModelEnd::Superseded(_) => Text::default(),
            _ => Text::from(deltas.into_shown()),
        };
        let is_for_listeners = listeners.is_some() && call.stream_through.is_some();
        self.shown_text = is_for_listeners.then(|| shown.clone());

        Input::ModelEnded {
            end,
            shown,
            failed: failed.into_inner(),
        }
    }

    /// Sends a request through the agent's middleware to its models, unless the run is cancelled.
    async fn send_request(
        &self,
        call: &ModelCall,
        messages: Vec<Cow<'_, Message>>,
        deltas: &Deltas<'_>,
        failed: &Mutex<Vec<FailedModel>>,
    ) -> ModelEnd {
        let agent = self.team.agent(call.agent);
        let request = Request {
            agent: agent.spec.id.clone(),
            instructions: call.instructions.clone(),
            messages,
            tools: call.tools.clone(),
            tool_choice: call.tool_choice.clone(),
            retells_calls: call
                .withheld
                .as_ref()
                .is_some_and(|withheld| withheld.retells_calls),
            output: call.output.clone(),
            settings: agent.settings.clone(),
            context: self.machine.thread().context().clone(),
        };
        self.scope.show_request(&request);

        let next = NextModel {
            layers: self.team.call_middleware(call.agent),
            models: &self.team.models(call.agent)[call.models.clone()],
            failed,
            deltas,
        };

        let span = logging::model_call_span(&agent.spec.id, next.models[0].name());
        let calling = next.run(request).instrument(span);
        model_end(unless_cancelled(self.cancel.by_anyone, pin!(calling)).await)
    }

    /// Returns an agent's view, with the contents of the attachments that the log only refers to.
    async fn load_view(
        &self,
        agent: &str,
        call: &ModelCall,
    ) -> Result<Vec<Cow<'_, Message>>, Error> {
        let thread = self.machine.thread();
        let mut view = match &call.withheld {
            Some(withheld) => thread.view_without(agent, &withheld.repeats),
            None => thread.view(agent),
        };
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

    /// Returns the way to those who follow the thread in this process, if it has a store.
    fn followers(&self) -> Option<DeltaPublisher<'_>> {
        let Storage::Store(lease) = &self.storage else {
            return None;
        };
        Some(lease.location.store.delta_publisher(&lease.location.id))
    }
}

/// Says how a call ended, given its result, which is `None` if it was cancelled.
fn model_end(result: Option<Result<Reply, ModelError>>) -> ModelEnd {
    match result {
        Some(Ok(reply)) => ModelEnd::Replied(with_model_name(reply)),
        Some(Err(failure)) => ModelEnd::Failed(failure),
        None => ModelEnd::Cancelled,
    }
}

/// Returns the reply that a call ended with, even if it broke off.
fn reply_of(end: &mut ModelEnd) -> Option<&mut Reply> {
    match end {
        ModelEnd::Replied(reply) => Some(reply),
        ModelEnd::Failed(failure) => failure.partial.as_deref_mut(),
        ModelEnd::Cancelled | ModelEnd::Superseded(_) => None,
    }
}

/// Returns the end of a call whose request could not be put together.
fn not_sent(error: Error) -> Input {
    Input::ModelEnded {
        end: ModelEnd::Failed(error.into()),
        shown: Text::default(),
        failed: Vec::new(),
    }
}

/// Returns the filters that hold back calls written as text, and then do the guardrails' work.
///
/// It returns `None` if nothing is to be streamed, or if a guardrail needs the whole text.
fn stream_filters(team: &Team, call: &ModelCall) -> Option<Vec<Box<dyn StreamFilter>>> {
    let guardrails = call.stream_through.as_ref()?;
    let mut filters: Vec<Box<dyn StreamFilter>> = Vec::new();

    // A model that has lost its tools is the likeliest to write a call as text.
    let mut tools = call.tools.clone();
    if let Some(withheld) = &call.withheld {
        tools.extend_from_slice(&withheld.tools);
    }
    filters.push(Box::new(CallFilter::new(tools)));
    for name in guardrails {
        filters.push(team.guardrails()[name].stream_filter()?);
    }
    Some(filters)
}

/// Names the source of a reply that no model gave.
fn with_model_name(mut reply: Reply) -> Reply {
    if reply.message.model.is_empty() {
        reply.message.model = "middleware".into();
    }
    reply
}
