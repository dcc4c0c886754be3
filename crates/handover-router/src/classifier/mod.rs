//! Guesses a text's agent from labelled examples, by kernel ridge regression.
//!
//! A text gets one score for each [class](classes). Every example adds to that score the product of
//! two numbers: how similar the example is to the text, which is called the [`kernel`], and the
//! example's weight for the class. Learning finds the weights with which each example itself would
//! get about its *targets* as its scores.
//!
//! `learning` picks the examples and calibrates, `regression` finds the weights, `held_out` tries the
//! result on each example as if the example were new, `guess` makes a guess of the scores, and `file`
//! saves and loads what was learned.

mod classes;
mod file;
mod guess;
mod held_out;
mod learning;
mod regression;
#[cfg(test)]
mod tests;

use faer::linalg::matmul::matmul;
use faer::{Accum, ColMut, ColRef, Par};

use self::classes::Classes;
pub use self::guess::Guess;
use self::guess::{Changes, Scores};
pub use self::learning::MAX_EXAMPLES;
use crate::calibration::Calibrations;
use crate::follow_ups::FollowUps;
use crate::vectors::{QuantizedVectors, Vectors};

/// How quickly the kernel falls as two texts grow less similar.
const SHARPNESS: f32 = 2.0;

/// No cosine is lower than this.
const LOWEST_COSINE: f32 = -1.0;

/// A `Classifier` holds what was learned from examples.
pub struct Classifier {
    classes: Classes,
    /// The embedding of each example.
    embeddings: QuantizedVectors,
    /// The class of each example.
    example_classes: Vec<usize>,
    /// For each example, its weight in the score of each class.
    weights: Vectors,
    changes: Changes,
    /// The first stage, if any of the examples was a later message.
    follow_ups: Option<FollowUps>,
    calibrations: Calibrations,
}

impl Classifier {
    /// Returns whether the classifier has learned from later messages, and so knows a follow-up.
    pub fn knows_conversations(&self) -> bool {
        self.follow_ups.is_some()
    }

    /// Returns whether a later message needs a guess. A plain follow-up does not.
    ///
    /// This takes microseconds, and no embedding.
    pub fn may_change_topic(&self, text: &str) -> bool {
        let first_stage = self.follow_ups.as_ref();
        first_stage.is_some_and(|stage| stage.novelty(text) >= stage.threshold)
    }

    /// Returns the likeliest agent for a first message, given its embedding.
    pub fn guess(&self, embedding: &[f32]) -> Guess {
        let cosines = self.embeddings.cosines(embedding);
        let scores = self.scores(&cosines);
        scores.guess_first(|agent| self.nearest_cosine(&cosines, agent))
    }

    /// Returns the likeliest agent to take a later message from `holder`.
    pub fn guess_later(&self, text: &str, embedding: &[f32], holder: usize) -> Guess {
        let scores = self.scores(&self.embeddings.cosines(embedding));
        let first_stage = self.follow_ups.as_ref();
        let novelty = first_stage.map_or(0.0, |stage| stage.novelty(text));
        scores.guess_later(holder, novelty, self.changes.starting_at(holder))
    }

    /// Returns the calibrations, which say how far a guess's score can be trusted.
    pub fn calibrations(&self) -> &Calibrations {
        &self.calibrations
    }

    /// Returns the score of each class, given a text's cosine with each example.
    fn scores(&self, cosines: &[f32]) -> Scores {
        let similarities: Vec<f32> = cosines.iter().copied().map(kernel).collect();
        let mut values = vec![0.0; self.weights.dimension];

        // `classes × examples` times `examples × 1` gives `classes × 1`.
        matmul(
            ColMut::from_slice_mut(&mut values).as_mat_mut(),
            Accum::Replace,
            self.weights.as_columns(),
            ColRef::from_slice(&similarities).as_mat(),
            1.0,
            Par::Seq,
        );
        Scores {
            classes: self.classes,
            values,
        }
    }

    /// Returns the highest of a text's cosines with the examples that open one agent's topic.
    fn nearest_cosine(&self, cosines: &[f32], agent: usize) -> f32 {
        let mut nearest = LOWEST_COSINE;
        for (&cosine, &class) in cosines.iter().zip(&self.example_classes) {
            if class == agent {
                nearest = nearest.max(cosine);
            }
        }
        nearest
    }
}

/// Returns the similarity of two texts, which is about `exp(SHARPNESS * (cosine - 1))`.
///
/// The regression can only be solved for certain functions of the cosine. A polynomial with no
/// negative coefficient is such a function, so the approximation is as valid as the exponential.
fn kernel(cosine: f32) -> f32 {
    approximate_exp(cosine * SHARPNESS) * (-SHARPNESS).exp()
}

/// Returns about `x.exp()` for a small `x`, in a way that the compiler can turn into vector
/// instructions.
///
/// The exponential of `x` equals the exponential of `x / 8`, raised to 8. For that small argument,
/// the first five terms of the series `1 + x + x²/2 + x³/6 + x⁴/24 + …` are enough.
fn approximate_exp(x: f32) -> f32 {
    let x = x / 8.0;
    let series = 1.0 + x * (1.0 + x * (0.5 + x * (1.0 / 6.0 + x / 24.0)));
    series.powi(8)
}
