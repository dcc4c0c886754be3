//! Has messages join a run at a set point, however fast or slow its models are.

use std::collections::VecDeque;
use std::sync::Arc;

use async_trait::async_trait;
use handover_core::{Event, EventKind, Finish, ModelError, Reply, WhenBusy};
use parking_lot::Mutex;

use super::rehearsal::send;
use super::{Joining, Sent};
use crate::model::Request;
use crate::run::{RunHandle, Thread};
use crate::team::{Middleware, NextModel};

/// A `Joiner` is middleware that sends each message just before the model call that must see it.
#[derive(Clone)]
pub(super) struct Joiner {
    thread: Thread,
    progress: Arc<Mutex<Progress>>,
}

#[derive(Default)]
struct Progress {
    unsent: VecDeque<Joining>,
    sent: Vec<RunHandle>,
    replies: usize,
    /// Whether the model call that is under way is a delegate's. No message can join that.
    is_delegated: bool,
}

impl Joiner {
    pub fn new(thread: Thread, messages: &[Joining]) -> Self {
        let progress = Progress {
            unsent: messages.iter().cloned().collect(),
            ..Progress::default()
        };
        Self {
            thread,
            progress: Arc::new(Mutex::new(progress)),
        }
    }

    /// Follows the run's progress.
    pub fn note(&self, event: &Event) {
        let mut progress = self.progress.lock();
        match &event.kind {
            EventKind::ModelRequest { .. } => progress.is_delegated = event.child.is_some(),
            EventKind::ModelResponse { finish, .. }
                if event.child.is_none() && *finish != Finish::Cancelled =>
            {
                progress.replies += 1;
            }
            _ => {}
        }
    }

    /// Waits for the messages that were sent, and returns those for which the run ended too soon.
    pub async fn finish(&self) -> Vec<Sent> {
        let progress = std::mem::take(&mut *self.progress.lock());
        for handle in progress.sent {
            // What came of the message is in the log.
            let _ = handle.await;
        }
        let unsent = progress.unsent.into_iter();
        unsent.map(|joining| joining.sent).collect()
    }

    fn take_due_message(&self) -> Option<Sent> {
        let mut progress = self.progress.lock();
        let is_due = progress.unsent.front()?.after <= progress.replies;
        if !is_due || progress.is_delegated {
            return None;
        }
        progress.unsent.pop_front().map(|joining| joining.sent)
    }

    /// Sends the messages that are due. Returns whether any of them now waits to join.
    async fn send_due_messages(&self) -> bool {
        let mut is_any_waiting = false;
        while let Some(sent) = self.take_due_message() {
            let mut handle = send(&self.thread, &sent).when_busy(WhenBusy::Join).spawn();
            let first_event = handle.next().await.map(|event| event.kind);
            is_any_waiting |= first_event == Some(EventKind::MessageQueued);
            self.progress.lock().sent.push(handle);
        }
        is_any_waiting
    }
}

#[async_trait]
impl Middleware for Joiner {
    async fn model_call(
        &self,
        request: Request<'_>,
        next: NextModel<'_>,
    ) -> Result<Reply, ModelError> {
        // The run sets this reply aside, takes the messages in, and only then asks its model.
        if self.send_due_messages().await {
            return Ok(Reply::default());
        }
        next.run(request).await
    }
}
