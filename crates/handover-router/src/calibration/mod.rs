//! Turns the classifier's scores into a promise about its precision on new messages.
//!
//! A message is routed if its score reaches a *threshold*, and *precision* is the share of routed
//! messages that go to the right agent. A message that no agent should get is *out of scope*.
//!
//! The constants were chosen on the validation split of CLINC150.

mod curve;

use self::curve::{Curve, Point};

/// The share of real traffic that is assumed to be out of scope.
const OUT_OF_SCOPE_SHARE: f32 = 0.2;

/// A new message must score this much more than an example had to.
///
/// The out-of-scope examples are a narrow sample of what people may say, and a threshold that just
/// fits a sample is a lucky one.
const MARGIN: f32 = 0.19;

/// Seeing no mistake in `n` tries shows only that fewer than 3 in `n` go wrong.
const RULE_OF_THREE: f32 = 3.0;

/// With fewer distinct out-of-scope examples, nothing is known of what the agents should not get.
const MIN_OUT_OF_SCOPE_EXAMPLES: f32 = 20.0;

/// The thresholds that are tried start at 0, and lie this far apart.
const THRESHOLD_STEP: f32 = 0.01;
const THRESHOLD_COUNT: usize = 300;

/// A `Trial` says how the classifier did on one example that was tried as if it were new.
pub(crate) struct Trial {
    /// The score of the guess.
    pub score: f32,
    /// Whether the guess named the example's agent.
    pub is_right: bool,
    /// Whether the example has an agent at all.
    pub is_in_scope: bool,
    /// How much the trial counts. The copies of one example share a weight of 1.
    pub weight: f32,
}

/// A `Calibration` holds the precision that can be promised at each threshold.
pub struct Calibration {
    /// The value at index `i` belongs to the threshold `i * THRESHOLD_STEP`.
    pub(crate) precisions: Vec<f32>,
}

impl Calibration {
    pub(crate) fn new(trials: &[Trial]) -> Self {
        let traffic = Traffic::new(trials);
        let curve = traffic.fit_curve();

        let precisions = (0..THRESHOLD_COUNT)
            .map(|index| traffic.promised_precision(threshold_at(index), &curve))
            .collect();
        Self { precisions }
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

/// `Traffic` weights the trials so that they stand for real traffic.
///
/// However many of the examples are out of scope, together they count as [`OUT_OF_SCOPE_SHARE`].
struct Traffic<'a> {
    trials: &'a [Trial],
    /// The number of distinct examples that are in scope.
    in_scope: f32,
    /// The number of distinct examples that are out of scope.
    out_of_scope: f32,
}

impl<'a> Traffic<'a> {
    fn new(trials: &'a [Trial]) -> Self {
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
    fn fit_curve(&self) -> Curve {
        let mut points = Vec::with_capacity(self.trials.len());
        for trial in self.trials {
            points.push(Point {
                score: trial.score,
                is_right: trial.is_right,
                weight: f64::from(self.share(trial)),
            });
        }
        Curve::fit(&points)
    }

    /// Returns the precision that can be promised at a threshold: the lowest of four estimates.
    fn promised_precision(&self, threshold: f32, curve: &Curve) -> f32 {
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
        let observed = self.mean(threshold, |trial| f32::from(trial.is_right));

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
