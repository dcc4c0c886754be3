//! Which format a record needs.
//!
//! A record carries the lowest format that can read it, and not the format of its writer. So
//! during a rolling deploy, an old replica is locked out only of the threads that use something
//! new.
//!
//! | Format | Adds |
//! | --- | --- |
//! | 1 | All that 0.1.0 wrote |
//! | 2 | What the functions below place there |
//!
//! A new field needs no new format if an old reader does no harm by ignoring it. Anything else
//! does: a new kind of entry, a new variant of an enum, or a field that changes what happens next.

use crate::attachment::Attachment;
use crate::error::{Code, Error};
use crate::log::{Entry, ReplyFault, RunOptions, RunStart, Stage};
use crate::reply::Finish;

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
/// The matches in this file have no wildcard, so that whoever adds something must place it. An
/// entry that holds messages must also be added to [`Entry::attachments`].
pub(super) fn lowest_reader(entry: &Entry) -> u32 {
    if entry.attachments().into_iter().any(Attachment::is_stored) {
        return 2;
    }
    match entry {
        Entry::RunStarted(start) => lowest_reader_of_start(start),
        Entry::Delegated { entry, .. } => lowest_reader(entry),
        Entry::RunFinished {
            error: Some(error), ..
        } => lowest_reader_of_code(error.code()),
        Entry::ModelReplied(reply) => lowest_reader_of_finish(reply.finish),
        Entry::Blocked(block) => lowest_reader_of_stage(block.stage),
        Entry::ApprovalDecided { decision, .. } if decision.arguments.is_some() => 2,
        Entry::ToolEnded { attachments, .. } if !attachments.is_empty() => 2,
        Entry::ToolEnded { sets: Some(_), .. }
        | Entry::AskedAgain {
            fault: ReplyFault::DoubtfulCall,
            ..
        }
        | Entry::Joined(_)
        | Entry::ConfirmationRequired { .. }
        | Entry::Arriving(_)
        | Entry::Keyed { .. }
        | Entry::Held { .. }
        | Entry::LeftToModel { .. }
        | Entry::HandedBack {}
        | Entry::Rewound { .. }
        | Entry::ContextChanged { .. }
        | Entry::HistoryChecked { .. }
        | Entry::TrimTried { .. }
        | Entry::FellBack { .. }
        | Entry::CutReplyKept {}
        | Entry::Settled { .. } => 2,
        Entry::RunFinished { error: None, .. }
        | Entry::Imported { .. }
        | Entry::RunResumed { .. }
        | Entry::ModelRequested { .. }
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
        | Entry::Spent(_)
        | Entry::HumanReplied { .. }
        | Entry::Renamed { .. } => 1,
    }
}

fn lowest_reader_of_start(start: &RunStart) -> u32 {
    // A reader that ignored the effects would resume the run, and repeat them.
    if !start.effects.is_empty() {
        return 2;
    }
    // A reader that ignored the overrides would let a caller say who the user is.
    if start.overrides.is_some() {
        return 2;
    }
    lowest_reader_of_options(&start.options)
}

fn lowest_reader_of_finish(finish: Finish) -> u32 {
    match finish {
        Finish::Cancelled => 2,
        Finish::Stop | Finish::ToolCalls | Finish::Length | Finish::Refusal | Finish::Error => 1,
    }
}

fn lowest_reader_of_stage(stage: Stage) -> u32 {
    match stage {
        Stage::Result => 2,
        Stage::Input | Stage::Output | Stage::Tool => 1,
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
        Code::Internal | Code::Guardrail | Code::Abandoned | Code::Stale => 2,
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
