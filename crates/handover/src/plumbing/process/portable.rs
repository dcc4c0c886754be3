//! Starts programs on systems that have no process groups. Only the program itself is killed there.

use std::io;
use std::process::Stdio;

use tokio::process::{Child, Command};

/// There is no watchdog on these systems, so no value of this type exists.
pub(super) enum Watch {}

/// Starts a program whose standard error is a pipe.
pub(super) fn spawn_watched(mut command: Command) -> io::Result<(Child, Option<Watch>)> {
    let child = command.stderr(Stdio::piped()).spawn()?;
    Ok((child, None))
}

/// Does nothing. The program is killed when its handle is dropped.
pub(super) fn kill_tree(_leader: u32) {}
