//! What a replay has found, for programs and for people.

use std::cmp::Reverse;
use std::fmt::{self, Display};

use handover_core::{Name, Usage, add_costs};
use serde::Serialize;

use super::compare::{Change, ROUNDING};
use super::trial::Tried;
use crate::plumbing::terminal::printable;
use crate::run::trace::{count, describe_spending};

/// The most occurrences that are kept of one difference. The rest are only counted.
const MAX_KEPT: usize = 1000;

/// The most occurrences that are displayed of one difference.
const MAX_DISPLAYED: usize = 3;

/// `Differences` are what a replay has found. They are displayed as `handover replay` prints them.
#[derive(Clone, Debug, Default, Serialize)]
#[non_exhaustive]
pub struct Differences {
    /// The number of messages that were to be tried.
    pub messages: usize,
    /// The number of messages that were tried.
    pub tried: usize,
    /// The number of those that went differently. One that joined or confirmed another counts with
    /// that one.
    pub different: usize,
    /// Whether the replay was cancelled.
    pub interrupted: bool,
    /// The ways in which messages went differently, the commonest first. A message is in only one.
    pub differences: Vec<Difference>,
    /// The messages that went the same way in other words, if that is no difference.
    pub reworded: Option<Difference>,
    /// What the messages that went the same way had taken. Imported ones do not count.
    pub spent_before: Spending,
    /// What the same messages have taken now.
    pub spent_now: Spending,
}

/// A `Difference` is one way in which messages went differently.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Difference {
    /// What it is about.
    pub kind: DifferenceKind,
    /// What has changed, such as `triage → billing is now triage → technical`.
    pub summary: String,
    /// The number of messages that it happened to.
    pub count: usize,
    /// Up to 1,000 of those messages.
    pub occurrences: Vec<Occurrence>,
}

/// A `DifferenceKind` says what a [`Difference`] is about.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum DifferenceKind {
    /// Other agents got the message.
    Routed,
    /// Other calls were made, or other calls had to wait for a decision.
    Called,
    /// A guardrail objected that had not, or the other way round.
    Blocked,
    /// The run ended with another status.
    Ended,
    /// The run left another context.
    Context,
    /// The message cost more or less.
    Priced,
    /// The user was told other words.
    Worded,
}

/// An `Occurrence` is one message that went differently. Its texts are cut to a line or two.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Occurrence {
    /// The stored thread.
    pub thread: Name,
    /// The message's number among those of its user on that thread, from 1.
    pub message: usize,
    /// The recorded run. An imported message has none.
    pub run: Option<Name>,
    /// What the user wrote.
    pub text: String,
    /// What was recorded.
    pub was: String,
    /// What came now.
    pub now: String,
}

/// A `Spending` is what some messages have taken.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Spending {
    /// The tokens, including those of delegates and of guardrails' models.
    pub usage: Usage,
    /// The cost of the models that have a price.
    pub cost: Option<f64>,
}

impl Spending {
    pub(super) fn add(&mut self, usage: Usage, cost: Option<f64>) {
        self.usage = self.usage + usage;
        self.cost = add_costs(self.cost, cost);
    }

    fn differs_from(self, other: Self) -> bool {
        let has_other_cost = match (self.cost, other.cost) {
            (Some(own), Some(other)) => (own - other).abs() > own * ROUNDING,
            (own, other) => own.is_some() != other.is_some(),
        };
        has_other_cost || self.usage != other.usage
    }
}

impl Differences {
    pub(super) fn new(messages: usize) -> Self {
        Self {
            messages,
            ..Self::default()
        }
    }

    pub(super) fn add(&mut self, tried: Tried) {
        self.tried += tried.messages;
        if let Some((before, now)) = tried.spending {
            self.spent_before.add(before.usage, before.cost);
            self.spent_now.add(now.usage, now.cost);
        }

        if let Some(change) = tried.change {
            self.different += 1;
            let mut known = self.differences.iter();
            let difference = match known.position(|known| known.summary == change.summary) {
                Some(index) => &mut self.differences[index],
                None => self.differences.push_mut(Difference::of(&change)),
            };
            difference.add(change, tried.place);
        } else if let Some(change) = tried.rewording {
            let reworded = self.reworded.get_or_insert_with(|| Difference::of(&change));
            reworded.add(change, tried.place);
        }
    }

    /// Puts all in an order that does not depend on which model call ended first.
    pub(super) fn sort(&mut self) {
        self.differences
            .sort_by_cached_key(|found| (Reverse(found.count), found.kind, found.summary.clone()));
        for difference in self.differences.iter_mut().chain(&mut self.reworded) {
            let occurrences = &mut difference.occurrences;
            occurrences.sort_by_key(|place| (place.thread.clone(), place.message));
        }
    }

    fn summary(&self) -> String {
        let messages = count(self.tried, "message");
        let summary = match self.different {
            0 => format!("no difference in {messages}"),
            different => format!("{different} of {messages} went differently"),
        };
        if self.interrupted {
            let rest = self.messages - self.tried.min(self.messages);
            return format!("{summary} · interrupted, with {rest} not tried");
        }
        summary
    }
}

impl Difference {
    fn of(change: &Change) -> Self {
        Self {
            kind: change.kind,
            summary: change.summary.clone(),
            count: 0,
            occurrences: Vec::new(),
        }
    }

    fn add(&mut self, change: Change, place: Occurrence) {
        self.count += 1;
        if self.occurrences.len() < MAX_KEPT {
            self.occurrences.push(Occurrence {
                was: change.was,
                now: change.now,
                ..place
            });
        }
    }

    fn write_occurrences(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for place in self.occurrences.iter().take(MAX_DISPLAYED) {
            let text = one_line(&place.text);
            writeln!(
                f,
                "  thread {}, message {}: {text}",
                place.thread, place.message
            )?;
            writeln!(f, "    was: {}", one_line(&place.was))?;
            writeln!(f, "    now: {}", one_line(&place.now))?;
        }
        if self.count > MAX_DISPLAYED {
            writeln!(f, "  and {} more", self.count - MAX_DISPLAYED)?;
        }
        Ok(())
    }
}

impl Display for Differences {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for difference in &self.differences {
            writeln!(f, "{difference}")?;
        }
        if let Some(reworded) = &self.reworded {
            let messages = count(reworded.count, "message");
            writeln!(f, "{messages} went the same way in other words")?;
            reworded.write_occurrences(f)?;
            writeln!(f)?;
        }
        if self.spent_before.differs_from(self.spent_now) {
            writeln!(f, "the messages that went the same way took")?;
            writeln!(
                f,
                "  was: {}\n  now: {}\n",
                self.spent_before, self.spent_now
            )?;
        }
        f.write_str(&self.summary())
    }
}

impl Display for Difference {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let messages = count(self.count, "message");
        writeln!(f, "{} ({messages}): {}", self.kind, one_line(&self.summary))?;
        self.write_occurrences(f)
    }
}

impl Display for DifferenceKind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}

impl Display for Spending {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&describe_spending(self.usage, self.cost))
    }
}

fn one_line(text: &str) -> String {
    printable(text).replace('\n', " ")
}
