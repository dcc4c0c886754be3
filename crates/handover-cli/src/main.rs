//! The `handover` command.

use std::env;
use std::process::ExitCode;

fn main() -> ExitCode {
    ExitCode::from(handover_cli::run(env::args_os(), None))
}
