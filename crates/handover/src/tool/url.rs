//! An HTTP endpoint as a tool.

use std::fmt::Display;
use std::sync::Arc;

use handover_core::Error;
use hyper::{HeaderMap, StatusCode};
use percent_encoding::{AsciiSet, CONTROLS, utf8_percent_encode};

use crate::plumbing::http::{self, BodyError, Endpoint, Headers, Keys, Response, SendError};
use crate::tool::{Call, MAX_OUTPUT_BYTES, Tool, ToolError, ToolOutput};

/// What is percent-encoded of a thread's id, beside all that is not ASCII.
const ESCAPED_IN_HEADER: &AsciiSet = &CONTROLS.add(b' ').add(b'%');

impl Tool {
    /// Creates a tool that posts its arguments as JSON to a URL.
    ///
    /// The request has the call's key in `Idempotency-Key`, and the run's context in
    /// `Handover-Context`. `Handover-Thread`, `Handover-Run` and `Handover-Agent` say where the call
    /// was made. The body of a successful response is the result.
    ///
    /// A status that does not prove that the call had no effect, such as 500 or 408, is an
    /// [unknown outcome](ToolError::Unknown).
    pub fn url(name: &str, url: &str, headers: Headers) -> Result<Self, Error> {
        let secrets = headers.variables().map(String::from).collect();
        let target = Arc::new(Target {
            endpoint: Endpoint::parse(url)?,
            headers,
        });

        let mut tool =
            Self::with_handler(name, move |call, _secrets| Arc::clone(&target).post(call));
        tool.secrets = secrets;
        Ok(tool)
    }
}

/// Where the calls of a URL tool are sent.
struct Target {
    endpoint: Endpoint,
    headers: Headers,
}

impl Target {
    async fn post(self: Arc<Self>, call: Call) -> Result<ToolOutput, ToolError> {
        let user_headers = self.headers.resolve(&call.context)?;
        let mut headers = call_headers(&call);
        headers.extend(user_headers.clone());

        let body = call.arguments.as_str().into();
        match self.endpoint.post(headers, body).await {
            Ok(response) => {
                let keys = Keys::of_request(&self.endpoint, &self.headers, &user_headers);
                read_response(response, &keys).await
            }
            Err(SendError::Unreachable(cause)) => {
                let origin = self.endpoint.origin();
                let message = format!("{origin} could not be reached: {cause}");
                Err(ToolError::Failed(message))
            }
            Err(SendError::Lost(cause)) => Err(connection_lost(cause)),
        }
    }
}

/// Returns the headers that describe a call. A value that is empty or not allowed is left out.
fn call_headers(call: &Call) -> HeaderMap {
    let context = http::escape_to_ascii(call.context.as_str());
    let thread = call.thread.as_deref().unwrap_or_default();
    let thread = utf8_percent_encode(thread, ESCAPED_IN_HEADER).to_string();
    let fields = [
        ("content-type", "application/json"),
        ("idempotency-key", call.key.as_str()),
        ("handover-context", context.as_str()),
        ("handover-thread", thread.as_str()),
        ("handover-run", call.run.as_str()),
        ("handover-agent", call.agent.as_str()),
    ];
    http::header_map(&fields)
}

/// Turns a response into the result of a call, and masks the request's keys in it.
async fn read_response(response: Response, keys: &Keys) -> Result<ToolOutput, ToolError> {
    let status = response.status();
    let bytes = match http::read_body(response.into_body(), MAX_OUTPUT_BYTES).await {
        Ok(bytes) => bytes,
        Err(BodyError::TooLarge) => return Err(ToolError::too_large()),
        Err(BodyError::Broken(cause)) => return Err(connection_lost(cause)),
    };
    let body = String::from_utf8_lossy(&bytes);

    if status.is_success() {
        let masked = keys.mask(&body);
        return Ok(ToolOutput::from_text(&masked));
    }

    let message = format!("it answered {status}: {}", keys.quote(&body));
    if proves_no_effect(status) {
        Err(ToolError::Failed(message))
    } else {
        Err(ToolError::Unknown(message))
    }
}

/// Returns whether a status says that the request was turned away before any work was done.
pub(super) fn proves_no_effect(status: StatusCode) -> bool {
    match status.as_u16() {
        // The tool is elsewhere. 302 and 303 are not here, since they often follow finished work.
        301 | 307 | 308 => true,
        // Proxies report a timeout or a closed connection with these, while the work goes on.
        408 | 444 | 460 | 499 => false,
        400..=499 => true,
        // The method, the version of HTTP or the network's login was refused. 503 is not here,
        // since proxies also send it when they lose a server in the middle of a request.
        501 | 505 | 511 => true,
        _ => false,
    }
}

fn connection_lost(cause: impl Display) -> ToolError {
    ToolError::Unknown(format!("the connection was lost: {cause}"))
}
