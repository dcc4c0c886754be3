//! Logistic regression with one input: the chance that a guess is right, given its score.

/// The number of steps that the fit takes. That is far more than it needs to settle.
const NEWTON_STEPS: usize = 30;

/// A slight pull of both parameters toward 0. Without it, the curve would grow infinitely steep
/// when all right guesses score higher than all wrong ones.
const RIDGE: f64 = 1e-6;

/// A `Point` is one guess that the curve should explain.
pub(super) struct Point {
    pub score: f32,
    pub is_right: bool,
    /// How much the point counts.
    pub weight: f64,
}

/// A `Curve` is an S-shaped function that rises from 0 at low scores to 1 at high scores.
#[derive(Default)]
pub(super) struct Curve {
    /// Moves the curve along the scores.
    offset: f64,
    /// Makes the curve steeper.
    slope: f64,
}

impl Curve {
    /// Returns the curve under which the points are most likely.
    pub fn fit(points: &[Point]) -> Self {
        let mut curve = Self::default();
        for _ in 0..NEWTON_STEPS {
            curve.improve(points);
        }
        curve
    }

    /// Returns the chance that a guess with this score is right.
    pub fn chance(&self, score: f32) -> f64 {
        let log_odds = self.offset + self.slope * f64::from(score);
        1.0 / (1.0 + (-log_odds).exp())
    }

    /// Takes one step of Newton's method.
    ///
    /// The *gradient* says how much the fit gains as each parameter grows. The *curvature* says how
    /// quickly that gain falls off. The step goes to where both gains would be 0.
    fn improve(&mut self, points: &[Point]) {
        let mut offset_gradient = -RIDGE * self.offset;
        let mut slope_gradient = -RIDGE * self.slope;
        let mut offset_curvature = RIDGE;
        let mut mixed_curvature = 0.0;
        let mut slope_curvature = RIDGE;

        for point in points {
            let score = f64::from(point.score);
            let chance = self.chance(point.score);

            let error = point.weight * (f64::from(point.is_right) - chance);
            offset_gradient += error;
            slope_gradient += error * score;

            let variance = point.weight * chance * (1.0 - chance);
            offset_curvature += variance;
            mixed_curvature += variance * score;
            slope_curvature += variance * score * score;
        }

        // Cramer's rule solves these two equations for the two steps:
        //
        //     offset_curvature * offset_step + mixed_curvature * slope_step = offset_gradient
        //     mixed_curvature * offset_step + slope_curvature * slope_step = slope_gradient
        let determinant = offset_curvature * slope_curvature - mixed_curvature * mixed_curvature;
        let offset_step =
            (slope_curvature * offset_gradient - mixed_curvature * slope_gradient) / determinant;
        let slope_step =
            (offset_curvature * slope_gradient - mixed_curvature * offset_gradient) / determinant;

        self.offset += offset_step;
        self.slope += slope_step;
    }
}
