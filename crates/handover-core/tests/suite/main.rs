//! The core, tested with no runtime, no clock and no IO beyond reading the golden logs.

mod golden;
