//! What a provider's error means: its words, whether to try again, and whether the request was at fault.

use std::time::{Duration, SystemTime};

use handover_core::Rejection;
use hyper::HeaderMap;
use serde_json::Value;

/// A provider that asks for a longer wait is not tried again.
const LONGEST_DELAY: Duration = Duration::from_secs(60);

const TOO_LONG: [&str; 12] = [
    "context_length_exceeded",
    "exceed_context_size",
    "context length",
    "context size",
    "context window",
    "context limit",
    "prompt is too long",
    "input is too long",
    "input token count",
    "maximum prompt length",
    "reduce the length",
    "request_too_large",
];
const SPENT_QUOTA: [&str; 3] = [
    "insufficient_quota",
    "enforced_spend_limit_reached",
    "perday",
];
const PASSING: [&str; 7] = [
    "overloaded",
    "rate_limit",
    "server_error",
    "api_error",
    "unavailable",
    "malformed_function_call",
    "insufficient_system",
];

/// One try that gave no reply.
pub(super) struct Failure {
    /// Follows the provider's name. It may quote a key.
    pub what: String,
    pub hint: &'static str,
    pub retry: bool,
    pub delay: Option<Duration>,
    pub rejection: Option<Rejection>,
}

impl Failure {
    pub fn passing(what: String, hint: &'static str) -> Self {
        Self {
            what,
            hint,
            retry: true,
            delay: None,
            rejection: None,
        }
    }

    pub fn lasting(what: String, hint: &'static str) -> Self {
        Self {
            retry: false,
            ..Self::passing(what, hint)
        }
    }

    /// From the provider's own report: under an error status, or else inside a reply that had begun well.
    pub fn reported(status: Option<u16>, headers: &HeaderMap, body: &str) -> Self {
        let json: Value = serde_json::from_str(body).unwrap_or_default();
        let json = if json.is_array() { &json[0] } else { &json };
        let error = [&json["error"], &json["response"]["error"]]
            .into_iter()
            .find(|it| !it.is_null())
            .unwrap_or(json);
        // Under status 200 the body may hold text of the model's that no guardrail has seen.
        let words = words(error).unwrap_or_else(|| {
            if status.is_some() {
                body
            } else {
                "it gave no reason"
            }
            .into()
        });
        let what = match status {
            Some(status) => format!("answered {status}: {words}"),
            None => format!("failed during its reply: {words}"),
        };
        let inner_status = || {
            [&error["status_code"], &error["code"]]
                .into_iter()
                .find_map(Value::as_u64)?
                .try_into()
                .ok()
        };
        let status = status.or_else(inner_status).unwrap_or(0);
        let is_reply = ["choices", "candidates"]
            .iter()
            .any(|field| error.get(field).is_some());
        let report = if json.is_null() || is_reply {
            what.to_lowercase()
        } else {
            error.to_string().to_lowercase()
        };
        let mentions = |marks: &[&str]| marks.iter().any(|mark| report.contains(mark));

        let rejected = |why, what, hint| Self {
            rejection: Some(why),
            ..Self::lasting(what, hint)
        };
        let mut failure = match status {
            _ if status == 402 || mentions(&SPENT_QUOTA) => {
                Self::lasting(what, "the account's quota is spent: top it up, then resume")
            }
            408 | 409 | 429 => Self::passing(what, "wait a little, then resume"),
            _ if matches!(status, 401 | 403) || mentions(&["api key", "api_key"]) => {
                Self::lasting(what, "check the provider's key, then resume")
            }
            300..400 | 404 => {
                Self::lasting(what, "check the model's name and the provider's `base_url`")
            }
            _ if status == 413 || mentions(&TOO_LONG) => rejected(
                Rejection::TooLong,
                what,
                "send less, or use a model with a longer context",
            ),
            _ if mentions(&["tool_use_failed"]) => {
                Self::lasting(what, "the model wrote a bad call: resume to ask again")
            }
            // llama.cpp reports what its model or template cannot take as a server error.
            _ if matches!(status, 400 | 415 | 422)
                || mentions(&["input is not supported", "must alternate"]) =>
            {
                rejected(
                    Rejection::Invalid,
                    what,
                    "mend what the provider names, then resume; a new message leaves attachments out",
                )
            }
            _ if status >= 500 || mentions(&PASSING) => {
                Self::passing(what, "the provider has trouble: resume later")
            }
            _ => Self::lasting(what, "mend what the provider names, then resume"),
        };
        failure.delay = delay(headers, error);
        let should_retry = headers
            .get("x-should-retry")
            .and_then(|value| value.to_str().ok()?.parse().ok());
        failure.retry = should_retry.unwrap_or(failure.retry)
            && failure.delay.is_none_or(|it| it <= LONGEST_DELAY);
        failure
    }

    /// A reply that is not of the protocol. It is quoted only where it cannot be a model's text.
    pub fn malformed(why: &str, body: &str) -> Self {
        let quoted = match serde_json::from_str(body) {
            Ok(json @ Value::Object(_)) => words(&json),
            _ => (!body.contains(['{', '[']) || body.trim_start().starts_with('<'))
                .then(|| body[..body.floor_char_boundary(4096)].into()),
        };
        let what = format!(
            "sent a malformed reply ({why}) {}",
            quoted.unwrap_or_default()
        );
        Self::lasting(what, "check the provider's `protocol` and `base_url`")
    }

    /// Many local chat templates demand this, and the server can only say so by refusing.
    pub fn wants_alternating_roles(&self) -> bool {
        self.rejection.is_some() && self.what.contains("must alternate")
    }
}

fn words(error: &Value) -> Option<String> {
    let candidate = &error["candidates"][0];
    let places = [
        error,
        &error["message"],
        &error["detail"],
        &candidate["finishReason"],
        &error["choices"][0]["error"]["message"],
        &error["choices"][0]["finish_reason"],
    ];
    let words = places.into_iter().find_map(Value::as_str)?;
    // OpenRouter keeps the upstream error apart, and Gemini its explanation.
    Some(
        match error["metadata"]["raw"]
            .as_str()
            .or(candidate["finishMessage"].as_str())
        {
            Some(detail) => format!("{words} ({detail})"),
            None => words.into(),
        },
    )
}

fn delay(headers: &HeaderMap, error: &Value) -> Option<Duration> {
    let header = |name| headers.get(name)?.to_str().ok();
    let seconds = |text: &str| Duration::try_from_secs_f64(text.trim().parse().ok()?).ok();
    let until = |date| {
        Some(
            httpdate::parse_http_date(date)
                .ok()?
                .duration_since(SystemTime::now())
                .unwrap_or_default(),
        )
    };
    let in_body = || {
        error["details"]
            .as_array()?
            .iter()
            .find_map(|it| seconds(it["retryDelay"].as_str()?.strip_suffix('s')?))
    };
    let millis = header("retry-after-ms")
        .and_then(seconds)
        .map(|delay| delay / 1000);
    millis
        .or_else(|| header("retry-after").and_then(|text| seconds(text).or_else(|| until(text))))
        .or_else(in_body)
}
