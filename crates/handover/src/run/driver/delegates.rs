//! Runs a delegate on a driver of its own, and carries messages between it and its parent.
//!
//! A delegate waits for the answer to each message, so it never has more than one in the channel.

use futures_util::FutureExt;
use futures_util::future::BoxFuture;
use handover_core::{
    DelegateMessage, DelegateRequest, Delegation, Error, Input, ParentAnswer, Record,
};
use tokio::sync::{mpsc, oneshot};

use crate::run::driver::{Driver, Scope, Storage};
use crate::run::job::no_run;
use crate::team::Team;
use crate::tool::{ToolError, ToolOutput};

/// Runs a delegate to its end, and returns its report as the result of the call.
///
/// The future is boxed because it is recursive: a delegate may have delegates.
pub(super) fn run_delegate(
    team: Team,
    delegation: Delegation,
    parent: ParentLink,
    scope: Scope,
) -> BoxFuture<'static, Result<ToolOutput, ToolError>> {
    async move {
        let (machine, command) = delegation
            .into_machine(team.spec())
            .map_err(could_not_work)?;
        let mut driver = Driver::new(&team, machine, Storage::Parent(parent), scope);

        let outcome = match driver.run(command).await {
            Ok(outcome) => outcome.ok_or_else(no_run),
            // Middleware returns a failed run as an error, and that run still has an outcome.
            Err(error) => error.outcome().cloned().ok_or(error),
        };
        match driver.machine.report(&outcome.map_err(could_not_work)?) {
            Ok(report) => Ok(report.into()),
            Err(why) => Err(ToolError::Failed(why)),
        }
    }
    .boxed()
}

fn could_not_work(error: Error) -> ToolError {
    ToolError::Failed(format!("The delegate could not work: {}.", error.message()))
}

/// A delegate's message, with the way back to that delegate.
struct Envelope {
    call: usize,
    message: DelegateMessage,
    reply_to: oneshot::Sender<ParentAnswer>,
}

/// The parent's end of the channel from its delegates.
pub(super) struct DelegateInbox {
    sender: mpsc::UnboundedSender<Envelope>,
    receiver: mpsc::UnboundedReceiver<Envelope>,
    /// The way back to the delegate whose message the machine is handling.
    reply_to: Option<oneshot::Sender<ParentAnswer>>,
}

impl Default for DelegateInbox {
    fn default() -> Self {
        let (sender, receiver) = mpsc::unbounded_channel();
        Self {
            sender,
            receiver,
            reply_to: None,
        }
    }
}

impl DelegateInbox {
    /// Returns the end of the channel for the delegate of the call with this index.
    pub fn link(&self, call: usize) -> ParentLink {
        ParentLink {
            call,
            sender: self.sender.clone(),
        }
    }

    /// Waits for the next message.
    pub async fn next(&mut self) -> Input {
        let envelope = self.receiver.recv().await;
        self.open(envelope.expect("the channel stays open while the inbox holds a sender"))
    }

    /// Returns the next message if it has come already.
    pub fn try_next(&mut self) -> Option<Input> {
        let envelope = self.receiver.try_recv().ok()?;
        Some(self.open(envelope))
    }

    fn open(&mut self, envelope: Envelope) -> Input {
        self.reply_to = Some(envelope.reply_to);
        Input::FromDelegate {
            call: envelope.call,
            message: envelope.message,
        }
    }

    /// Answers the message that came last.
    pub fn answer(&mut self, answer: ParentAnswer) {
        if let Some(reply_to) = self.reply_to.take() {
            // The delegate may have been stopped meanwhile, and then no one needs the answer.
            let _ = reply_to.send(answer);
        }
    }
}

/// A delegate's end of the channel to its parent.
pub(in crate::run) struct ParentLink {
    call: usize,
    sender: mpsc::UnboundedSender<Envelope>,
}

impl ParentLink {
    /// Passes records to the parent, and returns once they are stored.
    pub(super) async fn store(&self, records: Vec<Record>) {
        self.send(DelegateMessage::Records(records)).await;
    }

    pub(super) async fn ask(&self, request: DelegateRequest) -> ParentAnswer {
        self.send(DelegateMessage::Request(request)).await
    }

    pub(super) async fn report_stall(&self, error: Error) {
        self.send(DelegateMessage::Stalled(error)).await;
    }

    async fn send(&self, message: DelegateMessage) -> ParentAnswer {
        let (reply_to, answer) = oneshot::channel();
        let envelope = Envelope {
            call: self.call,
            message,
            reply_to,
        };
        if self.sender.send(envelope).is_ok()
            && let Ok(answer) = answer.await
        {
            return answer;
        }

        // A parent that does not answer is stopping, and is about to abort this task.
        std::future::pending().await
    }
}
