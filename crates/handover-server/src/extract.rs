//! The parts of a request. Whatever is wrong with one is answered as a [`Failure`].

use std::sync::Arc;
use std::time::Duration;

use axum::body::HttpBody;
use axum::extract::{FromRequest, FromRequestParts, Request};
use axum::http::HeaderMap;
use axum::http::header::ACCEPT;
use axum::http::request::Parts;
use futures_util::StreamExt;
use handover::{Code, Error, Run, Sending, Thread};
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::value::RawValue;
use tokio::time::timeout;

use crate::App;
use crate::auth::Caller;
use crate::failure::{Failure, invalid};

/// Room for a message's attachments in Base64.
const MAX_BODY_BYTES: usize = 32 << 20;
/// A parsed value takes up to a hundred times the bytes that it was written in.
const MAX_VALUES: usize = 200_000;
const BODY_TIMEOUT: Duration = Duration::from_secs(120);
const LINGER: Duration = Duration::from_secs(3);
const MAX_KEY_BYTES: usize = 256;
const SEE_THE_SPECIFICATION: &str = "see /openapi.json for what this route takes";

/// A JSON body, whatever its content type says.
pub(crate) struct Body<T>(pub T);

impl<S: Send + Sync, T: DeserializeOwned> FromRequest<S> for Body<T> {
    type Rejection = Failure;

    async fn from_request(request: Request, _: &S) -> Result<Self, Failure> {
        let late = |_| {
            invalid(
                format!("the body did not arrive in {BODY_TIMEOUT:?}"),
                "send it again",
            )
        };
        let bytes = timeout(BODY_TIMEOUT, read(request.into_body()))
            .await
            .map_err(late)??;
        if bytes.len() > MAX_VALUES && count_values(&bytes) > MAX_VALUES {
            let message =
                format!("the request's body holds more than the limit of {MAX_VALUES} JSON values");
            return Err(Error::new(
                Code::TooLarge,
                message,
                "name a thread, and send only the new message",
            )
            .into());
        }
        let body =
            serde_json::from_slice(bytes.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&bytes));
        Ok(Self(body.map_err(|error| {
            invalid(
                format!("the body is not valid: {error}"),
                SEE_THE_SPECIFICATION,
            )
        })?))
    }
}

/// About as many as there are commas and opening brackets outside strings.
fn count_values(json: &[u8]) -> usize {
    let (mut values, mut is_in_string, mut bytes) = (0, false, json.iter());
    while let Some(byte) = bytes.next() {
        match byte {
            b'\\' => drop(bytes.next()),
            b'"' => is_in_string = !is_in_string,
            b',' | b'[' | b'{' if !is_in_string => values += 1,
            _ => {}
        }
    }
    values
}

async fn read(body: axum::body::Body) -> Result<Vec<u8>, Error> {
    let announced = body.size_hint().lower();
    let (mut chunks, mut bytes) = (body.into_data_stream(), Vec::new());
    while announced.max(bytes.len() as u64) <= MAX_BODY_BYTES as u64 {
        match chunks.next().await {
            Some(Ok(chunk)) => bytes.extend_from_slice(&chunk),
            Some(Err(error)) => {
                return Err(invalid(
                    format!("the body broke off: {error}"),
                    "send it again",
                ));
            }
            None => return Ok(bytes),
        }
    }
    // Most clients read the answer only once they have sent everything, and would see nothing but a broken pipe.
    tokio::spawn(timeout(LINGER, async move {
        while let Some(Ok(_)) = chunks.next().await {}
    }));
    Err(Error::too_large("the request's body", MAX_BODY_BYTES))
}

/// The parameters in the path.
pub(crate) struct Path<T>(pub T);

impl<S: Send + Sync, T: DeserializeOwned + Send> FromRequestParts<S> for Path<T> {
    type Rejection = Failure;

    async fn from_request_parts(parts: &mut Parts, state: &S) -> Result<Self, Failure> {
        let path = axum::extract::Path::from_request_parts(parts, state).await;
        Ok(Self(
            path.map_err(|rejection| invalid(rejection.body_text(), SEE_THE_SPECIFICATION))?
                .0,
        ))
    }
}

/// A request about one thread.
pub(crate) struct OnThread {
    pub app: Arc<App>,
    pub id: String,
    pub caller: Caller,
    pub headers: HeaderMap,
}

impl FromRequestParts<Arc<App>> for OnThread {
    type Rejection = Failure;

    async fn from_request_parts(parts: &mut Parts, app: &Arc<App>) -> Result<Self, Failure> {
        // Read by name, since a router that nests ours may have parameters too.
        #[derive(Deserialize)]
        struct Parameters {
            id: String,
        }
        let Path(Parameters { id }) = Path::from_request_parts(parts, app).await?;
        let caller = parts
            .extensions
            .get()
            .copied()
            .unwrap_or(Caller { sees_tools: false });
        Ok(Self {
            app: app.clone(),
            id,
            caller,
            headers: parts.headers.clone(),
        })
    }
}

impl OnThread {
    pub fn thread(&self) -> Thread {
        self.app.team.thread(&self.app.store, &self.id)
    }
}

/// The parameters in the query.
pub(crate) struct Query<T>(pub T);

impl<S: Send + Sync, T: DeserializeOwned> FromRequestParts<S> for Query<T> {
    type Rejection = Failure;

    async fn from_request_parts(parts: &mut Parts, _: &S) -> Result<Self, Failure> {
        let query = axum::extract::Query::try_from_uri(&parts.uri);
        Ok(Self(
            query
                .map_err(|rejection| invalid(rejection.body_text(), SEE_THE_SPECIFICATION))?
                .0,
        ))
    }
}

/// None if it is missing or empty.
pub(crate) fn header<'a>(headers: &'a HeaderMap, name: &str) -> Result<Option<&'a str>, Error> {
    let value = headers
        .get(name)
        .map(|value| str::from_utf8(value.as_bytes()))
        .transpose();
    let value =
        value.map_err(|_| invalid(format!("the header `{name}` is not UTF-8"), "use ASCII"))?;
    Ok(value.filter(|value| !value.is_empty()))
}

pub(crate) fn wants_events(headers: &HeaderMap) -> bool {
    headers.get_all(ACCEPT).iter().any(|value| {
        value
            .to_str()
            .is_ok_and(|it| it.contains("text/event-stream"))
    })
}

/// Applies the headers that every way of sending a message takes.
pub(crate) fn with_headers(
    mut run: Run<Sending>,
    headers: &HeaderMap,
) -> Result<Run<Sending>, Error> {
    if let Some(key) = header(headers, "idempotency-key")? {
        run = with_key(run, key)?;
    }
    if let Some(context) = header(headers, "handover-context")? {
        let context: &RawValue = serde_json::from_str(context).map_err(|error| {
            Error::new(
                Code::InvalidContext,
                format!("`Handover-Context` is not JSON: {error}"),
                "send an object",
            )
        })?;
        run = run.context(&context);
    }
    Ok(run)
}

pub(crate) fn with_key(run: Run<Sending>, key: &str) -> Result<Run<Sending>, Error> {
    if key.len() > MAX_KEY_BYTES {
        return Err(invalid(
            format!("the key is longer than the limit of {MAX_KEY_BYTES} bytes"),
            "use a UUID",
        ));
    }
    Ok(run.key(key))
}
