//! A stored thread, for reading.

use std::borrow::Cow;

use handover_core::{
    Code, Context, Entry, Error, Event, EventKind, Exposure, Message, Name, Outcome, Record,
    Status, ThreadState,
};

/// A thread as it stood when it was read.
#[derive(Debug)]
pub struct Snapshot {
    thread: ThreadState,
    imported: Vec<Message>,
    events: Vec<Event>,
}

impl Snapshot {
    pub(super) fn of(log: Vec<Record>) -> Result<Self, Error> {
        let (mut thread, mut imported, mut events) =
            (ThreadState::default(), Vec::new(), Vec::new());
        for record in log {
            thread.apply(&record)?;
            events.extend(Event::of(&record, &thread));
            if let Entry::Imported { messages } = record.entry {
                imported.extend(messages);
            }
        }
        Ok(Self {
            thread,
            imported,
            events,
        })
    }

    /// The agent that gets the next message. None until the first run, which starts with the root.
    pub fn agent(&self) -> Option<&str> {
        self.thread.active().map(Name::as_str)
    }

    /// The status of the latest run, except that it is `with_human` for just as long as a person holds the thread.
    pub fn status(&self) -> Option<Status> {
        self.thread.status()
    }

    /// The agents that have held the thread.
    pub fn agents(&self) -> Vec<Name> {
        self.thread.agents()
    }

    /// Where the latest run stands, with its pending calls.
    pub fn outcome(&self) -> Option<Outcome> {
        self.thread.outcome()
    }

    /// The context that the next run has, unless its caller gives another.
    pub fn context(&self) -> &Context {
        self.thread.context()
    }

    /// The messages that were imported or passed in as history.
    pub fn imported(&self) -> &[Message] {
        &self.imported
    }

    /// All of its events but the text deltas.
    pub fn events(&self) -> &[Event] {
        &self.events
    }

    /// The messages that an agent is sent; for one that is not active, those it saw when it last was.
    pub fn view(&self, agent: &str) -> Vec<Message> {
        self.thread
            .view(agent)
            .into_iter()
            .map(Cow::into_owned)
            .collect()
    }
}

/// What one model call was given, before any middleware.
#[derive(Debug)]
#[non_exhaustive]
pub struct Prompt {
    /// The agent that acted.
    pub agent: Name,
    /// The run's context.
    pub context: Context,
    /// Its view, and in their places the messages that were kept from it.
    pub messages: Vec<(Exposure, Message)>,
}

impl Prompt {
    /// From a log that ends with the request.
    pub(super) fn of(log: &[Record]) -> Result<Self, Error> {
        let thread = ThreadState::fold(log)?;
        let request = log
            .last()
            .and_then(|last| Some((Event::of(last, &thread)?, thread.subject_of(&last.entry)?)));
        let Some((
            Event {
                kind: EventKind::ModelRequest { .. },
                agent,
                ..
            },
            subject,
        )) = request
        else {
            let hint = "give the `seq` of a `model.request` event";
            return Err(Error::new(
                Code::InvalidInput,
                "that record is no request to a model",
                hint,
            ));
        };
        let messages = subject
            .exposure(&agent)
            .into_iter()
            .map(|(exposure, it)| (exposure, it.into_owned()));
        Ok(Self {
            messages: messages.collect(),
            context: subject.context().clone(),
            agent,
        })
    }
}
