//! What an agent thinks with.

mod deltas;
pub(crate) mod provider;
mod script;

use std::borrow::Cow;
use std::fmt;
use std::sync::Arc;

use async_trait::async_trait;
use handover_core::{
    Context, Error, Message, ModelError, Name, Reply, Schema, Text, ToolChoice, ToolSpec,
};
use serde_json::{Map, Value};

pub use self::deltas::Deltas;
pub(crate) use self::deltas::StreamFilter;
pub use self::provider::{Price, Protocol, Provider, ProviderModel, Quirks};
pub use self::script::Script;

/// A language model: one of a [`Provider`]'s, a [`Script`], or your own [`Complete`]. Cheap to clone.
#[derive(Clone)]
pub struct Model {
    name: Name,
    inner: Arc<dyn Complete>,
    /// The environment variables that hold its keys, which child processes must not see.
    pub(crate) secrets: Arc<[String]>,
}

/// Implement this for a model that speaks none of the built-in protocols.
#[async_trait]
pub trait Complete: Send + Sync + 'static {
    /// Answers one request. Text may be pushed to `deltas` as it arrives; whatever is not is passed on afterwards.
    async fn complete(
        &self,
        request: &Request<'_>,
        deltas: &Deltas<'_>,
    ) -> Result<Reply, ModelError>;
}

impl Model {
    /// A model of a built-in provider, such as `openai/gpt-4o-mini` or `ollama/qwen3`. Its key is read from the
    /// provider's usual variable when it is first called.
    pub fn named(name: &str) -> Result<Self, Error> {
        let (provider, model) = crate::model::provider::split_model_name(name)?;
        Ok(Provider::builtin(provider)?.model(model).into())
    }

    /// Splits a name such as `ollama/qwen3` into its provider and its model.
    pub fn split_name(name: &str) -> Result<(&str, &str), Error> {
        provider::split_model_name(name)
    }

    /// Your own model, under a name for traces and usage.
    pub fn custom(name: &str, model: impl Complete) -> Self {
        Self {
            name: name.into(),
            inner: Arc::new(model),
            secrets: Arc::default(),
        }
    }

    /// Its name, as `provider/model`.
    pub fn name(&self) -> &Name {
        &self.name
    }

    /// Sends one request, outside any run.
    pub async fn complete(
        &self,
        request: &Request<'_>,
        deltas: &Deltas<'_>,
    ) -> Result<Reply, ModelError> {
        deltas.restart();
        let mut result = self.inner.complete(request, deltas).await;
        if let Some(reply) = result
            .as_mut()
            .map_or_else(|error| error.partial.as_deref_mut(), Some)
        {
            reply.message.model = self.name.clone();
        }
        result
    }
}

impl fmt::Debug for Model {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Model").field(&self.name).finish()
    }
}

/// All that a model is sent in one turn. The history is borrowed from the thread.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Request<'a> {
    /// The acting agent.
    pub agent: Name,
    /// The system prompt.
    pub instructions: Text,
    /// The agent's view.
    pub messages: Vec<Cow<'a, Message>>,
    /// Its tools, and then its transfers.
    pub tools: Vec<Arc<ToolSpec>>,
    /// Whether one must be called.
    pub tool_choice: ToolChoice,
    /// The shape of the answer.
    pub output: Option<Schema>,
    /// Sampling and the like.
    pub settings: ModelSettings,
    /// The run's context, for middleware and headers. It is not sent.
    pub context: Context,
}

impl Request<'_> {
    /// A request with no tools.
    pub fn new(instructions: impl Into<Text>, messages: impl IntoIterator<Item = Message>) -> Self {
        let messages = messages.into_iter().map(Cow::Owned).collect();
        Self {
            instructions: instructions.into(),
            messages,
            ..Self::default()
        }
    }

    /// The names of the tools on offer.
    pub fn tool_names(&self) -> Vec<&str> {
        self.tools.iter().map(|tool| tool.name.as_str()).collect()
    }

    /// The text of the user's latest message.
    pub fn question(&self) -> &str {
        let last = self
            .messages
            .iter()
            .rfind(|message| matches!(***message, Message::User(_)));
        last.map_or("", |message| message.text())
    }

    /// A copy that borrows nothing.
    pub fn to_owned(&self) -> Request<'static> {
        let Request {
            agent,
            instructions,
            messages,
            tools,
            tool_choice,
            output,
            settings,
            context,
        } = self.clone();
        let messages = messages
            .into_iter()
            .map(|message| Cow::Owned(message.into_owned()))
            .collect();
        Request {
            agent,
            instructions,
            messages,
            tools,
            tool_choice,
            output,
            settings,
            context,
        }
    }
}

/// An agent's settings for its model. What is not set is not sent.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct ModelSettings {
    /// The sampling temperature.
    pub temperature: Option<f64>,
    /// The most tokens in a reply.
    pub max_tokens: Option<u32>,
    /// Further fields for the request's body, in the provider's own terms.
    pub body: Map<String, Value>,
}
