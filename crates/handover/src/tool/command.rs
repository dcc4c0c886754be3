//! A program as a tool.

use std::sync::Arc;

use crate::plumbing::process::{Output, Program};
use crate::tool::{Call, MAX_OUTPUT_BYTES, Secrets, Tool, ToolError, ToolOutput};

/// The exit status with which `timeout` says that it has ended its command.
const TIMED_OUT: i32 = 124;
/// A shell reports that its command died of a signal as this number plus the signal's.
const SIGNAL_BASE: i32 = 128;

impl Tool {
    /// Creates a tool that runs a program.
    ///
    /// The program gets the arguments as JSON on its standard input, the run's context in
    /// `HANDOVER_CONTEXT`, and the call's key in `HANDOVER_CALL_KEY`. `HANDOVER_THREAD`,
    /// `HANDOVER_RUN` and `HANDOVER_AGENT` say where the call was made. The program writes its result
    /// to standard output. An exit status other than 0 fails the call.
    ///
    /// Death by a signal is an [unknown outcome](ToolError::Unknown). So are the statuses with
    /// which wrappers report such a death: 124, and those above 128.
    pub fn command(name: &str, program: Program) -> Self {
        let program = Arc::new(program);
        Self::with_handler(name, move |call, secrets| {
            run(Arc::clone(&program), call, secrets)
        })
    }
}

async fn run(program: Arc<Program>, call: Call, secrets: Secrets) -> Result<ToolOutput, ToolError> {
    let env = [
        ("HANDOVER_CONTEXT", call.context.as_str()),
        ("HANDOVER_CALL_KEY", call.key.as_str()),
        (
            "HANDOVER_THREAD",
            call.thread.as_deref().unwrap_or_default(),
        ),
        ("HANDOVER_RUN", call.run.as_str()),
        ("HANDOVER_AGENT", call.agent.as_str()),
    ];
    let child = program.spawn(&secrets, &env).map_err(ToolError::Failed)?;

    // The program has started, so it may have had its effect whatever goes wrong from here.
    let input = format!("{}\n", call.arguments);
    let output = child
        .communicate(&input, MAX_OUTPUT_BYTES)
        .await
        .map_err(|error| ToolError::Unknown(error.to_string()))?;

    let status = output.status;
    match status.code() {
        Some(0) => Ok(ToolOutput::from_text(&output.stdout)),
        Some(code) => {
            let message = match failure_reason(&output) {
                "" => format!("it exited with status {code}"),
                reason => format!("it exited with status {code}: {reason}"),
            };
            if reports_sudden_end(code) {
                Err(ToolError::Unknown(message))
            } else {
                Err(ToolError::Failed(message))
            }
        }
        None => Err(ToolError::Unknown(format!("it was killed ({status})"))),
    }
}

/// Returns whether an exit status may be a wrapper's report that the real program was cut off.
fn reports_sudden_end(code: i32) -> bool {
    // The high statuses include 255, with which `ssh` reports a lost connection. On Windows, a
    // program that crashes has a negative status.
    code == TIMED_OUT || code > SIGNAL_BASE || code.is_negative()
}

/// Returns what a failed program wrote to standard error, or else to standard output.
fn failure_reason(output: &Output) -> &str {
    let stderr = output.stderr.trim();
    if stderr.is_empty() {
        output.stdout.trim()
    } else {
        stderr
    }
}
