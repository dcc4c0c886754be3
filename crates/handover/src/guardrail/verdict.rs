//! What a guardrail decides.

use serde::Deserialize;

/// A `Verdict` is what a guardrail decides about one text.
///
/// A verdict's reason is stored and shown, so the reason should not quote the text.
#[derive(Clone, Debug, PartialEq, Eq, Deserialize)]
#[serde(tag = "verdict", rename_all = "snake_case")]
#[non_exhaustive]
pub enum Verdict {
    /// The text passes unchanged.
    Allow,
    /// Another text passes in place of the original.
    Rewrite {
        /// The new text.
        text: String,
    },
    /// The text does not pass. On input or output the run ends. On a call or a result the model is
    /// told.
    Block {
        /// Why the text is blocked.
        #[serde(default)]
        reason: String,
    },
    /// A person must approve the tool call. On input or output this verdict blocks.
    Ask {
        /// Why the call needs approval.
        #[serde(default)]
        reason: String,
    },
}

impl Verdict {
    /// Creates a verdict that replaces the text.
    pub fn rewrite(text: impl Into<String>) -> Self {
        Self::Rewrite { text: text.into() }
    }

    /// Creates a verdict that blocks the text.
    pub fn block(reason: impl Into<String>) -> Self {
        Self::Block {
            reason: reason.into(),
        }
    }

    /// Creates a verdict that asks a person to approve the tool call.
    pub fn ask(reason: impl Into<String>) -> Self {
        Self::Ask {
            reason: reason.into(),
        }
    }
}
