//! Finds what went differently in a turn. One thing leads to another, so only the first is told.

use std::collections::BTreeMap;

use handover_core::{Block, Json, Name, Stage, Status};

use super::{DifferenceKind, Spending};
use crate::run::masked::MaskedValues;
use crate::run::trace::{shorten, subject_of};
use crate::team::Team;
use crate::testing::play::{Observed, Role, ToolKinds, are_equal};
use crate::testing::recording::RecordedTurn;
use crate::testing::wording::{list, show_path};

/// Costs that differ by less than this share differ only by rounding.
pub(super) const ROUNDING: f64 = 1e-9;

/// This much is shown of what two answers share before they part.
const LEAD_IN_BYTES: usize = 60;

/// One thing that went differently.
pub(super) struct Change {
    pub kind: DifferenceKind,
    /// What changed, in words that are the same for all the messages that it happened to.
    pub summary: String,
    pub was: String,
    pub now: String,
}

/// A turn as it was recorded, and as it has gone now.
pub(super) struct Comparison<'a> {
    pub team: &'a Team,
    pub tools: &'a ToolKinds,
    pub masked: &'a MaskedValues,
    /// The path of an imported turn, if that can be told from its calls.
    pub imported_path: Option<&'a [Name]>,
    pub recorded: &'a RecordedTurn,
    pub now: &'a Observed,
}

impl Comparison<'_> {
    pub fn first_change(&self) -> Option<Change> {
        self.new_block()
            .or_else(|| self.failure())
            .or_else(|| self.route())
            .or_else(|| self.lost_block())
            .or_else(|| self.calls())
            .or_else(|| self.ending())
            .or_else(|| self.context())
    }

    pub fn before(&self) -> &Observed {
        &self.recorded.observed
    }

    /// Creates a change whose details are how the turn ended then and now.
    fn of_endings(&self, kind: DifferenceKind, summary: String) -> Change {
        Change {
            kind,
            summary,
            was: describe_ending(self.before()),
            now: describe_ending(self.now),
        }
    }

    fn new_block(&self) -> Option<Change> {
        let mut blocks = self.now.blocks.iter();
        let block = blocks.find(|block| !has_block(self.before(), block))?;
        let summary = format!(
            "`{}` now blocks {}",
            block.guardrail,
            subject_of(block.stage)
        );
        Some(self.of_endings(DifferenceKind::Blocked, summary))
    }

    fn lost_block(&self) -> Option<Change> {
        // A result that was blocked is not in the record, so it cannot be blocked again.
        let mut blocks = self.before().blocks.iter();
        let block =
            blocks.find(|block| block.stage != Stage::Result && !has_block(self.now, block))?;
        let summary = format!(
            "`{}` no longer blocks {}",
            block.guardrail,
            subject_of(block.stage)
        );
        Some(self.of_endings(DifferenceKind::Blocked, summary))
    }

    fn failure(&self) -> Option<Change> {
        let error = self
            .now
            .error
            .as_ref()
            .filter(|_| self.now.unanswered.is_none());
        let summary = match (&self.before().error, error) {
            (None, Some(error)) => format!("it now fails with `{}`", error.code()),
            (Some(error), None) => format!("it no longer fails with `{}`", error.code()),
            _ => return None,
        };
        Some(self.of_endings(DifferenceKind::Ended, summary))
    }

    fn route(&self) -> Option<Change> {
        let was: Vec<Name> = match self.imported_path {
            Some(path) => path.to_vec(),
            None => self
                .before()
                .path
                .iter()
                .map(|id| self.present_id(id))
                .collect(),
        };

        // A transfer counts as made if only its receiver's arrival tool had no result.
        let mut now = self.now.path.clone();
        let has_stopped_early = self.now.unanswered.is_some();
        if let Some(call) = &self.now.unanswered
            && self
                .now
                .calls
                .last()
                .is_some_and(|last| last.role == Role::Arrival)
            && now.last() != Some(&call.agent)
        {
            now.push(call.agent.clone());
        }

        let is_same_so_far = (has_stopped_early && was.starts_with(&now))
            || (self.recorded.is_partial && now.starts_with(&was));
        if was.is_empty() || was == now || is_same_so_far {
            return None;
        }
        let summary = format!("{} is now {}", show_path(&was), show_path(&now));
        Some(self.of_endings(DifferenceKind::Routed, summary))
    }

    fn present_id(&self, id: &Name) -> Name {
        self.team.present_id(id).unwrap_or(id).clone()
    }

    fn ending(&self) -> Option<Change> {
        let now = self.now.status?;
        let summary = match self.before().status {
            Some(was) if was == now || self.recorded.is_partial => return None,
            Some(was) => format!("{was} is now {now}"),
            // An imported turn had no status, but no one had to step in.
            None => match now {
                Status::Completed | Status::Cancelled => return None,
                Status::WithHuman if self.imported_path.is_some() => return None,
                _ if self.now.unanswered.is_some() => return None,
                _ => format!("it is now {now}"),
            },
        };
        Some(self.of_endings(DifferenceKind::Ended, summary))
    }

    fn context(&self) -> Option<Change> {
        if self.recorded.is_imported || self.recorded.is_partial {
            return None;
        }
        let (was, now) = (&self.before().context, &self.now.context);
        let was_keys: BTreeMap<Name, Json> = was.read().ok()?;
        let now_keys: BTreeMap<Name, Json> = now.read().ok()?;

        let has_changed = |key: &&Name| match (was_keys.get(*key), now_keys.get(*key)) {
            (Some(was), Some(now)) => !are_equal(was, now, self.masked),
            _ => true,
        };
        let key = was_keys.keys().chain(now_keys.keys()).find(has_changed)?;
        Some(Change {
            kind: DifferenceKind::Context,
            summary: format!("`{key}` is set differently"),
            was: shorten(&list(was_keys.get(key))),
            now: shorten(&list(now_keys.get(key))),
        })
    }

    pub fn words(&self) -> Option<Change> {
        let was = self.before().said.iter().map(|text| text.trim());
        let now = self.now.said.iter().map(|text| text.trim());
        if was.clone().eq(now.clone()) {
            return None;
        }

        // Two long answers are told apart from where they part.
        let was = was.collect::<Vec<_>>().join(" ");
        let now = now.collect::<Vec<_>>().join(" ");
        let shared = was
            .bytes()
            .zip(now.bytes())
            .take_while(|(was, now)| was == now);
        let start = was.floor_char_boundary(shared.count().saturating_sub(LEAD_IN_BYTES));
        let lead = if start > 0 { "…" } else { "" };
        Some(Change {
            kind: DifferenceKind::Worded,
            summary: "the answer has other words".into(),
            was: format!("{lead}{}", shorten(&was[start..])),
            now: format!("{lead}{}", shorten(&now[start..])),
        })
    }
}

