//! A program as a tool.

use std::sync::Arc;

use super::{Call, MAX_OUTPUT_BYTES, Tool, ToolError, ToolOutput};
use crate::Program;
use crate::plumbing::process::Output;

impl Tool {
    /// A tool that runs a program. It gets the arguments as JSON on its standard input, the run's context in
    /// `HANDOVER_CONTEXT` and the call's key in `HANDOVER_CALL_KEY`. It writes its result to standard output, and
    /// fails by its exit status.
    pub fn command(name: &str, program: Program) -> Self {
        let program = Arc::new(program);
        Self::with_handler(name, move |call, secrets| {
            run(program.clone(), call, secrets)
        })
    }
}

async fn run(
    program: Arc<Program>,
    call: Call,
    secrets: Arc<[String]>,
) -> Result<ToolOutput, ToolError> {
    let env = [
        ("HANDOVER_CONTEXT", call.context.as_str()),
        ("HANDOVER_CALL_KEY", &call.key),
    ];
    let child = program.spawn(&secrets, &env).map_err(ToolError::Failed)?;
    let output = child
        .communicate(&format!("{}\n", call.arguments), MAX_OUTPUT_BYTES)
        .await;
    let Output {
        status,
        stdout,
        stderr,
    } = output.map_err(|error| ToolError::Unknown(error.to_string()))?;
    let words = if stderr.trim().is_empty() {
        &stdout
    } else {
        &stderr
    }
    .trim();
    match status.code() {
        Some(0) => Ok(ToolOutput::from_text(&stdout)),
        Some(code) => Err(ToolError::Failed(format!(
            "it exited with status {code}: {words}"
        ))),
        None => Err(ToolError::Unknown(format!("it was killed ({status})"))),
    }
}
