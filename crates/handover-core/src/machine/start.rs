//! The start of a run, once the input guardrails have had their say.

use crate::error::Error;
use crate::event::Event;
use crate::log::{Decision, Entry, Mover, RunStart};
use crate::machine::journal::Journal;
use crate::machine::send::IncomingMessage;
use crate::machine::{
    Awaiting, CheckFailure, Effect, FinishedRun, Machine, NewRun, Next, Progress,
};
use crate::message::UserMessage;
use crate::outcome::{Decider, Status};
use crate::team::Member;
use crate::text::{Name, Text};
use crate::thread::ThreadState;

impl<'t> Machine<'t> {
    // A message that has passed.

    /// Ends the run before it, and logs the start of a run with what the guardrails let through.
    pub(super) fn start_run(
        &mut self,
        incoming: IncomingMessage,
        checked: UserMessage,
    ) -> Progress {
        let IncomingMessage { new, spent, .. } = incoming;
        let first = self.first_agent(&new)?;
        self.clear_the_way(&new)?;

        // An agent that runs alone on a new thread has no sender, so the run simply starts with it.
        let holder = if new.options.alone && self.thread().active().is_none() {
            first
        } else {
            self.active()?
        };

        if !new.history.is_empty() {
            self.record(Entry::Imported {
                messages: new.history,
            })?;
        }
        self.run_output = new.output;
        self.record(Entry::RunStarted(Box::new(RunStart {
            run: new.id,
            agent: holder.id().clone(),
            altered: new.precheck.altered || checked != new.message,
            message: checked,
            key: new.key,
            context: new.context,
            overrides: new.context_overrides,
            user: new.user,
            options: new.options,
            directed: new.to.is_some(),
            show_transfers: self.team.settings().show_transfers,
            effects: new.effects,
            team_version: self.team_version(),
            waited_ms: self.waited_ms(),
        })))?;
        self.record_spending(spent)?;

        if holder.index != first.index {
            let handoff = holder.handoff_to(first.id());
            self.begin_transfer(first, Mover::Caller, handoff, Text::default())?;
        }
        Ok(Next::Continue)
    }

    fn team_version(&self) -> Option<Name> {
        if self.role.is_delegate() {
            return None;
        }
        Some(self.team.version().clone())
    }

    fn waited_ms(&self) -> u64 {
        let now = self.journal.now();
        now.saturating_sub(self.received_at.unwrap_or(now))
    }

    /// Winds up what the thread was doing, and takes back the runs that the message replaces.
    fn clear_the_way(&mut self, new: &NewRun) -> Result<(), Error> {
        self.deny_expired_approvals()?;
        self.move_on_from_run(Decision::MOVED_ON)?;
        self.return_to_owner()?;

        if let Some(run) = new.replaces.clone() {
            let agent = self.agent_before_replaced_run(new);
            let agent = agent.map(|agent| agent.id().clone());
            self.record(Entry::Rewound { run, agent })?;
        }
        Ok(())
    }

    /// Returns the agent that a thread goes back to, if a message replaces an earlier run.
    ///
    /// A user can neither take a thread from a person in this way, nor give it to one.
    pub(super) fn agent_before_replaced_run(&self, new: &NewRun) -> Option<&'t Member> {
        let replaced = self.thread().find_run(new.replaces.as_ref()?)?;
        let agent = self.team.find(replaced.starting_agent())?;

