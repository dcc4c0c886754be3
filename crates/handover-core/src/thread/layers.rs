//! The three layers of a thread's context.
//!
//! For each key the highest layer wins: the overrides, then what tools have set, then the base.

use crate::context::Context;

/// The layers that callers give.
#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct GivenContext {
    pub base: Context,
    /// What the application knows for certain, such as from a token. No tool can change it.
    pub overrides: Option<Context>,
}

impl GivenContext {
    /// Returns these layers, with those replaced that a message brings.
    pub fn updated(&self, base: Option<&Context>, overrides: Option<&Context>) -> Self {
        Self {
            base: base.unwrap_or(&self.base).clone(),
            overrides: overrides.or(self.overrides.as_ref()).cloned(),
        }
    }

    /// Returns the context that a thread has if no tool has set anything.
    pub fn merged(&self) -> Context {
        self.merged_around(None)
    }

    fn merged_around(&self, set_by_tools: Option<&Context>) -> Context {
        let mut merged = self.base.clone();
        if let Some(keys) = set_by_tools {
            merged = merged.with_keys_set(keys);
        }
        if let Some(overrides) = &self.overrides {
            merged = merged.with_overrides(overrides);
        }
        merged
    }
}

/// A `LayeredContext` holds all three layers, and the context that they make together.
#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct LayeredContext {
    given: GivenContext,
    set_by_tools: Option<Context>,
    merged: Context,
}

impl LayeredContext {
    fn new(given: GivenContext, set_by_tools: Option<Context>) -> Self {
        Self {
            merged: given.merged_around(set_by_tools.as_ref()),
            given,
            set_by_tools,
        }
    }

    pub fn merged(&self) -> &Context {
        &self.merged
    }

    pub fn given(&self) -> &GivenContext {
        &self.given
    }

    /// Returns the context with other layers from its callers. What tools have set stays.
    pub fn with_given(&self, given: GivenContext) -> Self {
        if given == self.given {
            return self.clone();
        }
        Self::new(given, self.set_by_tools.clone())
    }

    /// Returns the context after a tool has set these keys.
    pub fn with_keys_set(&self, keys: &Context) -> Self {
        let set_by_tools = match &self.set_by_tools {
            Some(earlier) => earlier.with_overrides(keys),
            None => keys.clone(),
        };
        Self::new(self.given.clone(), Some(set_by_tools))
    }
}
