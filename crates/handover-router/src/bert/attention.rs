//! Self-attention, the step in which each token gathers information from the rest of its text.
//!
//! From each token's state come three vectors. Its *query* says what the token looks for, its *key*
//! says what the token can be found by, and its *value* is what the token has to give. Each token
//! receives a weighted mean of all values, in which a value weighs more the better its key fits the
//! token's query.
//!
//! The three vectors are cut into equal parts called *heads*, and each head does this on its own.

use std::ops::Range;

use faer::linalg::matmul::matmul;
use faer::{Accum, Mat, MatMut, MatRef, Par};

use super::linear::Linear;
use super::{Config, update_columns};
use crate::Error;
use crate::exp::approximate_exp;
use crate::tensor_file::TensorFile;

/// A score that is this far below the highest gets next to no weight, and so would a lower one.
/// Stopping here keeps the score in the range where [`approximate_exp`] is good.
const LOWEST_SCORE: f32 = -20.0;

/// The weights of one layer's attention step.
pub(super) struct Attention {
    head_count: usize,
    query: Linear,
    key: Linear,
    value: Linear,
    /// Combines what the heads have gathered.
    output: Linear,
}

impl Attention {
    /// Reads the tensors whose names start with `name`.
    pub fn load(file: &TensorFile, name: &str, config: &Config) -> Result<Self, Error> {
        let size = config.hidden_size;
        Ok(Self {
            head_count: config.num_attention_heads,
            query: Linear::load(file, &format!("{name}.self.query"), size, size)?,
            key: Linear::load(file, &format!("{name}.self.key"), size, size)?,
            value: Linear::load(file, &format!("{name}.self.value"), size, size)?,
            output: Linear::load(file, &format!("{name}.output.dense"), size, size)?,
        })
    }

    /// Returns what each token gathers from the tokens of its own span, in the shape of `states`.
    pub fn apply(&self, states: &Mat<f32>, spans: &[Range<usize>]) -> Mat<f32> {
        // Each of these four is `hidden_size × tokens`.
        let queries = self.query.apply(states);
        let keys = self.key.apply(states);
        let values = self.value.apply(states);
        let mut gathered = Mat::zeros(states.nrows(), states.ncols());

        let head_size = states.nrows() / self.head_count;
        for span in spans {
            let mut weights = Mat::zeros(span.len(), span.len());
            for index in 0..self.head_count {
                let rows = index * head_size..(index + 1) * head_size;
                let head = Head {
                    queries: queries.get(rows.clone(), span.clone()),
                    keys: keys.get(rows.clone(), span.clone()),
                    values: values.get(rows.clone(), span.clone()),
                };
                head.attend(&mut weights, gathered.get_mut(rows, span.clone()));
            }
        }
        self.output.apply(&gathered)
    }
}

/// One head's part of one text. Each matrix is `head_size × tokens of the text`.
struct Head<'a> {
    queries: MatRef<'a, f32>,
    keys: MatRef<'a, f32>,
    values: MatRef<'a, f32>,
}

impl Head<'_> {
    /// Writes what each token gathers into that token's column of `gathered`.
    ///
    /// `weights` is working space of `tokens × tokens`, which all heads of a text reuse.
    fn attend(&self, weights: &mut Mat<f32>, gathered: MatMut<'_, f32>) {
        // A token's column gets one score for each token: how well that key fits this query. The
        // scale keeps the scores from growing with the size of the head.
        let scale = (self.queries.nrows() as f32).sqrt().recip();
        let keys = self.keys.transpose();
        let scores = weights.as_mut();
        matmul(scores, Accum::Replace, keys, self.queries, scale, Par::Seq);

        update_columns(weights, softmax);

        let weights = weights.as_ref();
        matmul(
            gathered,
            Accum::Replace,
            self.values,
            weights,
            1.0,
            Par::Seq,
        );
    }
}

/// Turns scores into positive weights that add up to 1. A higher score gets a much higher weight.
#[inline(always)]
fn softmax(scores: &mut [f32]) {
    // Only the differences between scores matter, and exponentials of large scores would overflow.
    let highest = scores.iter().copied().fold(f32::MIN, f32::max);
    for score in scores.iter_mut() {
        let relative = (*score - highest).max(LOWEST_SCORE);
        *score = approximate_exp::<32>(relative);
    }

    let total: f32 = scores.iter().sum();
    let scale = total.recip();
    for score in scores {
        *score *= scale;
    }
}
