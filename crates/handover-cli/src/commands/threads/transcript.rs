//! Prints a stored thread, or one agent's view of it, as text or as JSON.

use std::collections::HashSet;
use std::io;

use handover::store::Snapshot;
use handover::{Attachment, Code, Context, Error, Event, EventKind, Message, Name, Status, Tracer};
use serde::Serialize;
use serde_json::{Value, json};

use crate::commands::standing::{Standing, Summary, describe_incident, describe_queued};
use crate::options::Options;
use crate::output;

/// What `--json` prints of a whole thread.
#[derive(Serialize)]
struct Transcript<'a> {
    #[serde(flatten)]
    summary: Summary<'a>,
    imported: Vec<Value>,
    events: &'a [Event],
}

/// Prints a whole thread: its imported messages, all that happened in its runs, and what waits.
pub fn print_thread(id: &str, standing: &Standing, options: &Options) {
    let snapshot = &standing.snapshot;
    if options.events {
        output::json_lines(snapshot.events());
        return;
    }
    if options.json {
        output::json(&Transcript {
            summary: standing.summary(id),
            imported: snapshot.imported().iter().map(message_json).collect(),
            events: snapshot.events(),
        });
        return;
    }

    for message in snapshot.imported() {
        print_message(message);
    }
    let tracer = Tracer::new(io::stdout());
    let kept_runs = snapshot.runs().into_iter().map(|run| run.id).collect();
    for event in snapshot.events() {
        print_event(event, &kept_runs, &tracer);
    }

    for message in &standing.queued {
        output::line(&describe_queued(message));
    }
    for incident in snapshot.incidents() {
        output::line(&describe_incident(&incident));
    }
    if *snapshot.context() != Context::default() {
        output::line(&format!("context: {}", snapshot.context().as_str()));
    }
    output::line(&standing.describe_holder(id));
}

/// Prints the messages that `agent` is sent. An agent that never held the thread is an error.
pub fn print_view(
    id: &str,
    snapshot: &Snapshot,
    agent: &str,
    options: &Options,
) -> Result<(), Error> {
    // An imported thread has had no agents yet, so any name is accepted for it.
    let agents = snapshot.agents();
    if !agents.is_empty() && !agents.iter().any(|known| known == agent) {
        let message = format!("`{agent}` has never held the thread `{id}`");
        let hint = format!("those that have: {}", agents.join(", "));
        return Err(Error::new(Code::UnknownAgent, message, hint));
    }

    let view = snapshot.view(agent);
    if options.json {
        let messages: Vec<Value> = view.iter().map(message_json).collect();
        output::json(&json!({"thread": id, "agent": agent, "messages": messages}));
    } else {
        for message in &view {
            print_message(message);
        }
    }
    Ok(())
}

/// Prints an event's line of the trace, together with the text that the trace leaves out.
///
/// `kept_runs` are the runs that the user has not taken back.
fn print_event(event: &Event, kept_runs: &HashSet<Name>, tracer: &Tracer) {
    let mut remarks = Vec::new();
    if !kept_runs.contains(&event.run) {
        remarks.push("taken back");
    }

    match &event.kind {
        EventKind::RunStart {
            message,
            attachments,
        } => {
            let text = output::with_file_names(message, attachments);
            print_labelled(&with_remarks("user", &remarks), &text);
        }
        EventKind::MessageJoined {
            message,
            attachments,
            ..
        } => {
            remarks.push("joined");
            let text = output::with_file_names(message, attachments);
            // The trace would only say the same again.
            return print_labelled(&with_remarks("user", &remarks), &text);
        }
        EventKind::RunFinish {
            status: Status::Suspended,
            output: Some(question),
            ..
        } => {
            print_labelled(&with_remarks(&event.agent, &remarks), question.as_str());
        }
        EventKind::ModelResponse { text, finish, .. } if !text.is_blank() => {
            if finish.is_cut() {
                remarks.push("cut off");
            }
            print_labelled(&with_remarks(&event.agent, &remarks), text);
        }
        EventKind::HumanReply { text, by } => {
            let person = by.as_deref().unwrap_or("a person");
            print_labelled(&with_remarks(&event.agent, &[person]), text);
        }
        _ => {}
    }

    tracer.show(event);

    if let EventKind::RunFinish { error, .. } = &event.kind
        && let Some(error) = error
    {
        print_labelled("error", error.message());
    }
}

/// Returns a speaker's name, with any remarks in parentheses.
fn with_remarks(speaker: &str, remarks: &[&str]) -> String {
    if remarks.is_empty() {
        return speaker.to_owned();
    }
    format!("{speaker} ({})", remarks.join(", "))
}

fn print_message(message: &Message) {
    match message {
        Message::User(user) => {
            let file_names = user.attachments.iter().map(|file| &file.name);
            print_labelled("user", &output::with_file_names(&user.text, file_names));
        }
        Message::Note(text) => print_labelled("note", text),
        Message::Tool(result) => print_labelled("result", &result.output.to_text()),
        Message::Assistant(reply) => {
            if !reply.text.is_blank() {
                print_labelled("assistant", &reply.text);
            }
            for call in &reply.calls {
                print_labelled("call", &format!("{} {}", call.name, call.arguments));
            }
        }
    }
}

fn print_labelled(label: &str, text: &str) {
    output::line(&output::labelled(label, text));
}

fn message_json(message: &Message) -> Value {
    match message {
        Message::User(user) => {
            let attachments: Vec<Value> = user.attachments.iter().map(attachment_json).collect();
            json!({"role": "user", "text": user.text, "attachments": attachments})
        }
        Message::Note(text) => json!({"role": "user", "text": text, "note": true}),
        Message::Assistant(reply) => {
            json!({"role": "assistant", "text": reply.text, "tool_calls": reply.calls})
        }
        Message::Tool(result) => {
            json!({"role": "tool", "id": result.id, "output": result.output, "error": result.error})
        }
    }
}

fn attachment_json(attachment: &Attachment) -> Value {
    json!({"name": attachment.name, "media_type": attachment.media_type})
}
