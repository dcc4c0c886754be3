//! What the log keeps of why a model is asked again, and of what it is then not sent.

use serde::{Deserialize, Serialize};

/// A `ReplyFault` says why a reply was sent back to its model.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum ReplyFault {
    /// The reply had no text.
    Empty,
    /// The reply did not match the output schema.
    InvalidOutput,
    /// The agent must route, and made no transfer.
    NotRouted,
    /// The caller required a tool call, and the reply made none.
    NoCall,
    /// The reply ended with a call in its text, which it may only have quoted or asked about.
    DoubtfulCall,
}

/// A `Rejection` says what a provider held against a request.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Rejection {
    /// The request does not fit the model's context window.
    TooLong,
    /// Something else is wrong with the request's contents.
    Invalid,
}

/// A `Trim` says what one model is not sent of an agent's view, by position.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct Trim {
    /// The messages before this position are left out.
    pub before: usize,
    /// These messages are cut down to their start.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub shortened: Vec<usize>,
    /// These messages lose their files.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub without_files: Vec<usize>,
    /// These results are cut down, each to this many bytes.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub cut_results: Vec<(usize, usize)>,
}
