//! What a run comes to.

use std::fmt;

use schemars::JsonSchema;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::text::is_default;
use crate::{
    AssistantMessage, Block, Code, Error, Finish, Json, Message, Name, Record, Text, ToolCall,
    ToolResult, Usage, UserMessage,
};

/// Where a run stands.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Status {
    /// It is at work, or its process died. No outcome has this status.
    Running,
    /// An agent answered.
    Completed,
    /// Calls wait for approval.
    Suspended,
    /// A person holds the thread.
    WithHuman,
    /// A guardrail stopped it, and it was retracted.
    Blocked,
    /// It used up its turns. The thread can go on.
    TurnLimit,
    /// It was cancelled, or a later message took its place.
    Cancelled,
    /// It failed. It can be resumed.
    Failed,
}

impl fmt::Display for Status {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}

/// The result of the work done for one user message.
#[derive(Clone, Debug, PartialEq, Serialize, JsonSchema)]
#[non_exhaustive]
pub struct Outcome {
    /// How it ended.
    pub status: Status,
    /// The answer, if there is one. See [`Outcome::text`] and [`Outcome::parse`].
    pub output: Option<Output>,
    /// The agent that acted last.
    pub agent: Name,
    /// The agents that acted, in order.
    pub path: Vec<Name>,
    /// The stored thread, if any.
    pub thread: Option<Name>,
    /// The run's id.
    pub run: Name,
    /// All tokens, those of delegates and of guardrails' models included.
    pub usage: Usage,
    /// The same, by agent and model.
    pub usage_by: Vec<Spend>,
    /// What the models that have a price cost.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub cost: Option<f64>,
    /// Each model call, but for those of delegates.
    pub steps: Vec<Step>,
    /// The calls that wait for approval.
    pub pending: Vec<Pending>,
    /// Why it was blocked.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub blocked: Option<Block>,
    /// Why it failed.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub error: Option<Error>,
    /// With no store, the whole log: pass it to `Team::carry` to go on.
    #[serde(skip)]
    pub log: Vec<Record>,
    #[serde(skip)]
    pub(crate) question: UserMessage,
}

impl Outcome {
    /// The answer as text; empty if there is none.
    pub fn text(&self) -> &str {
        self.output.as_ref().map_or("", Output::as_str)
    }

    /// The answer under an output schema, as a type of yours.
    pub fn parse<T: DeserializeOwned>(&self) -> Result<T, Error> {
        let invalid = |why, hint| Error::new(Code::InvalidOutput, why, hint);
        let hint = "declare that type on the root agent with `Agent::output`";
        let output = match &self.output {
            Some(Output::Json(output)) => output,
            Some(Output::Text(_)) => return Err(invalid("the output is text".into(), hint)),
            None => {
                return Err(invalid(
                    format!("the run is {} and has no output", self.status),
                    "look at its status first",
                ));
            }
        };
        output.read().map_err(|error| {
            let why = format!(
                "the output is not a `{}`: {error}",
                std::any::type_name::<T>()
            );
            invalid(why, hint)
        })
    }

    /// The user's message, then each reply with its results: the history to pass to a later run.
    pub fn messages(&self) -> Vec<Message> {
        if self.status == Status::Blocked {
            return Vec::new();
        }
        let mut messages = vec![Message::User(self.question.clone())];
        for step in self.steps.iter().filter(|step| step.finish.is_ok()) {
            let (text, calls, model) = (
                step.text.clone(),
                step.tool_calls.clone(),
                step.model.clone(),
            );
            messages.push(Message::Assistant(AssistantMessage {
                text,
                calls,
                model,
                reasoning: None,
            }));
            messages.extend(step.tool_results.iter().cloned().map(Message::Tool));
        }
        messages
    }

    #[doc(hidden)]
    #[must_use]
    pub fn with_log(self, log: Vec<Record>) -> Self {
        Self { log, ..self }
    }

    /// A failed run as an error that carries this outcome; any other as it is.
    pub fn into_result(self) -> Result<Self, Error> {
        match self.error.clone() {
            Some(error) => Err(error.with_outcome(self)),
            None => Ok(self),
        }
    }
}

/// A run's answer.
#[derive(Clone, Debug, PartialEq, Serialize, JsonSchema)]
#[serde(untagged)]
pub enum Output {
    /// What the agent said.
    Text(Text),
    /// The same under an output schema, which it has been checked against.
    Json(Json),
}

impl Output {
    /// The text, or the JSON as text.
    pub fn as_str(&self) -> &str {
        match self {
            Self::Text(text) => text,
            Self::Json(json) => json.as_str(),
        }
    }
}

/// One model call and what came of it.
#[derive(Clone, Debug, PartialEq, Serialize, JsonSchema)]
#[non_exhaustive]
pub struct Step {
    /// The agent that acted.
    pub agent: Name,
    /// The model that answered.
    pub model: Name,
    /// Its text, as the output guardrails let it through.
    pub text: Text,
    /// Why it stopped.
    pub finish: Finish,
    /// The calls that it made.
    pub tool_calls: Vec<ToolCall>,
    /// Their results, in the same order. Calls that are still open have none.
    pub tool_results: Vec<ToolResult>,
    /// Its tokens.
    pub usage: Usage,
    /// Whether a script answered, and no real model.
    #[serde(skip_serializing_if = "is_default")]
    pub scripted: bool,
}

/// What one agent spent on one model.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Spend {
    /// The agent that acted.
    pub agent: Name,
    /// The model.
    pub model: Name,
    /// How many calls.
    pub calls: u64,
    /// Their tokens.
    pub usage: Usage,
    /// Their cost, if the model has a price.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub cost: Option<f64>,
}

/// A call that waits for approval.
#[derive(Clone, Debug, PartialEq, Serialize, JsonSchema)]
#[non_exhaustive]
pub struct Pending {
    /// The id to decide it by. It never repeats.
    pub id: Name,
    /// The tool.
    pub tool: Name,
    /// The arguments that it would run with.
    pub arguments: Json,
    /// Why it needs approval.
    pub reason: Text,
}
