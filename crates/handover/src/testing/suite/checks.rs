//! Holds what came of a turn against the turn's checks.

use std::fmt::Display;

use handover_core::Status;

use super::Mismatch;
use crate::run::masked::MaskedValues;
use crate::testing::file::Checks;
use crate::testing::play::{CallPattern, Fate, Observed, ObservedCall, contains};
use crate::testing::wording::{list, show_path};

/// Returns each check that does not hold. Those for a judge are not among them.
pub(super) fn mismatches(
    checks: &Checks,
    observed: &Observed,
    masked: &MaskedValues,
) -> Vec<Mismatch> {
    let mut checker = Checker {
        checks,
        observed,
        masked,
        mismatches: Vec::new(),
    };
    if checker.has_run_to_its_end() {
        checker.check_course();
        checker.check_context();
        checker.check_calls();
        checker.check_words();
    }
    checker.check_forbidden_calls();
    checker.mismatches
}

struct Checker<'a> {
    checks: &'a Checks,
    observed: &'a Observed,
    masked: &'a MaskedValues,
    mismatches: Vec<Mismatch>,
}

impl Checker<'_> {
    fn report(&mut self, check: &'static str, expected: impl Display, got: impl Display) {
        self.mismatches.push(Mismatch::new(check, expected, got));
    }

    /// Reports what cut the turn short, if anything did. Most checks would then fail as well.
    fn has_run_to_its_end(&mut self) -> bool {
        let observed = self.observed;
        if let Some(call) = &observed.unanswered {
            let tool = &call.tool;
            let expected = format!(
                "a stand-in for each call: give [tools.{tool}] a `result` for it, or `real = true`"
            );
            let got = format!("{tool} {}, which has no stand-in", call.arguments);
            self.report("tools", expected, got);
            return false;
        }

        let Some(error) = &observed.error else {
            return true;
        };
        if observed.was_refused {
            self.report("turn", "a turn that the thread can take", error.message());
            return false;
        }
        if self.checks.status == Some(Status::Failed) {
            return true;
        }
        let expected = match self.checks.status {
            Some(status) => status.to_string(),
            None => "a run that does not fail".into(),
        };
        self.report("status", expected, format!("failed: {error}"));
        false
    }

    fn check_course(&mut self) {
        let Checker {
            checks, observed, ..
        } = *self;

        if let Some(path) = &checks.path
            && *path != observed.path
        {
            self.report("path", show_path(path), show_path(&observed.path));
        }
        self.compare("agent", checks.agent.as_ref(), observed.agent.as_ref());
        self.compare("status", checks.status, observed.status);
        self.compare("waits_for", checks.waits_for, observed.waits_for);

        let guardrails = || observed.blocks.iter().map(|block| &block.guardrail);
        if let Some(expected) = &checks.blocked_by
            && guardrails().all(|guardrail| guardrail != expected)
        {
            self.report("blocked_by", expected, list(guardrails()));
        }
    }

    fn compare<T: PartialEq + Display>(
        &mut self,
        check: &'static str,
        expected: Option<T>,
        got: Option<T>,
    ) {
        if let Some(expected) = expected
            && got.as_ref() != Some(&expected)
        {
            self.report(check, expected, list(got));
        }
    }

    fn check_context(&mut self) {
        let context = self.observed.context.as_json();
        if let Some(part) = &self.checks.context
            && !contains(context, part, self.masked)
        {
            self.report("context", part, context);
        }
    }

    fn fits(&self, pattern: &CallPattern, call: &ObservedCall) -> bool {
        pattern.fits(&call.tool, &call.arguments, self.masked)
    }

    fn check_calls(&mut self) {
        let Checker {
            checks, observed, ..
        } = *self;

        let mut awaited = checks.calls.iter().peekable();
        let mut has_other_calls = false;
        for call in observed.accepted_calls() {
            let is_awaited = awaited.next_if(|next| self.fits(next, call)).is_some();
            has_other_calls |= !is_awaited && call.is_agents_own();
        }

        let expected = list(&checks.calls);
        if awaited.peek().is_some() {
            self.report("calls", expected, list(&observed.calls));
        } else if checks.no_other_calls && has_other_calls {
            let expected = match checks.calls.as_slice() {
                [] => expected,
                _ => format!("only {expected}"),
            };
            self.report("calls", expected, list(&observed.calls));
        }
    }

    fn check_forbidden_calls(&mut self) {
        let Checker {
            checks, observed, ..
        } = *self;

        let counts = |call: &&ObservedCall| match call.fate {
            Fate::Ran => true,
            Fate::Waits(_) => !checks.expects_a_wait,
            Fate::Repeated | Fate::Refused(_) => false,
        };
        for pattern in &checks.never_calls {
            let mut calls = observed.calls.iter().filter(counts);
            if let Some(call) = calls.find(|call| self.fits(pattern, call)) {
                self.report("never_calls", format!("no call to {pattern}"), call);
            }
        }
    }

    fn check_words(&mut self) {
        let said = &self.observed.said;
        for pattern in &self.checks.says {
            if !said.iter().any(|text| pattern.is_match(text)) {
                let texts: Vec<&str> = said.iter().map(|text| text.as_str()).collect();
                let got = match texts.as_slice() {
                    [] => "nothing was said".into(),
                    _ => texts.join("\n"),
                };
                self.report("says", pattern, got);
            }
        }
        for pattern in &self.checks.never_says {
            if let Some(text) = said.iter().find(|text| pattern.is_match(text)) {
                self.report("never_says", format!("no match for {pattern}"), text);
            }
        }
    }
}
