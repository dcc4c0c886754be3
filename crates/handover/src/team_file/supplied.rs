//! The parts of a team that a program gives to a [`TeamLoader`](super::TeamLoader), by name.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::diagnostics::Diagnostics;
use super::values::Spanned;
use super::{format, hints};
use crate::{Code, Context, Error, Filter, Guardrail, Model, Tool};

/// A handoff's condition as a function.
pub(super) type Condition = Arc<dyn Fn(&Context) -> Result<bool, Error> + Send + Sync>;

/// All that a program has supplied. The team file refers to each part by its name.
#[derive(Default)]
pub(super) struct Supplied {
    pub tools: BTreeMap<String, Tool>,
    pub guardrails: BTreeMap<String, Guardrail>,
    pub models: BTreeMap<String, Model>,
    pub conditions: BTreeMap<String, Condition>,
    pub views: BTreeMap<String, Filter>,
    /// The keys of providers, by the provider's name.
    pub api_keys: BTreeMap<String, String>,
}

impl Supplied {
    /// Reports each tool and guardrail that no agent lists.
    ///
    /// Under a misspelt name, it would leave in place whatever it was meant to replace.
    pub(super) fn check_all_are_used(&self, file: &format::File, diagnostics: &mut Diagnostics) {
        let mut tools = Vec::new();
        let mut guardrails = Vec::new();
        for agent in file.agents.values() {
            let own_tools = agent.tools.iter().chain(&agent.on_arrival);
            tools.extend(own_tools.map(Spanned::as_str));
            guardrails.extend(agent.guardrail_names());
        }

        report_unused("tool", &self.tools, tools, diagnostics);
        report_unused("guardrail", &self.guardrails, guardrails, diagnostics);
    }
}

fn report_unused<T>(
    kind: &str,
    supplied: &BTreeMap<String, T>,
    mut listed: Vec<&str>,
    diagnostics: &mut Diagnostics,
) {
    listed.sort_unstable();
    listed.dedup();

    for name in supplied.keys() {
        if listed.binary_search(&name.as_str()).is_ok() {
            continue;
        }
        let message = format!("the program supplies the {kind} `{name}`, but no agent lists it");
        let hint = if listed.is_empty() {
            "list it for an agent".to_owned()
        } else {
            hints::suggest(name, listed.iter().copied())
        };
        diagnostics.add_error(None, Error::new(Code::InvalidTeam, message, hint));
    }
}
