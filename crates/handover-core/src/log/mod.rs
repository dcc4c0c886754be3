//! The stored form of a thread.
//!
//! Whatever a release wrote, every later release must read. `docs/threads.md` has the rules for
//! changing anything in this folder.

mod block;
mod call;
mod entry;
mod format;
mod offer;
mod retry;
mod run;
mod transfer;

use serde::{Deserialize, Serialize};

pub use self::block::{Block, Stage};
pub use self::call::{CallEnding, Decision};
pub use self::entry::Entry;
pub use self::format::FORMAT_VERSION;
pub use self::offer::Offer;
pub use self::retry::{Rejection, ReplyFault, Trim};
pub use self::run::{JoinedMessage, RunOptions, RunStart, ToolChoice};
pub use self::transfer::{ArrivalCall, Audit, Move, Mover, PlannedTransfer, RequestedTransfer};
use crate::error::Error;

/// A `Timestamp` counts the milliseconds since the Unix epoch.
pub type Timestamp = u64;

/// A `Record` is one line of a thread's log.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Record {
    /// The lowest format that a reader must know in order to understand this record.
    #[serde(rename = "v")]
    lowest_reader: u32,
    /// When the record was written.
    pub at: Timestamp,
    /// What happened.
    pub entry: Entry,
}

impl Record {
    /// Creates a record, marked with the lowest format that can read it.
    pub fn new(at: Timestamp, entry: Entry) -> Self {
        Self {
            lowest_reader: format::lowest_reader(&entry),
            at,
            entry,
        }
    }

    /// Encodes the record as one line of JSON.
    pub fn encode(&self) -> String {
        serde_json::to_string(self).expect("a record holds nothing that JSON cannot")
    }

    /// Reads a line that [`Record::encode`] wrote.
    ///
    /// # Errors
    ///
    /// Returns `newer_format` for a record that only a later release can read, and `damaged` for
    /// any other line that is not a record.
    pub fn decode(line: &str) -> Result<Self, Error> {
        match serde_json::from_str::<Self>(line) {
            Ok(record) => {
                record.check_format()?;
                Ok(record)
            }
            Err(error) => {
                // A later release may write what this one cannot even parse.
                if let Ok(header) = serde_json::from_str::<Header>(line) {
                    format::check(header.lowest_reader)?;
                }
                Err(Error::damaged(&error).with_source(error))
            }
        }
    }

    /// Refuses a record that only a later release can read.
    pub(crate) fn check_format(&self) -> Result<(), Error> {
        format::check(self.lowest_reader)
    }
}

/// The part of a record that every format has.
#[derive(Deserialize)]
struct Header {
    #[serde(rename = "v")]
    lowest_reader: u32,
}
