//! Kills a program together with all that it has started.

use std::fs;

use rustix::process::{Pid, Signal, kill_process, kill_process_group};

/// Kills the process group that the process with the id `leader` started.
///
/// On Linux this includes descendants that have left the group, as `timeout` and `setsid` do.
pub(super) fn kill_tree(leader: u32) {
    let mut family = Vec::new();
    let mut unvisited = Vec::from_iter(Pid::from_raw(leader.cast_signed()));

    // Each signal fails if its process or group is gone already.
    while let Some(process) = unvisited.pop() {
        // A stopped process cannot start another child once its children have been listed.
        let _ = kill_process(process, Signal::STOP);
        unvisited.extend(children(process));
        family.push(process);
    }
    for process in family.into_iter().rev() {
        let _ = kill_process_group(process, Signal::KILL);
        let _ = kill_process(process, Signal::KILL);
    }
}

/// Returns the children of a process, or none on a system that does not list them.
fn children(parent: Pid) -> Vec<Pid> {
    let Ok(threads) = fs::read_dir(format!("/proc/{parent}/task")) else {
        return Vec::new();
    };

    let mut children = Vec::new();
    for thread in threads.flatten() {
        let list = fs::read_to_string(thread.path().join("children")).unwrap_or_default();
        let ids = list.split_whitespace().filter_map(|id| id.parse().ok());
        children.extend(ids.filter_map(Pid::from_raw));
    }
    children
}
