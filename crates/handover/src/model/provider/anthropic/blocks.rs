//! The content blocks of a reply, while they arrive and as they are sent back.

use handover_core::{Json, ToolCall};
use serde::{Deserialize, Serialize};
use serde_json::Value;
use serde_json::value::RawValue;

use crate::model::provider::decode::{DecodeError, Str, or_empty};
use crate::model::provider::draft::{Draft, DraftCall};

/// A content block, an addition to a block, or an addition to the message.
#[derive(Deserialize)]
pub(super) struct Fragment<'a> {
    #[serde(borrow, rename = "type")]
    kind: Option<Str<'a>>,
    /// Each kind of block has one main text, under a name of its own.
    #[serde(borrow, alias = "thinking", alias = "data", alias = "partial_json")]
    text: Option<Str<'a>>,
    #[serde(borrow)]
    signature: Option<Str<'a>>,
    #[serde(borrow)]
    id: Option<Str<'a>>,
    #[serde(borrow)]
    name: Option<Str<'a>>,
    #[serde(borrow)]
    input: Option<&'a RawValue>,
    #[serde(borrow)]
    pub(super) stop_reason: Option<Str<'a>>,
}

/// A content block, in the form in which it is sent back to the API.
#[derive(Serialize)]
#[serde(tag = "type", rename_all = "snake_case")]
pub(super) enum Block {
    Text {
        text: String,
    },
    Thinking {
        thinking: String,
        signature: String,
    },
    RedactedThinking {
        data: String,
    },
    ToolUse(ToolUse),
    #[serde(untagged)]
    Other(OtherBlock),
}

#[derive(Serialize)]
pub(super) struct ToolUse {
    id: String,
    name: String,
    input: Json,
    /// The input that a stream sends in pieces, after an empty `input`.
    #[serde(skip)]
    streamed: DraftCall,
}

/// A block that is only passed back, such as the use or the result of the provider's own tool.
#[derive(Default, Serialize)]
#[serde(transparent)]
pub(super) struct OtherBlock {
    /// The block as it came. The reader fills this in, since a [`Fragment`] holds only a part.
    pub(super) json: Value,
    #[serde(skip)]
    streamed_input: String,
}

impl Block {
    /// Returns a block without text of the fragment's kind.
    pub(super) fn start(fragment: &Fragment<'_>) -> Result<Self, DecodeError> {
        let block = match or_empty(&fragment.kind) {
            "text" => Self::Text {
                text: String::new(),
            },
            "thinking" => Self::Thinking {
                thinking: String::new(),
                signature: String::new(),
            },
            "redacted_thinking" => Self::RedactedThinking {
                data: String::new(),
            },
            "tool_use" => Self::ToolUse(ToolUse::start(fragment)?),
            _ => Self::Other(OtherBlock::default()),
        };
        Ok(block)
    }

    pub(super) fn append(&mut self, fragment: &Fragment<'_>, draft: &mut Draft) {
        let more = or_empty(&fragment.text);
        match self {
            Self::Text { text } => {
                text.push_str(more);
                draft.text.push_str(more);
            }
            Self::Thinking {
                thinking,
                signature,
            } => {
                thinking.push_str(more);
                signature.push_str(or_empty(&fragment.signature));
            }
            Self::RedactedThinking { data } => data.push_str(more),
            Self::ToolUse(tool_use) => tool_use.streamed.push_arguments(more),
            Self::Other(other) => other.streamed_input.push_str(more),
        }
    }

    /// Completes the block, and adds it to the draft's calls if it is one.
    pub(super) fn finish(&mut self, draft: &mut Draft) {
        match self {
            Self::ToolUse(tool_use) => draft.calls.push(tool_use.finish()),
            Self::Other(other) => other.finish(),
            _ => {}
        }
    }

    /// Returns whether the block holds something that a reply's text and calls alone do not.
    pub(super) fn adds_to_plain_reply(&self) -> bool {
        !matches!(self, Self::Text { .. } | Self::ToolUse(_))
    }

    pub(super) fn is_blank_text(&self) -> bool {
        matches!(self, Self::Text { text } if text.trim().is_empty())
    }
}

impl ToolUse {
    fn start(fragment: &Fragment<'_>) -> Result<Self, DecodeError> {
        let input = match fragment.input {
            Some(input) => Json::of(input)?,
            None => Json::empty_object(),
        };
        Ok(Self {
            id: or_empty(&fragment.id).to_owned(),
            name: or_empty(&fragment.name).to_owned(),
            input,
            streamed: DraftCall::default(),
        })
    }

    /// Returns the whole call, and sets `input` to the arguments that the thread will have.
    fn finish(&mut self) -> DraftCall {
        let mut call = std::mem::take(&mut self.streamed);
        call.id = self.id.as_str().into();
        call.name = self.name.as_str().into();
        call.drop_repeated_arguments();
        if call.arguments.is_empty() {
            call.arguments = self.input.to_string();
        }

        // The API takes back only an object, and `ToolCall` turns anything else into an empty one.
        self.input = ToolCall::new("", "", &call.arguments).arguments;
        call
    }
}

impl OtherBlock {
    fn finish(&mut self) {
        if let Some(input) = self.json.get_mut("input")
            && let Ok(streamed) = serde_json::from_str(&self.streamed_input)
        {
            *input = streamed;
        }
    }
}
