//! What the tests share: a ready-made team, short ways to write a model's replies, and readable
//! summaries of what happened.

mod disk;
mod scenario;
mod summaries;

use std::path::{Path, PathBuf};

use handover::Reply;

pub use self::disk::Disk;
pub use self::scenario::Scenario;
pub use self::summaries::{lines, results};

/// The message that the user sends when its wording does not matter.
pub const QUESTION: &str = "I was charged twice.";

// The arguments of a tool that accepts any JSON object. This is not a doc comment, because a doc
// comment would be sent to the model as the tool's description.
#[derive(serde::Deserialize, schemars::JsonSchema)]
pub struct Anything {}

/// Returns a reply in which the model answers with text.
pub fn say(text: &str) -> Reply {
    Reply::say(text)
}

/// Returns a reply in which the model calls a tool with no arguments.
pub fn call(tool: &str) -> Reply {
    Reply::call(tool, "{}")
}

/// Returns a reply in which the model transfers to another agent.
pub fn transfer(to: &str) -> Reply {
    Reply::transfer(to)
}

/// Asserts that `text` contains `expected`, and shows both if it does not.
#[track_caller]
pub fn assert_contains(text: &str, expected: &str) {
    assert!(text.contains(expected), "{expected:?} is not in {text:?}");
}

/// Asserts that `text` does not contain `forbidden`, and shows both if it does.
#[track_caller]
pub fn assert_lacks(text: &str, forbidden: &str) {
    assert!(!text.contains(forbidden), "{forbidden:?} is in {text:?}");
}

/// Returns the path of a file in the folder of outside data, which only the ignored tests read.
pub fn shared(path: &str) -> PathBuf {
    let folder = std::env::var("HANDOVER_TEST_DATA").expect("HANDOVER_TEST_DATA is set");
    Path::new(&folder).join(path)
}
