//! A stored thread, for reading.

use std::borrow::Cow;

use handover_core::{Context, Entry, Error, Event, Message, Name, Outcome, Record, Status, Thread};

/// A thread as it stood when it was read.
#[derive(Debug)]
pub struct Snapshot {
    thread: Thread,
    imported: Vec<Message>,
    events: Vec<Event>,
}

impl Snapshot {
    pub(super) fn of(log: Vec<Record>) -> Result<Self, Error> {
        let (mut thread, mut imported, mut events) = (Thread::default(), Vec::new(), Vec::new());
        for record in log {
            thread.apply(&record)?;
            events.extend(Event::of(&record, &thread));
            if let Entry::Imported { messages } = record.entry {
                imported.extend(messages);
            }
        }
        Ok(Self { thread, imported, events })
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
        self.thread.view(agent).into_iter().map(Cow::into_owned).collect()
    }
}
