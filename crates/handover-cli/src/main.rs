//! The `handover` command. It reads arguments and prints; everything else is the library's.

mod args;
mod chat;
mod check;
mod eval;
mod input;
mod output;
mod runs;
mod serve;
mod setup;
mod signals;
mod store;
mod telemetry;
mod threads;

use std::path::Path;
use std::process::ExitCode;

use clap::Parser;
use handover::{Code, Error, TeamFile};
use tokio::runtime::Builder;

use self::args::{Cli, Command, Options};
use self::output::Exit;

fn main() -> ExitCode {
    let Cli { command, options } = Cli::parse();
    // Only a server has work for more than one thread.
    let is_server = matches!(command, Command::Serve(_));
    let runtime = if is_server {
        Builder::new_multi_thread()
    } else {
        Builder::new_current_thread()
    }
    .enable_all()
    .build();
    let result = runtime
        .map_err(|error| {
            Error::new(
                Code::Unavailable,
                format!("cannot start: {error}"),
                "check the process's limits",
            )
        })
        .and_then(|runtime| runtime.block_on(dispatch(command, &options)));
    output::exit(result.unwrap_or_else(|error| output::failure(&error, &options)))
}

async fn dispatch(command: Command, options: &Options) -> Result<Exit, Error> {
    match command {
        Command::Run(args) => runs::run(args, options).await,
        Command::Chat(args) => chat::chat(args, options).await,
        Command::Approve(args) => runs::approve(args, options).await,
        Command::Resume(target) => runs::go_on(&target, options, handover::Thread::resume).await,
        Command::Cancel(target) => runs::go_on(&target, options, handover::Thread::cancel).await,
        Command::Reply {
            target,
            text,
            to,
            who,
        } => threads::reply(&target, &text, to, &who, options).await,
        Command::Reassign { target, agent } => threads::reassign(&target, &agent, options).await,
        Command::Threads(command) => threads::manage(command, options).await,
        Command::Check { team, graph } => check::check(&team, graph, options),
        Command::Eval(args) => eval::eval(args, options).await,
        Command::Serve(args) => serve::serve(args, options).await,
        Command::Init { dir } => setup::init(&dir),
        Command::Schema => Ok(setup::schema()),
        Command::Completions { shell } => Ok(setup::completions(shell)),
    }
}

impl Options {
    fn team(&self, path: &Path) -> Result<TeamFile, Error> {
        match &self.model {
            Some(model) => TeamFile::load_with_model(path, model),
            None => TeamFile::load(path),
        }
    }
}
