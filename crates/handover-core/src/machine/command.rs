//! What a caller can ask of a thread, and how each command begins.

use crate::error::{Code, Error};
use crate::log::{Decision, Entry};
use crate::machine::new_run::NewRun;
use crate::machine::terms::Standing;
use crate::machine::{Awaiting, Effect, Input, Machine, Next, Progress, unexpected_input};
use crate::outcome::{Decider, Status};
use crate::team::{AgentIndex, Member};
use crate::text::{Name, Text};
use crate::thread::ThreadState;

/// A `Command` is what a caller asks of a thread.
#[derive(Clone, Debug)]
pub enum Command {
    /// Answer a user's message.
    Send(Box<NewRun>),
    /// Finish a run that failed or was cut short.
    Resume,
    /// Do what is due although no one asked: finish a run that was cut short or give it up, or
    /// deny the calls that have waited too long.
    Recover,
    /// Decide pending calls, and go on once none is left.
    Decide {
        /// The calls' ids. If this is empty, all pending calls are decided.
        calls: Vec<Name>,
        /// The decision.
        decision: Decision,
        /// Whose calls the decision is limited to, if it is.
        only_for: Option<Decider>,
    },
    /// End the open run, and deny the calls that are pending.
    Cancel {
        /// The run that is meant, so that a run which took its place meanwhile is spared.
        run: Option<Name>,
    },
    /// Answer as the person who holds the thread.
    Reply {
        /// The answer.
        text: Text,
        /// Who gives the answer.
        by: Option<Name>,
        /// The agent that gets the thread afterwards.
        then: Option<Name>,
    },
    /// Make this agent the active one.
    Reassign(Name),
    /// Note that a person has dealt with incidents.
    Settle {
        /// The incidents' ids. If this is empty, all are settled.
        incidents: Vec<Name>,
        /// Who dealt with them.
        by: Option<Name>,
        /// What that person found or did.
        note: Option<Text>,
    },
}

impl<'t> Machine<'t> {
    /// Returns the agent that `command` would begin with, if the team has that agent.
    pub fn first_agent_for(&self, command: &Command) -> Option<AgentIndex> {
        let agent = match command {
            Command::Send(new) => self.first_agent(new),
            _ => self.active(),
        };
        Some(agent.ok()?.index)
    }

    pub(super) fn on_command(&mut self, input: Input) -> Progress {
        let Input::Command(command) = input else {
            return Err(unexpected_input());
        };
        let mut key_entry = None;
        if let Some(terms) = &self.terms {
            if terms.check(&command, self.thread())? == Standing::Repeated {
                return self.repeat_latest_outcome();
            }
            key_entry = terms.key_entry();
        }

        self.follow_aliases()?;
        if let Some(entry) = key_entry {
            self.journal.preface_with(entry);
        }

        match command {
            Command::Send(new) => self.send(*new),
            Command::Resume => self.resume(),
            Command::Recover => self.recover(),
            Command::Decide {
                calls,
                decision,
                only_for,
            } => self.decide(&calls, decision, only_for),
            Command::Cancel { run } => match ended_run(self.thread(), run.as_ref()) {
                Some(index) => {
                    // The run's own process has logged its end, and a repeat must not stop the next.
                    self.journal.record_preface()?;
                    self.repeat_outcome(index)
                }
                None => self.cancel_run(),
            },
            Command::Reply { text, by, then } => {
                self.reply_as_human(text, by)?;
                match then {
                    Some(agent) => self.reassign(&agent),
                    None => Ok(Next::Continue),
                }
            }
            Command::Reassign(agent) => self.reassign(&agent),
            Command::Settle {
                incidents,
                by,
                note,
            } => self.settle(&incidents, by.as_ref(), note.as_ref()),
        }
    }

    /// Logs a rename for each agent of the thread that the team now knows by another id.
    fn follow_aliases(&mut self) -> Result<(), Error> {
        for stored_id in self.thread().agents() {
            if let Some(agent) = self.team.find(&stored_id)
                && *agent.id() != stored_id
            {
                self.record(Entry::Renamed {
                    from: stored_id,
                    to: agent.id().clone(),
                })?;
            }
        }
        Ok(())
    }

    /// Returns the agent that holds the thread, or an error if the team has lost that agent.
    pub(super) fn active(&self) -> Result<&'t Member, Error> {
        let Some(id) = self.thread().active() else {
            return Ok(self.root());
        };
        let Some(agent) = self.team.find(id) else {
            return Err(lost_agent(id, "is no longer in the team"));
        };

        // A delegate, and an agent that code gave the thread to, need no handoff that leads to them.
        let needs_no_handoff =
            self.role.is_delegate() || self.thread().detached_agents.contains(id);
        if !agent.is_reachable && !needs_no_handoff {
            return Err(lost_agent(id, "can no longer be reached from the root"));
        }
        Ok(agent)
    }

    /// Refuses to go on with a run whose agent, or one of whose delegates, the team has lost.
    pub(super) fn check_agents_exist(&self) -> Result<(), Error> {
        self.active()?;
        self.check_delegates_exist(self.run())
    }

    pub(super) fn resume(&mut self) -> Progress {
        if self.thread().run().is_none() {
            return Err(Error::new(
                Code::WrongState,
                "the thread has no run to resume",
                "send it a message",
            ));
        }
        if !self.can_resume() {
            return self.repeat_latest_outcome();
        }

        self.check_agents_exist()?;
        self.record(Entry::RunResumed { recovery: false })?;
        self.deny_expired_approvals()?;
        Ok(Next::Continue)
    }

    fn can_resume(&self) -> bool {
        let run = self.run();
        if self.role.is_delegate() {
            // A delegate's failure is its result. It is resumed only once its calls are decided.
            return run.is_open();
        }
        match run.status {
            // A message that was never let through is not stored, so there is nothing to answer.
            Status::Failed if run.request.question.is_blank() => false,
            Status::Running | Status::Failed => self.thread().active() == Some(run.agent()),
            Status::Suspended => self.approvals_have_expired(),
            _ => false,
        }
    }

    /// Answers the command with the outcome of the run with this index, and does nothing more.
    pub(super) fn repeat_outcome(&mut self, run: usize) -> Progress {
        self.journal.repeat_finish_event(run);
        self.perform(Effect::Stop, Awaiting::NothingSince(run))
    }

    fn repeat_latest_outcome(&mut self) -> Progress {
        match self.thread().runs().len().checked_sub(1) {
            Some(latest) => self.repeat_outcome(latest),
            None => Ok(Next::Perform(Effect::Stop)),
        }
    }

    /// Returns the id of the agent that holds the thread, even if the team has lost that agent.
    pub(super) fn holder_id(&self) -> &Name {
        self.thread().active().unwrap_or(self.root().id())
    }
}

/// Returns the index of the run that a cancel was meant for, if that run has ended since.
pub(super) fn ended_run(thread: &ThreadState, meant: Option<&Name>) -> Option<usize> {
    let meant = meant?;
    let mut runs = thread.runs().iter();
    runs.rposition(|run| run.id == *meant && !run.is_open())
}

fn lost_agent(id: &str, why: &str) -> Error {
    Error::new(
        Code::UnknownAgent,
        format!("the thread is with the agent `{id}`, which {why}"),
        format!(
            "add `{id}` to the `aliases` of the agent that took its place, or reassign the thread"
        ),
    )
}
