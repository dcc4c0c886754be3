//! What a run comes to.

use std::fmt;

use schemars::JsonSchema;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::error::{Code, Error};
use crate::json::{Json, is_default};
use crate::log::{Block, Record};
use crate::message::{AssistantMessage, Message, ToolCall, ToolResult, UserMessage};
use crate::note;
use crate::reply::{Finish, Usage};
use crate::text::{Name, Text};

/// A `Status` says where a run stands.
#[derive(
    Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize, JsonSchema,
)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Status {
    /// The run is at work, or its process died. A run that has ended never has this status.
    Running,
    /// An agent answered.
    Completed,
    /// Calls wait for an operator's approval, or for the user to confirm them.
    Suspended,
    /// A person holds the thread.
    WithHuman,
    /// A guardrail stopped the run, and it was taken out of every view.
    Blocked,
    /// The run used up its turns. The thread can go on.
    TurnLimit,
    /// The run was cancelled, or a later message took its place.
    Cancelled,
    /// The run failed. It can be resumed.
    Failed,
}

impl fmt::Display for Status {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}

/// An `Outcome` is the result of the work that was done for one user message.
#[derive(Clone, Debug, PartialEq, Serialize, JsonSchema)]
#[non_exhaustive]
pub struct Outcome {
    /// How the run ended.
    pub status: Status,
    /// The answer, or the question that the user is to confirm. See [`Outcome::text`] and
    /// [`Outcome::parse`].
    pub output: Option<Output>,
    /// What the user is to be told in place of an answer, from the team's phrases.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub phrase: Option<Text>,
    /// The agent that acted last.
    pub agent: Name,
    /// The agents that acted, in order.
    pub path: Vec<Name>,
    /// The stored thread, if any.
    pub thread: Option<Name>,
    /// The run's id.
    pub run: Name,
    /// All the run's tokens, including those of delegates and of guardrails' models.
    pub usage: Usage,
    /// The same tokens, by agent and model.
    pub usage_by: Vec<Spend>,
    /// The cost of the models that have a price.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub cost: Option<f64>,
    /// The run's model calls, without those of delegates.
    pub steps: Vec<Step>,
    /// The calls that wait for a decision.
    pub pending: Vec<Pending>,
    /// Why the run was blocked, if it was.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub blocked: Option<Block>,
    /// Why the run failed, if it did.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub error: Option<Error>,
    /// The whole log, if the run had no store. Pass it to `Team::carry` to go on.
    #[serde(skip)]
    pub log: Vec<Record>,
    #[serde(skip)]
    pub(crate) question: UserMessage,
    /// The messages that joined the run, each with the number of steps that came before it.
    #[serde(skip)]
    pub(crate) joined: Vec<(usize, UserMessage)>,
}

impl Outcome {
    /// Returns the answer as text, which is empty if there is no answer.
    pub fn text(&self) -> &str {
        self.output.as_ref().map_or("", Output::as_str)
    }

    /// Returns what to show the user: the answer, the question to confirm, or the phrase that says
    /// why there is neither. It is empty if there is nothing to say.
    pub fn text_for_user(&self) -> &str {
        self.phrase.as_deref().unwrap_or(self.text())
    }

    /// Returns whose decision the run waits for, if it is suspended.
    pub fn waits_for(&self) -> Option<Decider> {
        Decider::next_of(&self.pending)
    }

    /// Decodes an answer that was given under an output schema into a type of yours.
    pub fn parse<T: DeserializeOwned>(&self) -> Result<T, Error> {
        const DECLARE_IT: &str =
            "declare that type with `Run::output`, or on the root agent with `Agent::output`";

        match &self.output {
            Some(Output::Json(json)) => json.read().map_err(|error| {
                let type_name = std::any::type_name::<T>();
                let message = format!("the output is not a `{type_name}`: {error}");
                Error::new(Code::InvalidOutput, message, DECLARE_IT).with_source(error)
            }),
            Some(Output::Text(_)) => Err(Error::new(
                Code::InvalidOutput,
                "the output is text",
                DECLARE_IT,
            )),
            None => Err(Error::new(
                Code::InvalidOutput,
                format!("the run is {} and has no output", self.status),
                "look at its status first",
            )),
        }
    }

    /// Returns the user's messages, and each reply with its results.
    ///
    /// This is the history to pass to a later run. It is empty if the run was blocked.
    pub fn messages(&self) -> Vec<Message> {
        if self.status == Status::Blocked || self.question.is_blank() {
            return Vec::new();
        }

        let mut messages = vec![Message::User(self.question.clone())];
        let mut joined = self.joined.iter().peekable();
        for (index, step) in self.steps.iter().enumerate() {
            while let Some((_, message)) = joined.next_if(|(before, _)| *before <= index) {
                messages.push(Message::User(message.clone()));
            }
            if !step.finish.is_ok() {
                continue;
            }
            messages.push(Message::Assistant(AssistantMessage {
                text: step.text.clone(),
                calls: step.tool_calls.clone(),
                model: step.model.clone(),
                reasoning: None,
            }));
            messages.extend(step.tool_results.iter().cloned().map(Message::Tool));
        }
        if let Some(step) = self.steps.last() {
            messages.extend(step.as_cut_reply());
        }
        messages.extend(joined.map(|(_, message)| Message::User(message.clone())));
        messages
    }

