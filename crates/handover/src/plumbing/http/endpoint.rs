//! A URL that requests are posted to.

use std::fmt;
use std::net::IpAddr;
use std::sync::{Arc, OnceLock};

use handover_core::{Code, Error};
use http_body_util::Full;
use hyper::body::Incoming;
use hyper::{HeaderMap, Method, Request, Uri};
use hyper_util::client::legacy;
use hyper_util::client::proxy::matcher::{Intercept, Matcher};
use url::Url;

use super::cause::Cause;
use super::client::{self, Client};

/// A response whose body has not been read yet.
pub(crate) type Response = hyper::Response<Incoming>;

/// An `Endpoint` is a URL together with a pool of connections to its server.
///
/// Clones share the pool.
#[derive(Clone)]
pub(crate) struct Endpoint {
    url: Url,
    /// The same URL, in the form that hyper takes.
    uri: Uri,
    /// The client is built on first use, since loading the system's TLS roots takes milliseconds.
    client: Arc<OnceLock<Result<Client, String>>>,
}

/// The reason why a request got no response.
pub(crate) enum SendError {
    /// The request was not sent.
    Unreachable(Cause),
    /// The request may have arrived.
    Lost(Cause),
}

impl From<legacy::Error> for SendError {
    fn from(error: legacy::Error) -> Self {
        if error.is_connect() {
            Self::Unreachable(Cause::new(error))
        } else {
            Self::Lost(Cause::new(error))
        }
    }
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
            url,
            uri,
            client: Arc::default(),
        })
    }

    /// Returns an endpoint with further segments in its path. It keeps the query and the pool.
    pub(crate) fn join(&self, segments: &[&str]) -> Self {
        let mut url = self.url.clone();
        if let Ok(mut path) = url.path_segments_mut() {
            path.pop_if_empty().extend(segments);
        }
        self.with_url(url)
    }

    /// Returns an endpoint with a further parameter in its query. It keeps the pool.
    pub(crate) fn with_query(&self, name: &str, value: &str) -> Self {
        let mut url = self.url.clone();
        url.query_pairs_mut().append_pair(name, value);
        self.with_url(url)
    }

    fn with_url(&self, url: Url) -> Self {
        // Only an absurd length makes a valid URL an invalid URI. The request then goes to the
        // shorter URL, and the server's 404 reports the mistake.
        let uri = url.as_str().parse().unwrap_or_else(|_| self.uri.clone());
        Self {
            url,
            uri,
            client: self.client.clone(),
        }
    }

    /// Returns the whole URL, which may hold a key.
    #[cfg(feature = "mcp")]
    pub(crate) fn as_str(&self) -> &str {
        self.url.as_str()
    }

    /// Returns the scheme, host and port. Messages show no more, since the rest may hold a key.
    pub(crate) fn origin(&self) -> String {
        self.url.origin().ascii_serialization()
    }

    /// Returns whether a proxy may be used, which is never so for plain HTTP or a local server.
    pub(crate) fn may_use_proxy(&self) -> bool {
        self.url.scheme() == "https" && !self.is_local()
    }

    fn is_local(&self) -> bool {
        let host = self.url.host_str().unwrap_or_default();
        match host.trim_matches(['[', ']']).parse::<IpAddr>() {
            Ok(address) => address.is_loopback(),
            Err(_) => host == "localhost",
        }
    }

    /// Posts a body, and waits for the response's status and headers.
    ///
    /// This is not an `async fn`, so that the future need not have room for the request.
    pub(crate) fn post(
        &self,
        headers: HeaderMap,
        body: Vec<u8>,
    ) -> impl Future<Output = Result<Response, SendError>> + use<> {
        let mut request = Request::new(Full::from(body));
        *request.method_mut() = Method::POST;
        *request.uri_mut() = self.uri.clone();
        *request.headers_mut() = headers;

        let started = self.client().map(|client| client.request(request));
        async {
            let response = started?.await?;
            Ok(response)
        }
    }

    fn client(&self) -> Result<&Client, SendError> {
        let built = self
            .client
            .get_or_init(|| client::build(&self.uri, self.proxy().as_ref()));
        match built {
            Ok(client) => Ok(client),
            Err(reason) => Err(SendError::Unreachable(Cause::new(reason.as_str()))),
        }
    }

    /// Returns the proxy that the environment names for this server.
    fn proxy(&self) -> Option<Intercept> {
        if !self.may_use_proxy() {
            return None;
        }
        Matcher::from_env().intercept(&self.uri)
    }
}

fn invalid_url(reason: impl fmt::Display) -> Error {
    Error::new(
        Code::InvalidTeam,
        format!("the URL is not valid: {reason}"),
        "write it as https://host/path, and put any credentials into a header",
    )
}
