//! The parts of a URL that may be keys, which a server may repeat in what it says.

use url::Url;

use super::sensitive::is_secret;

/// No shorter part of a URL is taken for a key. It would match common words.
const MIN_KEY_BYTES: usize = 8;

/// Returns the segments of a URL's path, and the values of its query, that look like keys.
pub(super) fn likely(url: &Url) -> Vec<String> {
    let mut keys = Vec::new();
    for (name, value) in parts(url) {
        if is_secret(&name.to_lowercase(), &value) {
            keys.push(value);
        }
    }
    keys
}

/// Returns all of a URL's segments and values that are long enough to be keys.
pub(super) fn possible(url: &Url) -> Vec<String> {
    parts(url).into_iter().map(|(_, value)| value).collect()
}

/// Returns those parts, each after its name. A segment of the path has no name.
fn parts(url: &Url) -> Vec<(String, String)> {
    let mut parts = Vec::new();
    for segment in url.path().split('/') {
        parts.push((String::new(), segment.to_owned()));
    }
    // A server may repeat a value as it was sent, or with its escapes undone.
    for pair in url.query().unwrap_or_default().split('&') {
        let (name, value) = pair.split_once('=').unwrap_or(("", pair));
        parts.push((name.to_owned(), value.to_owned()));
    }
    parts.extend(url.query_pairs().into_owned());

    parts.retain(|(_, value)| value.len() >= MIN_KEY_BYTES);
    parts
}
