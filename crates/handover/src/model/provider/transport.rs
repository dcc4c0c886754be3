//! Sends a request in any protocol and reads its reply, with limits, a timeout and retries.

use std::pin::pin;
use std::sync::OnceLock;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::Duration;

use async_trait::async_trait;
use backon::{BackoffBuilder, ExponentialBuilder};
use bytes::Bytes;
use futures_util::{StreamExt, stream};
use handover_core::{
    AssistantMessage, Code, Error, Finish, ModelError, Reasoning, Reply, ToolCall,
};
use hyper::body::Incoming;
use hyper::header::{CONTENT_TYPE, HeaderMap, HeaderValue, USER_AGENT};
use secrecy::ExposeSecret;
use sse_stream::SseByteStream;

use super::failure::Failure;
use super::history::{History, Receiver};
use super::wire::{Draft, Fault, Flow, Outgoing, Reader};
use super::{Key, Protocol, Provider, ProviderModel};
use crate::plumbing::http::{self, BodyError, Endpoint, Response, SendError};
use crate::{Complete, Deltas, Request};

const MAX_REPLY_BYTES: usize = 16 << 20;
/// A stream spends some hundred bytes on each token.
const MAX_STREAM_BYTES: usize = 64 << 20;
const MAX_ERROR_BYTES: usize = 64 << 10;
/// How long to wait, after a stream's last event, for the end of the body that frees its connection.
const LINGER: Duration = Duration::from_millis(100);
/// Fields that the adapters write from the conversation.
const RESERVED: [&str; 7] = [
    "messages",
    "input",
    "contents",
    "tools",
    "system",
    "instructions",
    "systemInstruction",
];

pub(super) struct Transport {
    model: ProviderModel,
    /// For plain and for streamed requests.
    endpoints: [Endpoint; 2],
    /// The key and the protocol's own headers, once the key has been found.
    fixed_headers: OnceLock<HeaderMap>,
    learned_to_alternate: AtomicBool,
}

impl Transport {
    pub fn new(model: ProviderModel) -> Self {
        let endpoints = [false, true].map(|stream| endpoint(&model.provider, &model.id, stream));
        Self {
            model,
            endpoints,
            fixed_headers: OnceLock::new(),
            learned_to_alternate: AtomicBool::new(false),
        }
    }

    fn headers(&self, request: &Request<'_>) -> Result<HeaderMap, Error> {
        let provider = &self.model.provider;
        let mut headers = match self.fixed_headers.get() {
            Some(headers) => headers.clone(),
            None => fixed_headers(provider)
                .inspect(|headers| drop(self.fixed_headers.set(headers.clone())))?,
        };
        headers.extend(provider.headers.resolve(&request.context)?);
        Ok(headers)
    }

