//! Makes one attempt at a request to a provider, in any protocol.

use std::pin::pin;
use std::sync::OnceLock;
use std::sync::atomic::{AtomicBool, Ordering};

use async_trait::async_trait;
use handover_core::{Error, ModelError, Name, Reply};
use hyper::HeaderMap;
use parking_lot::Mutex;
use secrecy::ExposeSecret;

use super::encode::Outgoing;
use super::history::{Target, WireHistory};
use super::lessons::{Dialect, Lesson, Trial};
use super::ollama::OllamaWindow;
use super::receive::Receiver;
use super::silence::SilenceLimit;
use super::{Key, Price, Protocol, Provider, ProviderModel};
use crate::model::failure::FailureKind;
use crate::model::{Complete, Deltas, ModelSettings, ProviderFailure, Request};
use crate::plumbing::http::{self, Endpoint};

/// How many times a reply is continued that the provider pauses while it runs tools of its own.
const MAX_CONTINUATIONS: usize = 10;

/// A `Transport` is the [`Complete`] of one model of a provider.
///
/// It sends a refused request again in another form, but never the same request twice.
/// [`Model`](crate::Model) does that, for every kind of model.
pub(super) struct Transport {
    provider: Provider,
    model_id: Name,
    price: Option<Price>,
    endpoint: Endpoint,
    streaming_endpoint: Endpoint,
    /// Where requests go once a Chat server has sent this model to Responses.
    responses_endpoint: Endpoint,
    /// The protocol's own headers and the key, once the key has been found.
    fixed_headers: OnceLock<HeaderMap>,
    /// The changes that have made the server take a request that it had refused.
    lessons: Mutex<Vec<Lesson>>,
    /// Whether a reply that was not streamed has timed out. A stream shows that the model is alive.
    is_slow: AtomicBool,
    /// Whether the last text began with reasoning that had no opening tag.
    starts_in_reasoning: AtomicBool,
    ollama_window: Option<OllamaWindow>,
}

#[async_trait]
impl Complete for Transport {
    async fn complete(
        &self,
        request: &Request<'_>,
        deltas: &Deltas<'_>,
    ) -> Result<Reply, ModelError> {
        ModelSettings::check_body(&self.provider.extra_body)?;
        ModelSettings::check_body(&request.settings.body)?;
        let extra_headers = self.provider.extra_headers.resolve(&request.context)?;
        self.make_fixed_headers()?;

        // The loop runs again only to send a request that a refusal has changed.
        let mut trial = Trial::default();
        loop {
            let dialect = self.dialect(&trial);
            let mut history = WireHistory::new(request, self.target(dialect));
            let mut receiver = Receiver::new(dialect, deltas);
            let outgoing = self.outgoing(request, &history, dialect, deltas);

            let result = self.exchange(outgoing, &extra_headers, &mut receiver).await;
            let Err(failure) = result else {
                self.learn_from_success(&trial, &receiver);
                if let Some(window) = &self.ollama_window {
                    Box::pin(window.check(request, self.headers(&extra_headers))).await;
                }
                return Ok(receiver.into_draft().into_reply(&mut history, self.price));
            };

            if !receiver.has_text() && trial.adapt(&failure, &outgoing) {
                continue;
            }
            self.learn_from_failure(&failure, &outgoing);
            let mut error = self.model_error(failure, request, &extra_headers);
            let draft = receiver.into_draft();
            error.partial = draft.into_partial_reply(&mut history, self.price);
            return Err(error);
        }
    }

    async fn warnings(&self) -> Vec<Error> {
        let lessons = self.lessons.lock().clone();
        let mut warnings: Vec<Error> = lessons.into_iter().map(Lesson::to_warning).collect();
        if let Some(window) = &self.ollama_window {
            warnings.extend(window.warning(self.headers(&HeaderMap::new())).await);
        }
        warnings
    }
}

impl Transport {
    pub(super) fn new(model: ProviderModel) -> Self {
        let protocol = model.provider.protocol;
        let base = &model.provider.endpoint.clone().with_large_requests();
        let is_ollama = model.provider.name == "ollama";
        Self {
            endpoint: protocol.endpoint(base, &model.id),
            streaming_endpoint: protocol.streaming_endpoint(base, &model.id),
            responses_endpoint: Protocol::Responses.endpoint(base, &model.id),
            ollama_window: is_ollama.then(|| OllamaWindow::new(base, &model.id)),
            provider: model.provider,
            model_id: model.id,
            price: model.price,
            fixed_headers: OnceLock::new(),
            lessons: Mutex::default(),
            is_slow: AtomicBool::new(false),
            starts_in_reasoning: AtomicBool::new(false),
        }
    }

    /// Returns the provider's dialect, changed by what has been learned and what is being tried.
    fn dialect(&self, trial: &Trial) -> Dialect {
        let mut dialect = Dialect {
            protocol: self.provider.protocol,
            quirks: self.provider.quirks,
            token_cap: None,
        };
        for lesson in self.lessons.lock().iter().chain(trial.lessons()) {
            lesson.apply(&mut dialect);
        }
        if self.starts_in_reasoning.load(Ordering::Relaxed) {
            dialect.quirks.starts_in_reasoning = true;
        }
        dialect
    }

