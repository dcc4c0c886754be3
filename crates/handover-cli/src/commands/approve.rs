//! `handover approve`.

use std::io::{self, IsTerminal};

use handover::{Code, Decider, Error};

use super::run::continue_thread;
use super::session::Session;
use super::standing::{Standing, describe_queued};
use crate::args::ApproveArgs;
use crate::exit::Exit;
use crate::options::Options;
use crate::{input, output};

/// Decides a thread's pending calls, after showing what the user has written since they came up.
pub async fn approve(args: &ApproveArgs, options: &Options) -> Result<Exit, Error> {
    let session = Session::open(&args.target, options).await?;
    let before = session.standing().await?;
    let arguments = args
        .arguments
        .as_deref()
        .map(input::arguments)
        .transpose()?;
    let calls = calls_to_decide(args, &before)?;

    if !before.pending().is_empty() && !before.queued.is_empty() {
        print_queued(&before);

        if !args.deny && can_ask(options) && !confirm(&before, &calls) {
            let command = session.command_line("approve");
            output::note(&format!("nothing was decided; to deny: {command} --deny"));
            return Ok(Exit::Waiting);
        }
    }

    let mut run = if args.deny {
        session.thread.deny()
    } else {
        session.thread.approve()
    };
    for id in &calls {
        run = run.call(id);
    }
    if let Some(arguments) = &arguments {
        run = run.arguments(arguments);
    }
    if let Some(reason) = &args.reason {
        run = run.reason(reason);
    }
    continue_thread(&session, run.by(args.operator.name()), &before).await
}

/// Returns the ids of the calls that are meant. Others may be pending by the time of the decision.
///
/// An approval is no answer to a question that the user was asked, unless it names that call.
fn calls_to_decide(args: &ApproveArgs, standing: &Standing) -> Result<Vec<String>, Error> {
    if !args.call.is_empty() {
        return Ok(args.call.clone());
    }

    let pending = standing.pending();
    let meant = pending
        .iter()
        .filter(|call| args.deny || call.decider == Decider::Operator);
    let ids: Vec<String> = meant.map(|call| call.id.to_string()).collect();

    match pending.first() {
        Some(call) if ids.is_empty() => Err(Error::new(
            Code::NotPending,
            format!("`{}` waits for the user to confirm it", call.tool),
            format!(
                "send the user's answer with `handover run`, or agree for them with --call {}",
                call.id
            ),
        )),
        _ => Ok(ids),
    }
}

fn print_queued(standing: &Standing) {
    output::note("the user has written since, and is answered after the decision:");
    for message in &standing.queued {
        output::note(&describe_queued(message));
    }
}

/// Returns whether a person is there to read a question and to answer it.
fn can_ask(options: &Options) -> bool {
    options.is_for_people() && io::stdin().is_terminal() && io::stderr().is_terminal()
}

/// Asks whether the calls with these ids are still to run. Anything but a yes is a no.
fn confirm(standing: &Standing, ids: &[String]) -> bool {
    for call in standing.pending() {
        if ids.iter().any(|id| call.id == id.as_str()) {
            output::note(&format!("{} {}", call.tool, call.arguments));
        }
    }
    output::note("approve all the same? [y/N]");

    let mut answer = String::new();
    if io::stdin().read_line(&mut answer).is_err() {
        return false;
    }
    matches!(answer.trim().to_lowercase().as_str(), "y" | "yes")
}
