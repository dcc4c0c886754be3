//! Guesses a text's agent from labelled examples, by kernel ridge regression.
//!
//! A *class* is one of the agents, or "none of them". Classes are numbered: first come the agents,
//! and "none" is the last.
//!
//! A text gets one score for each class. Every example adds to that score the product of two
//! numbers: how similar the example is to the text, which is called the [`kernel`], and the
//! example's weight for the class. Learning finds the weights with which each example itself would
//! score about 1 for its own class, and about 0 for the others.
//!
//! `regression` finds those weights, `held_out` tries the result on each example as if the example
//! were new, and `file` saves and loads what was learned.

mod file;
mod held_out;
mod regression;

use faer::linalg::matmul::matmul;
use faer::{Accum, ColMut, ColRef, Par};
use rayon::iter::{IntoParallelIterator, IntoParallelRefIterator, ParallelIterator};

use self::held_out::HeldOut;
use self::regression::{Regression, cosine_matrix};
use crate::Error;
use crate::calibration::{Calibration, Trial};
use crate::exp::approximate_exp;
use crate::vectors::{QuantizedVectors, Vectors};

/// The most examples to learn from. Learning takes four bytes of memory for each pair of examples.
pub const MAX_EXAMPLES: usize = 20_000;

/// How quickly the kernel falls as two texts grow less similar.
const SHARPNESS: f32 = 2.0;

/// No cosine is lower than this.
const LOWEST_COSINE: f32 = -1.0;

/// An `Example` is an embedding with the index of its agent, or `None` if no agent should get it.
pub type Example = (Vec<f32>, Option<usize>);

/// A `Guess` names the likeliest agent for a text.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Guess {
    /// The index of the agent.
    pub agent: usize,
    /// How sure the guess is. This is the agent's lead over the best other class, which may be
    /// "none", plus the cosine between the text and the agent's nearest example.
    pub score: f32,
    /// Whether the agent scores higher than "none".
    pub is_in_scope: bool,
}

impl Guess {
    /// Picks the agent with the highest of `scores`, which holds one score for each class.
    ///
    /// `nearest_cosine` returns the cosine between the text and an agent's nearest example.
    fn from_scores(scores: &[f32], nearest_cosine: impl Fn(usize) -> f32) -> Self {
        let none_class = scores.len() - 1;
        let agent = (0..none_class)
            .max_by(|&left, &right| scores[left].total_cmp(&scores[right]))
            .unwrap_or(0);

        let mut runner_up = f32::MIN;
        for (class, &score) in scores.iter().enumerate() {
            if class != agent {
                runner_up = runner_up.max(score);
            }
        }

        let lead = scores[agent] - runner_up;
        Self {
            agent,
            score: lead + nearest_cosine(agent),
            is_in_scope: scores[agent] > scores[none_class],
        }
    }
}

/// A `Classifier` holds what was learned from examples.
pub struct Classifier {
    /// The embedding of each example.
    embeddings: QuantizedVectors,
    /// The class of each example.
    classes: Vec<usize>,
    /// For each example, its weight in the score of each class.
    weights: Vectors,
    calibration: Calibration,
}

impl Classifier {
    /// Learns from examples whose agents are numbered below `agents`.
    ///
    /// The classifier also tries itself on each example as if the example were new. The results
    /// become its [`Calibration`].
    pub fn learn(examples: &[Example], agents: usize) -> Result<Self, Error> {
        let Some((first_embedding, _)) = examples.first() else {
            return Err("there are no examples".into());
        };
        let none_class = agents;
        let class_count = agents + 1;

        let mut embeddings = Vectors {
            values: Vec::with_capacity(examples.len() * first_embedding.len()),
            dimension: first_embedding.len(),
        };
        let mut classes = Vec::with_capacity(examples.len());
        for (embedding, agent) in examples {
            embeddings.values.extend_from_slice(embedding);
            classes.push(agent.unwrap_or(none_class));
        }

        // Near-duplicates are found first, because the regression overwrites the cosines.
        let cosines = cosine_matrix(&embeddings);
        let held_out: Vec<HeldOut> = (0..examples.len())
            .into_par_iter()
            .map(|example| HeldOut::new(example, &cosines, &classes, class_count))
            .collect();

        let regression = Regression::fit(cosines, &classes, class_count)?;
        let trials: Vec<Trial> = held_out
            .par_iter()
            .map(|example| example.trial(&regression))
            .collect();

        Ok(Self {
            embeddings: QuantizedVectors::new(&embeddings),
            classes,
            weights: regression.weights_by_example(),
            calibration: Calibration::new(&trials),
        })
    }

