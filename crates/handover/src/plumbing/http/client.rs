//! Our HTTP client, for libraries that take one through a trait.

use std::fmt;

use bytes::Bytes;
use hyper::{Request, Response};
use parking_lot::Mutex;

use super::body::read_body;
use super::cause::BoxError;
use super::endpoint::Endpoint;

/// A client with the rules for proxies, certificates and redirects that all our requests have.
///
/// The `handover` command exports its traces with this. It is no part of the library's API.
#[doc(hidden)]
#[derive(Default)]
pub struct HttpClient {
    /// The endpoint of the last request, whose connections serve the next one.
    last: Mutex<Option<Endpoint>>,
}

impl HttpClient {
    /// Sends a request, and reads a response of at most `limit` bytes.
    pub async fn send(
        &self,
        request: Request<Bytes>,
        limit: usize,
    ) -> Result<Response<Bytes>, BoxError> {
        let (head, body) = request.into_parts();
        let mut endpoint = Endpoint::parse(&head.uri.to_string())?;
        if let Some(last) = &*self.last.lock() {
            endpoint = endpoint.with_pool_of(last);
        }
        *self.last.lock() = Some(endpoint.clone());

        let response = endpoint.send(head.method, head.headers, body).await?;
        let (head, body) = response.into_parts();
        let bytes = read_body(body, limit).await?;
        Ok(Response::from_parts(head, bytes.into()))
    }
}

impl fmt::Debug for HttpClient {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        // A URL may hold a key.
        f.debug_struct("HttpClient").finish_non_exhaustive()
    }
}
