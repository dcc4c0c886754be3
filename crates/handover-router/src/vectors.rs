//! Vectors, and lists of them that are kept in one block of memory.

use faer::MatRef;

/// `Vectors` holds vectors of one dimension, one after the other.
pub(crate) struct Vectors {
    pub values: Vec<f32>,
    /// The number of values in each vector.
    pub dimension: usize,
}

impl Vectors {
    /// Returns the number of vectors.
    pub fn count(&self) -> usize {
        self.values.len() / self.dimension
    }

    /// Returns the vector at `index`.
    pub fn get(&self, index: usize) -> &[f32] {
        let start = index * self.dimension;
        &self.values[start..start + self.dimension]
    }

    /// Views the vectors as the columns of a `dimension × count` matrix.
    pub fn as_columns(&self) -> MatRef<'_, f32> {
        MatRef::from_column_major_slice(&self.values, self.dimension, self.count())
    }
}

/// Scales a vector so that its squares add up to 1.
pub(crate) fn normalize(vector: &mut [f32]) {
    let sum_of_squares: f32 = vector.iter().map(|x| x * x).sum();
    let length = sum_of_squares.sqrt();
    for value in vector {
        *value /= length;
    }
}

/// `QuantizedVectors` holds embeddings with each number rounded to 16 bits.
///
/// Comparing one embedding with many takes as long as reading the many from memory, so half the
/// bytes take half the time.
pub(crate) struct QuantizedVectors {
    values: Vec<i16>,
    dimension: usize,
}

/// An embedding's numbers lie between -1 and 1. This factor spreads them over the range of `i16`.
const SCALE: f32 = i16::MAX as f32;

impl QuantizedVectors {
    pub fn new(embeddings: &Vectors) -> Self {
        Self {
            values: embeddings.values.iter().copied().map(quantize).collect(),
            dimension: embeddings.dimension,
        }
    }

    /// Converts the rounded numbers back to floats.
    pub fn to_vectors(&self) -> Vectors {
        Vectors {
            values: self.values.iter().copied().map(dequantize).collect(),
            dimension: self.dimension,
        }
    }

    /// Returns the cosine between `embedding` and each of the stored embeddings.
    pub fn cosines(&self, embedding: &[f32]) -> Vec<f32> {
        let embedding: Vec<i16> = embedding.iter().copied().map(quantize).collect();
        self.values
            .chunks_exact(self.dimension)
            .map(|stored| cosine(stored, &embedding))
            .collect()
    }
}

fn quantize(value: f32) -> i16 {
    // The cast cuts toward zero, so adding a half away from zero rounds to the nearest.
    let half = 0.5_f32.copysign(value);
    (value * SCALE + half) as i16
}

fn dequantize(value: i16) -> f32 {
    f32::from(value) / SCALE
}

/// Returns the cosine between two quantized embeddings.
fn cosine(first: &[i16], second: &[i16]) -> f32 {
    // A cosine is at most 1, so the sum stays near `SCALE²` or below, which fits in an `i32`.
    let mut sum = 0_i32;
    for (&x, &y) in first.iter().zip(second) {
        sum = sum.wrapping_add(i32::from(x) * i32::from(y));
    }
    sum as f32 / SCALE.powi(2)
}
