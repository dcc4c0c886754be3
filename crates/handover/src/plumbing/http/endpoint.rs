//! A URL that requests are sent to.

use std::fmt;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, OnceLock};

use bytes::Bytes;
use handover_core::{Code, Error};
use http_body_util::Full;
use hyper::{HeaderMap, Method, Uri};
use url::Url;

use super::cause::{Cause, describe};
use super::pool::{Pool, Request, Response, SendError};
use super::redirect::{self, MAX_REDIRECTS};
use super::url_keys;

/// An `Endpoint` is a URL together with a pool of connections to its server.
///
/// Clones share the pool.
#[derive(Clone)]
pub(crate) struct Endpoint {
    target: Arc<Target>,
    /// The pool is made on first use, since loading the system's TLS roots takes milliseconds.
    pool: Arc<OnceLock<Result<Pool, String>>>,
    has_large_requests: bool,
}

/// A URL, and what is known of it.
struct Target {
    url: Url,
    /// The same URL, in the form that hyper takes.
    uri: Uri,
    /// Whether the last response from this URL was no redirect.
    answers_itself: AtomicBool,
}

/// What it takes to send a request to another URL.
struct Replay {
    method: Method,
    headers: HeaderMap,
    body: Bytes,
}

impl Endpoint {
    /// Parses an HTTP or HTTPS URL, which must hold no user name or password.
    pub(crate) fn parse(url: &str) -> Result<Self, Error> {
        let url = Url::parse(url.trim()).map_err(invalid_url)?;
        if !matches!(url.scheme(), "http" | "https") {
            return Err(invalid_url("it must begin with http:// or https://"));
        }
        if !url.username().is_empty() || url.password().is_some() {
            return Err(invalid_url("it holds a user name or a password"));
        }

        let uri = url.as_str().parse().map_err(invalid_url)?;
        Ok(Self {
            target: Target::new(url, uri),
            pool: Arc::default(),
            has_large_requests: false,
        })
    }

    /// Returns an endpoint with further segments in its path. It keeps the query and the pool.
    pub(crate) fn join(&self, segments: &[&str]) -> Self {
        let mut url = self.target.url.clone();
        if let Ok(mut path) = url.path_segments_mut() {
            path.pop_if_empty().extend(segments);
        }
        self.with_url(url)
    }

    /// Returns the endpoint without the last segment of its path. It keeps the query and the pool.
    pub(crate) fn parent(&self) -> Self {
        let mut url = self.target.url.clone();
        if let Ok(mut path) = url.path_segments_mut() {
            path.pop_if_empty().pop();
        }
        self.with_url(url)
    }

    /// Returns an endpoint with a further parameter in its query. It keeps the pool.
    pub(crate) fn with_query(&self, name: &str, value: &str) -> Self {
        let mut url = self.target.url.clone();
        url.query_pairs_mut().append_pair(name, value);
        self.with_url(url)
    }

    fn with_url(&self, url: Url) -> Self {
        // Only an absurd length makes a valid URL an invalid URI. The request then goes to the
        // shorter URL, and the server's 404 reports the mistake.
        let parsed = url.as_str().parse();
        let uri = parsed.unwrap_or_else(|_| self.target.uri.clone());
        Self {
            target: Target::new(url, uri),
            ..self.clone()
        }
    }

    /// Takes the pool of another endpoint, if that has the same server.
    pub(super) fn with_pool_of(mut self, other: &Self) -> Self {
        if self.target.url.origin() == other.target.url.origin() {
            self.pool = Arc::clone(&other.pool);
        }
        self
    }

    /// Declares that requests are large and wait long, as those to a model do.
    ///
    /// Following a redirect takes a copy of the request. Such an endpoint keeps none while its URL
    /// answers itself. If the URL then begins to redirect, the requests under way do not follow.
    pub(crate) fn with_large_requests(mut self) -> Self {
        self.has_large_requests = true;
        self
    }

    /// Returns the whole URL, which may hold a key.
    #[cfg(feature = "mcp")]
    pub(crate) fn as_str(&self) -> &str {
        self.target.url.as_str()
    }

