//! `handover threads`: the subcommands that work on a store and need no team file.

mod list;
mod transcript;

use std::path::Path;

use handover::store::{Import, MAX_IMPORT_BYTES, Omission};
use handover::testing::{Words, thread_to_test};
use handover::{Error, Example, Examples};
use serde_json::{Value, json};

use super::standing::Standing;
use crate::args::ThreadsCommand;
use crate::exit::Exit;
use crate::options::Options;
use crate::{input, output};

/// Executes a subcommand of `handover threads`.
pub async fn dispatch(command: ThreadsCommand, options: &Options) -> Result<Exit, Error> {
    match command {
        ThreadsCommand::List(args) => list::list(args, options).await?,
        ThreadsCommand::Show { id, agent } => show(&id, agent.as_deref(), options).await?,
        ThreadsCommand::Delete { id } => delete(&id, options).await?,
        ThreadsCommand::Export { id } => export(&id, options).await?,
        ThreadsCommand::ToTest { id, wording } => to_test(&id, wording.words(), options).await?,
        ThreadsCommand::Examples { agent } => examples(agent.as_deref(), options).await?,
        ThreadsCommand::Import { id, file } => import(&id, &file, options).await?,
    }
    Ok(Exit::Success)
}

async fn show(id: &str, agent: Option<&str>, options: &Options) -> Result<(), Error> {
    let store = options.store.open().await?;
    let standing = Standing::read(&store, id).await?;

    match agent {
        Some(agent) => transcript::print_view(id, &standing.snapshot, agent, options)?,
        None => transcript::print_thread(id, &standing, options),
    }
    Ok(())
}

async fn delete(id: &str, options: &Options) -> Result<(), Error> {
    let store = options.store.open().await?;
    store.delete(id).await?;

    if options.json {
        output::json(&json!({"thread": id, "deleted": true}));
    } else {
        output::line(&format!("deleted thread {id}"));
    }
    Ok(())
}

async fn export(id: &str, options: &Options) -> Result<(), Error> {
    let store = options.store.open().await?;
    output::json_lines(store.log(id).await?);
    Ok(())
}

async fn to_test(id: &str, words: Words, options: &Options) -> Result<(), Error> {
    let store = options.store.open().await?;
    let test = thread_to_test(&store, id, words).await?;

    if options.json {
        output::json(&json!({"thread": id, "test": test}));
    } else {
        output::text(&test);
    }
    Ok(())
}

async fn import(id: &str, file: &Path, options: &Options) -> Result<(), Error> {
    let text = input::text(file, MAX_IMPORT_BYTES)?;
    let import = Import::parse(&text).map_err(|error| error.within(file.display()))?;
    // The text may be large, and is not needed while the log is stored.
    drop(text);

    let store = options.store.open_or_create().await?;
    store.import(id, &import.log).await?;

    let left_out: Vec<String> = import.omissions.iter().map(Omission::to_string).collect();
    if options.json {
        output::json(&json!({"thread": id, "imported": true, "left_out": left_out}));
    } else {
        output::line(&format!("imported thread {id}"));
    }
    for omission in left_out {
        output::note(&format!("warning: left out {omission}"));
    }
    Ok(())
}

async fn examples(agent: Option<&str>, options: &Options) -> Result<(), Error> {
    let store = options.store.open().await?;
    let examples = Examples::from_store(&store, agent).await?;

    if options.json {
        let rows: Vec<Value> = examples.rows().iter().map(example_json).collect();
        output::json(&json!({"rows": rows}));
    } else {
        output::text(&examples.to_csv());
        let count = examples.rows().len();
        output::note(&format!("{count} examples from {}", options.store));
    }
    Ok(())
}

fn example_json(example: &Example) -> Value {
    let agent = example.agent.as_deref().unwrap_or("none");
    json!({"text": example.text, "agent": agent})
}
