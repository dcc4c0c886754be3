//! What the log keeps of how a call was decided, and of how it ended.

use serde::{Deserialize, Serialize};

use crate::json::Json;
use crate::text::{Name, Text};

/// A `CallEnding` says how a call ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum CallEnding {
    /// The tool ran and gave a result.
    Done,
    /// The tool ran and failed.
    Failed,
    /// The tool timed out or lost its connection, and may have had its effect.
    Unknown,
    /// The run stopped while the tool ran, which may have had its effect.
    CutOff,
    /// The tool never started.
    NotRun,
    /// The delegate began, and gave no report.
    Unreported,
    /// The transfer is applied.
    Transferred,
    /// A rule, a guardrail or a person refused the transfer.
    Refused,
    /// The call concerns only its sender: the tool does not exist, or the transfer came to nothing.
    Void,
}

impl CallEnding {
    /// Returns whether the model is told that the call failed.
    pub(crate) fn is_error(self) -> bool {
        !matches!(self, Self::Done | Self::Transferred)
    }

    /// Returns whether a tool or a delegate began its work.
    pub(crate) fn has_run(self) -> bool {
        match self {
            Self::Done | Self::Failed | Self::Unknown | Self::CutOff | Self::Unreported => true,
            Self::NotRun | Self::Transferred | Self::Refused | Self::Void => false,
        }
    }
}

/// A `Decision` is the answer of a person, or of a timeout, to a pending call.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Decision {
    /// Whether the call may run.
    pub approve: bool,
    /// Who decided.
    pub by: Option<Name>,
    /// Why they decided so. The model reads the reason for a denial.
    pub reason: Option<Text>,
    /// The arguments that the call runs with, in place of those that the model wrote.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub arguments: Option<Json>,
}

impl Decision {
    /// The reason for denying the calls that a new message leaves behind. Readers of logs go by it.
    #[doc(hidden)]
    pub const MOVED_ON: &str = "the user sent a new message";

    /// Creates the decision that a call may run.
    pub fn approval() -> Self {
        Self {
            approve: true,
            ..Self::default()
        }
    }

    /// Creates the decision that a call may not run.
    pub fn denial() -> Self {
        Self::default()
    }
}
