//! Whether a command may touch a thread, and how it begins.

use super::{Effect, Machine, NewRun, Progress, WhenBusy};
use crate::team::Member;
use crate::text::listed;
use crate::thread::Run;
use crate::{
    Code, Decision, Entry, Error, Event, MAX_MESSAGE_BYTES, Mover, Name, Outcome, Status, Text,
    ThreadState,
};

/// What a caller asks of a thread.
#[derive(Clone, Debug)]
pub enum Command {
    /// Answer a user's message.
    Send(Box<NewRun>),
    /// Finish a run that failed or was cut short.
    Resume,
    /// Finish a run that was cut short, unless another process is at it.
    Recover,
    /// Decide pending calls, and go on once none is left.
    Decide {
        /// Their ids; all that are pending if empty.
        calls: Vec<Name>,
        /// The decision.
        decision: Decision,
    },
    /// End the open run, denying what is pending.
    Cancel {
        /// Only this run, and not one that took its place meanwhile.
        run: Option<Name>,
    },
    /// Answer as the person who holds the thread.
    Reply {
        /// The answer.
        text: Text,
        /// Who gives it.
        by: Option<Name>,
        /// The agent to give the thread to afterwards.
        then: Option<Name>,
    },
    /// Make this agent the active one.
    Reassign(Name),
}

/// What a command does while another process holds the thread.
#[derive(Debug)]
pub enum Contention {
    /// Waits: the holder is at the same work, or about to let go.
    Wait,
    /// Waits for the lease to run out, but gives up if the holder shows that it is alive.
    WaitIfDead,
    /// Asks the holder to stop, and waits.
    Interrupt,
    /// Needs no lease: its work was done before.
    Done(Box<(Outcome, Event)>),
}

impl Contention {
    fn done(run: &Run) -> Self {
        Self::Done(Box::new((run.outcome(), run.finish_event())))
    }
}

impl Command {
    /// Looks at the log of a thread that another process holds. A decision on "all" is tied to the calls that are
    /// pending now, so that waiting never makes it approve one that its maker has not seen.
    pub fn contend(&mut self, thread: &ThreadState) -> Result<Contention, Error> {
        let running = thread.status() == Some(Status::Running);
        match self {
            Self::Send(new) => match (new.earlier_run(thread)?, new.when_busy) {
                (Some((_, run)), _) if run.status == Status::Running || new.is_exact => {
                    Ok(Contention::Wait)
                }
                (Some((_, run)), _) => Ok(Contention::done(run)),
                (None, WhenBusy::Queue) => Ok(Contention::Wait),
                (None, WhenBusy::Interrupt) => Ok(Contention::Interrupt),
                (None, WhenBusy::Reject) if new.key.is_some() && !running => Ok(Contention::Wait),
                (None, WhenBusy::Reject) => Err(Self::busy()),
            },
            Self::Resume => Ok(Contention::WaitIfDead),
            Self::Decide { calls, .. } => {
                *calls = pending_among(thread, calls)?;
                Ok(Contention::Wait)
            }
            Self::Cancel { run } => match already_ended(thread, run.as_ref()) {
                Some(index) => Ok(Contention::done(&thread.runs()[index])),
                None => {
                    *run = thread
                        .run()
                        .filter(|it| it.is_open())
                        .map(|it| it.id.clone());
                    Ok(Contention::Interrupt)
                }
            },
            // The holder is only storing a message for the person, or about to let go.
            Self::Reply { .. } | Self::Reassign(_) if !running => Ok(Contention::Wait),
            Self::Recover | Self::Reply { .. } | Self::Reassign(_) => Err(Self::busy()),
        }
    }

    /// The error for a thread that a live run holds.
    pub fn busy() -> Error {
        let hint = "try again when it has finished, or cancel it; if its process died, `resume` takes over";
        Error::new(Code::Busy, "another run holds the thread", hint)
    }
}

/// The index of the run that a cancel was meant for, if that has ended since.
fn already_ended(thread: &ThreadState, meant: Option<&Name>) -> Option<usize> {
    let meant = meant?;
    thread
        .runs()
        .iter()
        .rposition(|run| run.id == *meant && !run.is_open())
}

/// The ids to decide: those asked for, each of which must be pending, or else all that are.
fn pending_among(thread: &ThreadState, asked: &[Name]) -> Result<Vec<Name>, Error> {
    let mut pending: Vec<_> = thread.pending().into_iter().map(|call| call.id).collect();
    let message = match asked.iter().find(|id| !pending.contains(id)) {
        Some(id) => format!("the call `{id}` is not pending: it is unknown or already settled"),
        None if pending.is_empty() => "no call is pending: any there was is already settled".into(),
        None => {
            pending.retain(|id| asked.is_empty() || asked.contains(id));
            return Ok(pending);
        }
    };
    Err(Error::new(
        Code::NotPending,
        message,
        format!("look at the thread again; pending now: {}", listed(pending)),
    ))
}

fn wrong_state(message: impl Into<String>, hint: &str) -> Error {
    Error::new(Code::WrongState, message, hint)
}

