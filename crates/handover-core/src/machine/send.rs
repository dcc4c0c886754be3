//! How a user's message becomes a run.

use std::collections::VecDeque;

use schemars::JsonSchema;
use serde::Deserialize;

use super::guard::as_checked;
use super::{Awaiting, Check, CheckResult, Effect, Machine, Progress};
use crate::team::Member;
use crate::text::listed;
use crate::thread::Run;
use crate::{
    Block, Code, Context, Entry, Error, Message, Mover, Name, RunOptions, RunStart, Stage, Status,
    Text, ThreadState, ToolChoice, UserMessage,
};

/// A user's message, and the caller's choices for its run.
#[derive(Clone, Debug, Default)]
pub struct NewRun {
    /// An id that no other run has.
    pub id: Name,
    /// The message.
    pub message: UserMessage,
    /// Messages to add before it.
    pub history: Vec<Message>,
    /// What a client says came before it. A new thread takes the texts that pass the guardrails.
    pub hearsay: VecDeque<Message>,
    /// Makes sending it again harmless.
    pub key: Option<Name>,
    /// The first run with this key must have had this agent and context too. If guardrails changed its message, they
    /// must change this one into the same.
    pub is_exact: bool,
    /// What it does if another run holds the thread.
    pub when_busy: WhenBusy,
    /// Replaces the thread's context.
    pub context: Option<Context>,
    /// The agent to transfer to first.
    pub to: Option<Name>,
    /// Limits and the like.
    pub options: RunOptions,
}

/// What a message does while another run holds its thread.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum WhenBusy {
    /// It is refused as `busy`.
    #[default]
    Reject,
    /// It waits for its turn, behind those that came before it. A wait for approval still refuses it.
    Queue,
    /// It cancels that run, or denies what is pending.
    Interrupt,
}

impl NewRun {
    /// Refuses a message that no thread would take.
    pub fn validate(&self) -> Result<(), Error> {
        self.hearsay
            .iter()
            .filter_map(claimed_text)
            .try_for_each(|earlier| earlier.validate())?;
        self.message.validate()
    }

    /// The run that already has this key.
    pub(super) fn earlier_run<'a>(
        &self,
        thread: &'a ThreadState,
    ) -> Result<Option<(usize, &'a Run)>, Error> {
        let Some(key) = &self.key else {
            return Ok(None);
        };
        match thread
            .runs()
            .iter()
            .enumerate()
            .rfind(|(_, run)| run.key.as_ref() == Some(key))
        {
            // What a guardrail changed is gone for good, so there is nothing to compare.
            Some((_, run)) if run.question != self.message && !run.question_was_altered => {
                Err(key_reused(key))
            }
            earlier => Ok(earlier),
        }
    }

    /// Moves the next piece of hearsay into the history, or drops it if it was blocked.
    fn admit_hearsay(&mut self, checked: Option<UserMessage>) {
        let is_users = matches!(self.hearsay.pop_front(), Some(Message::User(_)));
        self.history.extend(checked.map(|it| {
            if is_users {
                Message::User(it)
            } else {
                Message::assistant(it.text)
            }
        }));
    }
}

fn key_reused(key: &str) -> Error {
    let message = format!("the key `{key}` was already used on this thread for another message");
    Error::new(
        Code::KeyReused,
        message,
        "give each message its own key, and repeat a key only to retry",
    )
}

/// What a guardrail reads of a message that a client brought along. Calls, results and notes are not a client's to give.
fn claimed_text(message: &Message) -> Option<UserMessage> {
    match message {
        Message::User(message) => Some(message.clone()),
        Message::Assistant(reply) => Some(UserMessage::new(reply.text.clone())),
        Message::Tool(_) | Message::Note(_) => None,
    }
    .filter(|message| !message.is_blank())
}

impl<'t> Machine<'t> {
    pub(super) fn send(&mut self, mut new: Box<NewRun>) -> Progress {
        new.validate()?;
        if let Some((index, run)) = new.earlier_run(&self.thread)? {
            let context = new.context.clone().unwrap_or_default();
            if new.is_exact
                && !(new.to.as_ref() == Some(run.agent())
                    && context.means_the_same_as(&self.thread.context))
            {
                return Err(key_reused(new.key.as_deref().unwrap_or_default()));
            }
            if new.is_exact && run.question_was_altered && !run.question.is_blank() {
                let check = self.check_input(&new, new.message.clone())?;
                return self.request(Awaiting::RepeatVerdict(new), Effect::Check(check));
            }
            return if index + 1 == self.thread.runs().len() {
                self.resume()
            } else {
                self.replay(index)
            };
        }
        let may_deny = new.when_busy == WhenBusy::Interrupt || self.approvals_have_expired();
        if self.thread.status() == Some(Status::Suspended) && !may_deny {
            let pending = listed(self.thread.pending().into_iter().map(|call| call.tool));
            let hint = "approve, deny or cancel that first";
            return Err(Error::new(
                Code::Busy,
                format!("the thread waits for approval of {pending}"),
                hint,
            ));
        }
        self.validate_tool_choice(&new, self.first_agent(&new)?)?;
        new.hearsay
            .retain(|message| self.thread.is_empty() && claimed_text(message).is_some());
        self.screen_input(new)
    }

