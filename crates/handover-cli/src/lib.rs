//! The `handover` command, for its own binary and for the Python package to run.
//!
//! This crate reads arguments and prints results. All the work on teams, threads and runs is the
//! library's. `args` holds the grammar, and `commands` a module for each group of subcommands.

mod args;
mod commands;
mod exit;
mod input;
mod library_warnings;
mod options;
mod output;
mod signals;
mod teams;
mod watch;

use std::ffi::OsString;
use std::sync::Arc;

use clap::Parser;
use handover::{Code, Error};
use tokio::runtime::{Builder, Runtime};

use self::args::{Cli, Command};
pub use self::commands::Serving;
use self::exit::Exit;
use self::options::Options;
pub use self::teams::Importer;

/// Runs a command line, whose first word is the program's name, and returns the exit status.
///
/// With an `importer`, a team may also be named as `MODULE:NAME`.
pub fn run(
    arguments: impl IntoIterator<Item = OsString>,
    importer: Option<Arc<dyn Importer>>,
) -> u8 {
    let Cli {
        command,
        mut options,
    } = Cli::parse_from(arguments);
    options.importer = importer;
    library_warnings::print_from_now_on();

    let mut exit = match execute(command, &options) {
        Ok(exit) => exit,
        Err(error) => {
            output::error(&error, &options);
            Exit::from(&error)
        }
    };
    if let Some(error) = output::write_error() {
        output::note(&format!("error: the output could not be written: {error}"));
        exit = Exit::Failure;
    }
    exit.code()
}

fn execute(command: Command, options: &Options) -> Result<Exit, Error> {
    let runtime = runtime_for(&command, options)?;
    runtime.block_on(commands::dispatch(command, options))
}

fn runtime_for(command: &Command, options: &Options) -> Result<Runtime, Error> {
    // Only a server has work for more than one thread, and only an imported team may block one.
    let mut builder = if matches!(command, Command::Serve(_)) || options.importer.is_some() {
        Builder::new_multi_thread()
    } else {
        Builder::new_current_thread()
    };

    builder.enable_all().build().map_err(|error| {
        let message = format!("cannot start: {error}");
        Error::new(Code::Unavailable, message, "check the process's limits")
    })
}
