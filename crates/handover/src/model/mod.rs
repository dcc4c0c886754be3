//! Language models: the trait that each implements, the built-in providers, and a scripted one.

mod deltas;
mod failure;
pub(crate) mod provider;
mod request;
mod retry;
mod script;

use std::fmt;
use std::sync::Arc;

use async_trait::async_trait;
use handover_core::{Code, Error, ModelError, Name, Reply};

pub use self::deltas::Deltas;
pub(crate) use self::deltas::StreamFilter;
pub use self::failure::ProviderFailure;
pub use self::provider::{Price, Protocol, Provider, ProviderModel, Quirks};
pub(crate) use self::request::BYTES_PER_TOKEN;
pub use self::request::{ModelSettings, Request};
use self::retry::{DEFAULT_RETRIES, Retries};
pub use self::script::Script;

/// A language model: one of a [`Provider`]'s, a [`Script`], or your own [`Complete`].
///
/// A `Model` is cheap to clone.
#[derive(Clone)]
pub struct Model {
    name: Name,
    inner: Arc<dyn Complete>,
    /// The number of retries, if one was set.
    max_retries: Option<usize>,
    /// The environment variables that hold the model's keys, which child processes must not see.
    pub(crate) secrets: Arc<[String]>,
}

/// A model of your own, for a server that speaks none of the built-in protocols.
///
/// Pass it to [`Model::custom`]. Report a failed request as a [`ProviderFailure`], and it is
/// classified and retried by the same rules as those of the built-in providers.
#[async_trait]
pub trait Complete: Send + Sync + 'static {
    /// Makes one attempt to answer a request.
    ///
    /// The reply's text may be pushed to `deltas` as it arrives. A run shows the user whatever was
    /// not pushed once the reply is whole.
    async fn complete(
        &self,
        request: &Request<'_>,
        deltas: &Deltas<'_>,
    ) -> Result<Reply, ModelError>;

    /// Returns what the requests so far have shown that a team's author should know.
    ///
    /// [`Team::check_live`](crate::Team::check_live) reports these after it has tried the model.
    async fn warnings(&self) -> Vec<Error> {
        Vec::new()
    }
}

impl Model {
    /// Returns a model of a built-in provider, such as `openai/gpt-6-luna` or `ollama/qwen3`.
    ///
    /// The key is read from the provider's usual variable when the model is first called.
    pub fn named(name: &str) -> Result<Self, Error> {
        let (provider, model) = Self::split_name(name)?;
        let provider = Provider::builtin(provider)?;
        Ok(provider.model(model).into())
    }

    /// Splits a name such as `ollama/qwen3` into its provider and its model.
    ///
    /// The model's part may hold further slashes.
    pub fn split_name(name: &str) -> Result<(&str, &str), Error> {
        let (provider, model) = name.split_once('/').unwrap_or_default();
        if provider.is_empty() || model.is_empty() {
            return Err(Error::new(
                Code::InvalidTeam,
                format!("`{name}` is not the name of a model"),
                "write it as provider/model, such as openai/gpt-6-luna or ollama/qwen3",
            ));
        }
        Ok((provider, model))
    }

    /// Creates a model from your own implementation. The name appears in traces and usage.
    pub fn custom(name: &str, model: impl Complete) -> Self {
        Self {
            name: name.into(),
            inner: Arc::new(model),
            max_retries: None,
            secrets: Arc::default(),
        }
    }

    /// Sets how many times a request is retried.
    ///
    /// By default a rate limit is retried for 40 seconds, and any other failure twice. A model that
    /// has a fallback retries a rate limit only twice too.
    ///
    /// A request is retried if its error has [`Code::Provider`] and
    /// [is retryable](Error::is_retryable), unless the user has seen text of the reply. The pause
    /// doubles each time, and is at least [what the provider asked for](Error::retry_after). If the
    /// provider asks for more than a minute, the error is returned at once.
    #[must_use]
    pub fn retries(mut self, retries: usize) -> Self {
        self.max_retries = Some(retries);
        self
    }

    /// Keeps the model from waiting out a rate limit, since a fallback can answer in its place.
    pub(crate) fn expect_fallback(&mut self) {
        self.max_retries.get_or_insert(DEFAULT_RETRIES);
    }

    /// Returns the model's name. For a provider's model, that is `provider/model`.
    pub fn name(&self) -> &Name {
        &self.name
    }

    pub(crate) async fn warnings(&self) -> Vec<Error> {
        self.inner.warnings().await
    }

    /// Sends one request, with [retries](Self::retries). This needs no team and no run.
    pub async fn complete(
        &self,
        request: &Request<'_>,
        deltas: &Deltas<'_>,
    ) -> Result<Reply, ModelError> {
        let mut retries = Retries::new(&self.name, self.max_retries);
        loop {
            deltas.begin_attempt();
            let mut failed = match self.inner.complete(request, deltas).await {
                Ok(mut reply) => {
                    reply.message.model = self.name.clone();
                    return Ok(reply);
                }
                Err(failed) => failed,
            };

            let Some(pause) = retries.next_pause(&failed.error, deltas) else {
                deltas.give_up();
                if let Some(partial) = &mut failed.partial {
                    partial.message.model = self.name.clone();
                }
                return Err(failed);
            };
            tokio::time::sleep(pause).await;
        }
    }
}

impl fmt::Debug for Model {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Model").field(&self.name).finish()
    }
}
