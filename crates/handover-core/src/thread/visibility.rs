//! Which messages of a thread one agent can see.

use std::cmp::Ordering;
use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;
use std::sync::LazyLock;

use imbl::Vector;

use crate::message::Message;
use crate::thread::Position;

/// A `Visibility` holds the positions that one agent can see, and the messages that it sees changed.
#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct Visibility {
    /// The visible positions. The ranges ascend, and neither overlap nor touch.
    ///
    /// A filter can leave one range for each exchange, and every run keeps a copy of them all in
    /// case it is blocked. With this vector the copy takes no time.
    pub ranges: Vector<Range<Position>>,
    /// What the agent sees in place of the message at a position.
    pub rewrites: BTreeMap<Position, Message>,
    /// The positions of the rewrites that an input guardrail made. Such a rewrite holds even if
    /// the message leaves the view and comes back.
    pub guardrail_rewrites: BTreeSet<Position>,
    /// Where the view was last cut because it was too long for the model.
    pub trimmed_before: Position,
}

/// The visibility of an agent that has never held the thread.
pub(super) static NOTHING: LazyLock<Visibility> = LazyLock::new(Visibility::default);

impl Visibility {
    /// Returns the visible positions, in order.
    pub fn positions(&self) -> impl Iterator<Item = Position> {
        self.ranges.iter().cloned().flatten()
    }

    /// Returns the number of visible positions.
    pub fn len(&self) -> usize {
        self.ranges.iter().map(Range::len).sum()
    }

    pub fn sees(&self, position: Position) -> bool {
        contains(&self.ranges, position)
    }

    /// Makes one more position visible. It must come after all that are.
    pub fn push(&mut self, position: Position) {
        self.push_range(position..position + 1);
    }

    /// Returns the position after the last visible one.
    pub fn end(&self) -> Position {
        self.ranges.back().map_or(0, |range| range.end)
    }

    /// Adds a range that starts no earlier than the last one does.
    pub fn push_range(&mut self, range: Range<Position>) {
        if range.is_empty() {
            return;
        }
        match self.ranges.back_mut() {
            Some(last) if range.start <= last.end => last.end = last.end.max(range.end),
            _ => self.ranges.push_back(range),
        }
    }

    /// Makes exactly these ranges visible, and forgets the filters' rewrites outside them.
    ///
    /// The ranges may overlap, and may come in any order.
    pub fn set_ranges(&mut self, mut ranges: Vec<Range<Position>>) {
        // A merge brings two sorted lists, and the stable sort is quick on those.
        ranges.sort_by_key(|range| range.start);
        self.ranges.clear();
        for range in ranges {
            self.push_range(range);
        }
        self.forget_hidden_rewrites();
    }

    /// Forgets the filters' rewrites of the messages that are not visible.
    pub fn forget_hidden_rewrites(&mut self) {
        self.rewrites.retain(|position, _| {
            contains(&self.ranges, *position) || self.guardrail_rewrites.contains(position)
        });
    }

    /// Returns all that either this agent or `receiver` sees.
    pub fn merged_into(&self, receiver: &Self) -> Self {
        let mut merged = self.rewrites_merged_into(receiver);
        let ranges = self.ranges.iter().chain(&receiver.ranges);
        merged.set_ranges(ranges.cloned().collect());
        merged
    }

    /// Returns what `receiver` sees, with this agent's rewrites added to its own.
    pub fn rewrites_merged_into(&self, receiver: &Self) -> Self {
        let mut merged = receiver.clone();
        for (&position, message) in &self.rewrites {
            // Where both agents have a rewrite, the receiver's stays.
            if !self.sees(position) || receiver.rewrites.contains_key(&position) {
                continue;
            }
            if self.guardrail_rewrites.contains(&position) {
                // The sender's guardrail takes nothing from an agent that has seen the original.
                if receiver.sees(position) {
                    continue;
                }
                merged.guardrail_rewrites.insert(position);
            }
            merged.rewrites.insert(position, message.clone());
        }
        merged
    }

    /// Makes a range of positions invisible.
    pub fn hide(&mut self, gap: Range<Position>) {
        let mut remaining = Vec::with_capacity(self.ranges.len() * 2);
        for range in &self.ranges {
            let before_gap = range.start..range.end.min(gap.start);
            let after_gap = range.start.max(gap.end)..range.end;
            remaining.extend([before_gap, after_gap]);
        }
        self.set_ranges(remaining);
    }

    /// Hides all before a position, because the view was too long for the model.
    pub fn trim(&mut self, before: Position) {
        self.hide(0..before);
        self.trimmed_before = before;
    }
}

fn contains(ranges: &Vector<Range<Position>>, position: Position) -> bool {
    let place_of = |range: &Range<Position>| {
        if range.end <= position {
            Ordering::Less
        } else if range.start > position {
            Ordering::Greater
        } else {
            Ordering::Equal
        }
    };
    ranges.binary_search_by(place_of).is_ok()
}