    fn history<'a>(&'a self, request: &'a Request<'a>) -> History<'a> {
        let Provider {
            name,
            protocol,
            quirks,
            ..
        } = &self.model.provider;
        let mut quirks = *quirks;
        quirks.repeated_roles &= !self.learned_to_alternate.load(Relaxed);
        History::new(
            request,
            Receiver {
                provider: name,
                model: &self.model.id,
                protocol: *protocol,
                quirks,
            },
        )
    }

    /// One try. Whatever arrived is in `draft`, even on failure.
    async fn exchange(
        &self,
        response: impl Future<Output = Result<Response, SendError>>,
        draft: &mut Draft,
        deltas: &Deltas<'_>,
    ) -> Result<(), Failure> {
        let Provider {
            endpoint,
            protocol,
            quirks,
            ..
        } = &self.model.provider;
        let response = response.await.map_err(|error| match error {
            SendError::Unreachable(why) => {
                let what = format!("could not be reached at {}: {why}", endpoint.origin());
                Failure::passing(
                    what,
                    "check that the server is running and that `base_url` is right, then resume",
                )
            }
            SendError::Lost(why) => broken(BodyError::Broken(why), 0),
        })?;
        let (head, body) = response.into_parts();
        if !head.status.is_success() {
            let body = http::read_body(body, MAX_ERROR_BYTES).await;
            let body =
                body.unwrap_or_else(|error| format!("(its words cannot be read: {error})").into());
            return Err(Failure::reported(
                Some(head.status.as_u16()),
                &head.headers,
                &String::from_utf8_lossy(&body),
            ));
        }
        let mut reader = protocol.reader(*quirks);
        // Servers do not always answer in the form that was asked for.
        let kind = head
            .headers
            .get(CONTENT_TYPE)
            .and_then(|kind| kind.to_str().ok())
            .unwrap_or_default();
        if kind.contains("event-stream") {
            return Box::pin(read_stream(body, &mut *reader, draft, deltas)).await;
        }
        let body = http::read_body(body, MAX_REPLY_BYTES)
            .await
            .map_err(|error| broken(error, MAX_REPLY_BYTES))?;
        let body =
            String::from_utf8(body).map_err(|error| Failure::malformed(&error.to_string(), ""))?;
        reader
            .whole(&body, draft)
            .map_err(|fault| failure(fault, &body))?;
        reader.finish(draft);
        draft
            .finish
            .map(drop)
            .ok_or_else(|| Failure::malformed("it holds no finished reply", &body))
    }

    fn reply(&self, draft: Draft, history: &mut History<'_>) -> Reply {
        let calls: Vec<_> = draft
            .calls
            .into_iter()
            .map(|it| ToolCall::new(it.id, it.name, &it.arguments))
            .collect();
        let finish = match draft.finish.unwrap_or(Finish::Error) {
            Finish::Stop if !calls.is_empty() => Finish::ToolCalls,
            finish => finish,
        };
        let reasoning = draft.native.map(|native| Reasoning {
            stamp: history.stamp(),
            native,
        });
        let message = AssistantMessage {
            text: draft.text.into(),
            calls,
            reasoning,
            ..Default::default()
        };
        let cost = self
            .model
            .price
            .map(|price| price.of(draft.usage, draft.cache_written));
        Reply {
            message,
            finish,
            usage: draft.usage,
            cost,
            scripted: false,
        }
    }
}

#[async_trait]
impl Complete for Transport {
    async fn complete(
        &self,
        request: &Request<'_>,
        deltas: &Deltas<'_>,
    ) -> Result<Reply, ModelError> {
        let ProviderModel {
            provider,
            id: model,
            ..
        } = &self.model;
        let Provider {
            name,
            protocol,
            quirks,
            timeout,
            body: extra_body,
            ..
        } = provider;
        if let Some(field) = extra_body
            .keys()
            .chain(request.settings.body.keys())
            .find(|it| RESERVED.contains(&&***it))
        {
            let message =
                format!("the extra body field `{field}` would replace part of the conversation");
            return Err(Error::new(Code::InvalidTeam, message, "remove it").into());
        }
        let stream = provider.stream.unwrap_or(deltas.is_wanted());
        let backoff = ExponentialBuilder::new()
            .with_min_delay(Duration::from_millis(250))
            .with_max_delay(Duration::from_secs(8));
        let mut pauses = None;
        loop {
            let mut history = self.history(request);
            let outgoing = Outgoing {
                request,
                history: &history,
                model,
                quirks: *quirks,
                stream,
                extra_body,
            };
            let response = self.endpoints[usize::from(stream)]
                .post(self.headers(request)?, protocol.encode(&outgoing));

            let mut draft = Draft::default();
            let failure =
                match tokio::time::timeout(*timeout, self.exchange(response, &mut draft, deltas))
                    .await
                {
                    Ok(Ok(())) => return Ok(self.reply(draft, &mut history)),
                    Ok(Err(failure)) => failure,
                    Err(_) => Failure::passing(
                        format!("timed out after {timeout:?}"),
                        "resume, or raise the provider's `timeout`",
                    ),
                };
            if failure.wants_alternating_roles() && !self.learned_to_alternate.swap(true, Relaxed) {
                continue;
            }
            let pauses = pauses.get_or_insert_with(|| {
                backoff
                    .with_jitter()
                    .with_max_times(provider.retries)
                    .build()
            });
            if let Some(pause) = pauses
                .next()
                .filter(|_| failure.retry && !deltas.has_shown_text())
            {
                tokio::time::sleep(failure.delay.unwrap_or(pause)).await;
                deltas.restart();
                continue;
            }
            let message = format!(
                "the provider `{name}` {}",
                http::quote(&failure.what, &self.headers(request)?)
            );
            let had_begun = !draft.text.is_empty() || draft.usage != Default::default();
            // What a runaway reply had written is of no use to anyone.
            draft
                .text
                .truncate(draft.text.floor_char_boundary(crate::MAX_MESSAGE_BYTES));
            let partial = had_begun.then(|| {
                Box::new(self.reply(
                    Draft {
                        finish: None,
                        calls: Vec::new(),
                        ..draft
                    },
                    &mut history,
                ))
            });
            let error = Error::new(Code::Provider, message, failure.hint);
            return Err(ModelError {
                error,
                rejection: failure.rejection,
                partial,
            });
        }
    }
}

