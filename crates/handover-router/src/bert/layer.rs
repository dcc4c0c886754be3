//! One layer of BERT.

use std::f32::consts::FRAC_1_SQRT_2;
use std::ops::Range;

use faer::Mat;

use super::attention::Attention;
use super::linear::Linear;
use super::norm::LayerNorm;
use super::{Config, update_columns};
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
        update_columns(&mut wide, |column| {
            for value in column {
                *value = gelu(*value);
            }
        });
        self.narrow.apply(&wide)
    }
}

/// GELU is a smooth form of `x.max(0.0)`. Its definition is `x / 2 * (1 + erf(x / √2))`.
#[inline(always)]
fn gelu(x: f32) -> f32 {
    // `erf(-x)` is `-erf(x)`, so the signs of `x` and of its error function cancel.
    let magnitude = x.abs();
    0.5 * (x + magnitude * erf(magnitude * FRAC_1_SQRT_2))
}

/// Returns the error function of an `x` that is not negative.
///
/// This is formula 7.1.28 of Abramowitz and Stegun, which is good to 3e-7 and which the compiler
/// can turn into vector instructions.
#[inline(always)]
fn erf(x: f32) -> f32 {
    /// The coefficients of a polynomial, from that of `x⁶` down to the constant.
    const COEFFICIENTS: [f32; 7] = [
        4.30638e-5,
        2.765672e-4,
        1.520143e-4,
        9.270527e-3,
        4.228201e-2,
        7.052308e-2,
        1.0,
    ];

    let mut polynomial = 0.0;
    for coefficient in &COEFFICIENTS {
        polynomial = polynomial * x + coefficient;
    }
    1.0 - polynomial.powi(16).recip()
}
