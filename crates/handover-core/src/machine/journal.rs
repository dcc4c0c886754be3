//! The one way in which a machine changes its thread.

use crate::error::Error;
use crate::event::Event;
use crate::log::{Entry, Record, Timestamp};
use crate::thread::ThreadState;

/// A thread's state, with the records that have changed it and are not stored yet.
pub(super) struct Journal {
    thread: ThreadState,
    /// The time of the current step, which all its records get.
    now: Timestamp,
    unsaved: Vec<Record>,
    /// What is logged ahead of the next entry, if there ever is one.
    preface: Option<Box<Entry>>,
    /// The events of the unsaved records. None are made unless someone listens.
    events: Option<Vec<Event>>,
}

impl Journal {
    pub fn new(thread: ThreadState) -> Self {
        Self {
            thread,
            now: 0,
            unsaved: Vec::new(),
            preface: None,
            events: None,
        }
    }

    pub fn enable_events(&mut self) {
        self.events.get_or_insert_default();
    }

    pub fn now(&self) -> Timestamp {
        self.now
    }

    pub fn set_time(&mut self, now: Timestamp) {
        self.now = now;
    }

    pub fn thread(&self) -> &ThreadState {
        &self.thread
    }

    pub fn into_thread(self) -> ThreadState {
        self.thread
    }

    /// Has an entry logged together with the next one, so that a refused command leaves no trace.
    pub fn preface_with(&mut self, entry: Entry) {
        self.preface = Some(Box::new(entry));
    }

    pub fn record_preface(&mut self) -> Result<(), Error> {
        match self.preface.take() {
            Some(preface) => self.record(*preface),
            None => Ok(()),
        }
    }

    /// Applies an entry to the thread, and keeps its record for the driver to store.
    pub fn record(&mut self, entry: Entry) -> Result<(), Error> {
        self.record_preface()?;

        let record = Record::new(self.now, entry);
        self.thread.apply(&record)?;

        if let Some(events) = &mut self.events
            && let Some(event) = Event::of(&record, &self.thread)
        {
            events.push(event);
        }
        self.unsaved.push(record);
        Ok(())
    }

    /// Reports again how the run with this index stopped. Nothing is logged.
    pub fn repeat_finish_event(&mut self, run: usize) {
        if let Some(events) = &mut self.events {
            events.push(Event::run_finish(&self.thread.runs()[run]));
        }
    }

    /// Reports events that belong to no record of this thread.
    pub fn report_unlogged(&mut self, unlogged: Vec<Event>) {
        if let Some(events) = &mut self.events {
            events.extend(unlogged);
        }
    }

    pub fn take_records(&mut self) -> Vec<Record> {
        std::mem::take(&mut self.unsaved)
    }

    pub fn take_events(&mut self) -> Vec<Event> {
        match &mut self.events {
            Some(events) => std::mem::take(events),
            None => Vec::new(),
        }
    }
}
