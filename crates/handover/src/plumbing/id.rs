//! Random numbers, and the ids that are made of them.

use handover_core::Name;

use crate::plumbing::clock::now;

/// Returns a random number from the operating system.
pub(crate) fn random() -> u64 {
    getrandom::u64().expect("the operating system has random numbers")
}

/// Returns an id for a run or a new thread that is unique across processes and machines.
pub fn new_id() -> Name {
    // The id has 22 characters, which a `Name` holds without an allocation.
    let time = now() & 0xff_ffff;
    format!("{time:06x}{:016x}", random()).into()
}