        let involves_a_person = agent.is_human() || self.thread().transcript.is_with_human();
        if involves_a_person || !agent.is_reachable {
            return None;
        }
        Some(agent)
    }

    // An agent that runs alone has the thread only on loan.

    /// Returns the agent that the next message goes to.
    pub(super) fn owner(&self) -> Result<&'t Member, Error> {
        match self.lender() {
            Some(lender) => Ok(lender),
            None => self.active(),
        }
    }

    /// Returns the agent that had the thread before the active one ran alone, if it just has.
    fn lender(&self) -> Option<&'t Member> {
        let run = self.thread().run()?;
        if !run.options().alone || self.thread().active() != Some(run.agent()) {
            return None;
        }

        let began_the_thread = self.thread().runs().len() == 1 && run.route.path.len() == 1;
        let lender = if began_the_thread {
            self.root()
        } else {
            self.team.find(run.starting_agent())?
        };
        (lender.id() != run.agent()).then_some(lender)
    }

    pub(super) fn return_to_owner(&mut self) -> Result<(), Error> {
        match self.lender() {
            Some(lender) => self.move_to(lender, Mover::Return, None, Text::default()),
            None => Ok(()),
        }
    }

    // A message that has not passed.

    /// Answers a message that its guardrails did not let through. Nothing of it is stored.
    pub(super) fn turn_away(&mut self, incoming: IncomingMessage, why: CheckFailure) -> Progress {
        let entries = self.entries_of_refused_run(incoming, Some(why))?;
        self.answer_with(entries)
    }

    /// Leaves a stored message to be tried again, because a guardrail gave no verdict on it.
    ///
    /// The first time, a failed run is logged, so that a person hears of the delay.
    pub(super) fn hold_back(&mut self, mut incoming: IncomingMessage, error: Error) -> Progress {
        let error =
            error.with_hint("mend the guardrail; the message stays queued, so do not resend it");

        // A run with the message's own id would say that the message has been dealt with.
        incoming.new.id = format!("{}-held", incoming.new.id).into();
        if self.thread().has_message(&incoming.new.id) || self.has_unfinished_run() {
            return Err(error);
        }
        self.turn_away(incoming, CheckFailure::NoVerdict(error))
    }

    /// Answers a message whose sender gave up before its guardrails had a verdict.
    pub(super) fn start_cancelled_run(&mut self, incoming: IncomingMessage) -> Progress {
        let entries = self.entries_of_refused_run(incoming, None)?;
        self.answer_with(entries)
    }

    /// Logs a run that came to nothing, unless that would end what the thread is in the middle of.
    fn answer_with(&mut self, entries: Vec<Entry>) -> Progress {
        if self.has_unfinished_run() {
            let FinishedRun { outcome, events } = self.run_apart(entries)?;
            self.journal.report_unlogged(events);
            return self.perform(Effect::Stop, Awaiting::NothingLogged(Box::new(outcome)));
        }

        self.move_on_from_run(Decision::MOVED_ON)?;
        self.return_to_owner()?;
        for entry in entries {
            self.record(entry)?;
        }
        Ok(Next::Continue)
    }

    /// Returns whether the latest run can still go on, which it could not once another had begun.
    ///
    /// A question to the user does not count. Their next "ok" would answer the refusal, not it.
    fn has_unfinished_run(&self) -> bool {
        let thread = self.thread();
        if thread.waits_for() == Some(Decider::User) {
            return false;
        }
        let has_failed = thread
            .run()
            .is_some_and(|run| run.status == Status::Failed && !run.request.question.is_blank());
        thread.has_open_run() || has_failed || thread.awaits_staff_reply()
    }

    /// Returns the whole log of a run that holds nothing of its message or its context.
    ///
    /// With no failure, the run was cancelled.
    pub(super) fn entries_of_refused_run(
        &self,
        incoming: IncomingMessage,
        failure: Option<CheckFailure>,
    ) -> Result<Vec<Entry>, Error> {
        let phrases = &self.team.settings().phrases;
        let context = incoming.new.context_on(self.thread())?;
        let phrase = match &failure {
            Some(CheckFailure::Blocked(block)) => phrases.for_block(&block.guardrail, &context),
            Some(CheckFailure::NoVerdict(_)) => phrases.for_status(Status::Failed, &context),
            None => None,
        };

        // Only a verdict uses the key up. After anything else, a resend must get its own chance.
        let key = match failure {
            Some(CheckFailure::Blocked(_)) => incoming.new.key,
            _ => None,
        };
        let start = RunStart {
            run: incoming.new.id,
            agent: self.owner()?.id().clone(),
            altered: true,
            key,
            user: incoming.new.user,
            team_version: self.team_version(),
            ..RunStart::default()
        };

        let mut entries = vec![Entry::RunStarted(Box::new(start))];
        entries.extend(incoming.spent.into_iter().map(Entry::Spent));
        let (status, error) = match failure {
            Some(CheckFailure::Blocked(block)) => {
                entries.push(Entry::Blocked(block));
                (Status::Blocked, None)
            }
            Some(CheckFailure::NoVerdict(error)) if incoming.new.precheck.is_done => {
                (Status::Failed, Some(error.with_retryable(false)))
            }
            Some(CheckFailure::NoVerdict(error)) => {
                let hint = "send the message again; nothing of it was stored";
                (Status::Failed, Some(error.with_hint(hint)))
            }
            None => (Status::Cancelled, None),
        };
        entries.push(Entry::RunFinished {
            status,
            error,
            output: None,
            phrase,
        });
        Ok(entries)
    }

    /// Returns the outcome and the events of a run that is kept out of the thread.
    pub(super) fn run_apart(&self, entries: Vec<Entry>) -> Result<FinishedRun, Error> {
        let mut scratch = Journal::new(ThreadState::default());
        scratch.enable_events();
        scratch.set_time(self.journal.now());
        for entry in entries {
            scratch.record(entry)?;
        }

        let mut events: Vec<Event> = scratch.take_events();
        for event in &mut events {
            event.seq = None;
        }
        let outcome = scratch.thread().outcome();
        let outcome = outcome.expect("the entries are those of a whole run");
        Ok(FinishedRun { outcome, events })
    }
}
