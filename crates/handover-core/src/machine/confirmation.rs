//! Calls that the user must agree to.
//!
//! The user decides with a button, which is an ordinary decision, or with a message that is only a
//! confirming word. Any other message ends the run and begins a new one, so it declines.

use unicode_general_category::{GeneralCategory, get_general_category};

use crate::error::Error;
use crate::log::{Decision, Entry, Stage};
use crate::machine::delegation::Role;
use crate::machine::guardrails::only_text;
use crate::machine::toolset::OpenCall;
use crate::machine::{
    Awaiting, Check, CheckFailure, CheckResult, Effect, Machine, NewRun, Next, OnBlock, Progress,
};
use crate::message::UserMessage;
use crate::outcome::Decider;
use crate::text::{Name, Text};
use crate::thread::CallStatus;

/// No longer message is taken for a confirming word, so none needs to be read to its end.
const MAX_CONFIRMING_BYTES: usize = 1024;

/// A user who writes "ok?" is asking, and has not agreed.
const QUESTION_MARKS: [char; 7] = ['?', '？', '؟', '¿', '\u{37e}', '⁇', '⁈'];

impl<'t> Machine<'t> {
    // The question.

    /// Asks the user about each call that needs it. Returns the effect to perform first, if any.
    pub(super) fn ask_user_about(&mut self, calls: &[OpenCall<'t>]) -> Result<Option<Next>, Error> {
        for call in calls {
            let Some(question) = self.question_about(call)? else {
                continue;
            };
            match self.question_check(&question)? {
                Some(check) => {
                    let awaiting = Awaiting::QuestionCheck(call.clone());
                    return self.perform(Effect::Check(check), awaiting).map(Some);
                }
                None => self.record_question(call, question)?,
            }
        }
        Ok(None)
    }

    /// Returns what the user has yet to be asked about a call, if anything.
    fn question_about(&self, call: &OpenCall<'_>) -> Result<Option<Text>, Error> {
        let state = self.state_of(call);
        let Some(question) = call.kind.tool().and_then(|tool| tool.confirm.as_ref()) else {
            return Ok(None);
        };
        if state.status != CallStatus::Proposed || state.is_confirmed {
            return Ok(None);
        }

        let name = &state.call.name;
        match question.write(&state.call.arguments, self.thread().context()) {
            Ok(text) => Ok(Some(text)),
            Err(error) => Err(error.within(format!("the question that confirms `{name}`"))),
        }
    }

    /// A question quotes a model's arguments to the user, so the output guardrails check it.
    fn question_check(&self, question: &Text) -> Result<Option<Check>, Error> {
        let agent = self.acting()?;
        let mut guardrails = self.output_guardrails(agent);

        // A delegate's question goes to the user, in the name of the agent that has the conversation.
        if let Role::Delegate { speaker, .. } = self.role {
            let of_root = &self.team.root().spec.output_guardrails;
            for name in speaker.spec.output_guardrails.iter().chain(of_root) {
                if !guardrails.contains(name) {
                    guardrails.push(name.clone());
                }
            }
        }
        if guardrails.is_empty() {
            return Ok(None);
        }

        Ok(Some(Check {
            guardrails,
            texts: vec![question.clone()],
            subject: self.subject(Stage::Output, agent),
            on_block: OnBlock::Stop,
        }))
    }

    pub(super) fn on_question_check(
        &mut self,
        call: &OpenCall<'_>,
        result: CheckResult,
    ) -> Progress {
        self.record_spending(result.spent)?;

        match only_text(result.texts) {
            Ok(question) => {
                self.record_question(call, question)?;
                Ok(Next::Continue)
            }
            Err(CheckFailure::Blocked(mut block)) => {
                // Only the call is stopped, and its agent may try another.
                block.stage = Stage::Tool;
                self.reject_blocked_call(call, block)
            }
            Err(CheckFailure::NoVerdict(error)) => Err(error),
        }
    }

    fn record_question(&mut self, call: &OpenCall<'_>, question: Text) -> Result<(), Error> {
        // An operator's approval of the same call has the plain key, so neither decides the other.
        let id = format!("{}-user", self.new_key(call)).into();
        self.record(Entry::ConfirmationRequired {
            call: call.index,
            id,
            question,
        })
    }

    // The answer.

    /// Returns the ids of the pending calls that a message confirms.
    pub(super) fn calls_confirmed_by(&self, new: &NewRun) -> Vec<Name> {
        let is_asking = self.thread().waits_for() == Some(Decider::User);
        if !is_asking || self.approvals_have_expired() {
            return Vec::new();
        }
        if !new.is_plain() || !is_one_of(&new.message, &self.team.settings().confirm_words) {
            return Vec::new();
        }

        let pending = self.thread().pending().into_iter();
        let asked = pending.filter(|call| call.decider == Decider::User);
        let ids: Vec<Name> = asked.map(|call| call.id).collect();

        // A word that was written before a question was asked is no answer to it.
        let precheck = &new.precheck;
        if precheck.is_done && !ids.iter().all(|id| precheck.confirmed.contains(id)) {
            return Vec::new();
        }
        ids
    }

    pub(super) fn confirm_by_message(&mut self, new: NewRun) -> Progress {
        let ids = self.calls_confirmed_by(&new);
        self.check_agents_exist()?;

        self.record(Entry::RunResumed { recovery: false })?;
        let mut joined = new.into_joined();
        joined.confirms = true;
        self.record(Entry::Joined(joined))?;
        self.record_decision(ids, &Decision::approval())
    }

    /// Ends a call that the user did not agree to. The model has not seen the question before.
    pub(super) fn end_declined_call(
        &mut self,
        call: &OpenCall<'_>,
        question: Text,
        reason: Option<Text>,
    ) -> Result<(), Error> {
        let cause = match reason {
            Some(reason) => format!(" ({reason})"),
            None => String::new(),
        };
        let why = format!(
            "It did not run. The user was asked \"{question}\" and did not confirm{cause}. \
             Call it again only if the user still wants it."
        );
        self.fail_call(call, call.kind.ending_if_rejected(), "declined", &why)
    }
}

/// Returns whether a message is nothing but one of these words.
fn is_one_of(message: &UserMessage, words: &[Name]) -> bool {
    if !message.attachments.is_empty() || message.text.len() > MAX_CONFIRMING_BYTES {
        return false;
    }
    if message.text.contains(QUESTION_MARKS) {
        return false;
    }
    let written = bare(&message.text);
    !written.is_empty() && words.iter().any(|word| bare(word) == written)
}

/// Returns a text in lower case, with no punctuation, and with one space between its words.
fn bare(text: &str) -> String {
    let lower_case = text.to_lowercase();
    let is_gap = |character: char| character.is_whitespace() || is_punctuation(character);
    let words: Vec<&str> = lower_case
        .split(is_gap)
        .filter(|word| !word.is_empty())
        .collect();
    words.join(" ")
}

fn is_punctuation(character: char) -> bool {
    matches!(
        get_general_category(character),
        GeneralCategory::ConnectorPunctuation
            | GeneralCategory::DashPunctuation
            | GeneralCategory::OpenPunctuation
            | GeneralCategory::ClosePunctuation
            | GeneralCategory::InitialPunctuation
            | GeneralCategory::FinalPunctuation
            | GeneralCategory::OtherPunctuation
            // Phones add invisible marks, such as of the direction of writing.
            | GeneralCategory::Format
    )
}

#[cfg(test)]
mod tests {
    use super::*;

    fn confirms(text: &str) -> bool {
        let words = ["yes", "yes please", "Sí", "はい", "👍"].map(Name::from);
        is_one_of(&UserMessage::new(text), &words)
    }

    #[test]
    fn case_and_punctuation_do_not_matter() {
        for text in [
            "YES",
            " Yes. ",
            "yes!!",
            "Yes, please…",
            "¡SÍ!",
            "はい。",
            "👍",
        ] {
            assert!(confirms(text), "{text}");
        }
    }

    #[test]
    fn anything_beside_the_word_is_no_confirmation() {
        for text in [
            "yes but not that one",
            "no",
            "yes 👎",
            "yes 2",
            "eyes",
            "ok?",
            "yes?",
            "¿sí",
            "はい？",
            "!!",
        ] {
            assert!(!confirms(text), "{text}");
        }
    }
}
