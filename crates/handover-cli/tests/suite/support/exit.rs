//! The exit statuses that the manual promises.

/// The command did its work, or its run completed.
pub const SUCCESS: i32 = 0;

/// The run failed, or another error occurred.
pub const FAILURE: i32 = 1;

/// The arguments, the input or the team file are not valid.
pub const USAGE: i32 = 2;

/// The thread waits for an approval or for a person.
pub const WAITING: i32 = 3;

/// A guardrail, a limit or a cancellation stopped the run.
pub const STOPPED: i32 = 4;
