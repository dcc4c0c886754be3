//! Which format a record needs.
//!
//! A record carries the lowest format that can read it, and not the format of its writer. So
//! during a rolling deploy, an old replica is locked out only of the threads that use something
//! new.
//!
//! | Format | Adds |
//! | --- | --- |
//! | 1 | All that is not listed below |
//! | 2 | An output schema for one run, and the error code `internal` |
//!
//! A new field needs no new format if an old reader does no harm by ignoring it. Anything else
//! does: a new kind of entry, a new variant of an enum, or a field that changes what happens next.

use crate::error::{Code, Error};
use crate::log::entry::{Entry, RunOptions};

/// The newest format that this release reads.
pub const FORMAT_VERSION: u32 = 2;

/// Refuses a record that needs a later format than this release reads.
pub(super) fn check(lowest_reader: u32) -> Result<(), Error> {
    if lowest_reader <= FORMAT_VERSION {
        return Ok(());
    }
    Err(Error::new(
        Code::NewerFormat,
        format!(
            "the log is in format {lowest_reader}, and this version reads up to format {FORMAT_VERSION}"
        ),
        "upgrade handover; nothing was changed",
    ))
}

/// Returns the lowest format that can read an entry.
///
/// The matches in this file have no wildcard, so that whoever adds something must place it.
pub(super) fn lowest_reader(entry: &Entry) -> u32 {
    match entry {
        Entry::RunStarted(start) => lowest_reader_of_options(&start.options),
        Entry::Delegated { entry, .. } => lowest_reader(entry),
        Entry::RunFinished {
            error: Some(error), ..
        } => lowest_reader_of_code(error.code()),
        Entry::RunFinished { error: None, .. }
        | Entry::Imported { .. }
        | Entry::RunResumed {}
        | Entry::ModelRequested { .. }
        | Entry::ModelReplied(_)
        | Entry::AskedAgain { .. }
        | Entry::Routed { .. }
        | Entry::CallChecked { .. }
        | Entry::ApprovalRequired { .. }
        | Entry::ApprovalDecided { .. }
        | Entry::ToolStarted { .. }
        | Entry::ToolEnded { .. }
        | Entry::HandoffRefused { .. }
        | Entry::Moved(_)
        | Entry::Admitted { .. }
        | Entry::Trimmed { .. }
        | Entry::Rejected { .. }
        | Entry::Blocked(_)
        | Entry::Spent(_)
        | Entry::HumanReplied { .. }
        | Entry::Renamed { .. } => 1,
    }
}

fn lowest_reader_of_options(options: &RunOptions) -> u32 {
    let RunOptions {
        max_turns: _,
        max_handoffs: _,
        tool_choice: _,
        alone: _,
        output_schema,
    } = options;

    // A reader that ignored the schema would resume the run, and answer in another shape.
    if output_schema.is_some() { 2 } else { 1 }
}

fn lowest_reader_of_code(code: Code) -> u32 {
    match code {
        Code::Internal => 2,
        Code::InvalidTeam
        | Code::InvalidInput
        | Code::TooLarge
        | Code::InvalidContext
        | Code::UnknownAgent
        | Code::UnknownThread
        | Code::Busy
        | Code::KeyReused
        | Code::NotPending
        | Code::ApprovalExpired
        | Code::WrongState
        | Code::Unfinished
        | Code::Overloaded
        | Code::Unauthorized
        | Code::Forbidden
        | Code::NotFound
        | Code::Unavailable
        | Code::MissingKey
        | Code::Provider
        | Code::Length
        | Code::Refusal
        | Code::EmptyReply
        | Code::InvalidOutput
        | Code::MustRoute
        | Code::ToolChoice
        | Code::Tool
        | Code::Store
        | Code::LeaseLost
        | Code::Damaged
        | Code::NewerFormat => 1,
    }
}
