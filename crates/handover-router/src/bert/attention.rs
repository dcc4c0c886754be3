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
use rten_simd::SimdOp;
use rten_vecmath::Softmax;

use super::Config;
use super::linear::Linear;
use crate::Error;
use crate::tensor_file::TensorFile;

/// The weights of one layer's attention step.
pub(super) struct Attention {
    head_count: usize,
    /// Computes a token's query, key and value, one after the other.
    query_key_value: Linear,
    /// Combines what the heads have gathered.
    output: Linear,
}

impl Attention {
    /// Reads the tensors whose names start with `name`.
    pub fn load(file: &TensorFile, name: &str, config: &Config) -> Result<Self, Error> {
        let size = config.hidden_size;
        let parts = ["query", "key", "value"].map(|part| format!("{name}.self.{part}"));
        let parts = parts.each_ref().map(String::as_str);
        Ok(Self {
            head_count: config.num_attention_heads,
            query_key_value: Linear::load_stacked(file, &parts, size, size)?,
            output: Linear::load(file, &format!("{name}.output.dense"), size, size)?,
        })
    }

    /// Returns what each token gathers from the tokens of its own span, in the shape of `states`.
    pub fn apply(&self, states: &Mat<f32>, spans: &[Range<usize>]) -> Mat<f32> {
        let stacked = self.query_key_value.apply(states);
        let size = states.nrows();

        // Each of these four is `hidden_size × tokens`.
        let queries = stacked.subrows(0, size);
        let keys = stacked.subrows(size, size);
        let values = stacked.subrows(2 * size, size);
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

        // Softmax turns scores into positive weights that add up to 1, of which a higher score gets
        // a much larger part.
        for token in 0..weights.ncols() {
            Softmax::new_mut(weights.col_as_slice_mut(token)).dispatch();
        }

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
