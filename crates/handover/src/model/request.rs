//! What a model is sent.

use std::borrow::Cow;
use std::sync::Arc;

use handover_core::{Context, Message, Name, Schema, Text, ToolChoice, ToolSpec};
use serde_json::{Map, Value};

/// A `Request` is all that a model is sent in one turn. Its messages are borrowed from the thread.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Request<'a> {
    /// The id of the agent whose turn this is.
    pub agent: Name,
    /// The system prompt.
    pub instructions: Text,
    /// The agent's view of the thread.
    pub messages: Vec<Cow<'a, Message>>,
    /// The agent's own tools, followed by those that transfer to other agents.
    pub tools: Vec<Arc<ToolSpec>>,
    /// Whether the model must call a tool.
    pub tool_choice: ToolChoice,
    /// The schema that the answer must fit, if there is one.
    pub output: Option<Schema>,
    /// The agent's settings for its model, such as the temperature.
    pub settings: ModelSettings,
    /// The run's context, for middleware and headers. The model does not see the context.
    pub context: Context,
}

impl Request<'_> {
    /// Creates a request with no tools.
    pub fn new(instructions: impl Into<Text>, messages: impl IntoIterator<Item = Message>) -> Self {
        Self {
            instructions: instructions.into(),
            messages: messages.into_iter().map(Cow::Owned).collect(),
            ..Self::default()
        }
    }

    /// Returns the names of the tools that the model may call.
    pub fn tool_names(&self) -> Vec<&str> {
        self.tools.iter().map(|tool| tool.name.as_str()).collect()
    }

    /// Returns the text of the user's latest message, or an empty string if there is none.
    pub fn question(&self) -> &str {
        for message in self.messages.iter().rev() {
            if let Message::User(user) = message.as_ref() {
                return &user.text;
            }
        }
        ""
    }

    /// Returns a copy that borrows nothing.
    pub fn to_owned(&self) -> Request<'static> {
        let messages = self
            .messages
            .iter()
            .map(|message| Cow::Owned(Message::clone(message)))
            .collect();
        Request {
            agent: self.agent.clone(),
            instructions: self.instructions.clone(),
            messages,
            tools: self.tools.clone(),
            tool_choice: self.tool_choice.clone(),
            output: self.output.clone(),
            settings: self.settings.clone(),
            context: self.context.clone(),
        }
    }
}

/// An agent's settings for its model. A setting that is not set is not sent.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct ModelSettings {
    /// The sampling temperature.
    pub temperature: Option<f64>,
    /// The largest number of tokens in a reply.
    pub max_tokens: Option<u32>,
    /// Further fields for the request's body, in the provider's own terms.
    pub body: Map<String, Value>,
}
