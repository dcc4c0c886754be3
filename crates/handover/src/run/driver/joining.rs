//! Finds the stored messages that are to join the run.
//!
//! The driver looks three times at most for each model call: before it sends the request, before it
//! shows the first text, and before it passes on a reply of which nothing was shown.

use std::pin::pin;
use std::time::Duration;

use handover_core::{Draft, Error, ModelEnd, NewRun, WhenBusy};
use parking_lot::Mutex;
use tokio::sync::Notify;
use tokio::time::{sleep, timeout};

use crate::plumbing::clock::now;
use crate::run::claim::POLL_INTERVAL;
use crate::run::driver::{Driver, Storage};
use crate::run::restorable;
use crate::run::thread::Location;
use crate::run::ticket::Ticket;
use crate::store::StoredMessage;

/// How long the run waits for messages that are still with their guardrails. After that, each message
/// waits for a run of its own.
const MAX_WAIT_FOR_CHECKS: Duration = Duration::from_secs(5);

impl<'a> Driver<'a> {
    /// Returns where messages for the run would wait, if any could join it.
    pub(super) fn inbox(&self) -> Option<&'a Location> {
        let Storage::Store(lease) = self.storage else {
            return None;
        };
        self.machine.takes_messages().then_some(&lease.location)
    }

    /// Returns whether the next message in line can join the run.
    pub(super) async fn has_waiting_message(&self) -> bool {
        let Some(inbox) = self.inbox() else {
            return false;
        };
        // After an error the messages stay stored, and their senders see to them.
        let waiting = Box::pin(inbox.store.stored_messages(&inbox.id)).await;
        let waiting = waiting.unwrap_or_default();
        let next = waiting.first();
        next.is_some_and(|next| self.machine.can_join(&next.new))
    }

    /// Awaits a model call, unless a message turns out to be waiting before the user has seen any text.
    pub(super) async fn unless_superseded(
        &self,
        gate: &TextGate<'_>,
        calling: impl Future<Output = ModelEnd>,
    ) -> ModelEnd {
        let mut calling = pin!(calling);
        let early_end = tokio::select! {
            biased;
            end = &mut calling => Some(end),
            () = gate.first_text.notified() => None,
        };

        match early_end {
            None if self.has_waiting_message().await => ModelEnd::Superseded(Draft::Begun),
            None => {
                gate.open();
                calling.await
            }
            Some(ModelEnd::Replied(reply))
                if self.machine.speaks_to_user(&reply) && self.has_waiting_message().await =>
            {
                ModelEnd::Superseded(Draft::Finished(reply))
            }
            Some(end) => {
                gate.open();
                end
            }
        }
    }

    /// Returns the messages that wait, the oldest first, or none if their order is not certain.
    pub(super) async fn read_messages(&self) -> Vec<NewRun> {
        let Some(inbox) = self.inbox() else {
            return Vec::new();
        };
        match timeout(MAX_WAIT_FOR_CHECKS, self.read_messages_in(inbox)).await {
            Ok(Ok(messages)) => messages,
            Ok(Err(_)) | Err(_) => Vec::new(),
        }
    }

    async fn read_messages_in(&self, inbox: &Location) -> Result<Vec<NewRun>, Error> {
        let mut messages = Vec::new();
        for stored in read_whole_line(inbox).await? {
            if let Some(stored) = inbox.store.with_files(stored).await? {
                messages.push(stored.new);
            }
        }
        restorable::refresh(self.scope.vault.as_deref(), inbox).await?;
        Ok(messages)
    }
}

/// Returns the messages that have been sent so far, once all of them are stored.
///
/// A message gets its ticket at once, but is stored only when its guardrails have passed it. A quick
/// verdict on a later message must not put that one first.
async fn read_whole_line(inbox: &Location) -> Result<Vec<StoredMessage>, Error> {
    let mut end_of_line = Ticket::at_end(inbox, WhenBusy::Join).await?;
    let asked_at = now();
    loop {
        let mut stored = inbox.store.stored_messages(&inbox.id).await?;
        stored.retain(|message| message.at <= asked_at);
        if stored.len() >= end_of_line.ahead() {
            end_of_line.leave().await;
            return Ok(stored);
        }
        sleep(POLL_INTERVAL / 2).await;
        end_of_line.renew().await?;
    }
}

/// A `TextGate` keeps a reply's first text from the user, until it is known that no message waits.
pub(super) struct TextGate<'a> {
    show: &'a (dyn Fn(String) + Sync),
    /// The pieces that have been kept back. There are none once the gate is open.
    held: Mutex<Option<Vec<String>>>,
    first_text: Notify,
}

impl<'a> TextGate<'a> {
    pub fn new(show: &'a (dyn Fn(String) + Sync), is_closed: bool) -> Self {
        Self {
            show,
            held: Mutex::new(is_closed.then(Vec::new)),
            first_text: Notify::new(),
        }
    }

    pub fn push(&self, text: String) {
        if let Some(held) = &mut *self.held.lock() {
            held.push(text);
            self.first_text.notify_one();
            return;
        }
        (self.show)(text);
    }

    fn open(&self) {
        let held = self.held.lock().take();
        for text in held.unwrap_or_default() {
            (self.show)(text);
        }
    }
}
