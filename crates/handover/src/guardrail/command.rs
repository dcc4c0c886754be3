//! The guardrail that runs a program on each text.

use std::sync::Arc;

use handover_core::MAX_MESSAGE_BYTES;

use super::{Guardrail, Inspection, Verdict};
use crate::plumbing::process::Program;

/// A verdict may hold a whole rewritten message, which JSON's escapes make several times longer.
pub(super) const MAX_OUTPUT_BYTES: usize = 8 * MAX_MESSAGE_BYTES;

/// With statuses from here on, shells and wrappers say that a program timed out, could not be
/// started or was killed. None of those is a verdict.
const FIRST_STATUS_OF_THE_SYSTEM: i32 = 124;

const NO_VERDICT: &str = r#"its command printed no verdict such as {"verdict": "allow"}"#;

impl Guardrail {
    /// Creates a guardrail that runs a program on each text.
    ///
    /// The program gets the text on its standard input, and the environment variables
    /// `HANDOVER_STAGE`, `HANDOVER_AGENT`, `HANDOVER_TOOL` and `HANDOVER_CONTEXT`. It allows the
    /// text by exiting with status 0 and no output, and blocks the text by a status up to 123. It may
    /// also print a [`Verdict`] as JSON, such as `{"verdict": "rewrite", "text": "…"}`.
    pub fn command(name: &str, program: Program) -> Self {
        let program = Arc::new(program);
        Self::fallible(name, move |inspection| {
            ask_program(Arc::clone(&program), inspection)
        })
    }
}

async fn ask_program(program: Arc<Program>, inspection: Inspection) -> Result<Verdict, String> {
    let tool = inspection.tool.as_deref().unwrap_or_default();
    let stage = inspection.stage.to_string();
    let env = [
        ("HANDOVER_STAGE", stage.as_str()),
        ("HANDOVER_AGENT", &inspection.agent),
        ("HANDOVER_TOOL", tool),
        ("HANDOVER_CONTEXT", inspection.context.as_str()),
    ];
    let child = program.spawn(&inspection.shared.secrets, &env)?;
    let output = child
        .communicate(&inspection.text, MAX_OUTPUT_BYTES)
        .await
        .map_err(|error| error.to_string())?;

    // What a failing program prints is not kept, since it may quote the text.
    let ending = format!("its command ended with {}", output.status);
    match output.status.code() {
        Some(0) => {}
        Some(code) if code < FIRST_STATUS_OF_THE_SYSTEM => return Ok(Verdict::block(ending)),
        Some(_) | None => return Err(ending),
    }

    read_verdict(&output.stdout).ok_or_else(|| NO_VERDICT.to_owned())
}

/// Reads what a program or a server has answered. Silence allows the text.
pub(super) fn read_verdict(answer: &str) -> Option<Verdict> {
    let answer = answer.trim_start_matches('\u{feff}').trim();
    if answer.is_empty() {
        return Some(Verdict::Allow);
    }
    serde_json::from_str(&handover_core::mend_surrogates(answer)).ok()
}
