//! The subcommands.

mod approve;
mod chat;
mod check;
mod eval;
mod interrupt;
mod outcome;
mod replay;
mod report;
mod run;
mod serve;
mod session;
mod setup;
mod standing;
mod takeover;
mod test;
mod threads;
mod users;

use handover::Error;

pub use self::report::ReportArgs;
pub use self::serve::Serving;
use crate::args::Command;
use crate::exit::Exit;
use crate::options::Options;

/// Executes a subcommand. The caller prints the error, if there is one.
pub async fn dispatch(command: Command, options: &Options) -> Result<Exit, Error> {
    match command {
        Command::Run(args) => run::run(&args, options).await,
        Command::Chat(args) => chat::chat(&args, options).await,
        Command::Approve(args) => approve::approve(&args, options).await,
        Command::Resume(target) => run::resume(&target, options).await,
        Command::Cancel(target) => run::cancel(&target, options).await,
        Command::Reply(args) => takeover::reply(&args, options).await,
        Command::Reassign(args) => takeover::reassign(&args, options).await,
        Command::Settle(args) => takeover::settle(&args, options).await,
        Command::Threads(command) => threads::dispatch(command, options).await,
        Command::Users(command) => users::dispatch(command, options).await,
        Command::Check(args) => check::check(&args, options).await,
        Command::Test(args) => test::test(&args, options).await,
        Command::Replay(args) => replay::replay(&args, options).await,
        Command::Eval(args) => eval::eval(&args, options).await,
        Command::Serve(args) => serve::serve(&args, options).await,
        Command::Report(args) => report::report(&args, options).await,
        Command::Init { dir } => setup::init(&dir),
        Command::Schema => Ok(setup::schema()),
        Command::Completions { shell } => Ok(setup::completions(shell)),
    }
}
