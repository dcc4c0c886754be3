//! A thread as someone saw it, and whether they have missed anything since.

use std::borrow::Cow;
use std::fmt;
use std::str::FromStr;

use schemars::{JsonSchema, Schema, SchemaGenerator};
use serde::{Deserialize, Deserializer, Serialize, Serializer};

use crate::error::{Code, Error};
use crate::machine::Command;
use crate::thread::ThreadState;

/// A `Version` stands for a thread as someone saw it. As text it is opaque.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Version {
    records: usize,
    /// The number of messages that were waiting, which are not in the log.
    queued: usize,
}

impl Version {
    #[doc(hidden)]
    pub fn new(thread: &ThreadState, queued: usize) -> Self {
        Self {
            records: thread.len(),
            queued,
        }
    }

    pub(super) fn is_stale_for(
        self,
        command: &Command,
        thread: &ThreadState,
        queued: usize,
    ) -> bool {
        // The thread has been deleted, and this is another with the same id.
        if self.records > thread.len() {
            return true;
        }
        match command {
            // This cancel was not stale when it was tied to its run.
            Command::Cancel { run: Some(_) } => false,
            // A run goes on while someone reaches for the button that stops it.
            Command::Cancel { run: None } => thread.desk.run_started_at > self.records,
            _ => thread.desk.changed_at > self.records || queued > self.queued,
        }
    }
}

impl fmt::Display for Version {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}.{}", self.records, self.queued)
    }
}

impl FromStr for Version {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self, Error> {
        if let Some((records, queued)) = text.split_once('.')
            && let (Ok(records), Ok(queued)) = (records.parse(), queued.parse())
        {
            return Ok(Self { records, queued });
        }
        Err(Error::new(
            Code::InvalidInput,
            "that is no version of a thread",
            "pass on the `version` that came with the thread",
        ))
    }
}

impl Serialize for Version {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}

impl<'de> Deserialize<'de> for Version {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let text = String::deserialize(deserializer)?;
        text.parse().map_err(serde::de::Error::custom)
    }
}

impl JsonSchema for Version {
    fn schema_name() -> Cow<'static, str> {
        "Version".into()
    }

    fn json_schema(generator: &mut SchemaGenerator) -> Schema {
        String::json_schema(generator)
    }
}
