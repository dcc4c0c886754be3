//! What a guardrail is shown.

use std::sync::Arc;

use handover_core::{Context, Json, Name, Spend, Stage, Subject, Text};
use parking_lot::Mutex;
use serde_json::Value;

use super::Vault;

/// An `Inspection` is one text for a guardrail to check, with where the text comes from.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Inspection {
    /// A user's message or one of its text files, a model's text, or a call's arguments or result.
    pub text: Text,
    /// Whether the text is input, output, the arguments of a call, or its result.
    pub stage: Stage,
    /// Whether the text is meant to be JSON, as arguments and output under a schema are.
    pub is_json: bool,
    /// The acting agent.
    pub agent: Name,
    /// The tool that is being called. It is `None` for input and output.
    pub tool: Option<Name>,
    /// The run's context.
    pub context: Context,
    pub(super) shared: Arc<Shared>,
}

/// The state that all inspections of one check share. Only the built-in guardrails use it.
#[derive(Debug)]
pub(super) struct Shared {
    /// The environment variables that hold the team's keys, which a program must not see.
    pub secrets: Arc<[String]>,
    /// What the model calls of judges have used so far.
    pub spent: Mutex<Vec<Spend>>,
    /// The thread's masked values, if the team restores any.
    pub vault: Option<Arc<Vault>>,
    /// The placeholders of the values that this check has added to the vault.
    pub new_placeholders: Mutex<Vec<String>>,
}

impl Inspection {
    pub(super) fn new(text: &Text, subject: &Subject, shared: &Arc<Shared>) -> Self {
        Self {
            text: text.clone(),
            stage: subject.stage,
            is_json: subject.is_json,
            agent: subject.agent.clone(),
            tool: subject.tool.clone(),
            context: subject.context.clone(),
            shared: Arc::clone(shared),
        }
    }

    /// Returns the text as a JSON value, if the text is meant to be JSON and is valid.
    pub(super) fn json(&self) -> Option<Value> {
        if !self.is_json {
            return None;
        }
        let json = Json::parse(&self.text).ok()?;
        json.read().ok()
    }

    /// Returns `true` if `predicate` holds for the text or, in JSON, for any key or string.
    ///
    /// The strings are tested with their escapes undone, so that an escape hides nothing.
    pub(super) fn any_text(&self, predicate: impl Fn(&str) -> bool) -> bool {
        if predicate(&self.text) {
            return true;
        }
        match self.json() {
            Some(json) => any_string(&json, &predicate),
            None => false,
        }
    }
}

/// Returns `true` if `predicate` holds for any key or string in `json`, at any depth.
fn any_string(json: &Value, predicate: &impl Fn(&str) -> bool) -> bool {
    match json {
        Value::String(text) => predicate(text),
        Value::Array(items) => items.iter().any(|item| any_string(item, predicate)),
        Value::Object(fields) => fields
            .iter()
            .any(|(key, value)| predicate(key) || any_string(value, predicate)),
        Value::Null | Value::Bool(_) | Value::Number(_) => false,
    }
}
