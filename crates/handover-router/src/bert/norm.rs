//! Layer normalization, which keeps the states from growing or shrinking from layer to layer.

use faer::Mat;
use rten_simd::SimdOp;
use rten_vecmath::{Normalize, NormalizeOptions, Sum, SumSquareSub};

use super::{Config, read_vector};
use crate::Error;
use crate::tensor_file::TensorFile;

/// A `LayerNorm` shifts and scales each token's state to a mean of 0 and a variance of 1.
///
/// It then multiplies each value by a learned weight, and adds a learned bias.
pub(super) struct LayerNorm {
    weight: Vec<f32>,
    bias: Vec<f32>,
    /// A tiny number that is added to the variance, so that nothing is divided by zero.
    epsilon: f32,
}

impl LayerNorm {
    /// Reads the tensors `{name}.LayerNorm.weight` and `{name}.LayerNorm.bias`.
    pub fn load(file: &TensorFile, name: &str, config: &Config) -> Result<Self, Error> {
        let size = config.hidden_size;
        Ok(Self {
            weight: read_vector(file, &format!("{name}.LayerNorm.weight"), size)?,
            bias: read_vector(file, &format!("{name}.LayerNorm.bias"), size)?,
            epsilon: config.layer_norm_eps,
        })
    }

    /// Normalizes each column of a `hidden_size × tokens` matrix in place.
    pub fn apply(&self, states: &mut Mat<f32>) {
        for token in 0..states.ncols() {
            self.normalize(states.col_as_slice_mut(token));
        }
    }

    fn normalize(&self, state: &mut [f32]) {
        let count = state.len() as f32;
        let mean = Sum::new(state).dispatch() / count;
        let variance = SumSquareSub::new(state, mean).dispatch() / count;

        let options = NormalizeOptions {
            pre_scale_bias: mean,
            scale: (variance + self.epsilon).sqrt().recip(),
            element_scale: Some(&self.weight),
            bias: 0.0,
            element_bias: Some(&self.bias),
        };
        Normalize::new_mut(state, options).dispatch();
    }
}
