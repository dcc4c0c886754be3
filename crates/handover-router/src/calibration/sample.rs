//! What a sample of real traffic can promise. It has each kind of message as often as that comes.

use super::curve::{Curve, Point};
use super::{RULE_OF_THREE, Trial};

/// A new message must score this much more than the sample says.
///
/// A threshold rests on the few mistakes near it. Between samples of 300 conversations, its standard
/// deviation is about 0.05, and this is three times that.
const MARGIN: f32 = 0.15;

/// A message that scores lower than all but this share of the sample is unlike the sample.
const UNFAMILIAR_SHARE: f32 = 0.02;

/// With fewer trials whose outcome is known, a curve through them says nothing.
const MIN_TRIALS_FOR_A_CURVE: usize = 100;

/// A `Sample` is some trials, with the curve that says how likely a score is to be right.
///
/// Once the router routes, the outcome of a high score is known only where it was audited. That
/// thins out one end of the curve, and does not bend it.
pub(super) struct Sample<'a> {
    trials: &'a [Trial],
    /// The chance that each trial is right, according to the curve.
    chances: Vec<f32>,
    /// The number of trials whose outcome is known.
    known: usize,
}

impl<'a> Sample<'a> {
    pub fn new(trials: &'a [Trial]) -> Self {
        let mut points = Vec::new();
        for trial in trials {
            if let Some(is_right) = trial.is_right {
                points.push(Point {
                    score: trial.score,
                    is_right,
                    weight: f64::from(trial.weight) / trials.len() as f64,
                });
            }
        }

        let curve = Curve::fit(&points);
        let chances = trials.iter().map(|trial| curve.chance(trial.score) as f32);
        Self {
            trials,
            chances: chances.collect(),
            known: points.len(),
        }
    }

    /// Returns the precision that can be promised at a threshold.
    pub fn promised_precision(&self, threshold: f32) -> f32 {
        let routed = self.weight_of(|trial| trial.score >= threshold);
        let is_unfamiliar = routed > (1.0 - UNFAMILIAR_SHARE) * self.weight_of(|_| true);
        if routed <= RULE_OF_THREE || is_unfamiliar {
            return 0.0;
        }

        // Even with no mistake, the right guesses prove only as much as their number allows.
        let right = self.weight_of(|trial| trial.is_right == Some(true));
        let provable = 1.0 - RULE_OF_THREE / right.max(RULE_OF_THREE);

        self.predicted(threshold - MARGIN)
            .min(self.highest_credible(threshold))
            .min(provable)
    }

    /// Returns the most that may be promised at a threshold. With no evidence, that is anything.
    pub fn limit(&self, threshold: f32) -> f32 {
        let credible = self.highest_credible(threshold);
        if self.known < MIN_TRIALS_FOR_A_CURVE {
            return credible;
        }
        credible.min(self.predicted(threshold - MARGIN))
    }

    /// Returns the precision that the curve predicts at a threshold, or 0 if no trial reaches it.
    fn predicted(&self, threshold: f32) -> f32 {
        let mut right = 0.0;
        let mut routed = 0.0;
        for (trial, chance) in self.trials.iter().zip(&self.chances) {
            if trial.score >= threshold {
                right += trial.weight * chance;
                routed += trial.weight;
            }
        }
        if routed > 0.0 { right / routed } else { 0.0 }
    }

    /// Returns the precision that was seen at a threshold, plus one standard error.
    ///
    /// The curve knows nothing of mistakes that come at any score, so it must not be believed above
    /// this.
    fn highest_credible(&self, threshold: f32) -> f32 {
        // What the router once left to the model is harder than what it was sure of, and all of it
        // is labelled. So the two groups are judged apart, and each counts by its true size.
        let mut sure = Tally::default();
        let mut unsure = Tally::default();
        for trial in self.trials.iter().filter(|trial| trial.score >= threshold) {
            if trial.is_audit || trial.is_right.is_none() {
                sure.add(trial);
            } else {
                unsure.add(trial);
            }
        }

        let routed = sure.all + unsure.all;
        if routed == 0.0 {
            return 1.0;
        }
        (sure.most_right() + unsure.most_right()) / routed
    }

    fn weight_of(&self, counts: impl Fn(&Trial) -> bool) -> f32 {
        let counted = self.trials.iter().filter(|trial| counts(trial));
        counted.map(|trial| trial.weight).sum()
    }
}

/// The weight of some trials, of those among them whose outcome is known, and of the right ones.
#[derive(Default)]
struct Tally {
    all: f32,
    known: f32,
    right: f32,
}

impl Tally {
    fn add(&mut self, trial: &Trial) {
        self.all += trial.weight;
        if let Some(is_right) = trial.is_right {
            self.known += trial.weight;
            self.right += trial.weight * f32::from(is_right);
        }
    }

    /// Returns how many of all the trials may well be right.
    ///
    /// The formula is the upper end of Wilson's interval, which also holds for few trials.
    fn most_right(&self) -> f32 {
        let Self { all, known, right } = *self;
        if known == 0.0 {
            return all;
        }
        let spread = (right * (known - right) / known + 0.25).sqrt();
        all * (right + 0.5 + spread) / (known + 1.0)
    }
}
