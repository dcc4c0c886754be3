//! The subcommands that perform one run: `run`, `approve`, `resume` and `cancel`.

use std::borrow::Cow;
use std::path::Path;

use handover::{Deciding, Error, Outcome, Run, Sending, Status, Store, Team, Thread, UserMessage};

use crate::args::{ApproveArgs, RunArgs, SendArgs, Target};
use crate::exit::Exit;
use crate::options::{DEFAULT_STORE, Options};
use crate::watch::{AgentNames, watch};
use crate::{input, output};

/// `handover run`: answers one message.
pub async fn run(args: &RunArgs, options: &Options) -> Result<Exit, Error> {
    let team = options.load_team(&args.send.team)?.team;
    let mut message = UserMessage::new(input::message(&args.message)?);
    for path in &args.attach {
        message.attachments.push(input::attachment(path)?);
    }

    let store = options.store.open_or_create().await?;
    let thread = team.thread(&store, &thread_id(&args.send));
    let mut run = send(&thread, message, &args.send)?;
    if let Some(agent) = &args.to {
        run = run.to(agent);
    }
    if let Some(key) = &args.key {
        run = run.key(key);
    }

    // The user needs a new thread's id to go on with it. JSON output has the id already.
    if args.send.thread.is_none() && options.is_for_people() {
        output::note(&format!("thread {}", thread.id()));
    }
    let result = watch(run, options, AgentNames::Hidden).await;
    shut_down(&team, &store).await;
    Ok(report(&result?, &args.send.team, options))
}

/// `handover approve`: decides a thread's pending calls.
pub async fn approve(args: &ApproveArgs, options: &Options) -> Result<Exit, Error> {
    continue_thread(&args.target, options, |thread| decide(thread, args)).await
}

/// `handover resume`: finishes an interrupted or failed run.
pub async fn resume(target: &Target, options: &Options) -> Result<Exit, Error> {
    continue_thread(target, options, Thread::resume).await
}

/// `handover cancel`: stops a thread's current run.
pub async fn cancel(target: &Target, options: &Options) -> Result<Exit, Error> {
    continue_thread(target, options, Thread::cancel).await
}

/// Returns the id of the thread to send to: the value of `--thread`, or else a new id.
pub fn thread_id(args: &SendArgs) -> String {
    match &args.thread {
        Some(id) => id.clone(),
        None => handover::new_id().into(),
    }
}

/// Prepares the run for a message, with the context and the limits of the command line.
pub fn send(thread: &Thread, message: UserMessage, args: &SendArgs) -> Result<Run<Sending>, Error> {
    let mut run = thread.send(message);
    if let Some(context) = &args.context {
        run = run.context(&input::context(context)?);
    }
    if let Some(turns) = args.max_turns {
        run = run.max_turns(turns);
    }
    if let Some(handoffs) = args.max_handoffs {
        run = run.max_handoffs(handoffs);
    }
    Ok(run)
}

/// Tells the team's `notify` URL of the threads that wait, and stops the team's MCP servers.
pub async fn shut_down(team: &Team, store: &Store) {
    let (notified, ()) = tokio::join!(team.send_notices(store), team.shutdown());
    if let Err(error) = notified {
        output::note(&format!("warning: {error}"));
    }
}

fn decide(thread: &Thread, args: &ApproveArgs) -> Run<Deciding> {
    let mut run = if args.deny {
        thread.deny()
    } else {
        thread.approve()
    };

    for id in &args.call {
        run = run.call(id);
    }
    if let Some(reason) = &args.reason {
        run = run.reason(reason);
    }
    run.by(args.operator.name())
}

/// Performs the run that `prepare` makes on an existing thread, and reports its outcome.
async fn continue_thread<Kind>(
    target: &Target,
    options: &Options,
    prepare: impl FnOnce(&Thread) -> Run<Kind>,
) -> Result<Exit, Error> {
    let team = options.load_team(&target.team)?.team;
    let store = options.store.open().await?;
    let thread = team.thread(&store, &target.thread);

    let result = watch(prepare(&thread), options, AgentNames::Hidden).await;
    shut_down(&team, &store).await;
    Ok(report(&result?, &target.team, options))
}

/// Prints what follows the end of a run, and returns the exit status for its outcome.
fn report(outcome: &Outcome, team_file: &Path, options: &Options) -> Exit {
    if options.json {
        output::json(outcome);
    } else if options.is_for_people() {
        print_next_step(outcome, team_file, options);
    }
    Exit::from(outcome.status)
}

/// If the thread waits for someone, prints the command with which they can go on.
fn print_next_step(outcome: &Outcome, team_file: &Path, options: &Options) {
    let target = target_arguments(outcome, team_file, options);
    match outcome.status {
        Status::Suspended => {
            for call in &outcome.pending {
                let line = format!("pending {}: {} {}", call.id, call.tool, call.arguments);
                output::note(&line);
            }
            output::note(&format!("to go on: handover approve {target} [--deny]"));
        }
        Status::WithHuman => {
            let command = format!("handover reply {target} TEXT [--to AGENT]");
            output::note(&format!("to answer as {}: {command}", outcome.agent));
        }
        _ => {}
    }
}

/// Returns the arguments that select the same team, thread, store and model, quoted for a shell.
fn target_arguments(outcome: &Outcome, team_file: &Path, options: &Options) -> String {
    let mut arguments = vec![quote(&team_file.to_string_lossy()).into_owned()];
    if let Some(thread) = &outcome.thread {
        arguments.push(format_option("thread", thread));
    }

    let store = options.store.to_string();
    if store != DEFAULT_STORE {
        arguments.push(format_option("store", &store));
    }
    if let Some(model) = &options.model {
        arguments.push(format_option("model", model));
    }
    arguments.join(" ")
}

fn format_option(name: &str, value: &str) -> String {
    // After a space, a value that begins with a hyphen would be read as another option.
    let separator = if value.starts_with('-') { '=' } else { ' ' };
    format!("--{name}{separator}{}", quote(value))
}

/// Quotes `text` so that a shell reads it as one word.
fn quote(text: &str) -> Cow<'_, str> {
    shlex::try_quote(text).unwrap_or_default()
}
