//! The `command` keys of tools, MCP servers and guardrails.

use std::path::Path;

use super::diagnostics::Diagnostics;
use super::format;
use super::values::Span;
use crate::Program;

/// Returns the program that `command` runs in `folder`, and warns if its file is missing.
pub(super) fn load(
    command: &format::Command,
    folder: &Path,
    diagnostics: &mut Diagnostics,
) -> Option<Program> {
    load_words(command.get_ref(), command.span(), folder, diagnostics)
}

/// Does what [`load`] does, for the words of a command that is at `span`.
pub(super) fn load_words(
    words: &[String],
    span: Span,
    folder: &Path,
    diagnostics: &mut Diagnostics,
) -> Option<Program> {
    if words.is_empty() {
        let hint = "list the program and then its arguments";
        diagnostics.reject(span, "the command is empty", hint);
        return None;
    }
    let program = Program::new(words).folder(folder);

    // A bare name stays relative. It is looked up in the search path when the program starts.
    let path = program.path();
    if path.is_absolute() && !path.exists() {
        let message = format!("there is no program {}", path.display());
        let hint = "a relative path starts at the team file's folder";
        diagnostics.warn(span, message, hint);
    }
    Some(program)
}

/// Applies a table's `env` and `pass_env` keys to its program.
pub(super) fn with_environment(
    mut program: Program,
    env: &format::Environment,
    pass_env: &[String],
) -> Program {
    for (name, value) in env {
        program = program.env(name, value);
    }
    for name in pass_env {
        program = program.pass_env(name);
    }
    program
}
