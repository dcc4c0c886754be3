//! Prints a stored thread, or one agent's view of it, as text or as JSON.

use std::io;

use handover::store::Snapshot;
use handover::{Attachment, Code, Error, Event, EventKind, Message, Text, Tracer};
use serde_json::{Value, json};

use crate::options::Options;
use crate::output;

/// Prints a whole thread: its imported messages, and then all that happened in its runs.
pub fn print_thread(id: &str, snapshot: &Snapshot, options: &Options) {
    if options.events {
        output::json_lines(snapshot.events());
        return;
    }
    if options.json {
        let mut thread = summary_json(id, snapshot);
        thread["imported"] = snapshot.imported().iter().map(message_json).collect();
        thread["events"] = json!(snapshot.events());
        output::json(&thread);
        return;
    }

    for message in snapshot.imported() {
        print_message(message);
    }
    let tracer = Tracer::new(io::stdout());
    for event in snapshot.events() {
        print_event(event, &tracer);
    }
    print_active_agent(id, snapshot);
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

/// Prints which agent gets the thread's next message.
pub fn print_active_agent(id: &str, snapshot: &Snapshot) {
    let agent = snapshot.agent().unwrap_or("the root");
    output::line(&format!("thread {id} is with {agent}"));
}

/// Returns where a thread stands, without its messages.
pub fn summary_json(id: &str, snapshot: &Snapshot) -> Value {
    let pending = match snapshot.outcome() {
        Some(outcome) => outcome.pending,
        None => Vec::new(),
    };
    json!({
        "thread": id,
        "status": snapshot.status(),
        "agent": snapshot.agent(),
        "pending": pending,
        "context": snapshot.context(),
    })
}

/// Prints an event's line of the trace, together with the text that the trace leaves out.
fn print_event(event: &Event, tracer: &Tracer) {
    match &event.kind {
        EventKind::RunStart {
            message,
            attachments,
        } => print_user_text(message, attachments),
        EventKind::ModelResponse { text, .. } if !text.is_blank() => {
            print_labelled(&event.agent, text);
        }
        EventKind::HumanReply { text, by } => {
            let person = by.as_deref().unwrap_or("a person");
            print_labelled(&format!("{} ({person})", event.agent), text);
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

fn print_message(message: &Message) {
    match message {
        Message::User(user) => {
            let file_names = user.attachments.iter().map(|file| &file.name);
            print_user_text(&user.text, file_names);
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

/// Prints what the user wrote, and then the names of the attached files in brackets.
fn print_user_text<'a>(text: &str, file_names: impl IntoIterator<Item = &'a Text>) {
    let mut text = text.to_owned();
    for name in file_names {
        text.push_str(&format!(" [{name}]"));
    }
    print_labelled("user", &text);
}

/// Prints `label> text`. Further lines are indented, so that no text can pass for another label.
fn print_labelled(label: &str, text: &str) {
    let line = format!("{label}> {text}");
    output::line(&line.replace('\n', "\n    "));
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
