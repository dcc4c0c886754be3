//! The subcommands that start, finish or stop a run: `run`, `resume` and `cancel`.

use handover::{Error, Run, Sending, Thread, UserMessage};

use super::outcome;
use super::session::Session;
use super::standing::Standing;
use crate::args::{RunArgs, SendArgs, Target};
use crate::exit::Exit;
use crate::options::Options;
use crate::watch::{AgentNames, Screen, watch};
use crate::{input, output};

/// `handover run`: answers one message.
pub async fn run(args: &RunArgs, options: &Options) -> Result<Exit, Error> {
    let team = options.load_team(&args.send.team)?.team;
    let mut message = UserMessage::new(input::message(&args.message)?);
    for path in &args.attach {
        message.attachments.push(input::attachment(path)?);
    }

    let session = Session::open_or_create(team, &args.send, options).await?;
    let mut run = send(&session.thread, message, &args.send)?;
    if let Some(agent) = &args.to {
        run = run.to(agent);
    }
    if let Some(key) = &args.key {
        run = run.key(key);
    }

    // The user needs a new thread's id to go on with it. JSON output has the id already.
    if args.send.thread.is_none() && options.is_for_people() {
        output::note(&format!("thread {}", session.thread.id()));
    }
    let result = watch(run, options, Screen::new(AgentNames::Hidden)).await;
    outcome::finish(&session, result, None).await
}

/// `handover resume`: finishes an interrupted or failed run.
pub async fn resume(target: &Target, options: &Options) -> Result<Exit, Error> {
    let session = Session::open(target, options).await?;
    let before = session.standing().await?;
    continue_thread(&session, session.thread.resume(), &before).await
}

/// `handover cancel`: stops a thread's current run.
pub async fn cancel(target: &Target, options: &Options) -> Result<Exit, Error> {
    let session = Session::open(target, options).await?;
    let before = session.standing().await?;
    continue_thread(&session, session.thread.cancel(), &before).await
}

/// Prepares the run for a message, with the context and the limits of the command line.
pub fn send(thread: &Thread, message: UserMessage, args: &SendArgs) -> Result<Run<Sending>, Error> {
    let mut run = thread.send(message);
    if let Some(context) = &args.context {
        run = run.context(&input::context(context)?);
    }
    if let Some(policy) = args.when_busy {
        run = run.when_busy(policy);
    }
    if let Some(turns) = args.max_turns {
        run = run.max_turns(turns);
    }
    if let Some(handoffs) = args.max_handoffs {
        run = run.max_handoffs(handoffs);
    }
    Ok(run)
}

/// Goes on with the thread's run and then with any queued messages, and reports what came of them.
///
/// `before` is where the thread stands at the start.
pub async fn continue_thread<Kind>(
    session: &Session<'_>,
    run: Run<Kind>,
    before: &Standing,
) -> Result<Exit, Error> {
    let screen = Screen::new(AgentNames::Hidden).with_queued_messages();
    let result = watch(run, session.options, screen).await;
    outcome::finish(session, result, Some(before)).await
}
