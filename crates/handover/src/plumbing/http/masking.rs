//! Removes keys from the text that a server sends back.

use hyper::header::HeaderMap;

use super::{Endpoint, Headers};

/// The text that takes the place of a key.
const MASK: &str = "[key]";

/// The number of bytes in a row that do not match a key by chance.
const MIN_MATCH_BYTES: usize = 8;

/// The length to which a server's text is cut in an error message.
const MAX_QUOTE_BYTES: usize = 1000;

/// Returns the keys in the sensitive headers.
fn secrets(headers: &HeaderMap) -> Vec<&str> {
    let mut secrets = Vec::new();
    for value in headers.values() {
        if value.is_sensitive()
            && let Ok(text) = str::from_utf8(value.as_bytes())
        {
            add_keys(text.trim(), &mut secrets);
        }
    }
    secrets
}

/// Adds the parts of a header's value that a server might repeat on their own, longest first.
fn add_keys<'a>(value: &'a str, keys: &mut Vec<&'a str>) {
    // The first of several words is usually a scheme, such as `Bearer`.
    let credentials = match value.split_once(' ') {
        Some((scheme, rest)) if !scheme.contains('=') => rest.trim(),
        _ => value,
    };
    keys.push(credentials);

    // Cookies and some schemes are lists of `name=value`.
    for field in credentials.split([';', ',', ' ']) {
        let key = match field.split_once('=') {
            Some((_name, key)) => key.trim_matches('"'),
            None => field,
        };
        if key != credentials && key.len() >= MIN_MATCH_BYTES {
            keys.push(key);
        }
    }
}

/// The keys that a server has been given, which must not come back in what it says.
#[derive(Clone, Default)]
pub(crate) struct Keys {
    known: Vec<String>,
    /// These may as well be plain words, so they are masked in errors but not in results.
    suspected: Vec<String>,
}

impl Keys {
    /// Collects the keys in a request's URL and in its headers, which were `sent` for `headers`.
    pub(crate) fn of_request(endpoint: &Endpoint, headers: &Headers, sent: &HeaderMap) -> Self {
        let mut known: Vec<String> = secrets(sent).into_iter().map(String::from).collect();
        known.extend(endpoint.keys());
        Self {
            known,
            suspected: headers.url_secrets(),
        }
    }

    /// Adds keys that a server has been given in another way.
    #[cfg(feature = "mcp")]
    pub(crate) fn extend(&mut self, keys: impl IntoIterator<Item = String>) {
        self.known.extend(keys);
    }

    /// Returns all that an error must not show.
    pub(crate) fn all(&self) -> Vec<&str> {
        let keys = self.known.iter().chain(&self.suspected);
        keys.map(String::as_str).collect()
    }

    /// Masks the keys in a result. A very short key stays, since it cannot be told from data.
    pub(crate) fn mask(&self, text: &str) -> String {
        let known: Vec<&str> = self.known.iter().map(String::as_str).collect();
        mask_whole(text, &known)
    }

    /// Makes a text fit for an error message: short, and without any part of a key.
    pub(crate) fn quote(&self, text: &str) -> String {
        quote_without(text, &self.all())
    }
}

/// Makes a server's text fit for an error message: short, and without any of these secrets.
pub(crate) fn quote_without(text: &str, secrets: &[&str]) -> String {
    // The cut is generous before masking and tight after it, so that no key is left cut in half.
    let end = text.floor_char_boundary(4 * MAX_QUOTE_BYTES);
    let masked = mask_whole(text[..end].trim(), secrets);
    let mut masked = mask_fragments(&masked, secrets);

    if masked.len() > MAX_QUOTE_BYTES {
        masked.truncate(masked.floor_char_boundary(MAX_QUOTE_BYTES));
        masked.push('…');
    }
    masked
}

/// Masks these secrets where a text holds them whole.
fn mask_whole(text: &str, secrets: &[&str]) -> String {
    let mut masked = text.to_owned();
    for secret in secrets {
        if secret.len() >= MIN_MATCH_BYTES {
            masked = masked.replace(secret, MASK);
            // Some encoders of JSON escape each slash.
            if secret.contains('/') {
                masked = masked.replace(&secret.replace('/', "\\/"), MASK);
            }
        }
    }
    masked
}

/// Masks each word that shows a part of a secret.
fn mask_fragments(text: &str, secrets: &[&str]) -> String {
    let mut masked = String::new();
    for piece in text.split_inclusive(is_separator) {
        let word = piece.trim_end_matches(is_separator);
        let separator = &piece[word.len()..];

        if secrets.iter().any(|secret| reveals(word, secret)) {
            masked.push_str(MASK);
        } else {
            masked.push_str(word);
        }
        masked.push_str(separator);
    }
    masked
}

fn is_separator(character: char) -> bool {
    !character.is_ascii_alphanumeric() && !matches!(character, '-' | '_' | '*')
}

/// Returns whether a word is a secret or a part of one.
fn reveals(word: &str, secret: &str) -> bool {
    if word.is_empty() {
        return false;
    }
    word == secret || is_starred_form(word, secret) || shares_a_fragment(word, secret)
}

/// Servers quote the ends of a wrong key, with stars for the rest.
fn is_starred_form(word: &str, secret: &str) -> bool {
    let mut shown = word.split('*').filter(|part| !part.is_empty());
    word.contains("***") && shown.any(|part| secret.contains(part))
}

fn shares_a_fragment(word: &str, secret: &str) -> bool {
    fragments(word).any(|fragment| fragments(secret).any(|other| other == fragment))
}

fn fragments(text: &str) -> impl Iterator<Item = &[u8]> {
    text.as_bytes().windows(MIN_MATCH_BYTES)
}
