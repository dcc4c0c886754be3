//! Plays the turns of a conversation on a team whose tools have stand-ins.
//!
//! A test and a replay differ only in where the turns and the stand-ins come from, and in what is
//! then asked of the [`Observed`].

mod answers;
mod joining;
mod observed;
mod pattern;
mod reader;
mod rehearsal;
mod tool_kinds;
mod turn;

pub(super) use self::answers::{Answer, Answers, StandIn, read_result};
pub(super) use self::observed::{Fate, Observed, ObservedCall, Role, denies_access};
pub(super) use self::pattern::{CallPattern, are_equal, contains};
pub(super) use self::reader::LogReader;
pub(super) use self::rehearsal::Rehearsal;
pub(super) use self::tool_kinds::{ToolKind, ToolKinds};
pub(super) use self::turn::{Action, Joining, Sent, Turn};
