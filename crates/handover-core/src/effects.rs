//! What calls have done, in a form that can be carried to another thread.

use serde::{Deserialize, Serialize};

use crate::context::Context;
use crate::json::Json;
use crate::message::ToolCall;
use crate::text::Name;

/// `Effects` are the calls of some runs that changed something, or may have.
///
/// A run that is given them does not repeat those calls.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Effects {
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub(crate) succeeded: Vec<SucceededEffect>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub(crate) unknown: Vec<UnknownEffect>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct SucceededEffect {
    pub call: ToolCall,
    pub output: Json,
    /// The keys that the call set in the context.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub sets: Option<Context>,
}

/// A call whose outcome is unknown, or that is still running or waits for approval.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct UnknownEffect {
    pub call: ToolCall,
    pub key: Name,
}

impl Effects {
    /// Returns whether there is nothing that a run could repeat.
    pub fn is_empty(&self) -> bool {
        self.succeeded.is_empty() && self.unknown.is_empty()
    }

    pub(crate) fn add_unknown(&mut self, call: &ToolCall, key: &Name) {
        self.unknown.push(UnknownEffect {
            call: call.clone(),
            key: key.clone(),
        });
    }

    /// Adds the effects of other runs, except for those that are here already.
    pub fn merge(&mut self, other: Self) {
        for effect in other.succeeded {
            self.succeeded.retain(|own| !own.call.equals(&effect.call));
            self.succeeded.push(effect);
        }
        for effect in other.unknown {
            self.unknown.retain(|own| own.key != effect.key);
            self.unknown.push(effect);
        }
    }
}
