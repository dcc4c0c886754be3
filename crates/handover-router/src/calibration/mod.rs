//! Turns the classifier's scores into a promise about its precision on new messages.
//!
//! A message is routed if its score reaches a *threshold*, and *precision* is the share of routed
//! messages that go to the right agent. A message that no agent should get is *out of scope*.
//!
//! `list` and `sample` work out the promise for two kinds of evidence.

mod curve;
mod list;
mod sample;

use self::list::List;
use self::sample::Sample;
use crate::classifier::Guess;
use crate::example::{Example, Label};

/// Seeing no mistake in `n` tries shows only that fewer than 3 in `n` go wrong.
const RULE_OF_THREE: f32 = 3.0;

/// So many of the newest trials, of first messages and of later ones, stand for today's traffic.
const RECENT_TRIALS: usize = 1500;

/// The thresholds that are tried start at 0, and lie this far apart.
const THRESHOLD_STEP: f32 = 0.01;
const THRESHOLD_COUNT: usize = 300;

/// A `Trial` says how the classifier did on one message that was new to it, or tried as if it were.
#[derive(Clone, Copy)]
pub(crate) struct Trial {
    /// The score of the guess.
    score: f32,
    /// Whether the guess named the message's agent, if that agent is known.
    is_right: Option<bool>,
    /// Whether the message has an agent at all.
    is_in_scope: bool,
    /// Whether an agent held the message already.
    is_later: bool,
    /// Whether the trial stands for those whose outcome is unknown.
    is_audit: bool,
    /// How much the trial counts. The copies of one example share a weight of 1.
    weight: f32,
}

impl Trial {
    pub fn new(example: &Example<'_>, guess: &Guess, weight: f32) -> Self {
        let is_right = example.label == Label::Agent(guess.agent) && !example.stays();
        Self {
            score: guess.score,
            is_right: (example.label != Label::Unknown).then_some(is_right),
            is_in_scope: example.label != Label::OutOfScope,
            is_later: example.holder.is_some(),
            is_audit: example.is_audit,
            weight,
        }
    }
}

/// `Calibrations` holds a promise for each kind of message, since their scores do not compare.
#[derive(Clone)]
pub struct Calibrations {
    /// The promise for first messages.
    pub first: Calibration,
    /// The promise for later messages, among which most must stay where they are.
    pub later: Calibration,
}

impl Calibrations {
    /// Returns what trials on a list of first messages can promise.
    pub(crate) fn of_list(trials: &[Trial]) -> Self {
        let list = List::new(trials);
        let curve = list.fit_curve();
        Self {
            first: Calibration::from_fn(|threshold| list.promised_precision(threshold, &curve)),
            later: Calibration::from_fn(|_| 0.0),
        }
    }

    /// Returns what trials on a sample of real traffic can promise.
    pub(crate) fn of_sample(trials: &[Trial]) -> Self {
        Self::for_each_kind(trials, |trials| {
            let sample = Sample::new(trials);
            Calibration::from_fn(|threshold| sample.promised_precision(threshold))
        })
    }

    /// Returns the better of two promises at each threshold.
    pub(crate) fn or(&self, other: &Self) -> Self {
        self.merge(other, f32::max)
    }

    /// Promises no more than the newest trials bear out. They come first.
    pub(crate) fn limited_by(&self, trials: &[Trial]) -> Self {
        let limits = Self::for_each_kind(trials, |trials| {
            let recent = Sample::new(&trials[..trials.len().min(RECENT_TRIALS)]);
            Calibration::from_fn(|threshold| recent.limit(threshold))
        });
        self.merge(&limits, f32::min)
    }

    fn for_each_kind(trials: &[Trial], calibrate: impl Fn(&[Trial]) -> Calibration) -> Self {
        let (later, first): (Vec<Trial>, Vec<Trial>) =
            trials.iter().partition(|trial| trial.is_later);
        Self {
            first: calibrate(&first),
            later: calibrate(&later),
        }
    }

    fn merge(&self, other: &Self, pick: fn(f32, f32) -> f32) -> Self {
        let merge = |own: &Calibration, other: &Calibration| {
            let pairs = own.precisions.iter().zip(&other.precisions);
            let precisions = pairs.map(|(&own, &other)| pick(own, other)).collect();
            Calibration { precisions }
        };
        Self {
            first: merge(&self.first, &other.first),
            later: merge(&self.later, &other.later),
        }
    }
}

/// A `Calibration` holds the precision that can be promised at each threshold.
#[derive(Clone)]
pub struct Calibration {
    /// The value at index `i` belongs to the threshold `i * THRESHOLD_STEP`.
    pub(crate) precisions: Vec<f32>,
}

impl Calibration {
    fn from_fn(precision_at: impl Fn(f32) -> f32) -> Self {
        let thresholds = (0..THRESHOLD_COUNT).map(threshold_at);
        Self {
            precisions: thresholds.map(precision_at).collect(),
        }
    }

    /// Returns the lowest score at which this precision can be promised, if there is one.
    pub fn threshold(&self, precision: f32) -> Option<f32> {
        self.precisions
            .iter()
            .position(|&promised| promised >= precision)
            .map(threshold_at)
    }

    /// Returns the precision that can be promised for messages that score this much or more.
    pub fn precision_at(&self, score: f32) -> f32 {
        // A message also passes every lower threshold, so the best of their promises holds.
        let index = (score / THRESHOLD_STEP).round() as usize;
        let passed = self.precisions.iter().take(index.saturating_add(1));
        passed.copied().fold(0.0, f32::max)
    }
}

fn threshold_at(index: usize) -> f32 {
    index as f32 * THRESHOLD_STEP
}
