//! The `handover` command. It reads arguments and prints; everything else is the library's.

mod args;
mod chat;
mod check;
mod eval;
mod init;
mod input;
mod output;
mod runs;
mod signals;
mod threads;

use std::path::Path;
use std::process::ExitCode;

use clap::Parser;
use handover::{Code, Error, Store, TeamFile};

use self::args::{Cli, Command, Options};

#[tokio::main(flavor = "current_thread")]
async fn main() -> ExitCode {
    let Cli { command, options } = Cli::parse();
    let result = match command {
        Command::Run(args) => runs::run(args, &options).await,
        Command::Chat(args) => chat::chat(args, &options).await,
        Command::Approve(args) => runs::approve(args, &options).await,
        Command::Resume(target) => runs::go_on(&target, &options, handover::Thread::resume).await,
        Command::Cancel(target) => runs::go_on(&target, &options, handover::Thread::cancel).await,
        Command::Reply { target, text, to, who } => threads::reply(&target, &text, to, &who, &options).await,
        Command::Reassign { target, agent } => threads::reassign(&target, &agent, &options).await,
        Command::Threads(command) => threads::manage(command, &options).await,
        Command::Check { team, graph } => check::check(&team, graph, &options),
        Command::Eval(args) => eval::eval(args, &options).await,
        Command::Init { dir } => init::init(&dir),
    };
    output::exit(result.unwrap_or_else(|error| output::failure(&error, &options)))
}

impl Options {
    fn team(&self, path: &Path) -> Result<TeamFile, Error> {
        match &self.model {
            Some(model) => TeamFile::load_with_model(path, model),
            None => TeamFile::load(path),
        }
    }

    /// Opens the store, and makes it if need be.
    fn new_or_existing_store(&self) -> Result<Store, Error> {
        // The URL is not repeated, since it may hold a password.
        if self.store.to_string_lossy().contains("://") {
            return Err(Error::new(
                Code::InvalidInput,
                "the store is given as a URL",
                "give the path of a SQLite file",
            ));
        }
        Store::sqlite(&self.store)
    }

    /// For commands that need a thread to exist: looking for one leaves no empty store behind.
    fn store(&self) -> Result<Store, Error> {
        let is_absent =
            self.store.try_exists().is_ok_and(|exists| !exists) && !self.store.to_string_lossy().contains("://");
        if is_absent { Ok(Store::memory()) } else { self.new_or_existing_store() }
    }
}
