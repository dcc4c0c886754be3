//! Carries the messages of rmcp's streamable HTTP transport over our HTTP client.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use futures_util::stream::BoxStream;
use futures_util::{StreamExt, stream};
use handover_core::mend_surrogates;
use hyper::header::{ACCEPT, CONTENT_TYPE, HeaderName, HeaderValue, LOCATION};
use hyper::{HeaderMap, Method, StatusCode};
use rmcp::model::{
    ClientJsonRpcMessage, ClientRequest, ErrorData, RequestId, ServerJsonRpcMessage,
};
use rmcp::transport::StreamableHttpClientTransport;
use rmcp::transport::common::client_side_sse::ExponentialBackoff;
use rmcp::transport::streamable_http_client::{
    SseError, StreamableHttpClient, StreamableHttpClientTransportConfig, StreamableHttpError,
    StreamableHttpPostResponse,
};
use rmcp_sse_stream::Sse;
use serde_json::Value;
use sse_stream::SseByteStream;

use super::failure::{Failure, MAX_MESSAGE_BYTES};
use crate::plumbing::http::{self, Body, BodyError, Endpoint, Response};

const SESSION_ID: HeaderName = HeaderName::from_static("mcp-session-id");
const LAST_EVENT_ID: HeaderName = HeaderName::from_static("last-event-id");

const MAX_ERROR_BYTES: usize = 64 * 1024;
/// The longest pause before a stream that broke off is opened again.
const MAX_RECONNECT_DELAY: Duration = Duration::from_secs(30);

type CustomHeaders = HashMap<HeaderName, HeaderValue>;
type Events = BoxStream<'static, Result<Sse, SseError>>;
type TransportError = StreamableHttpError<Failure>;

/// Returns a transport to the server at `endpoint`, which sends `headers` with each request.
pub(super) fn transport(
    endpoint: &Endpoint,
    headers: &HeaderMap,
) -> StreamableHttpClientTransport<HttpClient> {
    let mut backoff = ExponentialBackoff::default();
    backoff.max_delay = Some(MAX_RECONNECT_DELAY);

    let mut config = StreamableHttpClientTransportConfig::with_uri(endpoint.origin())
        // Threads share a session, so a few slow calls must not hold up the rest.
        .max_concurrent_requests(usize::MAX)
        // rmcp would end all calls under way when it replaces a session.
        .reinit_on_expired_session(false);
    config.retry_config = Arc::new(backoff);

    let client = HttpClient {
        endpoint: endpoint.clone(),
        headers: headers.clone(),
    };
    StreamableHttpClientTransport::with_client(client, config)
}

/// The client of one session. It knows its own URL and keys, so rmcp never sees those.
#[derive(Clone)]
pub(super) struct HttpClient {
    endpoint: Endpoint,
    headers: HeaderMap,
}

impl StreamableHttpClient for HttpClient {
    type Error = Failure;

    async fn post_message(
        &self,
        _uri: Arc<str>,
        message: ClientJsonRpcMessage,
        session: Option<Arc<str>>,
        _token: Option<String>,
        protocol_headers: CustomHeaders,
    ) -> Result<StreamableHttpPostResponse, TransportError> {
        let mut headers = self.headers(session.as_deref(), protocol_headers);
        headers.insert(CONTENT_TYPE, HeaderValue::from_static("application/json"));
        let body = serde_json::to_vec(&message)?;
        let response = self.send(Method::POST, headers, body.into()).await?;

        if !response.status().is_success() {
            let report = ErrorReport::read(response).await;
            if let Some(error) = report.answer_to_discovery(&message) {
                return Ok(StreamableHttpPostResponse::Json(error, None));
            }
            return Err(report.into_failure(session.is_some()).into());
        }
        match message {
            ClientJsonRpcMessage::Request(request) => Ok(read_reply(response, request.id).await?),
            _ => Ok(StreamableHttpPostResponse::Accepted),
        }
    }

