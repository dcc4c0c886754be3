//! The tools that an agent's sources have listed, under names that are all distinct.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use futures_util::future::try_join_all;
use handover_core::{Error, Name};

use crate::tool::{Tool, ToolSource, ToolsRequest};

/// The longest name of a tool that all providers accept.
const MAX_NAME_LENGTH: usize = 64;

/// What each of an agent's sources has listed, in the order of the sources.
#[derive(Default)]
pub(crate) struct ListedTools {
    by_source: Vec<Vec<Tool>>,
}

impl ListedTools {
    /// Asks the sources for their tools, side by side.
    pub async fn list(
        sources: &[Arc<dyn ToolSource>],
        request: &ToolsRequest,
    ) -> Result<Self, Error> {
        let listings = sources.iter().map(|source| source.tools(request));
        let by_source = try_join_all(listings).await?;
        Ok(Self { by_source })
    }

    /// Lets each source replace its tools after calls.
    pub async fn update(&mut self, sources: &[Arc<dyn ToolSource>], request: &ToolsRequest) {
        for (tools, source) in self.by_source.iter_mut().zip(sources) {
            if let Some(new_tools) = source.tools_after_calls(request).await {
                *tools = new_tools;
            }
        }
    }

    /// Returns the tools under the names that the model is offered.
    ///
    /// A name that clashes with another, or with one of `own_names`, gets its source's name before
    /// it. No source keeps such a name, so that none can take over the calls of another.
    pub fn offered(&self, sources: &[Arc<dyn ToolSource>], own_names: &[&str]) -> Vec<Tool> {
        let listed = self.by_source.iter().flatten();
        let listed_names = listed.map(|tool| tool.spec.name.as_str());
        let mut uses: HashMap<&str, usize> = HashMap::new();
        for name in listed_names.chain(own_names.iter().copied()) {
            *uses.entry(name).or_default() += 1;
        }
        let mut taken: HashSet<Name> = uses.keys().copied().map(Name::from).collect();

        let mut offered = Vec::new();
        for (tools, source) in self.by_source.iter().zip(sources) {
            for tool in tools {
                let name = tool.spec.name.as_str();
                let mut tool = tool.clone();
                if let Some(source) = source.name()
                    && uses[name] > 1
                {
                    tool.spec_mut().name = claim(&format!("{source}_{name}"), &mut taken);
                }
                offered.push(tool);
            }
        }
        offered
    }
}

/// Takes a name, or else that name with the lowest number after it that makes it free.
fn claim(wanted: &str, taken: &mut HashSet<Name>) -> Name {
    let wanted = portable_name(wanted);
    let mut name = Name::from(&wanted);
    let mut number = 1;
    while !taken.insert(name.clone()) {
        number += 1;
        let suffix = format!("_{number}");
        let kept = wanted.len().min(MAX_NAME_LENGTH - suffix.len());
        name = format!("{}{suffix}", &wanted[..kept]).into();
    }
    name
}

/// Returns a name that all providers accept. MCP allows others too, such as `issues.list`.
pub(super) fn portable_name(name: &str) -> String {
    let mut portable = String::new();
    if !name.starts_with(|first: char| first.is_ascii_alphabetic()) {
        portable.push('_');
    }
    for character in name.chars() {
        let is_allowed = character.is_ascii_alphanumeric() || character == '-';
        portable.push(if is_allowed { character } else { '_' });
    }
    portable.truncate(MAX_NAME_LENGTH);
    portable
}

#[cfg(test)]
mod tests {
    use std::collections::HashSet;

    use handover_core::is_portable_tool_name;
    use proptest::prelude::proptest;

    use super::{claim, portable_name};

    #[test]
    fn a_name_is_changed_only_as_far_as_providers_require() {
        assert_eq!(portable_name("get-sum_2"), "get-sum_2");
        assert_eq!(portable_name("issues.list"), "issues_list");
        assert_eq!(portable_name("2fa"), "_2fa");
        assert_eq!(portable_name(&"é".repeat(100)), "_".repeat(64));
    }

    proptest! {
        #[test]
        fn claimed_names_are_distinct_and_portable(
            wanted in proptest::collection::vec("(a{62})?[a_.2é]{0,3}", 0..30),
        ) {
            let mut taken = HashSet::new();

            let names: HashSet<_> = wanted.iter().map(|name| claim(name, &mut taken)).collect();

            assert_eq!(names.len(), wanted.len());
            assert!(names.iter().all(|name| is_portable_tool_name(name)));
        }
    }
}
