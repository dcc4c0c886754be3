//! What a list of examples can promise. It says nothing of how often each kind of message comes.
//!
//! The constants were chosen on the validation split of CLINC150.

use super::curve::{Curve, Point};
use super::{RULE_OF_THREE, Trial};

/// The share of real traffic that is assumed to be out of scope.
const OUT_OF_SCOPE_SHARE: f32 = 0.2;

/// A new message must score this much more than an example had to.
///
/// The out-of-scope examples are a narrow sample of what people may say, and a threshold that just
/// fits a sample is a lucky one.
const MARGIN: f32 = 0.19;

/// With fewer distinct out-of-scope examples, nothing is known of what the agents should not get.
const MIN_OUT_OF_SCOPE_EXAMPLES: f32 = 20.0;

/// A `List` weights its trials so that they stand for real traffic.
///
/// However many of the examples are out of scope, together they count as [`OUT_OF_SCOPE_SHARE`].
pub(super) struct List<'a> {
    trials: &'a [Trial],
    /// The number of distinct examples that are in scope.
    in_scope: f32,
    /// The number of distinct examples that are out of scope.
    out_of_scope: f32,
}

impl<'a> List<'a> {
    pub fn new(trials: &'a [Trial]) -> Self {
        let mut in_scope = 0.0;
        let mut out_of_scope = 0.0;
        for trial in trials {
            if trial.is_in_scope {
                in_scope += trial.weight;
            } else {
                out_of_scope += trial.weight;
            }
        }

        Self {
            trials,
            in_scope,
            out_of_scope,
        }
    }

    /// Returns the share of all traffic that one trial stands for.
    fn share(&self, trial: &Trial) -> f32 {
        let share_per_example = if trial.is_in_scope {
            (1.0 - OUT_OF_SCOPE_SHARE) / self.in_scope
        } else {
            OUT_OF_SCOPE_SHARE / self.out_of_scope
        };
        trial.weight * share_per_example
    }

    /// Returns the curve that best predicts from a score whether a guess is right.
    pub fn fit_curve(&self) -> Curve {
        let mut points = Vec::with_capacity(self.trials.len());
        for trial in self.trials {
            points.push(Point {
                score: trial.score,
                is_right: trial.is_right == Some(true),
                weight: f64::from(self.share(trial)),
            });
        }
        Curve::fit(&points)
    }

    /// Returns the precision that can be promised at a threshold: the lowest of four estimates.
    pub fn promised_precision(&self, threshold: f32, curve: &Curve) -> f32 {
        let routed_in_scope: f32 = self
            .routed(threshold)
            .filter(|trial| trial.is_in_scope)
            .map(|trial| trial.weight)
            .sum();
        if self.out_of_scope < MIN_OUT_OF_SCOPE_EXAMPLES || routed_in_scope <= RULE_OF_THREE {
            return 0.0;
        }

        // The few mistakes above a threshold are a matter of luck, so the curve through all trials
        // says more about new traffic.
        let predicted = self.mean(threshold - MARGIN, |trial| curve.chance(trial.score) as f32);

        // The curve knows nothing of mislabelled examples, which go wrong at any score. So no more
        // is promised than was seen.
        let observed = self.mean(threshold, |trial| f32::from(trial.is_right == Some(true)));

        // Even with no mistake, each kind of example proves only as much as its number allows.
        let in_scope_limit = 1.0 - RULE_OF_THREE / routed_in_scope;
        let out_of_scope_limit = 1.0 - RULE_OF_THREE * OUT_OF_SCOPE_SHARE / self.out_of_scope;

        predicted
            .min(observed)
            .min(in_scope_limit)
            .min(out_of_scope_limit)
    }

    /// Returns the trials that would be routed at a threshold.
    fn routed(&self, threshold: f32) -> impl Iterator<Item = &Trial> {
        self.trials
            .iter()
            .filter(move |trial| trial.score >= threshold)
    }

    /// Returns the mean of `value` over the traffic that would be routed at a threshold.
    fn mean(&self, threshold: f32, value: impl Fn(&Trial) -> f32) -> f32 {
        let mut weighted_sum = 0.0;
        let mut total_share = 0.0;
        for trial in self.routed(threshold) {
            let share = self.share(trial);
            weighted_sum += share * value(trial);
            total_share += share;
        }
        weighted_sum / total_share
    }
}
