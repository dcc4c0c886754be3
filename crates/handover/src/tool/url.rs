//! An HTTP endpoint as a tool.

use std::fmt::Write;
use std::sync::Arc;

use handover_core::Error;
use hyper::header::HeaderName;
use hyper::{HeaderMap, StatusCode};

use super::{Call, MAX_OUTPUT_BYTES, Tool, ToolError, ToolOutput};
use crate::Headers;
use crate::plumbing::http::{self, BodyError, Endpoint, SendError};

impl Tool {
    /// A tool that posts its arguments as JSON, with the call's key in `Idempotency-Key` and the run's context in
    /// `Handover-Context`. The body of a successful response is its result.
    pub fn url(name: &str, url: &str, headers: Headers) -> Result<Self, Error> {
        let secrets = headers.variables().map(String::from).collect();
        let target = Arc::new((Endpoint::parse(url)?, headers));
        Ok(Self {
            secrets,
            ..Self::with_handler(name, move |call, _| post(target.clone(), call))
        })
    }
}

async fn post(target: Arc<(Endpoint, Headers)>, call: Call) -> Result<ToolOutput, ToolError> {
    let (endpoint, headers) = (&target.0, target.1.resolve(&call.context)?);
    let own = [
        ("content-type", "application/json"),
        ("idempotency-key", &call.key),
        ("handover-context", &ascii(call.context.as_str())),
    ];
    let mut all: HeaderMap = own
        .into_iter()
        .filter_map(|(name, value)| Some((HeaderName::from_static(name), value.parse().ok()?)))
        .collect();
    all.extend(headers.clone());
    let response = endpoint
        .post(all, call.arguments.as_str().into())
        .await
        .map_err(|error| match error {
            SendError::Unreachable(why) => {
                ToolError::Failed(format!("{} could not be reached: {why}", endpoint.origin()))
            }
            SendError::Lost(why) => ToolError::Unknown(format!("the connection was lost: {why}")),
        })?;
    let status = response.status();
    let body = http::read_body(response.into_body(), MAX_OUTPUT_BYTES)
        .await
        .map_err(|error| match error {
            BodyError::TooLarge => ToolError::too_large(),
            BodyError::Broken(why) => ToolError::Unknown(format!("the connection was lost: {why}")),
        })?;
    let body = String::from_utf8_lossy(&body);
    let complaint = || format!("it answered {status}: {}", http::quote(&body, &headers));
    match status {
        _ if status.is_success() => Ok(ToolOutput::from_text(&http::mask_whole_secrets(
            &body, &headers,
        ))),
        // A gateway says that it lost the server behind it, which may have done the work.
        StatusCode::BAD_GATEWAY | StatusCode::GATEWAY_TIMEOUT => {
            Err(ToolError::Unknown(complaint()))
        }
        _ => Err(ToolError::Failed(complaint())),
    }
}

/// The same JSON in the characters that every server reads alike in a header.
fn ascii(json: &str) -> String {
    let mut escaped = String::with_capacity(json.len());
    for unit in json.encode_utf16() {
        match u8::try_from(unit) {
            Ok(byte @ ..0x7f) => escaped.push(byte.into()),
            _ => drop(write!(escaped, "\\u{unit:04x}")),
        }
    }
    escaped
}
