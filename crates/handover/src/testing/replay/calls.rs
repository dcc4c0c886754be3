//! Compares the calls of a turn with those that were recorded.

use handover_core::Decider;

use super::DifferenceKind;
use super::compare::{Change, Comparison};
use crate::testing::play::{Fate, Observed, ObservedCall, Role, ToolKind, are_equal};
use crate::testing::wording::list;

/// The codes of calls that did not run because of what a person did, or because their run ended.
const NOT_THE_TEAMS_DOING: [&str; 3] = ["denied", "declined", "cancelled"];

/// The most calls that the details of a change list.
const MAX_LISTED: usize = 4;

impl Comparison<'_> {
    pub(super) fn calls(&self) -> Option<Change> {
        let was = self.calls_of(self.before());
        let now = self.calls_of(self.now);
        let (lost, added) = self.without_shared(&was, &now);
        // Nothing is known of what followed the end of a record.
        if self.recorded.is_partial && lost.is_empty() {
            return None;
        }

        let refused = self.new_refusals();
        let summary = if let Some(call) = refused.first() {
            format!("a call to `{}` is now refused", call.tool)
        } else if let Some(call) = added.first() {
            describe_addition(call, &lost)
        } else if let Some(call) = &self.now.unanswered {
            format!("`{}` now runs", call.tool)
        } else if let Some(call) = lost.first() {
            format!("`{}` is no longer called", call.tool)
        } else if self.are_in_another_order(&was, &now) {
            let summary = "the same calls come in another order".into();
            return Some(change(summary, &was, &now));
        } else {
            return None;
        };

        let mut change = change(summary, &lost, &[refused, added].concat());
        if let Some(call) = &self.now.unanswered {
            let tool = &call.tool;
            change.now += &format!("; it ended there, since `{tool}` has no recorded result");
        }
        Some(change)
    }

    /// Returns the calls that were let through, except for transfers, which the path tells of.
    fn calls_of<'a>(&self, observed: &'a Observed) -> Vec<&'a ObservedCall> {
        let calls = observed.accepted_calls();
        calls.filter(|call| !self.is_transfer(call)).collect()
    }

    fn is_transfer(&self, call: &ObservedCall) -> bool {
        call.role == Role::Transfer || self.tools.receiver(&call.tool).is_some()
    }

    /// Returns the calls that only the record has, and those that only the present turn has.
    fn without_shared<'a>(
        &self,
        was: &[&'a ObservedCall],
        now: &[&'a ObservedCall],
    ) -> (Vec<&'a ObservedCall>, Vec<&'a ObservedCall>) {
        let mut lost = was.to_vec();
        let mut added = Vec::new();
        for &call in now {
            match lost.iter().position(|other| self.are_the_same(other, call)) {
                Some(index) => _ = lost.remove(index),
                None => added.push(call),
            }
        }
        (lost, added)
    }

    fn are_the_same(&self, was: &ObservedCall, now: &ObservedCall) -> bool {
        if was.tool != now.tool || waits_for(was) != waits_for(now) {
            return false;
        }
        // A task or a reason is prose, which a model words afresh each time.
        let is_delegate = matches!(self.tools.get(&now.tool), Some(ToolKind::Delegate));
        let is_prose = is_delegate || now.role == Role::Arrival;
        is_prose || are_equal(&was.arguments, &now.arguments, self.masked)
    }

    /// Delegates work side by side, so the order of their own calls is left to chance.
    fn are_in_another_order(&self, was: &[&ObservedCall], now: &[&ObservedCall]) -> bool {
        let is_ordered = |call: &&&ObservedCall| !call.is_delegated && waits_for(call).is_none();
        let mut pairs = was
            .iter()
            .filter(is_ordered)
            .zip(now.iter().filter(is_ordered));
        pairs.any(|(was, now)| !self.are_the_same(was, now))
    }

    /// Returns the calls that the engine has refused now, and did not refuse then.
    fn new_refusals(&self) -> Vec<&ObservedCall> {
        let is_new_refusal = |call: &&ObservedCall| {
            let Fate::Refused(code) = &call.fate else {
                return false;
            };
            let mut recorded = self.before().calls.iter();
            let is_known = recorded.any(|other| other.tool == call.tool && other.fate == call.fate);
            !is_known && !NOT_THE_TEAMS_DOING.contains(&code.as_str())
        };
        self.now.calls.iter().filter(is_new_refusal).collect()
    }
}

fn waits_for(call: &ObservedCall) -> Option<Decider> {
    match call.fate {
        Fate::Waits(decider) => Some(decider),
        _ => None,
    }
}

fn describe_addition(call: &ObservedCall, lost: &[&ObservedCall]) -> String {
    let tool = &call.tool;
    let Some(replaced) = lost.iter().find(|other| other.tool == *tool) else {
        return format!("`{tool}` is now called");
    };
    match (waits_for(replaced), waits_for(call)) {
        (was, now) if was == now => format!("`{tool}` has other arguments"),
        (Some(decider), _) => format!("`{tool}` no longer waits for the {decider}"),
        (_, decider) => format!("`{tool}` now waits for the {}", list(decider)),
    }
}

fn change(summary: String, was: &[&ObservedCall], now: &[&ObservedCall]) -> Change {
    let describe = |calls: &[&ObservedCall]| match calls.len() {
        0 => "no such call".into(),
        1..=MAX_LISTED => list(calls),
        _ => list(&calls[..MAX_LISTED]) + ", …",
    };
    Change {
        kind: DifferenceKind::Called,
        summary,
        was: describe(was),
        now: describe(now),
    }
}
