//! The servers that run models, and the four protocols that they speak.
//!
//! A request passes through these modules in order:
//!
//! 1. [`history`] turns the agent's view into a history that the server accepts.
//! 2. The protocol's adapter, such as [`chat`], writes the body with the help of [`encode`].
//! 3. [`transport`] sends the request, and [`receive`] reads the response. If the server refuses
//!    the request, [`lessons`] may change its form for another try.
//! 4. The adapter reads the body or its events into a [`draft`], with the help of [`decode`].
//!
//! Adapters only translate. The rules for histories, errors and retries are shared by all of them.

mod anthropic;
mod arguments;
mod catalog;
mod chat;
mod decode;
mod draft;
mod encode;
mod gemini;
mod history;
mod lessons;
mod ollama;
mod price;
mod protocol;
mod quirks;
mod receive;
mod responses;
mod silence;
mod split_pairs;
mod think_tags;
mod transport;

use std::time::Duration;

use handover_core::{Error, Name};
use secrecy::SecretString;
use serde_json::{Map, Value};

use self::catalog::Builtin;
pub(crate) use self::catalog::key_variables;
pub use self::price::Price;
pub use self::protocol::Protocol;
pub use self::quirks::Quirks;
use self::transport::Transport;
use crate::model::Model;
use crate::plumbing::http::{Endpoint, Headers};

/// A `Provider` is a server that runs models.
///
/// The models of a provider, and those of its clones, share one pool of connections.
///
/// ```
/// # use handover::{Model, Protocol, Provider};
/// let local = Provider::new("local", Protocol::Chat, "http://127.0.0.1:8080/v1")?;
/// let small: Model = local.model("smollm2").into();
///
/// let anthropic = Provider::builtin("anthropic")?.retries(4);
/// let claude: Model = anthropic.model("claude-sonnet-5-6").into();
/// # Ok::<(), handover::Error>(())
/// ```
#[derive(Clone)]
pub struct Provider {
    name: Name,
    protocol: Protocol,
    /// The protocol to change to if the provider is moved to another server.
    protocol_elsewhere: Protocol,
    endpoint: Endpoint,
    key: Key,
    quirks: Quirks,
    extra_headers: Headers,
    extra_body: Map<String, Value>,
    /// Whether replies are streamed, or `None` to stream when someone is waiting for the text.
    stream: Option<bool>,
    retries: Option<usize>,
    timeout: Option<Duration>,
}

/// The place that a provider's key comes from.
#[derive(Clone)]
enum Key {
    None,
    /// The key is in the environment variable of this name.
    Variable(String),
    Given(SecretString),
}

impl Provider {
    /// Creates a provider that has no key. The URL goes up to and including the version segment.
    pub fn new(name: &str, protocol: Protocol, base_url: &str) -> Result<Self, Error> {
        Ok(Self {
            name: name.into(),
            protocol,
            protocol_elsewhere: protocol,
            endpoint: Endpoint::parse(base_url)?,
            key: Key::None,
            quirks: Quirks::default_for(protocol),
            extra_headers: Headers::new(),
            extra_body: Map::new(),
            stream: None,
            retries: None,
            timeout: None,
        })
    }

    /// Returns a built-in provider.
    ///
    /// The names are `openai`, `anthropic`, `gemini`, `ollama`, `openrouter`, `groq`, `mistral` and
    /// `deepseek`.
    pub fn builtin(name: &str) -> Result<Self, Error> {
        let builtin = Builtin::find(name)?;
        let mut provider = Self::new(name, builtin.protocol, builtin.base_url)?;
        provider.quirks = builtin.quirks;
        if builtin.protocol == Protocol::Responses {
            // Most servers that stand in for OpenAI offer only Chat.
            provider.protocol_elsewhere = Protocol::Chat;
        }
        if let Some(variable) = builtin.key_variable() {
            provider.key = Key::Variable(variable.into());
        }
        Ok(provider)
    }

