//! Puts the arguments of a streamed call together.
//!
//! Each piece should continue the one before it. Some servers send all the arguments again
//! instead, either with each piece or at the end.

use std::iter;

use handover_core::Json;
use serde::de::IgnoredAny;
use serde_json::value::RawValue;
use serde_json::{Deserializer, Value};

use super::draft::DraftCall;

impl DraftCall {
    pub(super) fn push_arguments(&mut self, piece: &str) {
        if !self.arguments.is_empty() && piece.trim_start().starts_with('{') {
            self.restarts.push(self.arguments.len());
        }
        self.arguments.push_str(piece);
    }

    /// Keeps one copy of arguments that were sent more than once.
    ///
    /// This waits for the end, since a piece that looks like a new start may be a nested object.
    pub(super) fn drop_repeated_arguments(&mut self) {
        let restarts = std::mem::take(&mut self.restarts);
        if restarts.is_empty() || self.has_whole_arguments() {
            return;
        }

        let text = &self.arguments;
        if let Some(once) = last_snapshot(text, &restarts).or_else(|| only_object(text)) {
            self.arguments = once.to_owned();
        }
    }

    /// Returns whether the arguments are one JSON value, or are left out.
    pub(super) fn has_whole_arguments(&self) -> bool {
        self.arguments.is_empty() || serde_json::from_str::<IgnoredAny>(&self.arguments).is_ok()
    }
}

/// Returns the last part of a text, if each part begins with all of the part before it.
fn last_snapshot<'a>(text: &'a str, restarts: &[usize]) -> Option<&'a str> {
    let mut start = 0;
    let mut snapshot = "";
    for end in restarts.iter().copied().chain(iter::once(text.len())) {
        let next = &text[start..end];
        if !next.starts_with(snapshot) {
            return None;
        }
        snapshot = next;
        start = end;
    }
    Some(snapshot)
}

/// Returns the one object that a row of objects holds, apart from copies of it and from `{}`.
fn only_object(text: &str) -> Option<&str> {
    let mut only: Option<(&str, Value)> = None;
    for written in Deserializer::from_str(text).into_iter::<&RawValue>() {
        let written = written.ok()?.get();
        let value: Value = Json::parse(written).ok()?.read().ok()?;
        if value.as_object()?.is_empty() {
            continue;
        }

        match &only {
            Some((_, first)) if *first != value => return None,
            Some(_) => {}
            None => only = Some((written, value)),
        }
    }
    only.map(|(written, _)| written)
}
