//! From scores to a promise about precision on new traffic. The constants were chosen on CLINC150's validation split.

use crate::tensors::Columns;

/// The share of traffic that is taken to be out of scope.
const OUT_OF_SCOPE: f32 = 0.2;
/// The examples of "none" are few, so each stands for a spread of scores about this wide.
const SPREAD: f32 = 0.1;
/// The standard errors that are added to the mistakes that were seen.
const CAUTION: f32 = 0.3;
/// A new message must score this much more than an example had to. The examples of "none" are a narrow sample of what
/// people may say, and the threshold that just fits a sample is a lucky one.
const MARGIN: f32 = 0.13;
/// Seeing no mistake in `n` tries shows only that fewer than 3 in `n` go wrong.
const RULE_OF_THREE: f32 = 3.0;
/// With fewer distinct examples of "none", nothing is known of what the agents should not get.
const FEWEST_OUT_OF_SCOPE: f32 = 20.0;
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
        let values = (0..STEPS).map(|step| promise(trials, step as f32 * STEP - MARGIN)).collect();
        Self(Columns { values, length: 1 })
    }

    /// The lowest score at which this precision can be promised, if there is one.
    pub fn threshold(&self, precision: f32) -> Option<f32> {
        self.0.values.iter().position(|promised| *promised >= precision).map(|step| step as f32 * STEP)
    }

    /// The precision that can be promised for messages that score this much or more.
    pub fn precision_at(&self, score: f32) -> f32 {
        self.0.values.iter().copied().take(((score / STEP).round() as usize).saturating_add(1)).fold(0.0, f32::max)
    }
}

fn promise(trials: &[Trial], threshold: f32) -> f32 {
    let total = |counts: &dyn Fn(&Trial) -> f32| trials.iter().map(|trial| trial.weight * counts(trial)).sum::<f32>();
    let (inside, outside) = (total(&|it| it.is_in_scope.into()), total(&|it| (!it.is_in_scope).into()));
    let routed = total(&|it| (it.is_in_scope && it.score >= threshold).into());
    if outside < FEWEST_OUT_OF_SCOPE || routed <= RULE_OF_THREE {
        return 0.0;
    }
    let misrouted = total(&|it| (it.is_in_scope && it.score >= threshold && !it.is_right).into());
    let strays = total(&|it| if it.is_in_scope { 0.0 } else { normal_cdf((it.score - threshold) / SPREAD) });

    // What share of the traffic one example stands for.
    let (each_inside, each_outside) = ((1.0 - OUT_OF_SCOPE) / inside, OUT_OF_SCOPE / outside);
    let standard_error = (misrouted * each_inside.powi(2) + strays * each_outside.powi(2)).sqrt();
    let good = (routed - misrouted) * each_inside;
    let bad = misrouted * each_inside + strays * each_outside + CAUTION * standard_error;
    (good / (good + bad)).min(1.0 - RULE_OF_THREE / routed).min(1.0 - RULE_OF_THREE * each_outside)
}

/// By a logistic curve, which is within 0.01 of it.
fn normal_cdf(z: f32) -> f32 {
    1.0 / (1.0 + (-1.702 * z).exp())
}