    /// Moves the provider to another URL, and drops the key, which was meant for the old one.
    ///
    /// On another server, `openai` speaks Chat unless its [protocol](Self::protocol) is set.
    pub fn base_url(mut self, base_url: &str) -> Result<Self, Error> {
        let endpoint = Endpoint::parse(base_url)?;
        if endpoint.origin() != self.endpoint.origin() {
            self.protocol = self.protocol_elsewhere;
        }
        self.endpoint = endpoint;
        self.key = Key::None;
        Ok(self)
    }

    /// Sets the protocol in which requests are sent.
    #[must_use]
    pub fn protocol(mut self, protocol: Protocol) -> Self {
        self.protocol = protocol;
        self.protocol_elsewhere = protocol;
        self
    }

    /// Sets the key.
    #[must_use]
    pub fn api_key(mut self, key: &str) -> Self {
        self.key = Key::Given(key.into());
        self
    }

    /// Names the environment variable that holds the key.
    #[must_use]
    pub fn api_key_env(mut self, variable: &str) -> Self {
        self.key = Key::Variable(variable.into());
        self
    }

    /// Changes what is assumed about the server.
    #[must_use]
    pub fn quirks(mut self, change: impl FnOnce(&mut Quirks)) -> Self {
        change(&mut self.quirks);
        self
    }

    /// Sets further headers to send with each request.
    #[must_use]
    pub fn headers(mut self, headers: Headers) -> Self {
        self.extra_headers = headers;
        self
    }

    /// Adds a field, such as `reasoning_effort`, to the body of each request.
    ///
    /// If the body already has an object of that name, the two objects are merged. The list `tools`
    /// is for the provider's own tools, such as web search, which are offered beside the agent's.
    #[must_use]
    pub fn body(mut self, field: &str, value: impl Into<Value>) -> Self {
        self.extra_body.insert(field.into(), value.into());
        self
    }

    /// Streams every reply, or none. By default a reply is streamed if someone waits for its text.
    #[must_use]
    pub fn stream(mut self, stream: bool) -> Self {
        self.stream = Some(stream);
        self
    }

    /// Sets how many times its models [retry](Model::retries) a request, whatever the failure.
    #[must_use]
    pub fn retries(mut self, retries: usize) -> Self {
        self.retries = Some(retries);
        self
    }

    /// Sets how long the server may be silent. A reply that keeps arriving has no limit of time.
    ///
    /// The default is 2 minutes in a stream, and 10 minutes for a reply that is not streamed.
    #[must_use]
    pub fn timeout(mut self, timeout: Duration) -> Self {
        self.timeout = Some(timeout);
        self
    }

    /// Returns the model that the provider knows by this id.
    pub fn model(&self, id: &str) -> ProviderModel {
        ProviderModel {
            provider: self.clone(),
            id: id.into(),
            price: None,
        }
    }

    /// Returns the names of the environment variables that the provider reads keys from.
    pub fn variables(&self) -> impl Iterator<Item = &str> {
        let mut variables = Vec::new();
        if let Key::Variable(variable) = &self.key {
            variables.push(variable.as_str());
        }
        variables.extend(self.extra_headers.variables());
        variables.into_iter()
    }
}

/// A `ProviderModel` is one model of a [`Provider`]. It converts into a [`Model`].
#[derive(Clone)]
pub struct ProviderModel {
    provider: Provider,
    id: Name,
    price: Option<Price>,
}

impl ProviderModel {
    /// Sets the model's price, so that outcomes report what they cost.
    #[must_use]
    pub fn price(mut self, price: Price) -> Self {
        self.price = Some(price);
        self
    }
}

impl From<ProviderModel> for Model {
    fn from(provider_model: ProviderModel) -> Self {
        let provider = &provider_model.provider;
        let name = format!("{}/{}", provider.name, provider_model.id);
        let retries = provider.retries;
        let secrets = provider.variables().map(String::from).collect();

        let mut model = Self::custom(&name, Transport::new(provider_model));
        model.max_retries = retries;
        model.secrets = secrets;
        model
    }
}
