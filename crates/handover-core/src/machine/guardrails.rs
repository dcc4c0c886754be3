//! Which guardrails apply when, and what their verdicts do.

use crate::error::Error;
use crate::json::Json;
use crate::log::{Block, Entry, Stage};
use crate::machine::answer::without_code_fence;
use crate::machine::toolset::OpenCall;
use crate::machine::{
    Awaiting, Check, CheckFailure, CheckResult, Effect, Machine, Next, OnBlock, Progress, Subject,
};
use crate::message::{Message, UserMessage};
use crate::outcome::Spend;
use crate::reply::{Finish, Reply};
use crate::team::Member;
use crate::text::{Name, Text};
use crate::thread::{Position, Screening};

impl Machine<'_> {
    /// Returns the root's input guardrails, and then the agent's own.
    pub(super) fn input_guardrails(&self, agent: &Member) -> Vec<Name> {
        let of_root = &self.root().spec.input_guardrails;
        let own = without(&agent.spec.input_guardrails, of_root);
        of_root.iter().chain(own).cloned().collect()
    }

    /// Returns the agent's own output guardrails, and then the root's.
    pub(super) fn output_guardrails(&self, agent: &Member) -> Vec<Name> {
        let of_root = &self.root().spec.output_guardrails;
        let own = without(&agent.spec.output_guardrails, of_root);
        own.chain(of_root).cloned().collect()
    }

    pub(super) fn subject(&self, stage: Stage, agent: &Member) -> Subject {
        Subject {
            stage,
            agent: agent.id().clone(),
            tool: None,
            is_json: false,
            context: self.thread().context().clone(),
        }
    }

    /// Logs the guardrails' own model calls.
    pub(super) fn record_spending(&mut self, spent: Vec<Spend>) -> Result<(), Error> {
        for spend in spent {
            self.record(Entry::Spent(spend))?;
        }
        Ok(())
    }

    // The user's message.

    pub(super) fn message_check<'a>(
        &self,
        guardrails: Vec<Name>,
        messages: impl IntoIterator<Item = &'a UserMessage>,
        agent: &Member,
    ) -> Check {
        let mut texts = Vec::new();
        for message in messages {
            message.clone().visit_texts(|text| texts.push(text.clone()));
        }
        Check {
            guardrails,
            texts,
            subject: self.subject(Stage::Input, agent),
            on_block: OnBlock::Stop,
        }
    }

    /// Returns the messages that the run has to answer, as the acting agent sees them.
    pub(super) fn pending_messages(&self) -> impl Iterator<Item = (Position, &UserMessage)> {
        let transcript = &self.thread().transcript;
        let positions = self.run().pending_positions();
        positions.filter_map(|position| match transcript.message_for_active(position)? {
            Message::User(message) => Some((position, message)),
            _ => None,
        })
    }

    /// Returns the first of those messages.
    pub(super) fn question(&self) -> &UserMessage {
        match self.pending_messages().next() {
            Some((_, message)) => message,
            None => &self.run().request.question,
        }
    }

    // The model's text.

    /// Logs a reply, once its text has passed the output guardrails.
    pub(super) fn check_output(&mut self, reply: Reply, shown: Text) -> Progress {
        let agent = self.acting()?;
        let guardrails = self.output_guardrails(agent);
        if guardrails.is_empty() || reply.message.text.is_blank() {
            return self.record_and_continue(Entry::ModelReplied(reply.into()));
        }

        let mut subject = self.subject(Stage::Output, agent);
        subject.is_json = self.output_schema()?.is_some();
        let text = if subject.is_json {
            without_code_fence(&reply.message.text).into()
        } else {
            reply.message.text.clone()
        };

        let check = Check {
            guardrails,
            texts: vec![text],
            subject,
            on_block: OnBlock::Stop,
        };
        let reply = Box::new(reply);
        self.perform(Effect::Check(check), Awaiting::OutputCheck { reply, shown })
    }

    pub(super) fn on_output_check(&mut self, mut reply: Reply, result: CheckResult) -> Progress {
        self.record_spending(result.spent)?;

        match only_text(result.texts) {
            Ok(text) => {
                if text != reply.message.text {
                    reply.message.replace_text(text);
                }
                self.record_and_continue(Entry::ModelReplied(reply.into()))
            }
            Err(failure) => {
                self.record_withheld_reply(reply)?;
                self.end_run_for(failure)
            }
        }
    }

    /// Blocks the run, or fails it if there was no verdict.
    pub(super) fn end_run_for(&mut self, failure: CheckFailure) -> Progress {
        match failure {
            CheckFailure::Blocked(block) => self.record_and_continue(Entry::Blocked(block)),
            CheckFailure::NoVerdict(error) => Err(error),
        }
    }

    /// Logs that a reply was paid for, and nothing that it said.
    pub(super) fn record_withheld_reply(&mut self, reply: Reply) -> Result<(), Error> {
        self.record_unseen_reply(reply, Finish::Stop)
    }

    /// Does what [`Machine::record_withheld_reply`] does, and says why the reply ended.
    pub(super) fn record_unseen_reply(
        &mut self,
        mut reply: Reply,
        finish: Finish,
    ) -> Result<(), Error> {
        reply.message.replace_text(Text::default());
        reply.message.calls.clear();
        reply.finish = finish;
        self.record(Entry::ModelReplied(reply.into()))
    }

    // The arguments of a call.

    /// Returns the check that a call has yet to pass, if any.
    pub(super) fn call_check(&self, call: &OpenCall<'_>) -> Result<Option<Check>, Error> {
        let state = self.state_of(call);
        if state.screening != Screening::Unchecked {
            return Ok(None);
        }
        let written = &state.call;
        let agent = self.owner_of_calls()?;
        Ok(self.arguments_check(agent, &written.name, &written.arguments))
    }

    /// Returns the check that an agent's call to `tool` must pass, if any.
    pub(super) fn arguments_check(
        &self,
        agent: &Member,
        tool: &Name,
        arguments: &Json,
    ) -> Option<Check> {
        let guardrails: Vec<Name> = agent
            .spec
            .tool_guardrails
            .iter()
            .filter(|guard| guard.covers(tool))
            .map(|guard| guard.guardrail.clone())
            .collect();
        if guardrails.is_empty() {
            return None;
        }

        let mut subject = self.subject(Stage::Tool, agent);
        subject.tool = Some(tool.clone());
        subject.is_json = true;
        Some(Check {
            guardrails,
            texts: vec![arguments.as_str().into()],
            subject,
            on_block: OnBlock::Stop,
        })
    }

    pub(super) fn on_call_check(&mut self, call: &OpenCall<'_>, result: CheckResult) -> Progress {
        self.record_spending(result.spent)?;

        let text = match only_text(result.texts) {
            Ok(text) => text,
            Err(CheckFailure::NoVerdict(error)) => return Err(error),
            Err(CheckFailure::Blocked(block)) => return self.reject_blocked_call(call, block),
        };
        let arguments = match arguments_after_check(&text) {
            Ok(arguments) => arguments,
            Err(why) => return self.reject_checked_call(call, &format!("It did not run: {why}.")),
        };

        let was_rewritten = arguments != self.state_of(call).call.arguments;
        self.record_and_continue(Entry::CallChecked {
            call: call.index,
            arguments: was_rewritten.then_some(arguments),
            ask: result.ask,
        })
    }

    pub(super) fn reject_blocked_call(&mut self, call: &OpenCall<'_>, block: Block) -> Progress {
        let why = format!(
            "The guardrail `{}` rejected this call: {}",
            block.guardrail, block.reason
        );
        self.record(Entry::Blocked(block))?;
        self.reject_checked_call(call, &why)
    }

    fn reject_checked_call(&mut self, call: &OpenCall<'_>, why: &str) -> Progress {
        self.fail_call(
            call,
            call.kind.ending_if_rejected(),
            "guardrail_rejected",
            why,
        )?;
        Ok(Next::Continue)
    }
}

