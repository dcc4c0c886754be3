//! Whether a command may touch a thread, and how it begins.

use super::{Awaiting, Effect, Machine, Progress, Verdict};
use crate::team::Member;
use crate::text::listed;
use crate::thread::Run;
use crate::{
    Code, Context, Decision, Entry, Error, Event, MAX_MESSAGE_BYTES, Message, Mover, Name, Outcome, RunOptions,
    RunStart, Status, Text, Thread, ToolChoice, UserMessage,
};

/// What a caller asks of a thread.
#[derive(Clone, Debug)]
pub enum Command {
    /// Answer a user's message.
    Send(Box<NewRun>),
    /// Finish a run that failed or was cut short.
    Resume,
    /// Decide pending calls, and go on once none is left.
    Decide {
        /// Their ids; all that are pending if empty.
        calls: Vec<Name>,
        /// The decision.
        decision: Decision,
    },
    /// End the open run, denying what is pending.
    Cancel,
    /// Answer as the person who holds the thread.
    Reply {
        /// The answer.
        text: Text,
        /// Who gives it.
        by: Option<Name>,
    },
    /// Make this agent the active one.
    Reassign(Name),
}

/// A user's message, and the caller's choices for its run.
#[derive(Clone, Debug, Default)]
pub struct NewRun {
    /// An id that no other run has.
    pub id: Name,
    /// The message.
    pub message: UserMessage,
    /// Messages to add before it.
    pub history: Vec<Message>,
    /// Makes sending it again harmless.
    pub key: Option<Name>,
    /// Replaces the thread's context.
    pub context: Option<Context>,
    /// The agent to transfer to first.
    pub to: Option<Name>,
    /// Limits and the like.
    pub options: RunOptions,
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

impl Command {
    /// Looks at the log of a thread that another process holds. A decision on "all" is tied to the calls that are
    /// pending now, so that waiting never makes it approve one that its maker has not seen.
    pub fn contend(&mut self, thread: &Thread) -> Result<Contention, Error> {
        let running = thread.status() == Some(Status::Running);
        match self {
            Self::Send(new) if new.key.is_some() => match new.earlier_run(thread)? {
                Some((_, run)) if run.status == Status::Running => Ok(Contention::Wait),
                Some((_, run)) => Ok(Contention::Done(Box::new((run.outcome(), run.finish_event())))),
                None if running => Err(Self::busy()),
                None => Ok(Contention::Wait),
            },
            Self::Resume => Ok(Contention::WaitIfDead),
            Self::Decide { calls, .. } => {
                *calls = pending_among(thread, calls)?;
                Ok(Contention::Wait)
            }
            Self::Cancel => Ok(Contention::Interrupt),
            Self::Send(_) | Self::Reply { .. } | Self::Reassign(_) => Err(Self::busy()),
        }
    }

    /// The error for a thread that a live run holds.
    pub fn busy() -> Error {
        let hint = "try again when it has finished, or cancel it; if its process died, `resume` takes over";
        Error::new(Code::Busy, "another run holds the thread", hint)
    }
}

impl NewRun {
    /// The run that already has this key.
    fn earlier_run<'a>(&self, thread: &'a Thread) -> Result<Option<(usize, &'a Run)>, Error> {
        let Some(key) = &self.key else { return Ok(None) };
        match thread.runs().iter().enumerate().rfind(|(_, run)| run.key.as_ref() == Some(key)) {
            // What a guardrail changed is gone for good, so there is nothing to compare.
            Some((_, run)) if run.question != self.message && !run.question_was_altered => Err(Error::new(
                Code::KeyReused,
                format!("the key `{key}` was already used on this thread for another message"),
                "give each message its own key, and repeat a key only to retry",
            )),
            earlier => Ok(earlier),
        }
    }
}