    /// Has the guardrails check each piece of hearsay, and then the message.
    fn screen_input(&mut self, mut new: Box<NewRun>) -> Progress {
        loop {
            let hearsay = new.hearsay.front().and_then(claimed_text);
            let check = self.check_input(&new, hearsay.as_ref().unwrap_or(&new.message).clone())?;
            match hearsay {
                _ if !check.guardrails.is_empty() => {
                    return self.request(Awaiting::InputVerdict(new), Effect::Check(check));
                }
                Some(_) => new.admit_hearsay(hearsay),
                None => return self.start_run(*new, None),
            }
        }
    }

    fn check_input(&self, new: &NewRun, message: UserMessage) -> Result<Check, Error> {
        let first = self.first_agent(new)?;
        let mut check = self.check_message(self.input_guardrails(first), message, first);
        if let Some(Message::Assistant(_)) = new.hearsay.front() {
            // What the team really said has passed these, while a limit on the user's words might well drop it.
            (check.guardrails, check.subject.stage) =
                (self.output_guardrails(self.root), Stage::Output);
        }
        check.subject.context = new.context.clone().unwrap_or(check.subject.context);
        Ok(check)
    }

    pub(super) fn on_input_verdict(
        &mut self,
        mut new: Box<NewRun>,
        verdict: CheckResult,
    ) -> Progress {
        self.unbooked.extend(verdict.spent);
        let Some(hearsay) = new.hearsay.front().and_then(claimed_text) else {
            let checked = as_checked(new.message.clone(), verdict.texts);
            return self.start_run(*new, Some(checked));
        };
        // A client sends a blocked message along with every later one, so that must not block those.
        new.admit_hearsay(as_checked(hearsay, verdict.texts).ok());
        self.screen_input(new)
    }

    pub(super) fn on_repeat_verdict(
        &mut self,
        mut new: Box<NewRun>,
        verdict: CheckResult,
    ) -> Progress {
        let checked = as_checked(new.message.clone(), verdict.texts).ok();
        if checked.as_ref() != new.earlier_run(&self.thread)?.map(|(_, run)| &run.question) {
            return Err(key_reused(new.key.as_deref().unwrap_or_default()));
        }
        new.is_exact = false;
        self.send(new)
    }

    fn first_agent(&self, new: &NewRun) -> Result<&'t Member, Error> {
        let active = self.active()?;
        new.to
            .as_ref()
            .map_or(Ok(active), |to| self.team.member(to))
    }

    fn validate_tool_choice(&self, new: &NewRun, agent: &Member) -> Result<(), Error> {
        let transfers = agent.transfers.iter().filter(|_| !new.options.alone);
        let tools = || {
            agent
                .spec
                .tools
                .iter()
                .chain(&agent.asks)
                .chain(transfers.clone())
                .map(|tool| &tool.name)
        };
        let possible = match &new.options.tool_choice {
            ToolChoice::Auto | ToolChoice::None => true,
            ToolChoice::Required => tools().next().is_some(),
            ToolChoice::Tool(name) => tools().any(|tool| tool == name),
        };
        if possible || agent.spec.has_remote_tools {
            return Ok(());
        }
        let message = format!(
            "`{}` has no tool to meet the tool choice {:?}",
            agent.spec.id, new.options.tool_choice
        );
        Err(Error::new(
            Code::InvalidInput,
            message,
            format!("its tools: {}", listed(tools())),
        ))
    }

    fn start_run(
        &mut self,
        mut new: NewRun,
        checked: Option<Result<UserMessage, Block>>,
    ) -> Progress {
        let first = self.first_agent(&new)?;
        let altered = checked
            .as_ref()
            .is_some_and(|checked| checked.as_ref() != Ok(&new.message));
        let block = checked.and_then(|checked| checked.map(|message| new.message = message).err());
        if block.is_some() {
            (new.message, new.history) = Default::default();
        }
        self.open_run(new, altered)?;
        if let Some(block) = block {
            return self.proceed(Entry::Blocked(block));
        }
        if first.spec.id != *self.run().agent() {
            self.move_to(
                first,
                Mover::Caller,
                self.acting()?.edge_to(&first.spec.id),
                Text::default(),
            )?;
        }
        Ok(None)
    }

    /// The message never passed its guardrails, so it is not kept, and neither is its key.
    pub(super) fn start_cancelled(&mut self, new: NewRun) -> Progress {
        self.open_run(
            NewRun {
                id: new.id,
                ..NewRun::default()
            },
            true,
        )?;
        self.cancel()
    }

    fn open_run(&mut self, new: NewRun, altered: bool) -> Result<(), Error> {
        // A run on its own has no sender: on a new thread it simply starts with its agent.
        let starts_alone = new.options.alone && self.thread.active().is_none();
        let agent = if starts_alone {
            self.first_agent(&new)?
        } else {
            self.active()?
        };
        if self.approvals_have_expired() {
            self.deny_pending("no decision was made in time")?;
        }
        self.end_open_run("the user sent a new message")?;
        let NewRun {
            id: run,
            message,
            history,
            key,
            context,
            options,
            ..
        } = new;
        if !history.is_empty() {
            self.record(Entry::Imported { messages: history })?;
        }
        let (agent, show_transfers) = (agent.spec.id.clone(), self.team.settings().show_transfers);
        let start = RunStart {
            run,
            agent,
            message,
            altered,
            key,
            context,
            options,
            show_transfers,
        };
        self.record(Entry::RunStarted(start.into()))?;
        let spent = std::mem::take(&mut self.unbooked);
        self.record_spending(spent)
    }
}