/// Reads a call's arguments as its guardrails left them.
pub(super) fn arguments_after_check(text: &str) -> Result<Json, &'static str> {
    let object = Json::parse(text).ok().filter(Json::is_object);
    object.ok_or("a guardrail rewrote the arguments into something that is not a JSON object")
}

/// Returns a message as its guardrails left it.
pub(super) fn message_after_check(
    message: &UserMessage,
    texts: Result<Vec<Text>, CheckFailure>,
) -> Result<UserMessage, CheckFailure> {
    with_checked_texts(message, &mut texts?.into_iter())
}

/// Returns a message in which each text is replaced by the next of those that were checked.
pub(super) fn with_checked_texts(
    message: &UserMessage,
    checked_texts: &mut impl Iterator<Item = Text>,
) -> Result<UserMessage, CheckFailure> {
    let mut message = message.clone();
    message.visit_texts(|text| {
        if let Some(checked) = checked_texts.next() {
            *text = checked;
        }
    });

    // A message that was rewritten into nothing cannot be sent to a model.
    if message.is_blank() {
        return Err(CheckFailure::Blocked(Block {
            guardrail: "input".into(),
            stage: Stage::Input,
            reason: "the guardrails left nothing of the message".into(),
        }));
    }
    Ok(message)
}

/// Returns the text of a check that had only one.
pub(super) fn only_text(texts: Result<Vec<Text>, CheckFailure>) -> Result<Text, CheckFailure> {
    Ok(texts?.pop().unwrap_or_default())
}

/// Returns the guardrails of `own` that are not also in `of_root`.
pub(super) fn without<'a>(own: &'a [Name], of_root: &'a [Name]) -> impl Iterator<Item = &'a Name> {
    own.iter().filter(|name| !of_root.contains(name))
}
