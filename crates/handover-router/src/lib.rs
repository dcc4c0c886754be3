//! The arithmetic of `handover`'s router. Applications use `handover::Router` instead.
//!
//! The router decides which agent should get a message, in three steps:
//!
//! 1. The [`Encoder`] turns the message into an *embedding*. That is a list of a few hundred
//!    numbers, chosen so that texts of similar meaning get similar lists.
//! 2. The [`Classifier`] compares the embedding with those of labelled examples. It names the
//!    likeliest agent, with a score.
//! 3. The [`Calibration`] says how high the score must be for a given share of guesses to be right.
//!
//! A message that an agent already holds is a *later* message, and any other is a *first* message.
//! Most later messages are plain follow-ups, which a cheap look at their words spares all three steps.
//!
//! Every embedding is scaled so that its squares add up to 1. To compare two embeddings, multiply
//! them number by number and add up the products. The result is their *cosine*, which is 1 for the
//! same meaning and near 0 for unrelated texts.
//!
//! Comments give the shape of a matrix as `rows × columns`.
//!
//! This is a crate of its own so that it can be optimized in debug builds too.

mod bert;
mod calibration;
mod classifier;
mod cores;
mod encoder;
mod example;
mod follow_ups;
mod tensor_file;
mod vectors;

pub use self::calibration::{Calibration, Calibrations};
pub use self::classifier::{Classifier, Guess, MAX_EXAMPLES};
pub use self::cores::on_one_core;
pub use self::encoder::Encoder;
pub use self::example::{Embed, Example, Label};

/// An `Error` says why a model or a saved classifier cannot be used.
pub type Error = Box<dyn std::error::Error + Send + Sync>;

#[cfg(target_endian = "big")]
compile_error!("tensors are read as they are stored, which is little-endian");
