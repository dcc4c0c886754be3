//! Extractors for the parts of a request. Each answers a bad request with an [`ApiError`].

mod body;
mod request;

use axum::extract::FromRequestParts;
use axum::http::request::Parts;
use serde::Deserialize;
use serde::de::DeserializeOwned;

pub(crate) use self::body::{JsonBody, OptionalBody};
pub(crate) use self::request::{ApiRequest, with_key};
use crate::error::{ApiError, invalid_input};

/// The hint for a request that does not have the shape that its route takes.
const SEE_OPENAPI: &str = "see /openapi.json for what this route takes";

/// The parameters in the request's path.
pub(crate) struct Path<T>(pub T);

impl<S: Send + Sync, T: DeserializeOwned + Send> FromRequestParts<S> for Path<T> {
    type Rejection = ApiError;

    async fn from_request_parts(parts: &mut Parts, state: &S) -> Result<Self, ApiError> {
        match axum::extract::Path::from_request_parts(parts, state).await {
            Ok(axum::extract::Path(parameters)) => Ok(Self(parameters)),
            Err(rejection) => Err(invalid_input(rejection.body_text(), SEE_OPENAPI).into()),
        }
    }
}

/// The path of a route about one thread.
///
/// The id is read by its name, because a router that nests ours may have parameters too.
#[derive(Deserialize)]
pub(crate) struct ThreadPath {
    pub id: String,
}

/// The parameters in the request's query.
pub(crate) struct Query<T>(pub T);

impl<S: Send + Sync, T: DeserializeOwned> FromRequestParts<S> for Query<T> {
    type Rejection = ApiError;

    async fn from_request_parts(parts: &mut Parts, _state: &S) -> Result<Self, ApiError> {
        match axum::extract::Query::try_from_uri(&parts.uri) {
            Ok(axum::extract::Query(parameters)) => Ok(Self(parameters)),
            Err(rejection) => Err(invalid_input(rejection.body_text(), SEE_OPENAPI).into()),
        }
    }
}