    /// Returns the parts of the URL that look like keys.
    pub(super) fn keys(&self) -> Vec<String> {
        url_keys::likely(&self.target.url)
    }

    /// Returns the scheme, host and port. Messages show no more, since the rest may hold a key.
    pub(crate) fn origin(&self) -> String {
        self.target.url.origin().ascii_serialization()
    }

    /// Posts a body, and waits for the response's status and headers.
    pub(crate) fn post(
        &self,
        headers: HeaderMap,
        body: Vec<u8>,
    ) -> impl Future<Output = Result<Response, SendError>> + use<> {
        self.send(Method::POST, headers, body.into())
    }

    /// Asks for the URL's contents, and waits for the response's status and headers.
    pub(crate) fn get(
        &self,
        headers: HeaderMap,
    ) -> impl Future<Output = Result<Response, SendError>> + use<> {
        self.send(Method::GET, headers, Bytes::new())
    }

    /// Sends a request, and waits for a response that is no redirect which can be followed.
    ///
    /// This is not an `async fn`, so that the future need not have room for the request.
    pub(crate) fn send(
        &self,
        method: Method,
        headers: HeaderMap,
        body: Bytes,
    ) -> impl Future<Output = Result<Response, SendError>> + use<> {
        let answers_itself = self.target.answers_itself.load(Ordering::Relaxed);
        let mut replay = None;
        if !(self.has_large_requests && answers_itself) {
            replay = Some(Box::new(Replay {
                method: method.clone(),
                headers: headers.clone(),
                body: body.clone(),
            }));
        }

        let started = self.start(method, headers, body);
        let endpoint = self.clone();
        async move {
            let response = started?.await?;
            let is_redirect = response.status().is_redirection();
            let answers_itself = &endpoint.target.answers_itself;
            answers_itself.store(!is_redirect, Ordering::Relaxed);

            match replay {
                // The box keeps the state of a redirect out of the future of every other request.
                Some(replay) if is_redirect => Box::pin(endpoint.follow(response, *replay)).await,
                _ => Ok(response),
            }
        }
    }

    /// Follows redirects for as long as the rules allow, and returns the last response.
    async fn follow(
        mut self,
        mut response: Response,
        mut replay: Replay,
    ) -> Result<Response, SendError> {
        for _ in 0..MAX_REDIRECTS {
            let Some(next) = self.redirected(&replay.method, &response) else {
                break;
            };
            if next.origin() != self.origin() {
                replay.headers.clear();
            }
            self = next;

            // A server with few streams may have none for the next request until this one ends.
            drop(response);
            let method = replay.method.clone();
            let started = self.start(method, replay.headers.clone(), replay.body.clone());
            response = started?.await?;
        }
        Ok(response)
    }

    /// Returns the endpoint that a response redirects to, if the request may go there.
    fn redirected(&self, method: &Method, response: &Response) -> Option<Self> {
        let from = &self.target.url;
        let to = redirect::target(method, from, response.status(), response.headers())?;
        let endpoint = Self::parse(to.as_str()).ok()?;
        Some(endpoint.with_pool_of(self))
    }

    fn start(
        &self,
        method: Method,
        headers: HeaderMap,
        body: Bytes,
    ) -> Result<impl Future<Output = Result<Response, SendError>> + use<>, SendError> {
        let mut request = Request::new(Full::new(body));
        *request.method_mut() = method;
        *request.uri_mut() = self.target.uri.clone();
        *request.headers_mut() = headers;

        let make_pool = || Pool::new(&self.target.uri).map_err(|error| describe(&*error));
        match self.pool.get_or_init(make_pool) {
            Ok(pool) => Ok(pool.send(request)),
            Err(reason) => Err(SendError::Unreachable(Cause::new(reason.as_str()))),
        }
    }
}

impl Target {
    fn new(url: Url, uri: Uri) -> Arc<Self> {
        Arc::new(Self {
            url,
            uri,
            answers_itself: AtomicBool::new(false),
        })
    }
}

fn invalid_url(reason: impl fmt::Display) -> Error {
    Error::new(
        Code::InvalidTeam,
        format!("the URL is not valid: {reason}"),
        "write it as https://host/path, and put any credentials into a header",
    )
}