/// Compares the costs of a message, or its tokens if a model has no price.
pub(super) fn price(was: Spending, now: Spending, tolerance: f64) -> Option<Change> {
    let tokens = |spent: Spending| spent.usage.input as f64 + spent.usage.output as f64;
    let (before, after, more, less) = match (was.cost, now.cost) {
        (Some(before), Some(after)) => (before, after, "it costs more", "it costs less"),
        _ if tokens(was) == 0.0 || tokens(now) == 0.0 => return None,
        _ => (
            tokens(was),
            tokens(now),
            "it takes more tokens",
            "it takes fewer tokens",
        ),
    };

    // Another cost for the very same tokens is no matter of chance.
    let tolerance = if was.usage == now.usage {
        0.0
    } else {
        tolerance
    };
    if (after - before).abs() <= before * (tolerance + ROUNDING) {
        return None;
    }
    Some(Change {
        kind: DifferenceKind::Priced,
        summary: if after > before { more } else { less }.into(),
        was: was.to_string(),
        now: now.to_string(),
    })
}

fn has_block(observed: &Observed, block: &Block) -> bool {
    let mut blocks = observed.blocks.iter();
    blocks.any(|own| own.guardrail == block.guardrail && own.stage == block.stage)
}

fn describe_ending(observed: &Observed) -> String {
    if let Some(call) = &observed.unanswered {
        return format!(
            "ended at a call to `{}`, which has no recorded result",
            call.tool
        );
    }
    if let Some(error) = &observed.error {
        return shorten(&format!("failed: {}", error.message()));
    }
    let status = observed.status.unwrap_or(Status::Completed);
    match observed.said.last() {
        Some(answer) => shorten(&format!("{status}: {answer}")),
        None => status.to_string(),
    }
}
