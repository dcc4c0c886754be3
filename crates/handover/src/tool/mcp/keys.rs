//! The keys that a server was given, which must not come back in what it says.

use std::env;

use hyper::HeaderMap;

use crate::plumbing::http;

/// The keys of one session.
#[derive(Clone)]
pub(super) struct Keys(Vec<String>);

impl Keys {
    /// Collects the keys in a session's headers, and the values of variables that hold keys.
    pub fn new(headers: &HeaderMap, variables: &[String]) -> Self {
        let in_headers = http::secrets(headers).into_iter().map(String::from);
        let in_variables = variables.iter().flat_map(env::var);
        Self(in_headers.chain(in_variables).collect())
    }

    /// Masks the keys in a result.
    pub fn mask(&self, text: &str) -> String {
        http::mask_whole(text, &self.as_strs())
    }

    /// Makes a text fit for an error message: short, and without any part of a key.
    pub fn quote(&self, text: &str) -> String {
        http::quote_without(text, &self.as_strs())
    }

    fn as_strs(&self) -> Vec<&str> {
        self.0.iter().map(String::as_str).collect()
    }
}
