//! Reading a stored thread as a whole, or as one of its model calls saw it.

use std::borrow::Cow;
use std::sync::Arc;

use handover_core::{
    Code, Context, Entry, Error, Event, EventKind, Exposure, Message, Name, Offer, Outcome, Record,
    Status, ThreadState,
};

/// A `Snapshot` is a thread as it stood when it was read.
///
/// Snapshots of an unchanged thread share their contents, so they are cheap to take and to clone.
#[derive(Clone, Debug, Default)]
pub struct Snapshot {
    state: Arc<ThreadState>,
    imported: Arc<Vec<Message>>,
    events: Arc<Vec<Event>>,
}

impl Snapshot {
    /// Adds the thread's next record. What other snapshots still share is copied first.
    pub(super) fn apply(&mut self, thread: &Name, record: Record) -> Result<(), Error> {
        Arc::make_mut(&mut self.state).apply(&record)?;
        if let Some(mut event) = Event::of(&record, &self.state) {
            event.thread = Some(thread.clone());
            Arc::make_mut(&mut self.events).push(event);
        }
        if let Entry::Imported { messages } = record.entry {
            Arc::make_mut(&mut self.imported).extend(messages);
        }
        Ok(())
    }

    pub(super) fn into_state(self) -> Arc<ThreadState> {
        self.state
    }

    /// Returns the folded thread.
    pub(crate) fn state(&self) -> &ThreadState {
        &self.state
    }

    /// Returns the agent that gets the next message.
    ///
    /// There is none before the first run, which starts with the root.
    pub fn agent(&self) -> Option<&str> {
        self.state().active().map(Name::as_str)
    }

    /// Returns the status of the latest run.
    ///
    /// The status is [`Status::WithHuman`] only while a person holds the thread.
    pub fn status(&self) -> Option<Status> {
        self.state.status()
    }

    /// Returns the agents that have held the thread.
    pub fn agents(&self) -> Vec<Name> {
        self.state.agents()
    }

    /// Returns where the latest run stands, with its pending calls.
    pub fn outcome(&self) -> Option<Outcome> {
        self.state.outcome()
    }

    /// Returns the context that the next run has, unless its caller gives another.
    pub fn context(&self) -> &Context {
        self.state.context()
    }

    /// Returns the messages that were imported or passed in as history.
    pub fn imported(&self) -> &[Message] {
        &self.imported
    }

    /// Returns all of the thread's events except the text deltas.
    pub fn events(&self) -> &[Event] {
        &self.events
    }

    /// Returns the messages that an agent is sent.
    ///
    /// For an agent that is not active, these are the messages that it saw when it was last active.
    pub fn view(&self, agent: &str) -> Vec<Message> {
        let view = self.state.view(agent);
        view.into_iter().map(Cow::into_owned).collect()
    }
}

/// A `Prompt` is what one model call was given, before any middleware changed it.
#[derive(Debug)]
#[non_exhaustive]
pub struct Prompt {
    /// The agent whose model was called.
    pub agent: Name,
    /// The run's context.
    pub context: Context,
    /// What the model was given besides its messages. Only a run that had a store records it.
    pub offer: Option<Offer>,
    /// The agent's view, and in their places the messages that were kept from the agent.
    pub messages: Vec<(Exposure, Message)>,
}

impl Prompt {
    /// Rebuilds the prompt of the model request that a log ends with.
    pub(super) fn from_log(log: &[Record]) -> Result<Self, Error> {
        let state = ThreadState::fold(log)?;

        let request = log.last().ok_or_else(not_a_request)?;
        let event = Event::of(request, &state).ok_or_else(not_a_request)?;
        if !matches!(event.kind, EventKind::ModelRequest { .. }) {
            return Err(not_a_request());
        }

        // The request may be a delegate's, and a delegate has a conversation of its own.
        let subject = state.subject_of(&request.entry).ok_or_else(not_a_request)?;
        let messages = subject
            .exposure(&event.agent)
            .into_iter()
            .map(|(exposure, message)| (exposure, message.into_owned()))
            .collect();
        Ok(Self {
            agent: event.agent,
            context: subject.context().clone(),
            offer: offer_of(&request.entry).cloned(),
            messages,
        })
    }
}

fn offer_of(entry: &Entry) -> Option<&Offer> {
    match entry {
        Entry::ModelRequested { offer, .. } => offer.as_deref(),
        Entry::Delegated { entry, .. } => offer_of(entry),
        _ => None,
    }
}

fn not_a_request() -> Error {
    Error::new(
        Code::InvalidInput,
        "that record is no request to a model",
        "give the `seq` of a `model.request` event",
    )
}