    async fn get_stream(
        &self,
        _uri: Arc<str>,
        session: Option<Arc<str>>,
        last_event: Option<String>,
        _token: Option<String>,
        protocol_headers: CustomHeaders,
    ) -> Result<Events, TransportError> {
        let mut headers = self.headers(session.as_deref(), protocol_headers);
        insert(&mut headers, LAST_EVENT_ID, last_event.as_deref());
        let response = self.send(Method::GET, headers, Bytes::new()).await?;

        let status = response.status();
        if status.is_success() && is_event_stream(&response) {
            return Ok(events(response.into_body(), None));
        }
        let may_pass = status.is_server_error() || matches!(status.as_u16(), 408 | 409 | 429);
        if may_pass {
            return Err(ErrorReport::read(response).await.into_failure(false).into());
        }
        // After this error, rmcp does not ask again.
        Err(StreamableHttpError::ServerDoesNotSupportSse)
    }

    async fn delete_session(
        &self,
        _uri: Arc<str>,
        session: Arc<str>,
        _token: Option<String>,
        protocol_headers: CustomHeaders,
    ) -> Result<(), TransportError> {
        // A server need not let its sessions be ended, so any status will do.
        let headers = self.headers(Some(&session), protocol_headers);
        self.send(Method::DELETE, headers, Bytes::new()).await?;
        Ok(())
    }
}

impl HttpClient {
    /// Returns the headers of a request. Those of the protocol replace the user's.
    fn headers(&self, session: Option<&str>, protocol_headers: CustomHeaders) -> HeaderMap {
        let mut headers = self.headers.clone();
        for (name, value) in protocol_headers {
            headers.insert(name, value);
        }
        let either_form = HeaderValue::from_static("application/json, text/event-stream");
        headers.insert(ACCEPT, either_form);
        insert(&mut headers, SESSION_ID, session);
        headers
    }

    async fn send(
        &self,
        method: Method,
        headers: HeaderMap,
        body: Bytes,
    ) -> Result<Response, Failure> {
        let result = self.endpoint.send(method, headers, body).await;
        result.map_err(|error| Failure::from_send_error(error, &self.endpoint.origin()))
    }
}

/// Adds a header if it has a value that HTTP allows.
fn insert(headers: &mut HeaderMap, name: HeaderName, value: Option<&str>) {
    if let Some(value) = value
        && let Ok(value) = HeaderValue::from_str(value)
    {
        headers.insert(name, value);
    }
}

fn header<'a>(response: &'a Response, name: &HeaderName) -> Option<&'a str> {
    response.headers().get(name)?.to_str().ok()
}

fn is_event_stream(response: &Response) -> bool {
    let content_type = header(response, &CONTENT_TYPE).unwrap_or_default();
    content_type.to_lowercase().contains("event-stream")
}

/// Reads the successful response to a request.
async fn read_reply(
    response: Response,
    request: RequestId,
) -> Result<StreamableHttpPostResponse, Failure> {
    let session = header(&response, &SESSION_ID).map(String::from);
    if is_event_stream(&response) {
        let events = events(response.into_body(), Some(request));
        return Ok(StreamableHttpPostResponse::Sse(events, session));
    }
    if response.status() == StatusCode::ACCEPTED {
        return Ok(StreamableHttpPostResponse::Accepted);
    }

    let bytes = http::read_body(response.into_body(), MAX_MESSAGE_BYTES).await?;
    let text = String::from_utf8_lossy(&bytes);
    let mut reply =
        serde_json::from_str(&mend_surrogates(&text)).map_err(|_| Failure::not_mcp())?;
    // A wrong id must not make this the answer to another thread's call.
    match &mut reply {
        ServerJsonRpcMessage::Response(response) => response.id = request,
        ServerJsonRpcMessage::Error(error) => error.id = Some(request),
        _ => return Err(Failure::not_mcp()),
    }
    Ok(StreamableHttpPostResponse::Json(reply, session))
}

