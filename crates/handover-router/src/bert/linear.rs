//! The linear map, in which BERT spends nearly all of its time.

use faer::linalg::matmul::matmul;
use faer::{Accum, Mat, MatMut, MatRef, Par};

use super::{read_matrix, read_vector};
use crate::Error;
use crate::tensor_file::TensorFile;

/// The number of rows in a *panel*, which is a slice of a weight matrix.
///
/// The time for a short text goes into reading the weights from memory. Panel by panel, the weights
/// are read once and in order, and each panel stays in the cache while all tokens use it.
const PANEL_ROWS: usize = 48;

/// A `Linear` computes each of its outputs as a weighted sum of its inputs, plus a bias.
pub(super) struct Linear {
    /// The `outputs × inputs` weights, panel by panel. Each panel is stored column by column.
    panels: Vec<f32>,
    inputs: usize,
    /// The bias of each output.
    bias: Vec<f32>,
}

impl Linear {
    /// Reads the tensors `{name}.weight` and `{name}.bias`.
    pub fn load(
        file: &TensorFile,
        name: &str,
        inputs: usize,
        outputs: usize,
    ) -> Result<Self, Error> {
        let weights = read_matrix(file, &format!("{name}.weight"), outputs, inputs)?;
        let bias = read_vector(file, &format!("{name}.bias"), outputs)?;

        let mut panels = weights.values;
        for panel in panels.chunks_mut(PANEL_ROWS * inputs) {
            reorder_by_column(panel, inputs);
        }
        Ok(Self {
            panels,
            inputs,
            bias,
        })
    }

    /// Maps an `inputs × tokens` matrix to an `outputs × tokens` matrix.
    pub fn apply(&self, input: &Mat<f32>) -> Mat<f32> {
        let mut output = Mat::from_fn(self.bias.len(), input.ncols(), |row, _| self.bias[row]);

        for (index, panel) in self.panels.chunks(PANEL_ROWS * self.inputs).enumerate() {
            // The last panel may have fewer rows than the others.
            let rows = panel.len() / self.inputs;
            let weights = MatRef::from_column_major_slice(panel, rows, self.inputs);
            let output_rows = output.subrows_mut(index * PANEL_ROWS, rows);
            matmul(output_rows, Accum::Add, weights, input, 1.0, Par::Seq);
        }
        output
    }
}

/// Rearranges a matrix that is stored row by row, so that it is stored column by column.
fn reorder_by_column(values: &mut [f32], columns: usize) {
    let rows = values.len() / columns;
    let copy = values.to_vec();

    let by_row = MatRef::from_row_major_slice(&copy, rows, columns);
    let mut by_column = MatMut::from_column_major_slice_mut(values, rows, columns);
    by_column.copy_from(by_row);
}
