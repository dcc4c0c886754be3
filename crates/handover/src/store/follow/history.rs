//! The events of a followed thread, which all of its followers share.

use handover_core::{Entry, Error, Event, Name, Record, ThreadState};

/// A thread as far as any of its followers has read it.
///
/// The followers share one history, because it is as large as the thread.
#[derive(Default)]
pub(super) struct History {
    state: ThreadState,
    events: Vec<StoredEvent>,
}

/// The event of a stored record.
pub(super) struct StoredEvent {
    pub event: Event,
    /// The event's `seq`, which every stored event has.
    pub seq: usize,
    /// Whether this is a model request whose reply is shown to the user as it comes.
    pub streams_text: bool,
}

impl History {
    /// Returns the number of records that have been read.
    pub(super) fn log_len(&self) -> usize {
        self.state.len()
    }

    pub(super) fn events(&self) -> &[StoredEvent] {
        &self.events
    }

    /// Adds the records that follow those that have been read.
    pub(super) fn extend(&mut self, thread: &Name, records: &[Record]) -> Result<(), Error> {
        for record in records {
            self.state.apply(record)?;
            let Some(mut event) = Event::of(record, &self.state) else {
                continue;
            };
            event.thread = Some(thread.clone());
            self.events.push(StoredEvent {
                event,
                seq: self.state.len(),
                streams_text: matches!(record.entry, Entry::ModelRequested { silent: false, .. }),
            });
        }
        Ok(())
    }
}
