//! What a request's record keeps of the parts of a prompt that come from the team.

use base64::Engine;
use base64::prelude::BASE64_URL_SAFE_NO_PAD;
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

use crate::text::Name;

/// This many bytes of a hash tell one version of an agent's instructions from another.
const DIGEST_BYTES: usize = 9;

/// An `Offer` says what a model was given besides its messages, since the team may change later.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Offer {
    /// A digest of the agent's own instructions.
    pub instructions: Name,
    /// The names of the tools that the model could call, among them its transfers and delegates.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub tools: Vec<Name>,
}

impl Offer {
    /// Returns whether the agent had these instructions.
    pub fn has_instructions(&self, instructions: &str) -> bool {
        self.instructions == Self::digest(instructions)
    }

    pub(crate) fn digest(instructions: &str) -> Name {
        let hash = Sha256::digest(instructions);
        BASE64_URL_SAFE_NO_PAD.encode(&hash[..DIGEST_BYTES]).into()
    }
}