impl<'t> Machine<'t> {
    pub(super) fn begin(&mut self, command: Command) -> Progress {
        self.follow_aliases()?;
        match command {
            Command::Send(run) => self.send(run),
            Command::Resume => self.resume(),
            Command::Recover if self.thread.status() == Some(Status::Running) => self.resume(),
            Command::Recover => Ok(Some(Effect::Stop)),
            Command::Decide { calls, decision } => self.decide(&calls, &decision),
            Command::Cancel { run } => match already_ended(&self.thread, run.as_ref()) {
                Some(index) => self.replay(index),
                None => self.cancel(),
            },
            Command::Reply { text, by, then } => {
                self.reply_as_human(text, by)?;
                then.map_or(Ok(None), |to| self.reassign(&to))
            }
            Command::Reassign(to) => self.reassign(&to),
        }
    }

    fn follow_aliases(&mut self) -> Result<(), Error> {
        for from in self.thread.agents() {
            if let Some(member) = self
                .team
                .find(&from)
                .filter(|member| member.spec.id != from)
            {
                self.record(Entry::Renamed {
                    from,
                    to: member.spec.id.clone(),
                })?;
            }
        }
        Ok(())
    }

    /// The agent that holds the thread, unless the team has lost it.
    pub(super) fn active(&self) -> Result<&'t Member, Error> {
        let Some(id) = self.thread.active() else {
            return Ok(self.root);
        };
        let why = match self.team.find(id) {
            Some(member)
                if member.reachable
                    || self.thread.detached.contains(id)
                    || self.errand.is_some() =>
            {
                return Ok(member);
            }
            Some(_) => "can no longer be reached from the root",
            None => "is no longer in the team",
        };
        let hint = format!(
            "add `{id}` to the `aliases` of the agent that took its place, or reassign the thread"
        );
        Err(Error::new(
            Code::UnknownAgent,
            format!("the thread is with the agent `{id}`, which {why}"),
            hint,
        ))
    }

    pub(super) fn resume(&mut self) -> Progress {
        let Some(run) = self.thread.run() else {
            return Err(wrong_state(
                "the thread has no run to resume",
                "send it a message",
            ));
        };
        let goes_on = match run.status {
            // A child's failure is its result, and it is taken up again only once all is decided.
            _ if self.errand.is_some() => run.is_open(),
            Status::Running | Status::Failed => self.thread.active() == Some(run.agent()),
            Status::Suspended => self.approvals_have_expired(),
            _ => false,
        };
        if !goes_on {
            return self.replay(self.thread.runs().len() - 1);
        }
        self.active()?;
        self.check_children(run)?;
        self.record(Entry::RunResumed {})?;
        if self.approvals_have_expired() {
            self.deny_pending("no decision was made in time")?;
        }
        Ok(None)
    }

    /// Answers with how a run ended before.
    pub(super) fn replay(&mut self, index: usize) -> Progress {
        self.events
            .iter_mut()
            .for_each(|events| events.push(self.thread.runs()[index].finish_event()));
        self.replayed = Some(index);
        Ok(Some(Effect::Stop))
    }

    fn decide(&mut self, calls: &[Name], decision: &Decision) -> Progress {
        if decision
            .reason
            .as_ref()
            .is_some_and(|reason| reason.len() > MAX_MESSAGE_BYTES)
        {
            return Err(Error::too_large("the reason", MAX_MESSAGE_BYTES));
        }
        let calls = pending_among(&self.thread, calls)?;
        self.active()?;
        self.check_children(self.run())?;
        if decision.approve && self.approvals_have_expired() {
            let hint = "resume the thread to tell the agent so; it can then ask again";
            return Err(Error::new(
                Code::ApprovalExpired,
                "the call has waited longer than `approval_timeout`",
                hint,
            ));
        }
        self.record(Entry::RunResumed {})?;
        for id in calls {
            self.record(Entry::ApprovalDecided {
                id,
                decision: decision.clone(),
            })?;
        }
        Ok(None)
    }

    pub(super) fn approvals_have_expired(&self) -> bool {
        let timeout = self.team.settings().approval_timeout.as_millis();
        let calls = self
            .thread
            .run()
            .into_iter()
            .flat_map(|run| run.undecided());
        let mut undecided = calls.filter_map(|call| call.undecided());
        undecided.any(|approval| u128::from(self.now.saturating_sub(approval.asked_at)) >= timeout)
    }

    fn reply_as_human(&mut self, text: Text, by: Option<Name>) -> Progress {
        let agent = &self.active()?.spec;
        if !agent.human {
            let message = format!("the thread is with `{}`, which is not a person", agent.id);
            return Err(wrong_state(
                message,
                "reassign it to an agent with `human = true` first",
            ));
        }
        if text.is_blank() {
            return Err(Error::new(
                Code::InvalidInput,
                "the reply is empty",
                "write some text",
            ));
        }
        if text.len() > MAX_MESSAGE_BYTES {
            return Err(Error::too_large("the reply", MAX_MESSAGE_BYTES));
        }
        self.proceed(Entry::HumanReplied { text, by })
    }

    fn reassign(&mut self, to: &str) -> Progress {
        let receiver = self.team.member(to)?;
        self.end_open_run("the thread was reassigned")?;
        let holder = self.thread.active().unwrap_or(&self.root.spec.id);
        if *holder == receiver.spec.id && self.active().is_ok() {
            return Ok(None);
        }
        let edge = self
            .team
            .find(holder)
            .and_then(|sender| sender.edge_to(&receiver.spec.id));
        let reason = "You are now in charge of this conversation.".into();
        self.move_to(receiver, Mover::Operator, edge, reason)
            .map(|()| None)
    }
}
