//! What a tool gives back when it succeeds.

use handover_core::{Attachment, Error, Json, MAX_ATTACHMENT_BYTES, Name, Text};
use serde::Serialize;
use serde_json::{Map, Value};

use crate::tool::{MAX_OUTPUT_BYTES, ToolError};

/// Some programs on Windows write this character ahead of their output.
const BYTE_ORDER_MARK: char = '\u{feff}';

/// The result of a call that succeeded.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct ToolOutput {
    /// The value that the model reads.
    pub value: Json,
    /// The images and files that the model is shown after the value.
    pub attachments: Vec<Attachment>,
    /// Where the conversation goes next, if the tool decides that.
    pub transfer: Option<Transfer>,
    /// The keys that the call sets in the context. The model does not see them.
    pub sets: Map<String, Value>,
}

impl ToolOutput {
    /// Encodes `value` as JSON.
    ///
    /// If that fails, the error is [`ToolError::Unknown`], because the tool has had its effect.
    pub fn json(value: &impl Serialize) -> Result<Self, ToolError> {
        match Json::of(value) {
            Ok(json) => Ok(Self::from(json)),
            Err(error) => Err(ToolError::Unknown(format!(
                "its result could not be encoded: {error}"
            ))),
        }
    }

    /// Adds a transfer of the conversation to this result.
    #[must_use]
    pub fn and(mut self, transfer: Transfer) -> Self {
        self.transfer = Some(transfer);
        self
    }

    /// Sets a key of the context. It is stored with the result, and the model does not see it.
    ///
    /// ```
    /// use handover::{ToolError, ToolOutput};
    ///
    /// async fn sign_in() -> Result<ToolOutput, ToolError> {
    ///     Ok(ToolOutput::json(&"Signed in.")?.set("customer", 4711))
    /// }
    /// ```
    #[must_use]
    pub fn set(mut self, key: &str, value: impl Into<Value>) -> Self {
        self.sets.insert(key.into(), value.into());
        self
    }

    /// Adds an image or a document for the model to see. Guardrails do not read it.
    #[must_use]
    pub fn attach(mut self, attachment: Attachment) -> Self {
        self.attachments.push(attachment);
        self
    }

    /// Refuses a result that cannot be stored. The tool has run by then.
    pub(crate) fn checked(self) -> Result<Self, ToolError> {
        if self.value.as_str().len() > MAX_OUTPUT_BYTES {
            return Err(ToolError::too_large());
        }

        let unknown = |error: Error| ToolError::Unknown(error.message().into());
        let mut attached_bytes = 0;
        for attachment in &self.attachments {
            attachment.check_loaded().map_err(unknown)?;
            attached_bytes += attachment.size();
        }
        if attached_bytes > MAX_ATTACHMENT_BYTES {
            let error = Error::too_large("what it attached", MAX_ATTACHMENT_BYTES);
            return Err(unknown(error));
        }
        Ok(self)
    }

    /// Reads what a program or a server wrote. An object or an array is taken as JSON, and
    /// anything else as text.
    pub(super) fn from_text(text: &str) -> Self {
        let text = text.trim_start_matches(BYTE_ORDER_MARK).trim_end();
        if text.trim_start().starts_with(['{', '['])
            && let Ok(json) = Json::parse(text)
        {
            return Self::from(json);
        }
        Self::from(Json::string(text))
    }

    /// Adds the transfer that the value's field `transfer_to` asks for, if it has that field.
    pub(crate) fn with_requested_transfer(self) -> Self {
        let value: Value = self.value.read().unwrap_or_default();
        let Some(agent) = value["transfer_to"].as_str() else {
            return self;
        };
        let reason = value["reason"].as_str().unwrap_or_default();
        self.and(Transfer::to(agent).reason(reason))
    }
}

impl From<Json> for ToolOutput {
    fn from(value: Json) -> Self {
        Self {
            value,
            attachments: Vec::new(),
            transfer: None,
            sets: Map::new(),
        }
    }
}

/// A tool's decision to hand the conversation to another agent, with no model call.
///
/// The receiver can be any agent of the team, and the loop rules apply. If the sender has a
/// handoff to that agent, its note and its filter apply too.
#[derive(Clone, Debug)]
pub struct Transfer {
    pub(crate) to: Name,
    pub(crate) reason: Text,
}

impl Transfer {
    /// Creates a transfer to `agent`.
    pub fn to(agent: &str) -> Self {
        Self {
            to: agent.into(),
            reason: Text::default(),
        }
    }

    /// Sets the reason that the receiver is told.
    #[must_use]
    pub fn reason(mut self, reason: impl Into<Text>) -> Self {
        self.reason = reason.into();
        self
    }
}
