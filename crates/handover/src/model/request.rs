//! What a model is sent.

use std::borrow::Cow;
use std::sync::Arc;

use handover_core::{Code, Context, Error, Message, Name, Schema, Text, ToolChoice, ToolSpec};
use serde_json::{Map, Value};

/// The fields of a body that the adapters write from the conversation.
const RESERVED_FIELDS: [&str; 6] = [
    "messages",
    "input",
    "contents",
    "system",
    "instructions",
    "systemInstruction",
];

/// An estimate on the high side, as in [`Message::estimated_tokens`].
pub(crate) const BYTES_PER_TOKEN: usize = 3;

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
    /// Whether earlier calls and results are best told in words, because the model keeps copying
    /// them although it has no tools.
    pub retells_calls: bool,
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

    /// Estimates the tokens of the whole request, on the high side.
    pub(crate) fn estimated_tokens(&self) -> usize {
        let messages = self.messages.iter().map(Cow::as_ref);
        self.estimated_fixed_tokens() + messages.map(Message::estimated_tokens).sum::<usize>()
    }

    /// Estimates the tokens of the instructions and the tools, on the high side.
    pub(crate) fn estimated_fixed_tokens(&self) -> usize {
        let mut bytes = self.instructions.len();
        for tool in &self.tools {
            let parameters = tool.parameters.json().as_str();
            bytes += tool.name.len() + tool.description.len() + parameters.len();
        }
        bytes / BYTES_PER_TOKEN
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
            retells_calls: self.retells_calls,
            output: self.output.clone(),
            settings: self.settings.clone(),
            context: self.context.clone(),
        }
    }
}

/// An agent's settings for its model. A setting that is not set is not sent.
#[derive(Clone, Debug, Default, PartialEq)]
#[non_exhaustive]
pub struct ModelSettings {
    /// The sampling temperature.
    pub temperature: Option<f64>,
    /// The largest number of tokens in a reply.
    pub max_tokens: Option<u32>,
    /// Further fields for the request's body, in the provider's own terms.
    pub body: Map<String, Value>,
}

impl ModelSettings {
    /// Checks further fields for the body of a request to a [`Provider`](crate::Provider).
    ///
    /// # Errors
    ///
    /// Refuses a field that would take the place of the conversation, and `tools` that are no list.
    pub fn check_body(body: &Map<String, Value>) -> Result<(), Error> {
        for (field, value) in body {
            if RESERVED_FIELDS.contains(&field.as_str()) {
                let message = format!(
                    "the extra body field `{field}` would replace part of the conversation"
                );
                return Err(Error::new(Code::InvalidTeam, message, "remove it"));
            }
            if field == "tools" && !is_list_of_objects(value) {
                return Err(Error::new(
                    Code::InvalidTeam,
                    "the extra body field `tools` is not a list of the provider's own tools",
                    r#"write it like `tools = [{ type = "web_search" }]`"#,
                ));
            }
        }
        Ok(())
    }
}

fn is_list_of_objects(value: &Value) -> bool {
    let items = value.as_array();
    items.is_some_and(|items| items.iter().all(Value::is_object))
}