/// The ids to decide: those asked for, each of which must be pending, or else all that are.
fn pending_among(thread: &Thread, asked: &[Name]) -> Result<Vec<Name>, Error> {
    let mut pending: Vec<_> = thread.pending().into_iter().map(|call| call.id).collect();
    let message = match asked.iter().find(|id| !pending.contains(id)) {
        Some(id) => format!("the call `{id}` is not pending: it is unknown or already settled"),
        None if pending.is_empty() => "no call is pending: any there was is already settled".into(),
        None => {
            pending.retain(|id| asked.is_empty() || asked.contains(id));
            return Ok(pending);
        }
    };
    Err(Error::new(Code::NotPending, message, format!("look at the thread again; pending now: {}", listed(pending))))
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
            Command::Decide { calls, decision } => self.decide(&calls, &decision),
            Command::Cancel => self.cancel(),
            Command::Reply { text, by } => self.reply_as_human(text, by),
            Command::Reassign(to) => self.reassign(&to),
        }
    }

    fn follow_aliases(&mut self) -> Result<(), Error> {
        for from in self.thread.agents() {
            if let Some(member) = self.team.find(&from).filter(|member| member.spec.id != from) {
                self.record(Entry::Renamed { from, to: member.spec.id.clone() })?;
            }
        }
        Ok(())
    }

    /// The agent that holds the thread, unless the team has lost it.
    fn active(&self) -> Result<&'t Member, Error> {
        let Some(id) = self.thread.active() else { return Ok(self.team.root()) };
        let why = match self.team.find(id) {
            Some(member) if member.reachable || self.thread.detached.contains(id) => return Ok(member),
            Some(_) => "can no longer be reached from the root",
            None => "is no longer in the team",
        };
        let hint = format!("add `{id}` to the `aliases` of the agent that took its place, or reassign the thread");
        Err(Error::new(Code::UnknownAgent, format!("the thread is with the agent `{id}`, which {why}"), hint))
    }

    fn send(&mut self, new: Box<NewRun>) -> Progress {
        new.message.validate()?;
        if let Some((index, run)) = new.earlier_run(&self.thread)? {
            if index + 1 == self.thread.runs().len() {
                return self.resume();
            }
            self.events.iter_mut().for_each(|events| events.push(run.finish_event()));
            self.replayed = Some(index);
            return Ok(Some(Effect::Stop));
        }
        if self.thread.status() == Some(Status::Suspended) && !self.approvals_have_expired() {
            let pending = listed(self.thread.pending().into_iter().map(|call| call.tool));
            let hint = "approve, deny or cancel that first";
            return Err(Error::new(Code::Busy, format!("the thread waits for approval of {pending}"), hint));
        }
        let first = self.first_agent(&new)?;
        self.validate_tool_choice(&new, first)?;
        let guardrails = self.input_guardrails(first);
        if guardrails.is_empty() {
            return self.start_run(*new, None);
        }
        let mut check = self.check_message(guardrails, new.message.clone(), first);
        check.subject.context = new.context.clone().unwrap_or(check.subject.context);
        self.request(Awaiting::InputVerdict(new), Effect::Check(check))
    }

    fn first_agent(&self, new: &NewRun) -> Result<&'t Member, Error> {
        let active = self.active()?;
        new.to.as_ref().map_or(Ok(active), |to| self.team.member(to))
    }

    fn validate_tool_choice(&self, new: &NewRun, agent: &Member) -> Result<(), Error> {
        let transfers = agent.transfers.iter().filter(|_| !new.options.alone);
        let tools = || agent.spec.tools.iter().chain(transfers.clone()).map(|tool| &tool.name);
        let possible = match &new.options.tool_choice {
            ToolChoice::Auto | ToolChoice::None => true,
            ToolChoice::Required => tools().next().is_some(),
            ToolChoice::Tool(name) => tools().any(|tool| tool == name),
        };
        if possible || agent.spec.has_remote_tools {
            return Ok(());
        }
        let message = format!("`{}` has no tool to meet the tool choice {:?}", agent.spec.id, new.options.tool_choice);
        Err(Error::new(Code::InvalidInput, message, format!("its tools: {}", listed(tools()))))
    }

    pub(super) fn start_run(&mut self, mut new: NewRun, verdict: Option<Verdict>) -> Progress {
        let first = self.first_agent(&new)?;
        let sent = new.message.clone();
        let (block, spent) = match verdict {
            Some(Verdict { texts: Err(block), spent, .. }) => (Some(block), spent),
            Some(Verdict { texts: Ok(texts), spent, .. }) => {
                new.message.texts_mut().zip(texts).for_each(|(text, checked)| *text = checked);
                (super::guard::block_if_blank(&new.message), spent)
            }
            None => (None, Vec::new()),
        };
        if block.is_some() {
            (new.message, new.history) = Default::default();
        }
        let altered = new.message != sent;
        self.open_run(new, altered)?;
        self.record_spending(spent)?;
        if let Some(block) = block {
            return self.proceed(Entry::Blocked(block));
        }
        if first.spec.id != *self.run().agent() {
            self.move_to(first, Mover::Caller, self.acting()?.edge_to(&first.spec.id), Text::default())?;
        }
        Ok(None)
    }

    /// The message never passed its guardrails, so it is not kept, and neither is its key.
    pub(super) fn start_cancelled(&mut self, new: NewRun) -> Progress {
        self.open_run(NewRun { id: new.id, ..NewRun::default() }, true)?;
        self.cancel()
    }

    fn open_run(&mut self, new: NewRun, altered: bool) -> Result<(), Error> {
        // A run on its own has no sender: on a new thread it simply starts with its agent.
        let starts_alone = new.options.alone && self.thread.active().is_none();
        let agent = if starts_alone { self.first_agent(&new)? } else { self.active()? };
        if self.thread.status() == Some(Status::Suspended) {
            self.deny_pending("no decision was made in time")?;
        }
        self.end_open_run("the user sent a new message")?;
        let NewRun { id: run, message, history, key, context, options, .. } = new;
        if !history.is_empty() {
            self.record(Entry::Imported { messages: history })?;
        }
        let (agent, show_transfers) = (agent.spec.id.clone(), self.team.settings().show_transfers);
        let start = RunStart { run, agent, message, altered, key, context, options, show_transfers };
        self.record(Entry::RunStarted(start.into()))
    }

    fn resume(&mut self) -> Progress {
        let Some(run) = self.thread.run() else {
            return Err(wrong_state("the thread has no run to resume", "send it a message"));
        };
        let goes_on = match run.status {
            Status::Running | Status::Failed => self.thread.active() == Some(run.agent()),
            Status::Suspended => self.approvals_have_expired(),
            _ => false,
        };
        if !goes_on {
            self.events.iter_mut().for_each(|events| events.push(run.finish_event()));
            return Ok(Some(Effect::Stop));
        }
        self.active()?;
        self.record(Entry::RunResumed {})?;
        if self.approvals_have_expired() {
            self.deny_pending("no decision was made in time")?;
        }
        Ok(None)
    }

    fn decide(&mut self, calls: &[Name], decision: &Decision) -> Progress {
        let calls = pending_among(&self.thread, calls)?;
        self.active()?;
        if decision.approve && self.approvals_have_expired() {
            let hint = "resume the thread to tell the agent so; it can then ask again";
            return Err(Error::new(Code::ApprovalExpired, "the call has waited longer than `approval_timeout`", hint));
        }
        self.record(Entry::RunResumed {})?;
        for id in calls {
            self.record(Entry::ApprovalDecided { id, decision: decision.clone() })?;
        }
        Ok(None)
    }

    fn approvals_have_expired(&self) -> bool {
        let timeout = self.team.settings().approval_timeout.as_millis();
        let mut undecided =
            self.thread.run().into_iter().flat_map(|run| &run.calls).filter_map(|call| call.undecided());
        undecided.any(|approval| u128::from(self.now.saturating_sub(approval.asked_at)) >= timeout)
    }

    fn reply_as_human(&mut self, text: Text, by: Option<Name>) -> Progress {
        let agent = &self.active()?.spec;
        if !agent.human {
            let message = format!("the thread is with `{}`, which is not a person", agent.id);
            return Err(wrong_state(message, "reassign it to an agent with `human = true` first"));
        }
        if text.is_blank() {
            return Err(Error::new(Code::InvalidInput, "the reply is empty", "write some text"));
        }
        if text.len() > MAX_MESSAGE_BYTES {
            return Err(Error::too_large("the reply", MAX_MESSAGE_BYTES));
        }
        self.proceed(Entry::HumanReplied { text, by })
    }

    fn reassign(&mut self, to: &str) -> Progress {
        let receiver = self.team.member(to)?;
        self.end_open_run("the thread was reassigned")?;
        let holder = self.thread.active().unwrap_or(&self.team.root().spec.id);
        if *holder == receiver.spec.id && self.active().is_ok() {
            return Ok(None);
        }
        let edge = self.team.find(holder).and_then(|sender| sender.edge_to(&receiver.spec.id));
        let reason = "You are now in charge of this conversation.".into();
        self.move_to(receiver, Mover::Operator, edge, reason).map(|()| None)
    }
}
