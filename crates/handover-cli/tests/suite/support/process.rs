//! Child processes, and assertions on what they printed.

use std::io::Write;
use std::process::{Child, Command, ExitStatus};

use rustix::process::{Pid, Signal, kill_process};
use serde_json::Value;

use super::{assert_contains, exit};

/// Runs a [`Command`] to its end.
pub trait Finish {
    /// Runs the command with nothing on its standard input.
    fn finish(&mut self) -> Finished;

    /// Runs the command with `input` on its standard input.
    fn finish_with_input(&mut self, input: &str) -> Finished;
}

impl Finish for Command {
    fn finish(&mut self) -> Finished {
        Finished::wait_for(self.spawn().unwrap())
    }

    fn finish_with_input(&mut self, input: &str) -> Finished {
        let mut child = self.spawn().unwrap();
        let stdin = child.stdin.as_mut().unwrap();

        // A command may end before it has read everything.
        let _ = stdin.write_all(input.as_bytes());
        Finished::wait_for(child)
    }
}

/// A process that has ended, and all that it printed.
#[derive(Debug)]
pub struct Finished {
    pub status: ExitStatus,
    pub stdout: String,
    pub stderr: String,
}

impl Finished {
    /// Closes the child's standard input, and waits for the child to end.
    pub fn wait_for(child: Child) -> Self {
        let output = child.wait_with_output().unwrap();
        Self {
            status: output.status,
            stdout: String::from_utf8(output.stdout).unwrap(),
            stderr: String::from_utf8(output.stderr).unwrap(),
        }
    }

    #[track_caller]
    pub fn assert_exit(self, expected: i32) -> Self {
        assert_eq!(self.status.code(), Some(expected), "{self:#?}");
        self
    }

    #[track_caller]
    pub fn assert_success(self) -> Self {
        self.assert_exit(exit::SUCCESS)
    }

    #[track_caller]
    pub fn assert_stdout_has(self, expected: &str) -> Self {
        assert_contains(&self.stdout, expected);
        self
    }

    #[track_caller]
    pub fn assert_stderr_has(self, expected: &str) -> Self {
        assert_contains(&self.stderr, expected);
        self
    }

    /// Parses the output of `--json`.
    pub fn json(&self) -> Value {
        serde_json::from_str(&self.stdout).unwrap()
    }

    /// Parses the output of `--events`.
    pub fn events(&self) -> Vec<Value> {
        parse_json_lines(&self.stdout)
    }

    /// Returns the result of the run's first tool call, from the output of `--json`.
    pub fn first_tool_result(&self) -> Value {
        self.json()["steps"][0]["tool_results"][0]["output"].clone()
    }

    /// Returns the code of the error, from the output of `--json`.
    pub fn error_code(&self) -> Value {
        self.json()["error"]["code"].clone()
    }
}

/// Parses text that has one JSON value on each line.
pub fn parse_json_lines(text: &str) -> Vec<Value> {
    text.lines()
        .map(|line| serde_json::from_str(line).unwrap())
        .collect()
}

/// Returns the text of each `text.delta` among `events`.
pub fn text_deltas(events: &[Value]) -> Vec<&str> {
    events
        .iter()
        .filter(|event| event["type"] == "text.delta")
        .map(|event| event["text"].as_str().unwrap())
        .collect()
}

/// A process that is killed when this value is dropped.
pub struct Background {
    pub child: Child,
}

impl Background {
    pub fn spawn(command: &mut Command) -> Self {
        let child = command.spawn().unwrap();
        Self { child }
    }
}

impl Drop for Background {
    fn drop(&mut self) {
        // The process may have ended already.
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}

/// Sends a signal to a child.
pub fn send_signal(child: &Child, signal: Signal) {
    kill_process(Pid::from_child(child), signal).unwrap();
}

/// Returns whether a process is alive. One that is dead but not yet reaped is not.
pub fn is_running(pid: Pid) -> bool {
    let listing = Command::new("ps")
        .args(["-o", "stat=", "-p", &pid.to_string()])
        .output()
        .unwrap();

    let state = listing.stdout.trim_ascii();
    let is_zombie = state.starts_with(b"Z");
    !state.is_empty() && !is_zombie
}
