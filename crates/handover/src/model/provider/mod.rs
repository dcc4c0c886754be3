//! Model servers. Four adapters translate; what they share (history rules, retries, errors) is written once.

mod anthropic;
mod catalog;
mod chat;
mod failure;
mod gemini;
mod history;
mod responses;
mod transport;
mod wire;

use std::time::Duration;

use handover_core::{Code, Error, Name, Usage};
use schemars::JsonSchema;
use secrecy::SecretString;
use serde::Deserialize;
use serde_json::{Map, Value};

pub use self::catalog::Quirks;
pub(crate) use self::catalog::key_variables;
use crate::plumbing::http::Endpoint;
use crate::{Headers, Model};

/// The language that a model server speaks.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Protocol {
    /// OpenAI's Chat Completions, which most servers imitate.
    #[default]
    Chat,
    /// OpenAI's Responses.
    Responses,
    /// Anthropic's Messages.
    Anthropic,
    /// Google's `generateContent`.
    Gemini,
}

/// A model server. Its models, and those of its clones, share one pool of connections.
///
/// ```
/// # use handover::{Model, Protocol, Provider};
/// let local = Provider::new("local", Protocol::Chat, "http://127.0.0.1:8080/v1")?;
/// let small: Model = local.model("smollm2").into();
/// let claude: Model = Provider::builtin("anthropic")?.retries(4).model("claude-sonnet-4-6").into();
/// # Ok::<(), handover::Error>(())
/// ```
#[derive(Clone)]
pub struct Provider {
    name: Name,
    protocol: Protocol,
    endpoint: Endpoint,
    key: Key,
    quirks: Quirks,
    headers: Headers,
    body: Map<String, Value>,
    stream: Option<bool>,
    retries: usize,
    timeout: Duration,
}

#[derive(Clone)]
enum Key {
    None,
    Variable(String),
    Given(SecretString),
}

impl Provider {
    /// A server with no key. The URL goes up to and including the version segment.
    pub fn new(name: &str, protocol: Protocol, base_url: &str) -> Result<Self, Error> {
        Ok(Self {
            name: name.into(),
            protocol,
            endpoint: Endpoint::parse(base_url)?,
            key: Key::None,
            quirks: Quirks::of(protocol),
            headers: Headers::new(),
            body: Map::new(),
            stream: None,
            retries: 2,
            timeout: Duration::from_secs(120),
        })
    }

    /// One of `openai`, `anthropic`, `gemini`, `ollama`, `openrouter`, `groq`, `mistral` and `deepseek`.
    pub fn builtin(name: &str) -> Result<Self, Error> {
        let entry = catalog::find(name)?;
        let key = entry
            .key_variable()
            .map_or(Key::None, |variable| Key::Variable(variable.into()));
        Ok(Self {
            key,
            quirks: entry.quirks,
            ..Self::new(name, entry.protocol, entry.base_url)?
        })
    }

    /// Moves it to another address. Its key is dropped, since that was meant for the old one.
    pub fn base_url(self, base_url: &str) -> Result<Self, Error> {
        Ok(Self {
            endpoint: Endpoint::parse(base_url)?,
            key: Key::None,
            ..self
        })
    }

    /// Speaks another protocol to it.
    #[must_use]
    pub fn protocol(self, protocol: Protocol) -> Self {
        Self { protocol, ..self }
    }

    /// Sets the key.
    #[must_use]
    pub fn api_key(self, key: &str) -> Self {
        Self {
            key: Key::Given(key.into()),
            ..self
        }
    }

    /// Names the environment variable that holds the key.
    #[must_use]
    pub fn api_key_env(self, variable: &str) -> Self {
        Self {
            key: Key::Variable(variable.into()),
            ..self
        }
    }

    /// Changes what is assumed about the server.
    #[must_use]
    pub fn quirks(mut self, change: impl FnOnce(&mut Quirks)) -> Self {
        change(&mut self.quirks);
        self
    }

    /// Sends these headers too.
    #[must_use]
    pub fn headers(self, headers: Headers) -> Self {
        Self { headers, ..self }
    }

    /// Adds a field to each request's body, such as `reasoning_effort`. Objects are merged into ours.
    #[must_use]
    pub fn body(mut self, field: &str, value: impl Into<Value>) -> Self {
        self.body.insert(field.into(), value.into());
        self
    }

    /// Streams always, or never. By default a reply is streamed when someone is waiting for its text.
    #[must_use]
    pub fn stream(self, stream: bool) -> Self {
        Self {
            stream: Some(stream),
            ..self
        }
    }

    /// How often a request is tried again after a passing failure: 2 by default.
    #[must_use]
    pub fn retries(self, retries: usize) -> Self {
        Self { retries, ..self }
    }

    /// The longest that one try may take, to the end of the reply: 120 s by default.
    #[must_use]
    pub fn timeout(self, timeout: Duration) -> Self {
        Self { timeout, ..self }
    }

    /// One of its models.
    pub fn model(&self, id: &str) -> ProviderModel {
        ProviderModel {
            provider: self.clone(),
            id: id.into(),
            price: None,
        }
    }

    /// The environment variables that it reads keys from.
    pub fn variables(&self) -> impl Iterator<Item = &str> {
        let key = match &self.key {
            Key::Variable(variable) => Some(variable.as_str()),
            _ => None,
        };
        key.into_iter().chain(self.headers.variables())
    }
}

/// A model of a [`Provider`]. It converts into a [`Model`].
#[derive(Clone)]
pub struct ProviderModel {
    provider: Provider,
    id: Name,
    price: Option<Price>,
}

impl ProviderModel {
    /// Has outcomes report its cost.
    #[must_use]
    pub fn price(self, price: Price) -> Self {
        Self {
            price: Some(price),
            ..self
        }
    }
}

impl From<ProviderModel> for Model {
    fn from(model: ProviderModel) -> Self {
        let name = format!("{}/{}", model.provider.name, model.id);
        let secrets = model.provider.variables().map(String::from).collect();
        let mut model = Self::custom(&name, transport::Transport::new(model));
        model.secrets = secrets;
        model
    }
}

/// What a million tokens cost, in any one currency.
#[derive(Clone, Copy, Debug, Default, PartialEq, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Price {
    /// Tokens sent.
    pub input: f64,
    /// Tokens received.
    pub output: f64,
    /// Tokens read from the cache, if they cost other than `input`.
    pub cached: Option<f64>,
    /// Tokens written to the cache, if they cost other than `input`.
    pub cache_write: Option<f64>,
}

impl Price {
    fn of(&self, usage: Usage, cache_written: u64) -> f64 {
        let fresh = usage
            .input
            .saturating_sub(usage.cached)
            .saturating_sub(cache_written);
        let items = [
            (fresh, self.input),
            (usage.cached, self.cached.unwrap_or(self.input)),
            (cache_written, self.cache_write.unwrap_or(self.input)),
            (usage.output, self.output),
        ];
        items
            .iter()
            .map(|(tokens, price)| *tokens as f64 * price)
            .sum::<f64>()
            / 1e6
    }
}

/// A model's own name may hold further slashes.
pub(crate) fn split_model_name(name: &str) -> Result<(&str, &str), Error> {
    name.split_once('/')
        .filter(|(provider, model)| !provider.is_empty() && !model.is_empty())
        .ok_or_else(|| {
            let hint = "write it as provider/model, such as openai/gpt-4o-mini or ollama/qwen3";
            Error::new(
                Code::InvalidTeam,
                format!("`{name}` is not the name of a model"),
                hint,
            )
        })
}
