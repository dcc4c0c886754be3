//! What is checked in a `[[turn]]` table.

use handover_core::Status;
use regex::Regex;

use super::{Builder, to_json};
use crate::team_file::values::{Spanned, StringOr};
use crate::testing::file::names::Named;
use crate::testing::file::values::OneOrMany;
use crate::testing::file::{Checks, format};

type Texts = Spanned<OneOrMany<String>>;

impl Builder {
    pub(super) fn checks(&mut self, table: &format::Turn, next: Option<&format::Turn>) -> Checks {
        let mut checks = Checks {
            agent: table.agent.as_ref().map(|agent| self.agent(agent)),
            status: table.status,
            waits_for: table.waits_for,
            context: table.context.as_ref().map(to_json),
            no_other_calls: table.no_other_calls,
            never_calls: self.calls(&table.never_calls),
            says: self.patterns(table.says.as_ref()),
            never_says: self.patterns(table.never_says.as_ref()),
            judge: self.texts(table.judge.as_ref()).to_vec(),
            ..Checks::default()
        };
        if let Some(path) = &table.path {
            checks.path = Some(path.iter().map(|agent| self.agent(agent)).collect());
        }
        if let Some(name) = &table.blocked_by {
            checks.blocked_by = Some(self.mention(Named::Guardrail, name.as_str(), name.span()));
        }
        if let Some(calls) = &table.calls {
            checks.calls = self.calls(calls);
            checks.no_other_calls |= calls.is_empty();
        }

        let is_decided_next = next.is_some_and(|next| next.approve.is_some());
        let is_suspended = table.status == Some(Status::Suspended) || table.waits_for.is_some();
        checks.expects_a_wait = is_suspended || is_decided_next;

        self.mention_arguments(&table.never_calls);
        checks
    }

    /// Has the names of arguments checked, since a call with a misspelt one would never be made.
    fn mention_arguments(&mut self, calls: &format::Calls) {
        for call in calls {
            if let StringOr::Table(table) = call.get_ref()
                && let Some(arguments) = &table.arguments
            {
                for name in arguments.0.keys() {
                    let tool = table.tool.as_str().into();
                    self.mention(Named::ArgumentOf(tool), name, call.span());
                }
            }
        }
    }

    fn texts<'a>(&mut self, written: Option<&'a Texts>) -> &'a [String] {
        let Some(written) = written else {
            return &[];
        };
        let texts = &written.get_ref().0;
        if texts.is_empty() || texts.iter().any(|text| text.trim().is_empty()) {
            let message = "an empty text or list checks nothing";
            let hint = "write what to look for; to check for silence, write never_says = \".\"";
            self.diagnostics.reject(written.span(), message, hint);
        }
        texts
    }

    fn patterns(&mut self, written: Option<&Texts>) -> Vec<Regex> {
        const HINT: &str = r"mend the pattern; to match a sign such as ( or $, put \ before it";

        let Some(texts) = written else {
            return Vec::new();
        };
        let mut patterns = Vec::new();
        for text in self.texts(written) {
            match Regex::new(text) {
                Ok(pattern) => patterns.push(pattern),
                Err(cause) => self
                    .diagnostics
                    .reject(texts.span(), cause.to_string(), HINT),
            }
        }
        patterns
    }
}
