//! The core, tested with no runtime, no clock and no IO beyond reading the golden logs.

mod delegates;
mod formats;
mod golden;
mod harness;
mod recovery;
mod transfers;
