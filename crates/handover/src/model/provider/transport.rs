//! Makes one attempt at a request to a provider, in any protocol.

use std::sync::OnceLock;
use std::sync::atomic::{AtomicBool, Ordering};

use async_trait::async_trait;
use handover_core::{Code, Error, ModelError, Name, Reply};
use hyper::HeaderMap;
use secrecy::ExposeSecret;

use super::draft::Draft;
use super::encode::Outgoing;
use super::history::{Target, WireHistory};
use super::{Key, Price, Provider, ProviderModel, receive};
use crate::model::failure::FailureKind;
use crate::model::{Complete, Deltas, ProviderFailure, Request};
use crate::plumbing::http::{self, Endpoint};

/// The fields of a body that the adapters write from the conversation.
const RESERVED_FIELDS: [&str; 7] = [
    "messages",
    "input",
    "contents",
    "tools",
    "system",
    "instructions",
    "systemInstruction",
];

/// A `Transport` is the [`Complete`] of one model of a provider.
///
/// It does not retry. [`Model`](crate::Model) does that, for every kind of model.
pub(super) struct Transport {
    provider: Provider,
    model_id: Name,
    price: Option<Price>,
    endpoint: Endpoint,
    streaming_endpoint: Endpoint,
    /// The protocol's own headers and the key, once the key has been found.
    fixed_headers: OnceLock<HeaderMap>,
    /// Whether the server has refused a request because its roles did not alternate.
    must_alternate_roles: AtomicBool,
}

#[async_trait]
impl Complete for Transport {
    async fn complete(
        &self,
        request: &Request<'_>,
        deltas: &Deltas<'_>,
    ) -> Result<Reply, ModelError> {
        self.check_extra_fields(request)?;
        let extra_headers = self.provider.extra_headers.resolve(&request.context)?;

        // The loop runs a second time only to send a request that is mended.
        loop {
            let alternates_roles = self.must_alternate_roles.load(Ordering::Relaxed);
            let mut target = self.target();
            if alternates_roles {
                target.quirks.repeated_roles = false;
            }
            let mut history = WireHistory::new(request, target);

            let mut draft = Draft::default();
            let outgoing = self.outgoing(request, &history, deltas);
            let headers = self.headers(&extra_headers)?;
            let failure = match self.exchange(&outgoing, headers, &mut draft, deltas).await {
                Ok(()) => return Ok(draft.into_reply(&mut history, self.price)),
                Err(failure) => failure,
            };

            if failure.demands_alternating_roles() && !alternates_roles {
                self.must_alternate_roles.store(true, Ordering::Relaxed);
                continue;
            }
            let mut error = self.model_error(failure, &self.headers(&extra_headers)?);
            error.partial = draft.into_partial_reply(&mut history, self.price);
            return Err(error);
        }
    }
}

impl Transport {
    pub(super) fn new(model: ProviderModel) -> Self {
        let protocol = model.provider.protocol;
        let base = &model.provider.endpoint.clone().with_large_requests();
        Self {
            endpoint: protocol.endpoint(base, &model.id),
            streaming_endpoint: protocol.streaming_endpoint(base, &model.id),
            provider: model.provider,
            model_id: model.id,
            price: model.price,
            fixed_headers: OnceLock::new(),
            must_alternate_roles: AtomicBool::new(false),
        }
    }

    /// Refuses extra body fields that would take the place of the conversation or the tools.
    fn check_extra_fields(&self, request: &Request<'_>) -> Result<(), Error> {
        let provider_fields = self.provider.extra_body.keys();
        let agent_fields = request.settings.body.keys();
        for field in provider_fields.chain(agent_fields) {
            if RESERVED_FIELDS.contains(&field.as_str()) {
                return Err(Error::new(
                    Code::InvalidTeam,
                    format!(
                        "the extra body field `{field}` would replace part of the conversation"
                    ),
                    "remove it",
                ));
            }
        }
        Ok(())
    }

    fn target(&self) -> Target<'_> {
        Target {
            provider: &self.provider.name,
            model: &self.model_id,
            protocol: self.provider.protocol,
            quirks: self.provider.quirks,
        }
    }

    fn outgoing<'a>(
        &'a self,
        request: &'a Request<'a>,
        history: &'a WireHistory<'a>,
        deltas: &Deltas<'_>,
    ) -> Outgoing<'a> {
        Outgoing {
            request,
            history,
            model: &self.model_id,
            quirks: self.provider.quirks,
            is_streamed: self.provider.stream.unwrap_or(deltas.is_wanted()),
            extra_body: &self.provider.extra_body,
        }
    }

    /// Returns all the headers of a request. The extra headers replace ours of the same name.
    fn headers(&self, extra_headers: &HeaderMap) -> Result<HeaderMap, Error> {
        let mut headers = self.fixed_headers()?.clone();
        headers.extend(extra_headers.clone());
        Ok(headers)
    }

    /// Returns the protocol's own headers and the key. A missing key is looked for on each call.
    fn fixed_headers(&self) -> Result<&HeaderMap, Error> {
        if let Some(headers) = self.fixed_headers.get() {
            return Ok(headers);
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
        Ok(self.fixed_headers.get_or_init(|| headers))
    }

    /// Sends a request and reads its reply in the time allowed.
    ///
    /// Whatever has arrived is in `draft`, even after a failure.
    async fn exchange(
        &self,
        outgoing: &Outgoing<'_>,
        headers: HeaderMap,
        draft: &mut Draft,
        deltas: &Deltas<'_>,
    ) -> Result<(), ProviderFailure> {
        let provider = &self.provider;
        let endpoint = if outgoing.is_streamed {
            &self.streaming_endpoint
        } else {
            &self.endpoint
        };

        let pending = endpoint.post(headers, provider.protocol.encode(outgoing));
        let reading = receive::read_reply(pending, provider, draft, deltas);
        match tokio::time::timeout(provider.timeout, reading).await {
            Ok(result) => result,
            Err(elapsed) => {
                let description = format!("timed out after {:?}", provider.timeout);
                Err(ProviderFailure::new(FailureKind::TimedOut, description).with_source(elapsed))
            }
        }
    }

    /// Returns the error for a failure, which names the provider and none of the keys it was sent.
    fn model_error(&self, failure: ProviderFailure, headers: &HeaderMap) -> ModelError {
        let mut failure = failure.with_provider(&self.provider.name);
        for key in http::secrets(headers) {
            failure = failure.mask(key);
        }
        failure.into()
    }
}
