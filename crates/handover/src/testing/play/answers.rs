//! What the stand-ins answer, and which of them gets a call.

use std::cmp::Reverse;

use handover_core::{Json, Name};

use super::pattern::size;
use super::{CallPattern, are_equal, contains};
use crate::run::masked::MaskedValues;
use crate::tool::{Call, ToolOutput};

/// An `Answer` is what a call comes to.
#[derive(Clone)]
pub(crate) enum Answer {
    Output(Box<ToolOutput>),
    /// The call fails with this text.
    Error(String),
    /// The call may or may not have had its effect, for this reason.
    Unknown(String),
    /// The real tool runs.
    Real,
}

/// A `StandIn` gives one answer to the calls that fit its pattern.
#[derive(Clone)]
pub(crate) struct StandIn {
    pub pattern: CallPattern,
    pub answer: Answer,
}

/// `Answers` are the stand-ins of one conversation, with a note of which have been used.
pub(crate) struct Answers {
    stand_ins: Vec<StandIn>,
    is_used: Vec<bool>,
    /// Whether a call must also have no more arguments than its stand-in.
    must_be_equal: bool,
}

impl Answers {
    /// Creates the answers of a test, each of which gives a part of a call's arguments.
    pub fn by_part(stand_ins: Vec<StandIn>) -> Self {
        Self {
            is_used: vec![false; stand_ins.len()],
            stand_ins,
            must_be_equal: false,
        }
    }

    /// Creates the answers of a record, each of which is true only of an equal call.
    pub fn by_whole(stand_ins: Vec<StandIn>) -> Self {
        Self {
            must_be_equal: true,
            ..Self::by_part(stand_ins)
        }
    }

    pub(super) fn has_tool(&self, tool: &str) -> bool {
        self.tools().any(|name| name == tool)
    }

    fn tools(&self) -> impl Iterator<Item = &Name> {
        self.stand_ins.iter().map(|stand_in| &stand_in.pattern.tool)
    }

    /// Returns the answer to a call, if there is one.
    ///
    /// Of the patterns that fit, the one that asks for most wins. The stand-ins that have this
    /// pattern answer in their order, and the last of them answers all further calls.
    pub(super) fn take(&mut self, call: &Call, masked: &MaskedValues) -> Option<Answer> {
        let arguments_of = |index: usize| self.stand_ins[index].pattern.arguments.as_ref();

        let mut fitting: Vec<usize> = (0..self.stand_ins.len()).collect();
        fitting.retain(|&index| self.fits(&self.stand_ins[index].pattern, call, masked));
        let best = fitting
            .iter()
            .min_by_key(|&&index| Reverse(demands(arguments_of(index))));
        let best = arguments_of(*best?);
        fitting.retain(|&index| are_alike(arguments_of(index), best, masked));

        let unused = fitting.iter().find(|&&index| !self.is_used[index]);
        let index = *unused.or(fitting.last())?;
        self.is_used[index] = true;
        Some(self.stand_ins[index].answer.clone())
    }

    fn fits(&self, pattern: &CallPattern, call: &Call, masked: &MaskedValues) -> bool {
        if !pattern.fits(&call.tool, &call.arguments, masked) {
            return false;
        }
        match &pattern.arguments {
            Some(arguments) if self.must_be_equal => contains(arguments, &call.arguments, masked),
            _ => true,
        }
    }
}

fn demands(arguments: Option<&Json>) -> usize {
    let value = arguments.and_then(|arguments| arguments.read().ok());
    value.as_ref().map_or(0, size)
}

fn are_alike(left: Option<&Json>, right: Option<&Json>, masked: &MaskedValues) -> bool {
    match (left, right) {
        (Some(left), Some(right)) => are_equal(left, right, masked),
        (None, None) => true,
        _ => false,
    }
}

/// Takes a text that holds a JSON object or list for that JSON, as with the output of a command.
pub(crate) fn read_result(result: Json) -> Json {
    let text = result.to_text();
    if result.is_string()
        && text.trim_start().starts_with(['{', '['])
        && let Ok(json) = Json::parse(&text)
    {
        return json;
    }
    result
}
