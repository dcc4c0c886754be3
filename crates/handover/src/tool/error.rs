//! The ways in which a call can fail.

use std::error::Error as StdError;

use handover_core::{Code, Error};

use crate::tool::MAX_OUTPUT_BYTES;

/// The reason why a call has no result.
///
/// A tool function may return any other error too. That counts as [`Failed`](Self::Failed), unless
/// it is or wraps an [`Error`] with the code `invalid_context`, which is [`Fatal`](Self::Fatal).
#[derive(Clone, Debug, thiserror::Error)]
#[non_exhaustive]
pub enum ToolError {
    /// The call failed. The model reads the text, and may try again.
    #[error("{0}")]
    Failed(String),
    /// The call may have had its effect, as when a connection is lost.
    ///
    /// Unless the tool is idempotent, the model is told `outcome_unknown`, and the next call to the
    /// tool needs approval.
    #[error("{0}")]
    Unknown(String),
    /// The application is at fault, as when the run's context has the wrong type. No model can
    /// mend that, so the run fails with this error.
    #[error(transparent)]
    Fatal(Error),
}

impl ToolError {
    /// Creates the error for a result that is past the limit. The tool has run by then.
    pub(crate) fn too_large() -> Self {
        let error = Error::too_large("its output", MAX_OUTPUT_BYTES);
        Self::Unknown(error.message().into())
    }

    /// Classifies the error that a tool function returned.
    pub(super) fn from_boxed(error: Box<dyn StdError + Send + Sync>) -> Self {
        let error = match error.downcast::<Self>() {
            Ok(tool_error) => return *tool_error,
            Err(other) => other,
        };
        match find_context_error(&*error) {
            Some(context_error) => Self::Fatal(context_error.clone()),
            None => Self::Failed(error.to_string()),
        }
    }
}

impl From<Error> for ToolError {
    fn from(error: Error) -> Self {
        match error.code() {
            Code::InvalidContext => Self::Fatal(error),
            _ => Self::Failed(error.message().into()),
        }
    }
}

/// Returns the first `invalid_context` error among `error` and its sources.
fn find_context_error<'a>(mut error: &'a (dyn StdError + 'static)) -> Option<&'a Error> {
    loop {
        if let Some(own) = error.downcast_ref::<Error>()
            && own.code() == Code::InvalidContext
        {
            return Some(own);
        }
        error = error.source()?;
    }
}
