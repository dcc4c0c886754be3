//! From scores to a promise about precision on new traffic. The constants were chosen on CLINC150's validation split.

use crate::tensors::Columns;

/// The share of traffic that is taken to be out of scope.
const OUT_OF_SCOPE: f32 = 0.2;
/// A new message must score this much more than an example had to. The examples of "none" are a narrow sample of what
/// people may say, and the threshold that just fits a sample is a lucky one.
const MARGIN: f32 = 0.19;
/// Seeing no mistake in `n` tries shows only that fewer than 3 in `n` go wrong.
const RULE_OF_THREE: f32 = 3.0;
/// With fewer distinct examples of "none", nothing is known of what the agents should not get.
const FEWEST_OUT_OF_SCOPE: f32 = 20.0;
/// Keeps the curve finite where right and wrong trials do not overlap.
const RIDGE: f64 = 1e-6;
const STEP: f32 = 0.01;
const STEPS: usize = 300;

/// How one example fared when it was tried as if it were new.
pub(crate) struct Trial {
    pub score: f32,
    pub is_right: bool,
    pub is_in_scope: bool,
    pub weight: f32,
}

/// For each threshold, the precision that can be promised.
pub struct Calibration(pub(crate) Columns);

impl Calibration {
    pub(crate) fn new(trials: &[Trial]) -> Self {
        let traffic = Traffic::new(trials);
        let values = (0..STEPS)
            .map(|step| traffic.promise(step as f32 * STEP))
            .collect();
        Self(Columns { values, length: 1 })
    }

    /// The lowest score at which this precision can be promised, if there is one.
    pub fn threshold(&self, precision: f32) -> Option<f32> {
        self.0
            .values
            .iter()
            .position(|promised| *promised >= precision)
            .map(|step| step as f32 * STEP)
    }

    /// The precision that can be promised for messages that score this much or more.
    pub fn precision_at(&self, score: f32) -> f32 {
        self.0
            .values
            .iter()
            .copied()
            .take(((score / STEP).round() as usize).saturating_add(1))
            .fold(0.0, f32::max)
    }
}

/// The trials, weighted to stand for real traffic.
struct Traffic<'a> {
    trials: &'a [Trial],
    /// How many distinct examples are in scope, and out of it.
    inside: f32,
    outside: f32,
    curve: Curve,
}

impl<'a> Traffic<'a> {
    fn new(trials: &'a [Trial]) -> Self {
        let count = |in_scope| {
            trials
                .iter()
                .filter(|it| it.is_in_scope == in_scope)
                .map(|it| it.weight)
                .sum()
        };
        let mut traffic = Self {
            trials,
            inside: count(true),
            outside: count(false),
            curve: Curve::default(),
        };
        traffic.curve = Curve::fit(&Vec::from_iter(
            trials.iter().map(|it| (it, f64::from(traffic.share(it)))),
        ));
        traffic
    }

    fn share(&self, trial: &Trial) -> f32 {
        trial.weight
            * if trial.is_in_scope {
                (1.0 - OUT_OF_SCOPE) / self.inside
            } else {
                OUT_OF_SCOPE / self.outside
            }
    }

    /// The mean of something over the traffic that scores this much or more.
    fn mean(&self, threshold: f32, of: impl Fn(&Trial) -> f32) -> f32 {
        let routed = || self.trials.iter().filter(|it| it.score >= threshold);
        routed().map(|it| self.share(it) * of(it)).sum::<f32>()
            / routed().map(|it| self.share(it)).sum::<f32>()
    }

    /// The few mistakes above a threshold are a matter of luck, so a curve through all trials says more of new traffic.
    /// But it knows nothing of mislabelled examples, which go wrong at any score, so it never promises more than was seen.
    fn promise(&self, threshold: f32) -> f32 {
        let routed: f32 = self
            .trials
            .iter()
            .filter(|it| it.is_in_scope && it.score >= threshold)
            .map(|it| it.weight)
            .sum();
        if self.outside < FEWEST_OUT_OF_SCOPE || routed <= RULE_OF_THREE {
            return 0.0;
        }
        let expected = self.mean(threshold - MARGIN, |it| self.curve.chance(it.score) as f32);
        let seen = self.mean(threshold, |it| it.is_right.into());
        expected
            .min(seen)
            .min(1.0 - RULE_OF_THREE / routed)
            .min(1.0 - RULE_OF_THREE * OUT_OF_SCOPE / self.outside)
    }
}

/// The chance that a guess is right, as a logistic function of its score.
#[derive(Default)]
struct Curve {
    offset: f64,
    slope: f64,
}

impl Curve {
    /// By Newton's method, on trials with their shares.
    fn fit(trials: &[(&Trial, f64)]) -> Self {
        let mut curve = Self::default();
        for _ in 0..30 {
            let (mut gradient, mut hessian) = (
                [-RIDGE * curve.offset, -RIDGE * curve.slope],
                [RIDGE, 0.0, RIDGE],
            );
            for (trial, share) in trials {
                let (score, chance) = (f64::from(trial.score), curve.chance(trial.score));
                let (error, variance) = (
                    share * (f64::from(trial.is_right) - chance),
                    share * chance * (1.0 - chance),
                );
                gradient = [gradient[0] + error, gradient[1] + error * score];
                hessian = [
                    hessian[0] + variance,
                    hessian[1] + variance * score,
                    hessian[2] + variance * score * score,
                ];
            }
            let determinant = hessian[0] * hessian[2] - hessian[1] * hessian[1];
            curve.offset += (hessian[2] * gradient[0] - hessian[1] * gradient[1]) / determinant;
            curve.slope += (hessian[0] * gradient[1] - hessian[1] * gradient[0]) / determinant;
        }
        curve
    }

    fn chance(&self, score: f32) -> f64 {
        1.0 / (1.0 + (-self.offset - self.slope * f64::from(score)).exp())
    }
}