    fn learn_from_success(&self, trial: &Trial, receiver: &Receiver<'_>) {
        if receiver.has_text() {
            let has_unopened_tag = receiver.has_unopened_reasoning();
            self.starts_in_reasoning
                .store(has_unopened_tag, Ordering::Relaxed);
        }

        for &lesson in trial.lessons().iter().filter(|lesson| lesson.is_lasting()) {
            tracing::warn!(
                provider = %self.provider.name,
                model = %self.model_id,
                setting = lesson.setting(),
                "a model refused a request, and took it with another setting"
            );
            // Another request may have learned the same in the meantime.
            let mut lessons = self.lessons.lock();
            lessons.retain(|known| !known.has_same_subject_as(lesson));
            lessons.push(lesson);
        }
    }

    fn learn_from_failure(&self, failure: &ProviderFailure, sent: &Outgoing<'_>) {
        match failure.kind() {
            FailureKind::TimedOut if !sent.is_streamed => {
                self.is_slow.store(true, Ordering::Relaxed);
            }
            // The server may be one that cannot stream.
            FailureKind::InvalidRequest => self.is_slow.store(false, Ordering::Relaxed),
            _ => {}
        }
    }

    fn target(&self, dialect: Dialect) -> Target<'_> {
        Target {
            provider: &self.provider.name,
            model: &self.model_id,
            protocol: dialect.protocol,
            quirks: dialect.quirks,
        }
    }

    fn outgoing<'a>(
        &'a self,
        request: &'a Request<'a>,
        history: &'a WireHistory<'a>,
        dialect: Dialect,
        deltas: &Deltas<'_>,
    ) -> Outgoing<'a> {
        let is_stream_useful = deltas.is_wanted() || self.is_slow.load(Ordering::Relaxed);
        Outgoing {
            request,
            history,
            model: &self.model_id,
            dialect,
            is_streamed: self.provider.stream.unwrap_or(is_stream_useful),
            extra_body: &self.provider.extra_body,
            paused_reply: None,
        }
    }

    /// Returns all the headers of a request. The extra headers replace ours of the same name.
    fn headers(&self, extra_headers: &HeaderMap) -> HeaderMap {
        let mut headers = self.fixed_headers.get().cloned().unwrap_or_default();
        headers.extend(extra_headers.clone());
        headers
    }

    /// Makes the protocol's own headers and the key's. A missing key is looked for on each call.
    fn make_fixed_headers(&self) -> Result<(), Error> {
        if self.fixed_headers.get().is_some() {
            return Ok(());
        }

        let Provider { name, protocol, .. } = &self.provider;
        let mut headers = protocol.headers();
        match &self.provider.key {
            Key::None => {}
            Key::Given(key) => protocol.insert_key(&mut headers, key.expose_secret())?,
            Key::Variable(variable) => {
                let key = http::secret_from_env(variable, format_args!("the provider `{name}`"))?;
                protocol.insert_key(&mut headers, key.expose_secret())?;
            }
        }
        self.fixed_headers.get_or_init(|| headers);
        Ok(())
    }

    fn endpoint(&self, outgoing: &Outgoing<'_>) -> &Endpoint {
        if outgoing.dialect.protocol != self.provider.protocol {
            &self.responses_endpoint
        } else if outgoing.is_streamed {
            &self.streaming_endpoint
        } else {
            &self.endpoint
        }
    }

    /// Sends a request and reads its reply, which it continues for as long as that is paused.
    ///
    /// Whatever has arrived is in `receiver`, even after a failure.
    async fn exchange(
        &self,
        outgoing: Outgoing<'_>,
        extra_headers: &HeaderMap,
        receiver: &mut Receiver<'_>,
    ) -> Result<(), ProviderFailure> {
        let endpoint = self.endpoint(&outgoing);
        let mut paused_reply = None;

        for _ in 0..=MAX_CONTINUATIONS {
            let body = outgoing.dialect.protocol.encode(&Outgoing {
                paused_reply: paused_reply.as_ref(),
                ..outgoing
            });
            let pending = endpoint.post(self.headers(extra_headers), body);
            let silence = SilenceLimit::start(self.provider.timeout, outgoing.is_streamed);
            let reading = receiver.read(pending, endpoint, &silence);
            silence.watch(pin!(reading)).await?;

            paused_reply = receiver.take_paused_reply();
            if paused_reply.is_none() {
                return Ok(());
            }
        }

        let description = format!("paused its reply more than {MAX_CONTINUATIONS} times");
        Err(ProviderFailure::new(FailureKind::Unfinished, description))
    }

    /// Returns the error for a failure, which names the provider and none of the keys it was sent.
    fn model_error(
        &self,
        mut failure: ProviderFailure,
        request: &Request<'_>,
        extra_headers: &HeaderMap,
    ) -> ModelError {
        // A model that has no tools cannot get a call right by trying again.
        if failure.kind() == FailureKind::BadToolCall && request.tools.is_empty() {
            failure = failure.without_retry();
        }

        failure = failure.with_provider(&self.provider.name);
        let sent = self.headers(extra_headers);
        let keys = http::Keys::of_request(&self.endpoint, &self.provider.extra_headers, &sent);
        for key in keys.all() {
            failure = failure.mask(key);
        }
        failure.into()
    }
}
