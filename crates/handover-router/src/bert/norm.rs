//! Layer normalization, which keeps the states from growing or shrinking from layer to layer.

use faer::Mat;

use super::{Config, read_vector, update_columns};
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
        update_columns(states, |state| self.normalize(state));
    }

    #[inline(always)]
    fn normalize(&self, state: &mut [f32]) {
        let count = state.len() as f32;
        let mean = state.iter().sum::<f32>() / count;
        let variance = state.iter().map(|x| (x - mean).powi(2)).sum::<f32>() / count;
        let scale = (variance + self.epsilon).sqrt().recip();

        let learned = self.weight.iter().zip(&self.bias);
        for (value, (weight, bias)) in state.iter_mut().zip(learned) {
            *value = (*value - mean) * scale * weight + bias;
        }
    }
}
