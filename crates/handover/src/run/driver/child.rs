//! A delegate's run: the same loop, with its records stored by its parent.

use futures_util::FutureExt;
use futures_util::future::BoxFuture;
use handover_core::{Delegation, Error, Input, Record};
use tokio::sync::{mpsc, oneshot};

use super::{Driver, Journal, Listeners};
use crate::{Team, ToolError, ToolOutput};

type Letter = (Input, oneshot::Sender<()>);

/// A parent's side of its delegates. Each waits for its answer, so there is never more than one letter from it.
pub(super) struct Children {
    post: mpsc::UnboundedSender<Letter>,
    letters: mpsc::UnboundedReceiver<Letter>,
    unanswered: Option<oneshot::Sender<()>>,
}

impl Default for Children {
    fn default() -> Self {
        let (post, letters) = mpsc::unbounded_channel();
        Self {
            post,
            letters,
            unanswered: None,
        }
    }
}

impl Children {
    pub fn parent(&self, call: usize) -> Parent {
        Parent {
            call,
            post: self.post.clone(),
        }
    }

    pub async fn next(&mut self) -> Input {
        let letter = self
            .letters
            .recv()
            .await
            .expect("the channel stays open while this holds a sender");
        self.open(letter)
    }

    pub fn try_next(&mut self) -> Option<Input> {
        self.letters.try_recv().ok().map(|letter| self.open(letter))
    }

    fn open(&mut self, (input, answer): Letter) -> Input {
        self.unanswered = Some(answer);
        input
    }

    pub fn acknowledge(&mut self) {
        if let Some(answer) = self.unanswered.take() {
            let _ = answer.send(());
        }
    }
}

/// A delegate's side of its parent.
pub(super) struct Parent {
    call: usize,
    post: mpsc::UnboundedSender<Letter>,
}

impl Parent {
    pub async fn store(&self, records: Vec<Record>) {
        if !records.is_empty() {
            self.tell(Input::Delegated(self.call, records)).await;
        }
    }

    pub async fn stall(&self, error: Error) {
        self.tell(Input::Stalled(self.call, error)).await;
    }

    /// Returns once the parent has stored what came of it. If it never does, it is stopping, and takes this task along.
    async fn tell(&self, input: Input) {
        let (answer, stored) = oneshot::channel();
        let _ = self.post.send((input, answer));
        if stored.await.is_err() {
            std::future::pending().await
        }
    }
}

pub(super) fn work(
    team: Team,
    work: Delegation,
    parent: Parent,
) -> BoxFuture<'static, Result<ToolOutput, ToolError>> {
    let refused = |error: Error| {
        ToolError::Failed(format!("The delegate could not work: {}.", error.message()))
    };
    async move {
        let ((machine, command), no_one) = (
            work.into_machine(&team.0.blueprint).map_err(refused)?,
            Listeners::default(),
        );
        let mut driver = Driver::new(&team, machine, Journal::Delegated(parent), &no_one, None);
        driver.run(command).await.map_err(refused)?;
        driver
            .machine
            .report()
            .map(ToolOutput::from)
            .map_err(ToolError::Failed)
    }
    .boxed()
}
