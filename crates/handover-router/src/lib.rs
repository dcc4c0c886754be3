//! The arithmetic of `handover`'s router. Applications use `handover::Router`.
//!
//! It is a crate of its own so that it can be optimized in debug builds too.

mod bert;
mod calibration;
mod classifier;
mod encoder;
mod tensors;

pub use calibration::Calibration;
pub use classifier::{Classifier, Example, Guess, MAX_EXAMPLES};
pub use encoder::Encoder;

/// Why a model or a saved classifier cannot be used.
pub type Error = Box<dyn std::error::Error + Send + Sync>;

#[cfg(target_endian = "big")]
compile_error!("tensors are read as they are stored, which is little-endian");
