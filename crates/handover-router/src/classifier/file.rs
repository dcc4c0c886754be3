//! Saves a classifier as a safetensors file, and loads it again.
//!
//! The file holds four tensors of 32-bit floats:
//!
//! | Tensor | Shape |
//! | --- | --- |
//! | `examples` | `examples × values in an embedding` |
//! | `classes` | `examples × 1` |
//! | `weights` | `examples × classes` |
//! | `calibration` | `thresholds × 1` |

use std::path::Path;

use safetensors::Dtype;
use safetensors::tensor::TensorView;

use super::Classifier;
use crate::Error;
use crate::calibration::Calibration;
use crate::tensor_file::TensorFile;
use crate::vectors::QuantizedVectors;

impl Classifier {
    /// Writes the classifier to a file.
    pub fn save(&self, path: &Path) -> Result<(), Error> {
        let embeddings = self.embeddings.to_vectors();
        let classes: Vec<f32> = self.classes.iter().map(|&class| class as f32).collect();
        let weights = &self.weights;

        let tensors = [
            (
                "examples",
                tensor(&embeddings.values, embeddings.dimension)?,
            ),
            ("classes", tensor(&classes, 1)?),
            ("weights", tensor(&weights.values, weights.dimension)?),
            ("calibration", tensor(&self.calibration.precisions, 1)?),
        ];
        safetensors::serialize_to_file(tensors, None, path)?;
        Ok(())
    }

    /// Reads a classifier that [`Classifier::save`] wrote.
    ///
    /// Returns an error unless the classifier was learned from embeddings of `length` values, and
    /// for that number of `agents`.
    pub fn load(path: &Path, length: usize, agents: usize) -> Result<Self, Error> {
        let class_count = agents + 1;

        let file = TensorFile::open(path)?;
        let classes = file.read("classes", 1)?.values;
        let classes: Vec<usize> = classes.into_iter().map(|class| class as usize).collect();
        let embeddings = file.read("examples", length)?;
        let weights = file.read("weights", class_count)?;

        let counts_agree = embeddings.count() == classes.len() && weights.count() == classes.len();
        let classes_exist = classes.iter().all(|&class| class < class_count);
        if !counts_agree || !classes_exist {
            return Err("its parts do not fit together".into());
        }

        let precisions = file.read("calibration", 1)?.values;
        Ok(Self {
            embeddings: QuantizedVectors::new(&embeddings),
            classes,
            weights,
            calibration: Calibration { precisions },
        })
    }
}

/// Views `values` as a tensor with rows of `row_length` values.
fn tensor(values: &[f32], row_length: usize) -> Result<TensorView<'_>, Error> {
    let shape = vec![values.len() / row_length, row_length];
    let bytes = bytemuck::cast_slice(values);
    Ok(TensorView::new(Dtype::F32, shape, bytes)?)
}
