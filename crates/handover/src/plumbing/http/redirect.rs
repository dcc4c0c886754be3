//! Which redirects are followed.
//!
//! Headers and bodies may hold keys, so they never go to another origin than their request's.

use hyper::header::LOCATION;
use hyper::{HeaderMap, Method, StatusCode};
use url::Url;

/// The most redirects that one request follows.
pub(super) const MAX_REDIRECTS: usize = 10;

/// Returns the URL that a response redirects to, if a request with this method may go there.
pub(super) fn target(
    method: &Method,
    from: &Url,
    status: StatusCode,
    headers: &HeaderMap,
) -> Option<Url> {
    let is_download = method == Method::GET;
    let asks_for_same_request = match status.as_u16() {
        307 | 308 => true,
        // After a POST, these may mean that the work is done.
        301..=303 => is_download,
        _ => false,
    };
    if !asks_for_same_request {
        return None;
    }

    let location = headers.get(LOCATION)?.to_str().ok()?;
    let to = from.join(location).ok()?;
    let is_as_safe = to.scheme() == "https" || to.scheme() == from.scheme();
    let may_go_there = to.origin() == from.origin() || (is_download && is_as_safe);
    may_go_there.then_some(to)
}

#[cfg(test)]
mod tests {
    use hyper::header::LOCATION;
    use hyper::{HeaderMap, Method};

    fn is_followed(method: &Method, status: u16, location: &str) -> bool {
        let from = "https://shop.test/mcp".parse().unwrap();
        let headers = HeaderMap::from_iter([(LOCATION, location.parse().unwrap())]);
        super::target(method, &from, status.try_into().unwrap(), &headers).is_some()
    }

    #[test]
    fn a_post_follows_only_307_and_308_within_its_origin() {
        assert!(is_followed(&Method::POST, 307, "/mcp/"));
        assert!(is_followed(&Method::POST, 308, "https://SHOP.test:443/v2"));

        for status in [301, 302, 303] {
            assert!(!is_followed(&Method::POST, status, "/mcp/"));
        }
        for elsewhere in ["//other.test", "https://shop.test:444", "http://shop.test"] {
            assert!(!is_followed(&Method::POST, 307, elsewhere));
        }
    }

    #[test]
    fn a_download_may_change_its_origin_but_never_leaves_https() {
        assert!(is_followed(&Method::GET, 302, "https://files.test/model"));
        assert!(!is_followed(&Method::GET, 302, "http://files.test/model"));
        assert!(!is_followed(&Method::GET, 302, "file:///model"));
    }
}
