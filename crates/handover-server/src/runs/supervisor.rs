//! Waits for a run on the server's behalf, and does the work that follows it.

use std::sync::Arc;

use handover::{Code, Error, Name, Outcome, RunControl, Status};
use tokio::sync::OwnedSemaphorePermit;
use tokio::task::JoinHandle;

use crate::error::{for_client, status_of};
use crate::runs::shutting_down;
use crate::state::ServerState;

/// A `Supervisor` sees one run through to its end, whether or not its client stays.
///
/// It holds the run's permit, aborts the run at the end of a drain, and reports a failure.
pub(super) struct Supervisor {
    pub state: Arc<ServerState>,
    pub thread_id: Name,
    pub control: RunControl,
    /// The permit is released before the client learns the result, so a next run finds room.
    pub _permit: Option<OwnedSemaphorePermit>,
}

impl Supervisor {
    /// Starts the supervisor as a task that a drain waits for.
    pub fn spawn(self) -> SupervisorTask {
        let state = self.state.clone();
        let task = state.runs.supervisors.spawn(self.supervise());
        SupervisorTask { task }
    }

    async fn supervise(self) -> Result<Outcome, Error> {
        let outcome = match self.wait().await {
            Ok(outcome) => outcome,
            Err(error) => {
                self.report(&error);
                match error.outcome() {
                    Some(outcome) => outcome.clone(),
                    None => return Err(for_client(error)),
                }
            }
        };

        if needs_a_person(outcome.status) {
            self.state.notice_stored.notify_one();
        }
        Ok(outcome)
    }

    /// Returns the run's result, or aborts the run if a drain ends first.
    async fn wait(&self) -> Result<Outcome, Error> {
        let drained = self.state.runs.drained();
        if let Some(result) = drained.run_until_cancelled(self.control.outcome()).await {
            return result;
        }

        // The drain must not end before the run has let go of its lease.
        self.control.abort();
        match self.control.outcome().await {
            Err(error) if error.code() == Code::Unavailable => Err(shutting_down()),
            result => result,
        }
    }

    /// Passes an error to the application's log, unless the client is to blame for it.
    fn report(&self, error: &Error) {
        let report = if error.outcome().is_some() {
            // The cause of a failed run is left out, because it may quote the conversation.
            let message = format!("its run failed ({})", error.code());
            Error::new(error.code(), message, "the thread has the cause")
        } else if status_of(error).is_server_error() {
            error.clone()
        } else {
            return;
        };

        let place = format!("the thread `{}`", self.thread_id);
        self.state.report(&report.within(place));
    }
}

/// Returns whether a run with this status waits for a person to decide, to answer or to resume it.
fn needs_a_person(status: Status) -> bool {
    matches!(
        status,
        Status::Suspended | Status::WithHuman | Status::Failed
    )
}

/// A handle on a [`Supervisor`] at work. Dropping the handle stops neither it nor its run.
pub(crate) struct SupervisorTask {
    task: JoinHandle<Result<Outcome, Error>>,
}

impl SupervisorTask {
    /// Waits for the run's outcome. A run that began and then failed has an outcome too.
    pub async fn outcome(self) -> Result<Outcome, Error> {
        match self.task.await {
            Ok(result) => result,
            Err(_) => Err(Error::new(
                Code::Internal,
                "the run was cut off by a panic",
                "report this as a bug",
            )),
        }
    }
}
