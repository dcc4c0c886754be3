//! Finds the classifier's weights by solving a system of linear equations.
//!
//! The system is `kernels * weights = targets`, in which:
//!
//! - `kernels` is `examples × examples`, and holds the similarity of each pair of examples.
//! - `weights` is `examples × classes`, and is the unknown.
//! - `targets` is `examples × classes`. Each row holds the scores that its example should get.
//!
//! Cholesky's method writes `kernels` as `factor * factorᵀ`, where `factor` is *triangular*: all of
//! its values above the diagonal are 0. A system with a triangular matrix is solved quickly, one
//! row after the other, so one hard system becomes two easy ones.
//!
//! A second `examples × examples` matrix may not fit in memory. So one matrix holds in turn the
//! cosines, the kernels, the factor and the factor's inverse.

use faer::dyn_stack::{MemBuffer, MemStack};
use faer::linalg::cholesky::llt::factor::{
    LltRegularization, cholesky_in_place, cholesky_in_place_scratch,
};
use faer::linalg::matmul::dot::inner_prod;
use faer::linalg::matmul::matmul;
use faer::linalg::solvers::Solve;
use faer::linalg::triangular_solve::{
    solve_lower_triangular_in_place, solve_upper_triangular_in_place,
};
use faer::{Accum, Conj, Mat, Par, Spec};
use rayon::iter::ParallelIterator;

use super::kernel;
use crate::Error;
use crate::vectors::Vectors;

/// This is added to each example's similarity with itself. The weights then fit the targets a
/// little less exactly, but they stay small, and the system can be solved despite duplicates.
const RIDGE: f32 = 0.03;

/// The number of columns that are inverted together.
const BLOCK_COLUMNS: usize = 512;

/// Returns the `examples × examples` matrix of the cosines between all pairs of embeddings.
pub(super) fn cosine_matrix(embeddings: &Vectors) -> Mat<f32> {
    let columns = embeddings.as_columns();
    let rows = columns.transpose();

    let mut cosines = Mat::zeros(embeddings.count(), embeddings.count());
    matmul(
        &mut cosines,
        Accum::Replace,
        rows,
        columns,
        1.0,
        all_cores(),
    );
    cosines
}

/// A `Regression` is the solved system.
pub(super) struct Regression {
    /// The `examples × classes` matrix of weights.
    weights: Mat<f32>,
    /// The inverse of the triangular factor. The values above its diagonal are left over from
    /// earlier steps, and must not be read.
    inverse_factor: Mat<f32>,
}

impl Regression {
    /// Solves the system, given the result of [`cosine_matrix`] and the targets.
    pub fn fit(cosines: Mat<f32>, targets: Mat<f32>) -> Result<Self, Error> {
        let kernels = into_kernels(cosines);
        let factor = into_cholesky_factor(kernels)?;

        // This starts as the targets, and the two easy systems turn it into the weights.
        let mut weights = targets;
        solve_lower_triangular_in_place(factor.as_ref(), weights.as_mut(), all_cores());
        solve_upper_triangular_in_place(factor.transpose(), weights.as_mut(), all_cores());

        Ok(Self {
            weights,
            inverse_factor: into_inverse(factor),
        })
    }

    /// Returns one vector for each example, with the example's weight for each class.
    pub fn weights_by_example(&self) -> Vectors {
        let rows = self.weights.row_iter();
        Vectors {
            values: rows.flat_map(|row| row.iter().copied()).collect(),
            dimension: self.weights.ncols(),
        }
    }

    /// Returns the errors that the classifier would make on a group of examples, had it learned
    /// without them. The result is `group × classes`, and an error is a target minus a score.
    ///
    /// Nothing has to be learned again, because the errors solve a small system of their own:
    /// `block * errors = the group's weights`. There, `block` holds the group's rows and columns of
    /// the inverse of `kernels`.
    pub fn errors_without(&self, group: &[usize]) -> Mat<f32> {
        let block = Mat::from_fn(group.len(), group.len(), |row, column| {
            self.inverse_kernel(group[row], group[column])
        });
        let weights = Mat::from_fn(group.len(), self.weights.ncols(), |member, class| {
            self.weights[(group[member], class)]
        });
        block.partial_piv_lu().solve(weights)
    }

    /// Returns the value at row `first` and column `second` of the inverse of `kernels`.
    ///
    /// That inverse is `inverse_factorᵀ * inverse_factor`. So the value is the sum of the products
    /// of two columns of `inverse_factor`.
    fn inverse_kernel(&self, first: usize, second: usize) -> f32 {
        // Higher up, one of the two columns is above the diagonal, where it counts as 0.
        let top = first.max(second);
        let first_column = self.inverse_factor.get(top.., first);
        let second_column = self.inverse_factor.get(top.., second);

        inner_prod(first_column.transpose(), Conj::No, second_column, Conj::No)
    }
}

/// Replaces each cosine by its kernel, and adds the ridge.
fn into_kernels(mut matrix: Mat<f32>) -> Mat<f32> {
    matrix.par_col_iter_mut().for_each(|column| {
        for value in column.iter_mut() {
            *value = kernel(*value);
        }
    });
    for example in 0..matrix.nrows() {
        matrix[(example, example)] += RIDGE;
    }
    matrix
}

/// Replaces the diagonal, and the values below it, by the matrix's Cholesky factor.
fn into_cholesky_factor(mut matrix: Mat<f32>) -> Result<Mat<f32>, Error> {
    let needed = cholesky_in_place_scratch::<f32>(matrix.nrows(), all_cores(), Spec::default());
    let mut working_space = MemBuffer::new(needed);

    cholesky_in_place(
        matrix.as_mut(),
        LltRegularization::default(),
        all_cores(),
        MemStack::new(&mut working_space),
        Spec::default(),
    )?;
    Ok(matrix)
}

/// Replaces a triangular matrix by its inverse, a block of columns at a time.
///
/// The inverse is the solution of `matrix * inverse = identity`. A block of its columns depends on
/// no column further left, so the blocks can overwrite the matrix from left to right.
fn into_inverse(mut matrix: Mat<f32>) -> Mat<f32> {
    let size = matrix.nrows();
    for start in (0..size).step_by(BLOCK_COLUMNS) {
        let end = size.min(start + BLOCK_COLUMNS);

        let lower_right = matrix.get(start.., start..);
        let mut block = Mat::identity(size - start, end - start);
        solve_lower_triangular_in_place(lower_right, block.as_mut(), all_cores());

        matrix.get_mut(start.., start..end).copy_from(&block);
    }
    matrix
}

fn all_cores() -> Par {
    // Zero asks for as many threads as rayon has.
    Par::rayon(0)
}
