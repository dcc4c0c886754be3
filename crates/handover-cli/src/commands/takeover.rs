//! The subcommands with which a person steps into a thread: `reply`, `reassign` and `settle`.

use handover::{Error, EventKind};

use super::session::Session;
use super::standing::{Standing, describe_incident};
use super::{outcome, run};
use crate::args::{ReassignArgs, ReplyArgs, SettleArgs};
use crate::exit::Exit;
use crate::options::Options;
use crate::watch::{AgentNames, Screen};
use crate::{input, output};

/// `handover reply`: answers as the person who holds a thread.
pub async fn reply(args: &ReplyArgs, options: &Options) -> Result<Exit, Error> {
    let session = Session::open(&args.target, options).await?;
    let text = input::message(&args.text)?;
    let before = session.standing().await?;

    let name = args.operator.name();
    let next_agent = args.to.as_deref();
    let result = session.thread.reply_then(text, Some(&name), next_agent);
    finish(&session, result.await, &before).await
}

/// `handover reassign`: makes an agent a thread's active one.
pub async fn reassign(args: &ReassignArgs, options: &Options) -> Result<Exit, Error> {
    let session = Session::open(&args.target, options).await?;
    let before = session.standing().await?;

    if agent_must_answer(&session, &before, &args.agent) {
        let run = session.thread.hand_back(&args.agent);
        return run::continue_thread(&session, run, &before).await;
    }
    let result = session.thread.reassign(&args.agent).await;
    finish(&session, result, &before).await
}

/// `handover settle`: notes that a person has dealt with a thread's incidents.
pub async fn settle(args: &SettleArgs, options: &Options) -> Result<Exit, Error> {
    let session = Session::open(&args.target, options).await?;
    let before = session.standing().await?;

    let ids: Vec<&str> = args.incident.iter().map(String::as_str).collect();
    let name = args.operator.name();
    let note = args.note.as_deref();
    let result = session.thread.settle(&ids, Some(&name), note).await;
    finish(&session, result, &before).await
}

/// Returns whether `agent` would take over a message that a person has left unanswered.
pub fn agent_must_answer(session: &Session<'_>, standing: &Standing, agent: &str) -> bool {
    standing.snapshot.awaits_staff_reply() && !session.is_human(agent)
}

/// Shows the runs that a change to the thread has led to, such as those of queued messages.
pub fn show_runs_since(before: &Standing, after: &Standing, names: AgentNames) {
    let events = after.events_since(before).iter();
    let from_first_run = events.skip_while(|event| {
        !matches!(
            event.kind,
            EventKind::RunStart { .. } | EventKind::RunResume
        )
    });

    let mut screen = Screen::new(names).with_queued_messages();
    for event in from_first_run {
        screen.show(event);
    }
}

/// Shuts the session down, and prints what a change has led to and where the thread stands now.
async fn finish(
    session: &Session<'_>,
    result: Result<(), Error>,
    before: &Standing,
) -> Result<Exit, Error> {
    session.shut_down().await;
    result?;

    let id = session.thread.id();
    let after = session.standing().await?;
    if session.options.events {
        output::json_lines(after.events_since(before));
    } else if session.options.json {
        let mut summary = after.summary(id);
        summary.later_runs = after.runs_since(before);
        output::json(&summary);
    } else {
        print_settled(before, &after);
        show_runs_since(before, &after, AgentNames::Hidden);
        output::line(&after.describe_holder(id));
    }

    outcome::print_next_steps(session, &after);
    Ok(Exit::Success)
}

/// Prints each incident that a change has closed.
fn print_settled(before: &Standing, after: &Standing) {
    let open = after.snapshot.incidents();
    for incident in before.snapshot.incidents() {
        if !open.contains(&incident) {
            output::line(&format!("settled {}", describe_incident(&incident)));
        }
    }
}
