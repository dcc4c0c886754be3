//! The linear map, in which BERT spends most of its time.
//!
//! Weights and inputs are both *quantized*: rounded to 8 bits, with a scale beside them. The weights
//! then take a quarter of the time to read from memory, and the processor multiplies four times as
//! many at once. Each token has a scale of its own, so no text affects another in its batch.

use faer::Mat;
use rten_gemm::{GemmExecutor, GemmInputA, GemmInputB, GemmUninitOptions, PackedBMatrix};
use rten_simd::SimdOp;
use rten_tensor::Matrix;
use rten_vecmath::MinMax;

use super::{read_matrix, read_vector};
use crate::Error;
use crate::tensor_file::TensorFile;

thread_local! {
    /// Multiplies a matrix of inputs by a matrix of weights. Creating one asks the processor what
    /// it can do, which is slow in a virtual machine.
    static MULTIPLIER: GemmExecutor<u8, i8, i32> = GemmExecutor::new();
}

/// A `Linear` computes each of its outputs as a weighted sum of its inputs, plus a bias.
pub(super) struct Linear {
    /// The `inputs × outputs` quantized weights.
    weights: PackedBMatrix<i8>,
    /// For each output, what one step of its weights is worth.
    scales: Vec<f32>,
    /// For each output, the sum of its quantized weights.
    sums: Vec<i32>,
    /// The bias of each output.
    bias: Vec<f32>,
}

/// How some values were quantized. A byte stands for `(byte - zero) * scale`.
struct ByteScale {
    zero: u8,
    scale: f32,
}

impl Linear {
    /// Reads the tensors `{name}.weight` and `{name}.bias`.
    pub fn load(
        file: &TensorFile,
        name: &str,
        inputs: usize,
        outputs: usize,
    ) -> Result<Self, Error> {
        Self::load_stacked(file, &[name], inputs, outputs)
    }

    /// Reads several maps of the same shape as one, whose outputs are theirs one after the other.
    pub fn load_stacked(
        file: &TensorFile,
        names: &[&str],
        inputs: usize,
        outputs: usize,
    ) -> Result<Self, Error> {
        let mut weights = Vec::new();
        let mut bias = Vec::new();
        for name in names {
            weights.extend(read_matrix(file, &format!("{name}.weight"), outputs, inputs)?.values);
            bias.extend(read_vector(file, &format!("{name}.bias"), outputs)?);
        }
        Ok(Self::new(&weights, bias))
    }

    /// Quantizes `outputs × inputs` weights, which are given row by row.
    fn new(weights: &[f32], bias: Vec<f32>) -> Self {
        // Older processors add two products in 16 bits, which leaves only seven for a weight.
        let largest_step = if MULTIPLIER.with(GemmExecutor::may_saturate) {
            63.0
        } else {
            127.0
        };
        let inputs = weights.len() / bias.len();

        let mut quantized = Vec::with_capacity(weights.len());
        let mut scales = Vec::new();
        let mut sums = Vec::new();
        let mut bytes = vec![0; inputs];
        for row in weights.chunks_exact(inputs) {
            let (lowest, highest) = MinMax::new(row).dispatch();
            let scale = (highest.max(-lowest) / largest_step).max(f32::MIN_POSITIVE);

            // Bytes have no sign, so zero goes to their middle and back.
            write_bytes(row, &ByteScale { zero: 128, scale }, &mut bytes);
            let steps = bytes
                .iter()
                .map(|byte| byte.wrapping_sub(128).cast_signed());
            sums.push(steps.clone().map(i32::from).sum());
            quantized.extend(steps);
            scales.push(scale);
        }

        let by_output = Matrix::from_data([bias.len(), inputs], quantized.as_slice());
        Self {
            weights: MULTIPLIER.with(|multiplier| multiplier.prepack_b(by_output.transposed())),
            scales,
            sums,
            bias,
        }
    }

