//! One layer of BERT.

use std::ops::Range;

use faer::Mat;
use rten_simd::SimdUnaryOp;
use rten_vecmath::Gelu;

use super::Config;
use super::attention::Attention;
use super::linear::Linear;
use super::norm::LayerNorm;
use crate::Error;
use crate::tensor_file::TensorFile;

/// A `Layer` refines the states of all tokens in two steps.
///
/// In the attention step, each token gathers information from the other tokens of its text. In the
/// feed-forward step, each token is worked on by itself. Each step adds its result to the states
/// that it was given, and normalizes the sum.
pub(super) struct Layer {
    attention: Attention,
    attention_norm: LayerNorm,
    /// Maps `hidden_size` values to `intermediate_size` values.
    widen: Linear,
    /// Maps `intermediate_size` values back to `hidden_size` values.
    narrow: Linear,
    output_norm: LayerNorm,
}

impl Layer {
    /// Reads the layer whose tensors' names start with `name`.
    pub fn load(file: &TensorFile, name: &str, config: &Config) -> Result<Self, Error> {
        let hidden = config.hidden_size;
        let wide = config.intermediate_size;

        Ok(Self {
            attention: Attention::load(file, &format!("{name}.attention"), config)?,
            attention_norm: LayerNorm::load(file, &format!("{name}.attention.output"), config)?,
            widen: Linear::load(file, &format!("{name}.intermediate.dense"), hidden, wide)?,
            narrow: Linear::load(file, &format!("{name}.output.dense"), wide, hidden)?,
            output_norm: LayerNorm::load(file, &format!("{name}.output"), config)?,
        })
    }

    /// Returns the refined states. `spans` says which columns of `states` belong to each text.
    pub fn apply(&self, states: &Mat<f32>, spans: &[Range<usize>]) -> Mat<f32> {
        let mut attended = self.attention.apply(states, spans);
        attended += states;
        self.attention_norm.apply(&mut attended);

        let mut output = self.feed_forward(&attended);
        output += &attended;
        self.output_norm.apply(&mut output);
        output
    }

    fn feed_forward(&self, states: &Mat<f32>) -> Mat<f32> {
        // `intermediate_size × tokens`
        let mut wide = self.widen.apply(states);
        for token in 0..wide.ncols() {
            // GELU is a smooth form of `x.max(0.0)`.
            Gelu {}.map_mut(wide.col_as_slice_mut(token));
        }
        self.narrow.apply(&wide)
    }
}