async fn read_stream(
    body: Incoming,
    reader: &mut dyn Reader,
    draft: &mut Draft,
    deltas: &Deltas<'_>,
) -> Result<(), Failure> {
    let chunks = http::read_ahead(body, MAX_STREAM_BYTES);
    // Some servers end without the blank line that completes an event.
    let mut events = pin!(SseByteStream::new(
        chunks.chain(stream::iter([Ok(Bytes::from_static(b"\n\n"))]))
    ));
    while let Some(event) = events.next().await {
        let event = event.map_err(|error| match error {
            sse_stream::Error::Body(cause) => cause.downcast().map_or_else(
                |it| Failure::malformed(&it.to_string(), ""),
                |it| broken(*it, MAX_STREAM_BYTES),
            ),
            other => Failure::malformed(&other.to_string(), ""),
        })?;
        let Some(data) = event.data.filter(|data| !data.trim_start().is_empty()) else {
            continue;
        };
        let shown = draft.text.len();
        let flow = reader
            .event(&data, draft)
            .map_err(|fault| failure(fault, &data))?;
        if draft.text.len() > shown {
            deltas.push(&draft.text[shown..]);
        }
        if flow == Flow::Done {
            let _ = tokio::time::timeout(LINGER, events.next()).await;
            break;
        }
    }
    reader.finish(draft);
    draft.finish.map(drop).ok_or_else(|| {
        broken(
            BodyError::Broken("the stream ended early".into()),
            MAX_STREAM_BYTES,
        )
    })
}

fn failure(fault: Fault, body: &str) -> Failure {
    match fault {
        Fault::Reported => Failure::reported(None, &HeaderMap::new(), body),
        Fault::Cut => broken(BodyError::Broken("its JSON ends early".into()), 0),
        Fault::Malformed(why) => Failure::malformed(&why, body),
    }
}

fn broken(error: BodyError, limit: usize) -> Failure {
    match error {
        BodyError::TooLarge => Failure::lasting(
            format!("failed: {}", Error::too_large("its reply", limit).message()),
            "set `max_tokens`, then resume",
        ),
        BodyError::Broken(why) => {
            Failure::passing(format!("broke off its reply: {why}"), "resume the run")
        }
    }
}

fn endpoint(provider: &Provider, model: &str, stream: bool) -> Endpoint {
    let (base, model) = (&provider.endpoint, model.trim_start_matches("models/"));
    match provider.protocol {
        Protocol::Chat => base.join(&["chat", "completions"], None),
        Protocol::Responses => base.join(&["responses"], None),
        Protocol::Anthropic => base.join(&["messages"], None),
        Protocol::Gemini if stream => base.join(
            &["models", &format!("{model}:streamGenerateContent")],
            Some(("alt", "sse")),
        ),
        Protocol::Gemini => base.join(&["models", &format!("{model}:generateContent")], None),
    }
}

fn fixed_headers(provider: &Provider) -> Result<HeaderMap, Error> {
    let own = [
        (CONTENT_TYPE, "application/json"),
        (USER_AGENT, concat!("handover/", env!("CARGO_PKG_VERSION"))),
    ];
    let mut headers =
        HeaderMap::from_iter(own.map(|(name, value)| (name, HeaderValue::from_static(value))));
    if provider.protocol == Protocol::Anthropic {
        headers.insert("anthropic-version", HeaderValue::from_static("2023-06-01"));
    }
    let key = match &provider.key {
        Key::None => return Ok(headers),
        Key::Given(key) => key.clone(),
        Key::Variable(variable) => {
            http::secret_from_env(variable, format_args!("the provider `{}`", provider.name))?
        }
    };
    let (name, prefix) = match provider.protocol {
        Protocol::Chat | Protocol::Responses => ("authorization", "Bearer "),
        Protocol::Anthropic => ("x-api-key", ""),
        Protocol::Gemini => ("x-goog-api-key", ""),
    };
    http::insert_secret(
        &mut headers,
        name,
        &format!("{prefix}{}", key.expose_secret()),
    )?;
    Ok(headers)
}