/// Returns the events of a stream, which may be the response to a `request`.
fn events(body: Body, request: Option<RequestId>) -> Events {
    // Some servers end without the blank line that completes an event.
    let blank_line = stream::iter([Ok(Bytes::from_static(b"\n\n"))]);
    let chunks = http::read_pieces(body, MAX_MESSAGE_BYTES).chain(blank_line);

    let events = SseByteStream::new(chunks).map(move |event| match (event, &request) {
        (Ok(event), _) => Ok(Sse {
            event: event.event,
            data: event.data.map(|data| mend_surrogates(&data).into_owned()),
            id: event.id,
            retry: event.retry,
        }),
        // After any other error, rmcp resumes the stream. That would bring the same reply again.
        (Err(error), Some(request)) if is_too_large(&error) => Ok(too_large_event(request)),
        (Err(error), _) => Err(SseError::Body(error.into())),
    });
    events.boxed()
}

fn is_too_large(error: &sse_stream::Error) -> bool {
    let sse_stream::Error::Body(cause) = error else {
        return false;
    };
    matches!(cause.downcast_ref(), Some(BodyError::TooLarge))
}

/// Returns an event that ends a request with the error for a reply that is past the limit.
fn too_large_event(request: &RequestId) -> Sse {
    let error = ErrorData::internal_error(Failure::too_large().to_string(), None);
    let message = ServerJsonRpcMessage::error(error, Some(request.clone()));
    Sse::default().data(serde_json::to_string(&message).unwrap_or_default())
}

/// A response whose status is no success.
struct ErrorReport {
    status: StatusCode,
    /// The error of JSON-RPC in the body, if that is what the body holds.
    error: Option<ErrorData>,
    /// What the server says of the error.
    words: String,
}

impl ErrorReport {
    async fn read(response: Response) -> Self {
        let status = response.status();
        let is_redirect = status.is_redirection() && header(&response, &LOCATION).is_some();
        let body = http::read_body(response.into_body(), MAX_ERROR_BYTES).await;
        let body = body.unwrap_or_default();

        let mut json: Value = serde_json::from_slice(&body).unwrap_or_default();
        let error = json.get_mut("error").map(Value::take).unwrap_or_default();
        let error: Option<ErrorData> = serde_json::from_value(error).ok();
        let words = match &error {
            Some(error) => error.message.to_string(),
            None if is_redirect => "only a 307 or a 308 to the same scheme, host and port is \
                                    followed, so use the URL that it leads to"
                .into(),
            None => String::from_utf8_lossy(&body).trim().to_owned(),
        };
        Self {
            status,
            error,
            words,
        }
    }

    /// Returns the error as the answer to `server/discover`, since it lists the server's versions.
    fn answer_to_discovery(&self, message: &ClientJsonRpcMessage) -> Option<ServerJsonRpcMessage> {
        let ClientJsonRpcMessage::Request(request) = message else {
            return None;
        };
        let is_discovery = matches!(request.request, ClientRequest::DiscoverRequest(_));
        if !is_discovery || self.status != StatusCode::BAD_REQUEST {
            return None;
        }
        let id = Some(request.id.clone());
        Some(ServerJsonRpcMessage::error(self.error.clone()?, id))
    }

    fn into_failure(self, has_session: bool) -> Failure {
        let Self { status, words, .. } = self;
        // The specification says 404, but servers that follow the SDKs' examples say 400.
        let blames_session = status == StatusCode::NOT_FOUND
            || (status == StatusCode::BAD_REQUEST && words.to_lowercase().contains("session"));
        if has_session && blames_session {
            return Failure::SessionGone;
        }

        let separator = if words.is_empty() { "" } else { ": " };
        let detail = format!("{separator}{words}");
        Failure::Status { status, detail }
    }
}
