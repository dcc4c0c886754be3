//! The reasoning that some Chat servers send beside a reply, and want back with it.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;
use serde_json::{Map, Value};

use super::Delivery;
use crate::model::provider::decode::{DecodeError, check_part_count};

/// The fields of a block of reasoning that a stream sends in pieces.
const STREAMED_FIELDS: [&str; 3] = ["text", "summary", "signature"];

/// The reasoning of one reply, as it is stored in the thread.
#[derive(Default, Serialize, Deserialize)]
pub(super) struct ChatReasoning {
    /// DeepSeek's reasoning, which is plain text.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub(super) reasoning_content: String,
    /// OpenRouter's reasoning, which is a list of blocks.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub(super) reasoning_details: Vec<Value>,
    /// The `extra_content` in which Gemini signed the message.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(super) signature: Option<Value>,
    /// The `extra_content` in which Gemini signed a call, by the call's position.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub(super) call_signatures: BTreeMap<usize, Value>,
}

impl ChatReasoning {
    pub(super) fn is_empty(&self) -> bool {
        self.reasoning_content.is_empty()
            && self.reasoning_details.is_empty()
            && self.signature.is_none()
            && self.call_signatures.is_empty()
    }

    /// Adds one of OpenRouter's blocks. A stream sends a block in pieces, with its signature last.
    pub(super) fn add_detail(
        &mut self,
        detail: Value,
        delivery: Delivery,
    ) -> Result<(), DecodeError> {
        let is_continuation = delivery == Delivery::Streamed && self.is_continued_by(&detail);
        match (self.reasoning_details.last_mut(), detail) {
            (Some(Value::Object(block)), Value::Object(piece)) if is_continuation => {
                extend_block(block, piece);
            }
            (_, block) => self.reasoning_details.push(block),
        }
        check_part_count(self.reasoning_details.len())
    }

    /// Returns whether a piece belongs to the last block. Encrypted `data` always comes whole.
    fn is_continued_by(&self, piece: &Value) -> bool {
        let Some(last) = self.reasoning_details.last() else {
            return false;
        };
        last["type"] == piece["type"] && last["index"] == piece["index"] && piece["data"].is_null()
    }
}

/// Returns an `extra_content` field, if there is one and it holds a thought signature.
pub(super) fn signature_in(extra_content: Option<&RawValue>) -> Option<Value> {
    let json = extra_content?.get();
    if !json.contains("thought_signature") {
        return None;
    }
    serde_json::from_str(json).ok()
}

/// Appends the texts of a piece to those of its block. Its other fields replace the block's.
fn extend_block(block: &mut Map<String, Value>, piece: Map<String, Value>) {
    for (name, value) in piece {
        if STREAMED_FIELDS.contains(&name.as_str())
            && let Some(Value::String(text)) = block.get_mut(&name)
            && let Value::String(more) = &value
        {
            text.push_str(more);
        } else if !value.is_null() {
            block.insert(name, value);
        }
    }
}
