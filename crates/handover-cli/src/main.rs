//! The `handover` command.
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
mod watch;

use std::process::ExitCode;

use clap::Parser;
use handover::{Code, Error};
use tokio::runtime::{Builder, Runtime};

use self::args::{Cli, Command};
use self::exit::Exit;
use self::options::Options;

fn main() -> ExitCode {
    let Cli { command, options } = Cli::parse();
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
    ExitCode::from(exit.code())
}

fn execute(command: Command, options: &Options) -> Result<Exit, Error> {
    let runtime = runtime_for(&command)?;
    runtime.block_on(commands::dispatch(command, options))
}

fn runtime_for(command: &Command) -> Result<Runtime, Error> {
    // Only a server has work for more than one thread.
    let mut builder = match command {
        Command::Serve(_) => Builder::new_multi_thread(),
        _ => Builder::new_current_thread(),
    };

    builder.enable_all().build().map_err(|error| {
        let message = format!("cannot start: {error}");
        Error::new(Code::Unavailable, message, "check the process's limits")
    })
}
