//! The adapter for Google's `generateContent`.

mod reply;
mod request;

use serde::{Deserialize, Serialize};

pub(super) use self::reply::GeminiReader;
pub(super) use self::request::{STAND_IN_SIGNATURE, encode};

/// The thought signatures of one reply, as they are stored in the thread.
///
/// Each signature is sent back on the part that it came on.
#[derive(Default, Serialize, Deserialize)]
struct Signatures {
    /// The signature of the reply's text.
    text: Option<String>,
    /// The signature of each call, in the order of the calls.
    calls: Vec<Option<String>>,
}

impl Signatures {
    fn is_empty(&self) -> bool {
        self.text.is_none() && self.calls.iter().all(Option::is_none)
    }
}
