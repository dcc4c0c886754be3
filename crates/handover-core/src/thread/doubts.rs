//! Calls that may or may not have had their effect. A model that is told so tends to try again.

use crate::{Name, ToolCall};

#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct Doubts(Vec<Doubt>);

#[derive(Clone, Debug, PartialEq)]
struct Doubt {
    call: ToolCall,
    key: Name,
    /// Another call to this tool has since been approved and has succeeded, so only an exact repeat is still suspect.
    noticed: bool,
}

impl Doubts {
    pub fn add(&mut self, call: ToolCall, key: Name) {
        self.0.retain(|doubt| doubt.key != key);
        self.0.push(Doubt {
            call,
            key,
            noticed: false,
        });
    }

    pub fn need_approval(&self, call: &ToolCall) -> bool {
        self.0
            .iter()
            .any(|doubt| doubt.call.name == call.name && !doubt.noticed)
            || self.key_for(call).is_some()
    }

    /// The key of the doubtful call that this one repeats.
    pub fn key_for(&self, call: &ToolCall) -> Option<&Name> {
        let repeats = |earlier: &ToolCall| {
            earlier.name == call.name && earlier.arguments.means_the_same_as(&call.arguments)
        };
        self.0
            .iter()
            .find(|doubt| repeats(&doubt.call))
            .map(|doubt| &doubt.key)
    }

    /// A repeat that fails says nothing about the first try, so only success settles a doubt.
    pub fn approved_call_succeeded(&mut self, tool: &Name, key: &Name) {
        self.0.retain(|doubt| doubt.key != *key);
        self.0
            .iter_mut()
            .filter(|doubt| doubt.call.name == *tool)
            .for_each(|doubt| doubt.noticed = true);
    }
}
