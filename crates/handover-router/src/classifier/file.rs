//! Saves a classifier as a safetensors file, and loads it again.
//!
//! The file holds these tensors of 32-bit floats:
//!
//! | Tensor | Shape |
//! | --- | --- |
//! | `examples` | `examples × values in an embedding` |
//! | `classes` | `examples × 1` |
//! | `weights` | `examples × classes` |
//! | `changes` | `agents × agents` |
//! | `calibration.first`, `calibration.later` | `thresholds × 1` |
//! | `follow_ups.weights`, `follow_ups.threshold` | `1 × buckets` and `1 × 1`, if there is a first stage |

use std::path::Path;
use std::slice;

use safetensors::Dtype;
use safetensors::tensor::TensorView;

use super::Classifier;
use super::classes::Classes;
use super::guess::Changes;
use crate::Error;
use crate::calibration::{Calibration, Calibrations};
use crate::follow_ups::{BUCKETS, FollowUps};
use crate::tensor_file::TensorFile;
use crate::vectors::QuantizedVectors;

impl Classifier {
    /// Writes the classifier to a file.
    pub fn save(&self, path: &Path) -> Result<(), Error> {
        let embeddings = self.embeddings.to_vectors();
        let classes: Vec<f32> = self
            .example_classes
            .iter()
            .map(|&class| class as f32)
            .collect();
        let weights = &self.weights;
        let changes = &self.changes.counts;
        let Calibrations { first, later } = &self.calibrations;

        let mut tensors = vec![
            (
                "examples",
                tensor(&embeddings.values, embeddings.dimension)?,
            ),
            ("classes", tensor(&classes, 1)?),
            ("weights", tensor(&weights.values, weights.dimension)?),
            ("changes", tensor(&changes.values, changes.dimension)?),
            ("calibration.first", tensor(&first.precisions, 1)?),
            ("calibration.later", tensor(&later.precisions, 1)?),
        ];
        if let Some(stage) = &self.follow_ups {
            let threshold = slice::from_ref(&stage.threshold);
            tensors.push(("follow_ups.weights", tensor(&stage.weights, BUCKETS)?));
            tensors.push(("follow_ups.threshold", tensor(threshold, 1)?));
        }
        safetensors::serialize_to_file(tensors, None, path)?;
        Ok(())
    }

    /// Reads a classifier that [`Classifier::save`] wrote.
    ///
    /// Returns an error unless the classifier was learned from embeddings of `length` values, and
    /// for that number of `agents`.
    pub fn load(path: &Path, length: usize, agents: usize) -> Result<Self, Error> {
        let classes = Classes { agents };

        let file = TensorFile::open(path)?;
        let example_classes = file.read("classes", 1)?.values;
        let example_classes: Vec<usize> = example_classes
            .into_iter()
            .map(|class| class as usize)
            .collect();
        let embeddings = file.read("examples", length)?;
        let weights = file.read("weights", classes.count())?;
        let counts = file.read("changes", agents)?;

        let examples = example_classes.len();
        let counts_agree = embeddings.count() == examples
            && weights.count() == examples
            && counts.count() == agents;
        let classes_exist = example_classes.iter().all(|&class| class < classes.count());
        if !counts_agree || !classes_exist {
            return Err("its parts do not fit together".into());
        }

        Ok(Self {
            classes,
            embeddings: QuantizedVectors::new(&embeddings),
            example_classes,
            weights,
            changes: Changes { counts },
            follow_ups: read_follow_ups(&file)?,
            calibrations: Calibrations {
                first: read_calibration(&file, "calibration.first")?,
                later: read_calibration(&file, "calibration.later")?,
            },
        })
    }
}

fn read_follow_ups(file: &TensorFile) -> Result<Option<FollowUps>, Error> {
    if !file.has("follow_ups.weights") {
        return Ok(None);
    }
    Ok(Some(FollowUps {
        weights: file.read("follow_ups.weights", BUCKETS)?.values,
        threshold: file.read("follow_ups.threshold", 1)?.values[0],
    }))
}

fn read_calibration(file: &TensorFile, name: &str) -> Result<Calibration, Error> {
    let precisions = file.read(name, 1)?.values;
    Ok(Calibration { precisions })
}

/// Views `values` as a tensor with rows of `row_length` values.
fn tensor(values: &[f32], row_length: usize) -> Result<TensorView<'_>, Error> {
    let shape = vec![values.len() / row_length, row_length];
    let bytes = bytemuck::cast_slice(values);
    Ok(TensorView::new(Dtype::F32, shape, bytes)?)
}
