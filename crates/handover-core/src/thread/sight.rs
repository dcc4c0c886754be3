//! Which messages of a thread one agent can see.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;

use schemars::JsonSchema;
use serde::Serialize;

use crate::Message;

/// What an agent gets of a message.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Exposure {
    /// It is sent.
    Sent,
    /// A filter or a trim left it out.
    Hidden,
    /// A filter or a guardrail changed it, and the next message is sent in its place.
    Rewritten,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct Sight {
    /// Ascending, and neither overlapping nor touching.
    pub ranges: Vec<Range<usize>>,
    /// What this agent sees in place of the message at a position.
    pub rewrites: BTreeMap<usize, Message>,
    /// The rewrites that an input guardrail made. They hold even if the message leaves the view and comes back, and
    /// they take nothing from an agent that saw the original.
    pub guarded: BTreeSet<usize>,
    /// Where the view was last cut because the context was too long.
    pub trimmed: usize,
}

impl Sight {
    pub const BLIND: Self = Self {
        ranges: Vec::new(),
        rewrites: BTreeMap::new(),
        guarded: BTreeSet::new(),
        trimmed: 0,
    };

    /// Adds a range that starts no earlier than the last one.
    pub fn extend(&mut self, range: Range<usize>) {
        match self.ranges.last_mut() {
            _ if range.is_empty() => {}
            Some(last) if range.start <= last.end => last.end = last.end.max(range.end),
            _ => self.ranges.push(range),
        }
    }

    /// Sees these ranges from now on, given in any order, and forgets the rewrites outside them.
    pub fn set_ranges(&mut self, mut ranges: Vec<Range<usize>>) {
        // The stable sort is quick on the two sorted runs that a merge brings.
        ranges.sort_by_key(|range| range.start);
        self.ranges.clear();
        ranges.into_iter().for_each(|range| self.extend(range));
        let ranges = &self.ranges;
        self.rewrites
            .retain(|at, _| contains(ranges, *at) || self.guarded.contains(at));
    }

    /// All that this agent or the receiver sees. Where both have a rewrite, the receiver's stays.
    pub fn offered_to(&self, receiver: &Self) -> Self {
        let mut merged = receiver.clone();
        for (at, message) in self.rewrites.iter().filter(|(at, _)| self.sees(**at)) {
            let is_guarded = self.guarded.contains(at);
            if !(receiver.rewrites.contains_key(at) || is_guarded && receiver.sees(*at)) {
                merged.rewrites.insert(*at, message.clone());
                merged.guarded.extend(is_guarded.then_some(*at));
            }
        }
        merged.set_ranges([&self.ranges[..], &receiver.ranges[..]].concat());
        merged
    }

    pub fn forget(&mut self, gap: Range<usize>) {
        let around = |it: &Range<usize>| {
            [
                it.start..it.end.min(gap.start),
                it.start.max(gap.end)..it.end,
            ]
        };
        self.set_ranges(self.ranges.iter().flat_map(around).collect());
    }

    pub fn trim(&mut self, before: usize) {
        self.forget(0..before);
        self.trimmed = before;
    }

    pub fn positions(&self) -> impl Iterator<Item = usize> {
        self.ranges.iter().cloned().flatten()
    }

    pub fn sees(&self, position: usize) -> bool {
        contains(&self.ranges, position)
    }
}

fn contains(ranges: &[Range<usize>], position: usize) -> bool {
    let candidate = ranges.partition_point(|range| range.end <= position);
    ranges
        .get(candidate)
        .is_some_and(|range| range.contains(&position))
}