    /// Maps an `inputs × tokens` matrix to an `outputs × tokens` matrix.
    pub fn apply(&self, input: &Mat<f32>) -> Mat<f32> {
        let tokens = input.ncols();
        let outputs = self.bias.len();
        let (bytes, token_scales) = quantize_tokens(input);

        let mut buffer = Vec::with_capacity(tokens * outputs);
        let room = &mut buffer.spare_capacity_mut()[..tokens * outputs];
        let inputs =
            GemmInputA::Unpacked(Matrix::from_data([tokens, input.nrows()], bytes.as_slice()));
        let weights = GemmInputB::Packed(&self.weights);
        let products = MULTIPLIER
            .with(|multiplier| {
                multiplier.gemm_uninit(room, inputs, weights, GemmUninitOptions::default())
            })
            .expect("the shapes were checked when the weights were read");

        let mut output = Mat::zeros(outputs, tokens);
        pulp::Arch::new().dispatch(|| {
            for (token, products) in products.chunks_exact(outputs).enumerate() {
                self.scale_back(
                    products,
                    &token_scales[token],
                    output.col_as_slice_mut(token),
                );
            }
        });
        output
    }

    /// Turns one token's sums of quantized products into its outputs.
    #[inline(always)]
    fn scale_back(&self, products: &[i32], token: &ByteScale, outputs: &mut [f32]) {
        let zero = i32::from(token.zero);
        let integers = products.iter().zip(&self.sums);
        let floats = self.scales.iter().zip(&self.bias);

        for (output, ((product, sum), (scale, bias))) in
            outputs.iter_mut().zip(integers.zip(floats))
        {
            *output = (product - zero * sum) as f32 * (token.scale * scale) + bias;
        }
    }
}

/// Returns the columns of a matrix as bytes, one column after the other, and the scale of each.
fn quantize_tokens(input: &Mat<f32>) -> (Vec<u8>, Vec<ByteScale>) {
    let mut bytes = vec![0; input.nrows() * input.ncols()];
    let mut token_scales = Vec::with_capacity(input.ncols());

    for (token, bytes) in bytes.chunks_exact_mut(input.nrows()).enumerate() {
        let values = input.col_as_slice(token);
        let (lowest, highest) = MinMax::new(values).dispatch();
        // The range must hold zero, for a byte to stand for it.
        let lowest = lowest.min(0.0);
        let scale = ((highest.max(0.0) - lowest) / 255.0).max(f32::MIN_POSITIVE);
        let zero = (-lowest / scale).round() as u8;

        let token_scale = ByteScale { zero, scale };
        write_bytes(values, &token_scale, bytes);
        token_scales.push(token_scale);
    }
    (bytes, token_scales)
}

/// Rounds each value to a byte.
fn write_bytes(values: &[f32], scale: &ByteScale, bytes: &mut [u8]) {
    // A float of this size has no room for a fraction. So adding it rounds a number, and leaves that
    // number in the lowest bits. Unlike a cast, this becomes vector instructions.
    const ROUNDER: f32 = (1 << 23) as f32;

    let steps_per_unit = scale.scale.recip();
    let zero = f32::from(scale.zero);
    pulp::Arch::new().dispatch(move || {
        for (byte, value) in bytes.iter_mut().zip(values) {
            let steps = (value * steps_per_unit + zero).clamp(0.0, 255.0);
            *byte = (steps + ROUNDER).to_bits() as u8;
        }
    });
}

#[cfg(test)]
mod tests {
    use faer::Mat;
    use fastrand::Rng;

    use super::Linear;

    #[test]
    fn the_quantized_map_is_close_to_the_exact_one_for_any_shape() {
        let mut rng = Rng::with_seed(1);
        for _ in 0..50 {
            let inputs = rng.usize(1..200);
            let outputs = rng.usize(1..70);
            let tokens = rng.usize(1..20);
            let weights: Vec<f32> = (0..inputs * outputs).map(|_| rng.f32() - 0.5).collect();
            let bias: Vec<f32> = (0..outputs).map(|_| rng.f32()).collect();
            let input = Mat::from_fn(inputs, tokens, |_, _| rng.f32() - 0.3);

            let result = Linear::new(&weights, bias.clone()).apply(&input);

            for (output, row) in weights.chunks(inputs).enumerate() {
                for token in 0..tokens {
                    let products = row.iter().zip(input.col_as_slice(token));
                    let exact = bias[output] + products.map(|(x, y)| x * y).sum::<f32>();
                    assert!((result[(output, token)] - exact).abs() < 0.06);
                }
            }
        }
    }
}
