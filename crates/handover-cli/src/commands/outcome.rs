//! What is printed once a run has stopped: its outcome, and what a person must do next.

use handover::{Error, Incident, Outcome, Status};
use serde::Serialize;

use super::session::{Session, format_option};
use super::standing::{LaterRun, Standing, describe_incident, describe_pending, describe_queued};
use crate::exit::Exit;
use crate::output;

/// What `--json` prints for a run.
#[derive(Serialize)]
struct Report<'a> {
    #[serde(flatten)]
    outcome: &'a Outcome,
    incidents: Vec<Incident>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    later_runs: Vec<LaterRun>,
}

/// Shuts the session down, and reports how its run ended and what the thread waits for now.
///
/// `before` is where the thread stood, for a subcommand that may have gone on to queued messages.
pub async fn finish(
    session: &Session<'_>,
    result: Result<Outcome, Error>,
    before: Option<&Standing>,
) -> Result<Exit, Error> {
    session.shut_down().await;
    let outcome = outcome_of(result)?;
    let standing = session.standing_or_warn().await;

    print_outcome(session, &outcome, &standing, before);
    print_next_steps(session, &standing);
    Ok(Exit::from(outcome.status))
}

/// Returns the outcome of a run, even of a failed one. An error that has none stays an error.
pub fn outcome_of(result: Result<Outcome, Error>) -> Result<Outcome, Error> {
    result.or_else(|error| error.outcome().cloned().ok_or(error))
}

/// Prints the error of a run that failed, and under `--json` the outcome of any run.
pub fn print_outcome(
    session: &Session<'_>,
    outcome: &Outcome,
    standing: &Standing,
    before: Option<&Standing>,
) {
    if session.options.json {
        let later_runs = match before {
            Some(before) => standing.runs_since(before),
            None => Vec::new(),
        };
        output::json(&Report {
            outcome,
            incidents: standing.snapshot.incidents(),
            later_runs,
        });
    }
    if let Some(error) = &outcome.error {
        output::note(&format!("error: {error}"));
    }
}

/// Prints what on the thread needs a person, and the commands with which they can go on.
pub fn print_next_steps(session: &Session<'_>, standing: &Standing) {
    // The output of `--json` has the incidents in it, and that of `--events` does not.
    if !session.options.json {
        print_incidents(session, &standing.snapshot.incidents());
    }
    if !session.options.is_for_people() {
        return;
    }

    for message in &standing.queued {
        output::note(&describe_queued(message));
    }
    match standing.snapshot.status() {
        Some(Status::Suspended) => {
            for call in standing.pending() {
                output::note(&describe_pending(&call));
            }
            if standing.question().is_some() {
                let command = session.command_line("run");
                let rule = "a confirming word agrees, and any other message declines";
                output::note(&format!("to answer: {command} MESSAGE ({rule})"));
            } else {
                let command = session.command_line("approve");
                output::note(&format!("to go on: {command} [--deny]"));
            }
        }
        Some(Status::WithHuman) => {
            let person = standing.snapshot.agent().unwrap_or_default();
            let command = session.command_line("reply");
            output::note(&format!(
                "to answer as {person}: {command} TEXT [--to AGENT]"
            ));
        }
        Some(Status::Failed) => {
            output::note(&format!("to try again: {}", session.command_line("resume")));
        }
        _ => {}
    }
}

/// Prints incidents, and the command that settles them.
pub fn print_incidents(session: &Session<'_>, incidents: &[Incident]) {
    if incidents.is_empty() {
        return;
    }

    // The command names each one, so that pasting it later settles nothing that was not seen.
    let mut words = vec![session.command_line("settle")];
    for incident in incidents {
        output::note(&describe_incident(incident));
        words.push(format_option("incident", &incident.id));
    }
    let command = words.join(" ");
    output::note(&format!("once dealt with: {command} [--note TEXT]"));
}