    /// Returns the likeliest agent for a text, given the text's embedding.
    pub fn guess(&self, embedding: &[f32]) -> Guess {
        let cosines = self.embeddings.cosines(embedding);
        let scores = self.scores(&cosines);
        Guess::from_scores(&scores, |agent| self.nearest_cosine(&cosines, agent))
    }

    /// Returns the calibration, which says how far a guess's score can be trusted.
    pub fn calibration(&self) -> &Calibration {
        &self.calibration
    }

    /// Returns the score of each class, given a text's cosine with each example.
    fn scores(&self, cosines: &[f32]) -> Vec<f32> {
        let similarities: Vec<f32> = cosines.iter().copied().map(kernel).collect();
        let mut scores = vec![0.0; self.weights.dimension];

        // `classes × examples` times `examples × 1` gives `classes × 1`.
        matmul(
            ColMut::from_slice_mut(&mut scores).as_mat_mut(),
            Accum::Replace,
            self.weights.as_columns(),
            ColRef::from_slice(&similarities).as_mat(),
            1.0,
            Par::Seq,
        );
        scores
    }

    /// Returns the highest of a text's cosines with the examples of one agent.
    fn nearest_cosine(&self, cosines: &[f32], agent: usize) -> f32 {
        let mut nearest = LOWEST_COSINE;
        for (&cosine, &class) in cosines.iter().zip(&self.classes) {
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
    approximate_exp::<8>(cosine * SHARPNESS) * (-SHARPNESS).exp()
}

#[cfg(test)]
mod tests {
    use fastrand::Rng;

    use super::{Classifier, Example};
    use crate::vectors::normalize;

    const AGENTS: usize = 4;
    const DIMENSION: usize = 24;

    /// Returns a point that is scattered around the agent's own axis, or around no axis.
    fn random_embedding(rng: &mut Rng, agent: Option<usize>, spread: f32) -> Vec<f32> {
        let mut embedding = Vec::new();
        for axis in 0..DIMENSION {
            let centre = if agent == Some(axis) { 1.0 } else { 0.0 };
            let noise = spread * (rng.f32() - 0.5);
            embedding.push(centre + noise);
        }
        normalize(&mut embedding);
        embedding
    }

    /// Returns examples of each agent and of "none" in turn.
    fn random_examples(rng: &mut Rng, count: usize, spread: f32) -> Vec<Example> {
        let mut examples = Vec::new();
        for index in 0..count {
            let class = index % (AGENTS + 1);
            let agent = if class < AGENTS { Some(class) } else { None };
            examples.push((random_embedding(rng, agent, spread), agent));
        }
        examples
    }

    #[test]
    fn the_precision_asked_for_holds_on_new_points() {
        for seed in 0..5 {
            let mut rng = Rng::with_seed(seed);
            let examples = random_examples(&mut rng, 1200, 0.9);
            let classifier = Classifier::learn(&examples, AGENTS).unwrap();
            let threshold = classifier.calibration().threshold(0.98).unwrap();

            let mut routed = 0;
            let mut right = 0;
            for (embedding, agent) in random_examples(&mut rng, 3000, 0.9) {
                let guess = classifier.guess(&embedding);
                if guess.score >= threshold {
                    routed += 1;
                    right += usize::from(agent == Some(guess.agent));
                }
            }

            assert!(routed > 600, "seed {seed}: only {routed} were routed");
            assert!(
                right * 100 >= routed * 98,
                "seed {seed}: {right} of {routed} were right"
            );
        }
    }

    #[test]
    fn few_examples_promise_nothing_however_often_they_are_repeated() {
        let few = random_examples(&mut Rng::with_seed(1), 20, 0.3);

        for copies in [1, 20] {
            let examples = vec![few.clone(); copies].concat();

            let classifier = Classifier::learn(&examples, AGENTS).unwrap();

            assert_eq!(classifier.calibration().threshold(0.98), None);
        }
    }
}