    /// Turns a failed run into an error that carries this outcome. Any other run stays as it is.
    pub fn into_result(self) -> Result<Self, Error> {
        match self.error.clone() {
            Some(error) => Err(error.with_outcome(self)),
            None => Ok(self),
        }
    }
}

/// An `Output` is a run's answer.
#[derive(Clone, Debug, PartialEq, Serialize, JsonSchema)]
#[serde(untagged)]
pub enum Output {
    /// The agent answered in text.
    Text(Text),
    /// The agent answered under an output schema, and the answer matches it.
    Json(Json),
}

impl Output {
    /// Returns the text, or the JSON as text.
    pub fn as_str(&self) -> &str {
        match self {
            Self::Text(text) => text,
            Self::Json(json) => json.as_str(),
        }
    }
}

/// A `Step` is one model call and what came of it.
#[derive(Clone, Debug, PartialEq, Serialize, JsonSchema)]
#[non_exhaustive]
pub struct Step {
    /// The agent that acted.
    pub agent: Name,
    /// The model that answered.
    pub model: Name,
    /// The model's text, as the output guardrails let it through.
    pub text: Text,
    /// Why the model stopped.
    pub finish: Finish,
    /// The calls that the model made.
    pub tool_calls: Vec<ToolCall>,
    /// The results of those calls, in the same order. A call that is still open has none.
    pub tool_results: Vec<ToolResult>,
    /// The ids of the calls whose arguments and results end users may see.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub shown: Vec<Name>,
    /// The tokens that the step took.
    pub usage: Usage,
    /// Whether a script answered in place of a real model.
    #[serde(skip_serializing_if = "is_default")]
    pub scripted: bool,
}

impl Step {
    /// Returns the text of a reply that was cut off and a note that says so, or else nothing.
    pub(crate) fn as_cut_reply(&self) -> Vec<Message> {
        if !self.finish.is_cut() || self.text.is_blank() {
            return Vec::new();
        }
        let note = Message::Note(note::cut_reply());
        vec![Message::assistant(self.text.clone()), note]
    }
}

/// A `Spend` is what one agent spent on one model.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Spend {
    /// The agent that acted.
    pub agent: Name,
    /// The model that was called.
    pub model: Name,
    /// The guardrail that made the call. A total has none, since it may sum up several callers.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(skip)]
    pub guardrail: Option<Name>,
    /// The number of calls.
    pub calls: u64,
    /// The tokens of those calls.
    pub usage: Usage,
    /// The cost of those calls, if the model has a price.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub cost: Option<f64>,
}

/// A `RunSummary` says which message a run was for, and how the run stands.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct RunSummary {
    /// The run's id.
    pub id: Name,
    /// The key that the message was sent with.
    pub key: Option<Name>,
    /// The user's message as the input guardrails let it through. It is empty if they did not.
    pub message: UserMessage,
    /// Whether those guardrails changed the message.
    pub altered: bool,
    /// The later messages that became part of the run.
    pub joined: Vec<JoinedSummary>,
    /// How the run stands.
    pub status: Status,
}

/// A `JoinedSummary` describes a message that joined a run, or that confirmed its calls.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct JoinedSummary {
    /// The id that the message's own run would have had.
    pub id: Name,
    /// The key that the message was sent with.
    pub key: Option<Name>,
    /// The message as the input guardrails let it through.
    pub message: UserMessage,
    /// Whether those guardrails changed the message.
    pub altered: bool,
}

/// A `Pending` is a call that waits for a decision.
#[derive(Clone, Debug, PartialEq, Serialize, JsonSchema)]
#[non_exhaustive]
pub struct Pending {
    /// The id to decide the call by. It never repeats.
    pub id: Name,
    /// The tool's name.
    pub tool: Name,
    /// The arguments that the tool would run with.
    pub arguments: Json,
    /// Why the call needs a decision.
    pub reason: Text,
    /// Who is to decide.
    #[serde(rename = "for")]
    pub decider: Decider,
    /// What the user is asked, if the user is to decide.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub question: Option<Text>,
}

/// A `Decider` is the one whom a pending call waits for.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Decider {
    /// A person on duty must approve the call.
    Operator,
    /// The user must confirm the call.
    User,
}

impl Decider {
    /// Returns who is to decide next. The user comes first.
    pub(crate) fn next_of(pending: &[Pending]) -> Option<Self> {
        if pending.iter().any(|call| call.decider == Self::User) {
            return Some(Self::User);
        }
        pending.first().map(|call| call.decider)
    }
}

impl fmt::Display for Decider {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}
