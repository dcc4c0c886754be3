//! Which requests a browser may send from the pages of other sites.

use std::time::Duration;

use axum::Router;
use axum::http::header::{
    ACCESS_CONTROL_ALLOW_ORIGIN, HOST, ORIGIN, RETRY_AFTER, WWW_AUTHENTICATE,
};
use axum::http::request::Parts;
use axum::http::{HeaderValue, Method};
use axum::middleware::map_response;
use axum::response::Response;
use handover::{Code, Error};
use tower_http::cors::{AllowHeaders, AllowOrigin, CorsLayer};
use url::Url;

use crate::auth::Role;
use crate::auth::tokens::bearer_token;
use crate::error::invalid_input;

/// How long a browser may remember the answer to a preflight request.
const PREFLIGHT_LIFETIME: Duration = Duration::from_hours(2);

/// The origins whose pages may send customers' requests.
#[derive(Default)]
pub(crate) struct Origins {
    allowed: Vec<HeaderValue>,
}

/// Marks a response that no page of another origin may read.
#[derive(Clone, Copy)]
pub(super) struct NotShared;

impl Origins {
    /// Allows an origin, which is kept in the form that browsers send.
    pub fn allow(&mut self, text: &str) -> Result<(), Error> {
        let Some(origin) = parse_origin(text) else {
            return Err(invalid_input(
                format!("`{}` is not an origin", text.escape_debug()),
                "write each site as `https://shop.example.com`, with no path and no `*`",
            ));
        };
        self.allowed.push(origin);
        Ok(())
    }

    /// Adds CORS to a router, if any origin is allowed. It never lets a browser send cookies.
    pub fn add_cors(&self, router: Router) -> Router {
        if self.allowed.is_empty() {
            return router;
        }
        let cors = CorsLayer::new()
            .allow_origin(AllowOrigin::list(self.allowed.clone()))
            .allow_methods([Method::GET, Method::POST])
            // The clients of OpenAI's protocol add headers of their own.
            .allow_headers(AllowHeaders::mirror_request())
            .expose_headers([RETRY_AFTER, WWW_AUTHENTICATE])
            .max_age(PREFLIGHT_LIFETIME);
        router
            .layer(cors)
            .layer(map_response(withhold_if_not_shared))
    }

    /// Refuses a request that the page of another site may not send in this role.
    pub(super) fn check(&self, request: &Parts, role: Role) -> Result<(), Error> {
        if !is_from_another_origin(request) {
            return Ok(());
        }

        let origin = request.headers.get(ORIGIN);
        if origin.is_some_and(|origin| self.allowed.contains(origin)) {
            if role == Role::Customer {
                return Ok(());
            }
            return Err(Error::new(
                Code::Forbidden,
                "the pages of another origin may send only a customer's token",
                "mint one on your server with `POST /tokens`, and keep all others out of browsers",
            ));
        }

        // A browser adds cookies by itself, but it sends a token from there only if a proxy lets it.
        if bearer_token(&request.headers).is_some() {
            return Ok(());
        }
        Err(Error::new(
            Code::Forbidden,
            "the request comes from the page of another site",
            "send it from this site, or allow that origin and send a customer's token",
        ))
    }
}

fn parse_origin(text: &str) -> Option<HeaderValue> {
    let url = Url::parse(text).ok()?;
    let origin = url.origin().ascii_serialization();

    let is_web = matches!(url.scheme(), "http" | "https");
    let has_nothing_else = url.as_str().strip_suffix('/') == Some(&origin);
    if !is_web || !has_nothing_else || origin.contains('*') {
        return None;
    }
    origin.parse().ok()
}

/// Returns whether a browser says that a page of another origin has made the request.
fn is_from_another_origin(request: &Parts) -> bool {
    if let Some(site) = request.headers.get("sec-fetch-site") {
        return site != "same-origin" && site != "none";
    }

    // Browsers send that header only over HTTPS and to the local machine.
    let Some(origin) = request.headers.get(ORIGIN) else {
        return false;
    };
    let Some((_scheme, origin_host)) = origin.to_str().unwrap_or_default().split_once("://") else {
        return true;
    };
    match request.headers.get(HOST) {
        Some(host) => host != origin_host,
        None => request.uri.authority().is_none_or(|own| own != origin_host),
    }
}

async fn withhold_if_not_shared(mut response: Response) -> Response {
    if response.extensions().get::<NotShared>().is_some() {
        response.headers_mut().remove(ACCESS_CONTROL_ALLOW_ORIGIN);
    }
    response
}
