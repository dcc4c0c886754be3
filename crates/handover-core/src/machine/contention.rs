//! What a command does while another process holds its thread.

use crate::error::{Code, Error};
use crate::event::Event;
use crate::machine::approval::calls_to_decide;
use crate::machine::command::{Command, ended_run};
use crate::machine::new_run::{NewRun, WhenBusy};
use crate::machine::people::incidents_to_settle;
use crate::machine::resend::EarlierCopy;
use crate::machine::terms::{Standing, Terms};
use crate::outcome::{Outcome, Status};
use crate::thread::{RunState, ThreadState};

/// What a command does while another process holds its thread.
#[derive(Debug)]
pub enum Contention {
    /// It waits, because the holder is at the same work or is about to let go.
    Wait,
    /// It waits for the run that has taken it up, and needs no place in the queue for that.
    WaitForOwnRun,
    /// It waits for the lease to run out, but gives up if the holder shows that it is alive.
    WaitIfDead,
    /// It asks the holder to stop, and waits.
    Interrupt,
    /// It needs no lease, because this run has done its work.
    Done(Box<FinishedRun>),
}

/// A run that answers a command with no change to the thread.
#[derive(Debug)]
pub struct FinishedRun {
    /// The run's outcome.
    pub outcome: Outcome,
    /// What the caller is told of the run. The last event is `run.finish`.
    pub events: Vec<Event>,
}

impl FinishedRun {
    /// Describes where the latest run of a thread stands, if it has one.
    pub fn latest(thread: &ThreadState) -> Option<Self> {
        thread.run().map(Self::of)
    }

    fn of(run: &RunState) -> Self {
        Self {
            outcome: run.outcome(),
            events: vec![Event::run_finish(run)],
        }
    }
}

impl Contention {
    fn done(run: &RunState) -> Self {
        Self::Done(Box::new(FinishedRun::of(run)))
    }
}

impl Command {
    /// Decides what to do about a thread that another process holds.
    ///
    /// A decision or a cancel is tied to what the thread holds now. So however long it waits, it
    /// never approves a call or stops a run that its sender has not seen.
    ///
    /// # Errors
    ///
    /// Returns the refusal if the command is not to wait.
    pub fn contend(
        &mut self,
        thread: &ThreadState,
        terms: Option<&Terms>,
    ) -> Result<Contention, Error> {
        if let Some(terms) = terms
            && terms.check(self, thread)? == Standing::Repeated
        {
            return Ok(Contention::WaitForOwnRun);
        }

        match self {
            Self::Send(new) => new.contend(thread),
            Self::Resume => Ok(Contention::WaitIfDead),
            Self::Decide {
                calls, only_for, ..
            } => {
                *calls = calls_to_decide(thread, calls, *only_for)?;
                Ok(Contention::Wait)
            }
            Self::Cancel { run: meant } => {
                if let Some(index) = ended_run(thread, meant.as_ref()) {
                    return Ok(Contention::done(&thread.runs()[index]));
                }
                let open_run = thread.run().filter(|run| run.is_open());
                *meant = open_run.map(|run| run.id.clone());
                Ok(Contention::Interrupt)
            }
            // The holder is only storing a message for the person, or is about to let go.
            Self::Reply { .. } | Self::Reassign(_) if !is_running(thread) => Ok(Contention::Wait),
            Self::Settle { incidents, .. } => {
                *incidents = incidents_to_settle(thread, incidents)?;
                Ok(Contention::Wait)
            }
            Self::Recover | Self::Reply { .. } | Self::Reassign(_) => Err(Self::busy()),
        }
    }

    /// Returns the error for a thread that a live run holds.
    pub fn busy() -> Error {
        Error::new(
            Code::Busy,
            "another run holds the thread",
            "try again when it has finished, or cancel it; if its process died, `resume` takes over",
        )
    }
}

impl NewRun {
    fn contend(&self, thread: &ThreadState) -> Result<Contention, Error> {
        self.check_owner(thread)?;
        if let Some(EarlierCopy { run, sent, .. }) = self.earlier_copy(thread)? {
            // Only the machine, under the lease, can make an exact comparison.
            let is_second_copy = *sent.id != self.id;
            let needs_comparing = is_second_copy && (self.must_match_exactly || sent.was_altered);
            if matches!(run.status, Status::Running | Status::Failed) || needs_comparing {
                return Ok(Contention::WaitForOwnRun);
            }
            return Ok(Contention::done(run));
        }

        match self.when_busy {
            WhenBusy::Queue | WhenBusy::Join => Ok(Contention::Wait),
            WhenBusy::Interrupt => Ok(Contention::Interrupt),
            // The holder may be about to store a first copy of this very message.
            WhenBusy::Reject if self.key.is_some() && !is_running(thread) => Ok(Contention::Wait),
            WhenBusy::Reject => Err(Command::busy()),
        }
    }
}

fn is_running(thread: &ThreadState) -> bool {
    thread.status() == Some(Status::Running)
}
