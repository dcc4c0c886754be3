//! Which messages of a thread one agent can see.

use std::collections::BTreeMap;
use std::ops::Range;

use crate::Message;

#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct Sight {
    /// Ascending, and neither overlapping nor touching.
    pub ranges: Vec<Range<usize>>,
    /// What this agent sees in place of the message at a position.
    pub rewrites: BTreeMap<usize, Message>,
}

impl Sight {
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
        ranges.sort_unstable_by_key(|range| range.start);
        self.ranges.clear();
        ranges.into_iter().for_each(|range| self.extend(range));
        let ranges = &self.ranges;
        self.rewrites.retain(|at, _| contains(ranges, *at));
    }

    /// All that either sees. Where both have a rewrite, `other`'s stays.
    pub fn merged_with(&self, other: &Self) -> Self {
        let mut merged = Self { ranges: Vec::new(), rewrites: self.rewrites.clone() };
        merged.rewrites.extend(other.rewrites.clone());
        merged.set_ranges([&self.ranges[..], &other.ranges[..]].concat());
        merged
    }

    pub fn forget_before(&mut self, position: usize) {
        self.set_ranges(self.ranges.iter().map(|range| range.start.max(position)..range.end).collect());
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
    ranges.get(candidate).is_some_and(|range| range.contains(&position))
}
