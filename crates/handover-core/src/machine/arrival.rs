//! Has a receiver's input guardrails check what it is about to be sent.
//!
//! The user's messages come first, and a block ends the run. Then come the sender's reason and the
//! conversation so far. The user cannot mend those, so a block only withholds them from this agent.

use crate::error::Error;
use crate::json::Json;
use crate::log::{Entry, Stage};
use crate::machine::guardrails::{with_checked_texts, without};
use crate::machine::send::IncomingMessage;
use crate::machine::{
    Awaiting, Check, CheckFailure, CheckResult, Effect, Input, Machine, Next, OnBlock, Progress,
    unexpected_input,
};
use crate::message::{Message, UserMessage};
use crate::note;
use crate::outcome::Status;
use crate::team::Member;
use crate::text::Text;
use crate::thread::{Phase, Position};

/// What an agent reads in place of a text that its guardrails blocked.
const WITHHELD: &str = "(withheld by a guardrail)";

/// A part of what comes with the user's message. The parts are checked in this order.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Carried {
    /// The reason in the handoff's note. It passes all of the receiver's input guardrails.
    Reason,
    /// The earlier messages. There may be many, so they pass only the guardrails that are cheap.
    History,
}

impl Machine<'_> {
    // The user's message.

    /// Has the input guardrails of an agent that has just received the conversation check it.
    pub(super) fn check_arrival(&mut self) -> Progress {
        let check = self.arrival_check(self.acting()?);
        if check.guardrails.is_empty() {
            return self.record_and_continue(Entry::Admitted { rewrite: None });
        }
        self.perform(Effect::Check(check), Awaiting::ArrivalCheck)
    }

    fn arrival_check(&self, agent: &Member) -> Check {
        // The root's guardrails checked the message when the run started.
        let own = without(
            &agent.spec.input_guardrails,
            &self.root().spec.input_guardrails,
        );
        let messages = self.pending_messages().map(|(_, message)| message);
        self.message_check(own.cloned().collect(), messages, agent)
    }

    pub(super) fn on_arrival_check(&mut self, result: CheckResult) -> Progress {
        self.record_spending(result.spent)?;

        match self.rewritten_messages(result.texts) {
            Ok(rewrites) => {
                self.record_admission(rewrites)?;
                Ok(Next::Continue)
            }
            Err(failure) => self.end_run_for(failure),
        }
    }

    /// Returns those of the run's messages that the receiver's guardrails have changed.
    fn rewritten_messages(
        &self,
        texts: Result<Vec<Text>, CheckFailure>,
    ) -> Result<Vec<(Position, UserMessage)>, CheckFailure> {
        let mut texts = texts?.into_iter();
        let mut rewrites = Vec::new();
        for (position, message) in self.pending_messages() {
            let checked = with_checked_texts(message, &mut texts)?;
            if checked != *message {
                rewrites.push((position, checked));
            }
        }
        Ok(rewrites)
    }

    fn record_admission(&mut self, rewrites: Vec<(Position, UserMessage)>) -> Result<(), Error> {
        let mut of_first = None;
        let mut of_joined = Vec::new();
        for (position, message) in rewrites {
            if position == self.run().request.question_position {
                of_first = Some(message);
            } else {
                of_joined.push((position, Message::User(message)));
            }
        }

        if !of_joined.is_empty() {
            self.record(Entry::HistoryChecked {
                rewrites: of_joined,
            })?;
        }
        self.record(Entry::Admitted { rewrite: of_first })
    }

    // The message of a run whose process died before the receiver had checked it.

    /// Starts the run of a checked message, once the receiver of such a run has had its say.
    ///
    /// A receiver is never sent what its guardrails have not seen, so without this the earlier
    /// message would go unanswered.
    pub(super) fn admit_and_start_run(
        &mut self,
        incoming: Box<IncomingMessage>,
        checked: UserMessage,
    ) -> Progress {
        if let Some(run) = self.thread().run()
            && run.status == Status::Running
            && run.phase == Phase::Arrived
            && let Some(receiver) = self.team.find(run.agent())
        {
            let check = self.arrival_check(receiver);
            let awaiting = Awaiting::LateArrivalCheck(incoming, checked);
            return self.perform(Effect::Check(check), awaiting);
        }
        self.start_run(*incoming, checked)
    }

    pub(super) fn on_late_arrival_check(
        &mut self,
        incoming: IncomingMessage,
        checked: UserMessage,
        input: Input,
    ) -> Progress {
        let result = match input {
            Input::Checked(result) => result,
            Input::Cancel => return self.start_cancelled_run(incoming),
            _ => return Err(unexpected_input()),
        };
        self.record_spending(result.spent)?;

        match self.rewritten_messages(result.texts) {
            Ok(rewrites) => self.record_admission(rewrites)?,
            // The run is about to be cancelled, which keeps its message from the receiver.
            Err(CheckFailure::Blocked(_)) => {}
            Err(CheckFailure::NoVerdict(error)) => {
                self.fail_run(error)?;
            }
        }
        self.start_run(incoming, checked)
    }

    // What comes with that message.

    pub(super) fn must_check_carried(&self, agent: &Member) -> bool {
        let has_arrived = self.thread().transcript.arrival().is_some();
        let is_done = self.agent_cache.checked == Some(Carried::History);
        has_arrived && !is_done && !agent.spec.input_guardrails.is_empty()
    }

    pub(super) fn check_carried(&mut self, agent: &Member) -> Progress {
        let (part, guardrails, texts) = match self.agent_cache.checked {
            None => {
                let texts = Vec::from_iter(self.reason_in_note());
                (Carried::Reason, &agent.spec.input_guardrails, texts)
            }
            Some(_) => {
                let texts = self.history_texts(agent);
                (Carried::History, &agent.spec.history_guardrails, texts)
            }
        };

        self.agent_cache.checked = Some(part);
        if guardrails.is_empty() || texts.is_empty() {
            return Ok(Next::Continue);
        }
        let check = Check {
            guardrails: guardrails.clone(),
            texts,
            subject: self.subject(Stage::Input, agent),
            on_block: OnBlock::Withhold,
        };
        self.perform(Effect::Check(check), Awaiting::CarriedCheck(part))
    }

    pub(super) fn on_carried_check(&mut self, part: Carried, result: CheckResult) -> Progress {
        self.record_spending(result.spent)?;
        let checked = match result.texts {
            Ok(texts) => texts,
            Err(failure) => return self.end_run_for(failure),
        };

        let rewrites = match part {
            Carried::Reason => Vec::from_iter(self.rewritten_note(&checked)),
            Carried::History => self.rewritten_history(self.acting()?, checked),
        };
        if rewrites.is_empty() {
            return Ok(Next::Continue);
        }
        self.record_and_continue(Entry::HistoryChecked { rewrites })
    }

    /// Returns the sender's reason as it stands in the note, if it gave one.
    fn reason_in_note(&self) -> Option<Text> {
        let reason = self.thread().transcript.arrival()?.reason.trim();
        if reason.is_empty() {
            return None;
        }
        Some(note::defuse(reason).as_ref().into())
    }

    fn rewritten_note(&self, checked: &[Text]) -> Option<(Position, Message)> {
        let transcript = &self.thread().transcript;
        let position = transcript.arrival()?.note?;
        let note = transcript.message_for_active(position)?.text();

        let reason = self.reason_in_note()?;
        let checked = or_withheld(checked.first()?.clone());
        let (before, after) = note.rsplit_once(reason.as_str())?;
        if checked == reason {
            return None;
        }
        let rewritten = format!("{before}{}{after}", note::defuse(&checked));
        Some((position, Message::Note(rewritten.into())))
    }

    /// Returns the messages of the agent's view that someone else wrote, and that no other check
    /// covers. Tools' results have guardrails of their own.
    fn history(&self, agent: &Member) -> Vec<(Position, Message)> {
        let transcript = &self.thread().transcript;
        let Some(arrival) = transcript.arrival() else {
            return Vec::new();
        };
        if agent.spec.history_guardrails.is_empty() {
            return Vec::new();
        }

        let pending: Vec<Position> = self.run().pending_positions().collect();
        let mut history = Vec::new();
        for item in transcript.untrimmed_view(agent.id()) {
            let is_wanted = match item.message.as_ref() {
                Message::User(_) => !pending.contains(&item.position),
                Message::Note(_) => Some(item.position) != arrival.note,
                Message::Assistant(_) => item.position >= arrival.new_from,
                Message::Tool(_) => false,
            };
            if is_wanted && let Some(message) = transcript.message_for_active(item.position) {
                history.push((item.position, message.clone()));
            }
        }
        history
    }

    fn history_texts(&self, agent: &Member) -> Vec<Text> {
        let mut texts = Vec::new();
        for (_, mut message) in self.history(agent) {
            visit_texts(&mut message, |text| texts.push(text.clone()));
        }
        texts
    }

    /// Returns the messages that differ once each of their texts is replaced by its checked one.
    fn rewritten_history(&self, agent: &Member, checked: Vec<Text>) -> Vec<(Position, Message)> {
        let mut checked = checked.into_iter();
        let mut rewrites = Vec::new();

        for (position, original) in self.history(agent) {
            let mut message = original.clone();
            visit_texts(&mut message, |text| {
                if let Some(replacement) = checked.next()
                    && replacement != *text
                {
                    *text = or_withheld(replacement);
                }
            });
            if message == original {
                continue;
            }

            if let Message::Assistant(reply) = &mut message {
                // The reasoning would give away what the guardrail took out.
                reply.reasoning = None;
            }
            rewrites.push((position, message));
        }
        rewrites
    }
}

fn or_withheld(text: Text) -> Text {
    if text.is_empty() {
        WITHHELD.into()
    } else {
        text
    }
}

/// Visits each text of a message that a guardrail can read, including the arguments of its calls.
fn visit_texts(message: &mut Message, mut visit: impl FnMut(&mut Text)) {
    match message {
        Message::User(user) => user.visit_texts(visit),
        Message::Note(text) => visit(text),
        Message::Tool(_) => {}
        Message::Assistant(reply) => {
            visit(&mut reply.text);
            for call in &mut reply.calls {
                let mut arguments = Text::from(call.arguments.as_str());
                visit(&mut arguments);
                if arguments.as_str() != call.arguments.as_str() {
                    let object = Json::parse(&arguments).ok().filter(Json::is_object);
                    call.arguments = object.unwrap_or_else(Json::empty_object);
                }
            }
        }
    }
}
