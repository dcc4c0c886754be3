//! `handover users`: the subcommands that work on all of one user's threads.

use handover::Error;
use serde_json::json;

use crate::args::UsersCommand;
use crate::exit::Exit;
use crate::options::Options;
use crate::output;

/// Executes a subcommand of `handover users`.
pub async fn dispatch(command: UsersCommand, options: &Options) -> Result<Exit, Error> {
    match command {
        UsersCommand::Forget { user } => forget(&user, options).await?,
    }
    Ok(Exit::Success)
}

async fn forget(user: &str, options: &Options) -> Result<(), Error> {
    let store = options.store.open().await?;
    let deleted = store.forget_user(user).await?;

    if options.json {
        output::json(&json!({"user": user, "deleted": deleted}));
    } else {
        let threads = output::count(deleted as u64, "thread");
        output::line(&format!("deleted {threads} of {user}"));
    }
    Ok(())
}
