//! Which guardrails apply when, and what their verdicts do.

use super::{Awaiting, Check, CheckResult, Effect, Machine, Progress, Subject};
use crate::team::Member;
use crate::{
    Block, Entry, Error, Finish, Json, Message, Name, Reply, Spend, Stage, Text, UserMessage,
};

impl Machine<'_> {
    /// The root's, and then the agent's own.
    pub(super) fn input_guardrails(&self, agent: &Member) -> Vec<Name> {
        let root = &self.root.spec.input_guardrails;
        root.iter()
            .chain(beyond(&agent.spec.input_guardrails, root))
            .cloned()
            .collect()
    }

    /// The agent's own, and then the root's.
    pub(super) fn output_guardrails(&self, agent: &Member) -> Vec<Name> {
        let root = &self.root.spec.output_guardrails;
        beyond(&agent.spec.output_guardrails, root)
            .chain(root)
            .cloned()
            .collect()
    }

    fn subject(&self, stage: Stage, agent: &Member) -> Subject {
        let context = self.thread.context.clone();
        Subject {
            stage,
            agent: agent.spec.id.clone(),
            tool: None,
            is_json: false,
            context,
        }
    }

    pub(super) fn check_message(
        &self,
        guardrails: Vec<Name>,
        mut message: UserMessage,
        agent: &Member,
    ) -> Check {
        let texts = message.texts_mut().map(|text| text.clone()).collect();
        Check {
            guardrails,
            texts,
            subject: self.subject(Stage::Input, agent),
        }
    }

    pub(super) fn record_spending(&mut self, spent: Vec<Spend>) -> Result<(), Error> {
        spent
            .into_iter()
            .try_for_each(|spend| self.record(Entry::Spent(spend)))
    }

    /// The pending message as the acting agent sees it.
    pub(super) fn question(&self) -> UserMessage {
        match self.thread.transcript.seen(self.run().question_at) {
            Some(Message::User(message)) => message.clone(),
            _ => self.run().question.clone(),
        }
    }

    pub(super) fn check_arrival(&mut self) -> Progress {
        let agent = self.acting()?;
        let root = &self.root.spec.input_guardrails;
        let guardrails: Vec<_> = beyond(&agent.spec.input_guardrails, root)
            .cloned()
            .collect();
        if guardrails.is_empty() {
            return self.proceed(Entry::Admitted { rewrite: None });
        }
        let check = self.check_message(guardrails, self.question(), agent);
        self.request(Awaiting::ArrivalVerdict, Effect::Check(check))
    }

    pub(super) fn on_arrival_verdict(&mut self, verdict: CheckResult) -> Progress {
        self.record_spending(verdict.spent)?;
        match as_checked(self.question(), verdict.texts) {
            Err(block) => self.proceed(Entry::Blocked(block)),
            Ok(message) => self.proceed(Entry::Admitted {
                rewrite: Some(message).filter(|it| *it != self.question()),
            }),
        }
    }

    /// Logs a reply once its text has passed the output guardrails.
    pub(super) fn check_reply(&mut self, reply: Reply) -> Progress {
        let agent = self.acting()?;
        let guardrails = self.output_guardrails(agent);
        if guardrails.is_empty() || reply.message.text.is_blank() {
            return self.proceed(Entry::ModelReplied(reply.into()));
        }
        let subject = Subject {
            is_json: self.output_schema().is_some(),
            ..self.subject(Stage::Output, agent)
        };
        let text = &reply.message.text;
        let texts = vec![if subject.is_json {
            super::turn::unfenced(text).into()
        } else {
            text.clone()
        }];
        let check = Check {
            guardrails,
            texts,
            subject,
        };
        self.request(
            Awaiting::OutputVerdict(Box::new(reply)),
            Effect::Check(check),
        )
    }

    pub(super) fn on_output_verdict(&mut self, mut reply: Reply, verdict: CheckResult) -> Progress {
        self.record_spending(verdict.spent)?;
        match verdict
            .texts
            .map(|mut texts| texts.pop().unwrap_or_default())
        {
            Ok(text) if text == reply.message.text => {
                self.proceed(Entry::ModelReplied(reply.into()))
            }
            Ok(text) => {
                // Reasoning tends to repeat what the text says.
                (reply.message.text, reply.message.reasoning) = (text, None);
                self.proceed(Entry::ModelReplied(reply.into()))
            }
            Err(block) => self
                .withhold(reply)
                .and_then(|()| self.proceed(Entry::Blocked(block))),
        }
    }

    /// Logs that a reply was paid for, and nothing that it said.
    pub(super) fn withhold(&mut self, mut reply: Reply) -> Result<(), Error> {
        (
            reply.message.text,
            reply.message.calls,
            reply.message.reasoning,
        ) = Default::default();
        self.record(Entry::ModelReplied(
            Reply {
                finish: Finish::Stop,
                ..reply
            }
            .into(),
        ))
    }

    /// The check that a call has yet to pass, if any.
    pub(super) fn check_call(&mut self, index: usize) -> Progress {
        let (agent, call) = (self.acting()?, &self.run().calls[index]);
        let guards = agent.spec.tool_guardrails.iter();
        let guards =
            guards.filter(|guard| guard.tools.is_empty() || guard.tools.contains(&call.call.name));
        let guardrails: Vec<_> = guards.map(|guard| guard.guardrail.clone()).collect();
        if call.checked || guardrails.is_empty() {
            return Ok(None);
        }
        let subject = Subject {
            tool: Some(call.call.name.clone()),
            is_json: true,
            ..self.subject(Stage::Tool, agent)
        };
        let check = Check {
            guardrails,
            texts: vec![call.call.arguments.as_str().into()],
            subject,
        };
        self.request(Awaiting::CallVerdict(index), Effect::Check(check))
    }

    pub(super) fn on_call_verdict(&mut self, call: usize, verdict: CheckResult) -> Progress {
        self.record_spending(verdict.spent)?;
        let why = match verdict
            .texts
            .map(|mut texts| Json::parse(&texts.pop().unwrap_or_default()))
        {
            Ok(Ok(arguments)) if arguments.is_object() => {
                let arguments =
                    Some(arguments).filter(|new| *new != self.run().calls[call].call.arguments);
                return self.proceed(Entry::CallChecked {
                    call,
                    arguments,
                    ask: verdict.ask,
                });
            }
            Ok(_) => {
                "A guardrail rewrote the arguments into something that is not a JSON object.".into()
            }
            Err(block) => {
                let why = format!(
                    "The guardrail `{}` rejected this call: {}",
                    block.guardrail, block.reason
                );
                self.record(Entry::Blocked(block))?;
                why
            }
        };
        self.reject(call, "guardrail_rejected", &why).map(|()| None)
    }
}

/// The guardrails in `own` that are not the root's.
fn beyond<'a>(own: &'a [Name], root: &'a [Name]) -> impl Iterator<Item = &'a Name> {
    own.iter().filter(|name| !root.contains(name))
}

/// A message as its guardrails left it. One that was rewritten into nothing cannot be sent to a model.
pub(super) fn as_checked(
    mut message: UserMessage,
    texts: Result<Vec<Text>, Block>,
) -> Result<UserMessage, Block> {
    message
        .texts_mut()
        .zip(texts?)
        .for_each(|(text, checked)| *text = checked);
    if message.is_blank() {
        let reason = "the guardrails left nothing of the message".into();
        return Err(Block {
            guardrail: "input".into(),
            stage: Stage::Input,
            reason,
        });
    }
    Ok(message)
}
