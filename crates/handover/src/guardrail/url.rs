//! The guardrail that posts each text to a URL.

use std::sync::Arc;

use handover_core::Error;
use hyper::HeaderMap;

use super::command::{MAX_OUTPUT_BYTES, read_verdict};
use super::{Guardrail, Inspection, Verdict};
use crate::plumbing::http::{self, Endpoint, Headers, Keys, SendError};

const NO_VERDICT: &str = r#"its URL answered with no verdict such as {"verdict": "allow"}"#;

impl Guardrail {
    /// Creates a guardrail that posts each text to a URL.
    ///
    /// The text is the request's body, and the headers `Handover-Stage`, `Handover-Agent`,
    /// `Handover-Tool` and `Handover-Context` say where it comes from. A successful response allows
    /// the text if it is empty, and otherwise holds a [`Verdict`] as JSON, such as
    /// `{"verdict": "block", "reason": "…"}`.
    ///
    /// Any other status lets nothing through. It fails the run, unless its body is a block.
    pub fn url(name: &str, url: &str, headers: Headers) -> Result<Self, Error> {
        let secrets = headers.variables().map(String::from).collect();
        let server = Arc::new(Server {
            endpoint: Endpoint::parse(url)?,
            headers,
        });

        let mut guardrail =
            Self::fallible(name, move |inspection| Arc::clone(&server).ask(inspection));
        guardrail.secrets = secrets;
        Ok(guardrail)
    }
}

/// Where the texts of a URL guardrail are sent.
struct Server {
    endpoint: Endpoint,
    headers: Headers,
}

impl Server {
    async fn ask(self: Arc<Self>, inspection: Inspection) -> Result<Verdict, String> {
        let user_headers = match self.headers.resolve(&inspection.context) {
            Ok(headers) => headers,
            Err(error) => return Err(error.message().to_owned()),
        };
        let mut headers = describe(&inspection);
        headers.extend(user_headers.clone());

        let body = inspection.text.as_bytes().to_vec();
        let response = match self.endpoint.post(headers, body).await {
            Ok(response) => response,
            Err(SendError::Unreachable(cause) | SendError::Lost(cause)) => {
                let origin = self.endpoint.origin();
                return Err(format!("{origin} did not answer: {cause}"));
            }
        };

        let status = response.status();
        let bytes = http::read_body(response.into_body(), MAX_OUTPUT_BYTES)
            .await
            .map_err(|error| format!("its answer could not be read: {error}"))?;
        let keys = Keys::of_request(&self.endpoint, &self.headers, &user_headers);
        let answer = keys.mask(&String::from_utf8_lossy(&bytes));

        // An answer that is no verdict is not kept, since it may quote the text.
        match read_verdict(&answer) {
            Some(verdict @ Verdict::Block { .. }) => Ok(verdict),
            _ if !status.is_success() => Err(format!("its URL answered {status}")),
            Some(verdict) => Ok(verdict),
            None => Err(NO_VERDICT.to_owned()),
        }
    }
}

/// Returns the headers that say where a text comes from.
fn describe(inspection: &Inspection) -> HeaderMap {
    let content_type = if inspection.is_json {
        "application/json"
    } else {
        "text/plain; charset=utf-8"
    };
    let stage = inspection.stage.to_string();
    let context = http::escape_to_ascii(inspection.context.as_str());
    let fields = [
        ("content-type", content_type),
        ("handover-stage", &stage),
        ("handover-agent", &inspection.agent),
        ("handover-tool", inspection.tool.as_deref().unwrap_or("")),
        ("handover-context", &context),
    ];
    http::header_map(&fields)
}
