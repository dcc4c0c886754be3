//! Wraps the part of a run in which one agent acts in that agent's middleware.

use futures_util::FutureExt;
use handover_core::{AgentIndex, Command, Error, Input, Outcome};

use crate::run::driver::{Driver, State};
use crate::run::job::{no_run, run_info};
use crate::team::{NextRun, RunInfo};

impl Driver<'_> {
    pub(super) fn run_info(&self, command: &Command) -> RunInfo {
        run_info(self.scope.thread.as_ref(), command)
    }

    /// Returns the agent whose middleware wraps the start of a command.
    pub(super) fn first_agent_for(&self, command: &Command) -> Option<AgentIndex> {
        match command {
            // No agent acts on these.
            Command::Cancel { .. }
            | Command::Reply { .. }
            | Command::Reassign(_)
            | Command::Settle { .. } => None,
            _ => self.machine.first_agent_for(command),
        }
    }

    /// Drives the run inside an agent's middleware, for as long as that agent acts.
    ///
    /// Returns the result of the whole command, or `None` if the run goes on.
    pub(super) async fn drive_in_middleware(
        &mut self,
        agent: AgentIndex,
        info: &RunInfo,
    ) -> Option<Result<Outcome, Error>> {
        let layers = self.team.agent_middleware(agent);
        let run = self.drive_for_outcome(Some(agent)).boxed();
        let result = NextRun { layers, info, run }.run().await;

        // In any other state the command has ended, has not begun, or was dropped as in a crash.
        let State::HasEffect(_) = self.state else {
            return Some(result);
        };
        let has_handed_on = self.machine.acting_agent() != Some(agent);
        match result {
            Ok(_) if has_handed_on => None,
            // The middleware has answered in the agent's place, so the open run must end.
            Ok(answer) => match self.end_run(Input::Cancel).await {
                Ok(_cancelled) => Some(Ok(answer)),
                Err(error) => Some(Err(error)),
            },
            Err(error) => Some(self.end_run(Input::Fail(error)).await),
        }
    }

    /// Abandons the next effect, and gives the machine an input that ends the run.
    async fn end_run(&mut self, input: Input) -> Result<Outcome, Error> {
        self.state = State::HasInput(input);
        self.drive_for_outcome(None).await
    }

    async fn drive_for_outcome(&mut self, agent: Option<AgentIndex>) -> Result<Outcome, Error> {
        self.drive(agent).await?;
        let outcome = self.outcome().await?;
        outcome.ok_or_else(no_run)?.into_result()
    }
}
