//! The commands that read or change a thread without calling a model.

use std::time::{Duration, UNIX_EPOCH};

use handover::store::{MAX_IMPORT_BYTES, Snapshot, ThreadInfo, parse_import};
use handover::{Code, Error, EventKind, Examples, Message, Status, Store, Tracer};
use serde_json::{Value, json};

use crate::args::{Options, Target, ThreadsCommand, Who};
use crate::input;
use crate::output::{self, Exit};

pub async fn manage(command: ThreadsCommand, options: &Options) -> Result<Exit, Error> {
    match command {
        ThreadsCommand::List { status } => {
            list(&options.store().await?.list(status).await?, options)
        }
        ThreadsCommand::Show { id, agent } => {
            let thread = options.store().await?.snapshot(&id).await?;
            match agent {
                Some(agent) => show_view(&id, &thread, &agent, options)?,
                None => show(&id, &thread, options),
            }
        }
        ThreadsCommand::Delete { id } => {
            options.store().await?.delete(&id).await?;
            confirm(&id, "deleted", options);
        }
        ThreadsCommand::Export { id } => output::json_lines(options.store().await?.log(&id).await?),
        ThreadsCommand::Examples { agent } => examples(
            &Examples::from_store(&options.store().await?, agent.as_deref()).await?,
            options,
        ),
        ThreadsCommand::Import { id, file } => {
            let log = parse_import(&input::text(&file, MAX_IMPORT_BYTES)?)
                .map_err(|error| error.within(file.display()))?;
            options
                .new_or_existing_store()
                .await?
                .import(&id, &log)
                .await?;
            confirm(&id, "imported", options);
        }
    }
    Ok(Exit::Success)
}

pub async fn reply(
    target: &Target,
    text: &str,
    to: Option<String>,
    who: &Who,
    options: &Options,
) -> Result<Exit, Error> {
    let (team, text) = (options.team(&target.team)?.team, input::message(text)?);
    change(&options.store().await?, target, options, async |store| {
        team.thread(store, &target.thread)
            .reply_then(text, Some(&who.name()), to.as_deref())
            .await
    })
    .await
}

pub async fn reassign(target: &Target, agent: &str, options: &Options) -> Result<Exit, Error> {
    let team = options.team(&target.team)?.team;
    change(&options.store().await?, target, options, async |store| {
        team.thread(store, &target.thread).reassign(agent).await
    })
    .await
}

/// Makes a change, and reports where the thread stands after it.
async fn change(
    store: &Store,
    target: &Target,
    options: &Options,
    apply: impl AsyncFnOnce(&Store) -> Result<(), Error>,
) -> Result<Exit, Error> {
    let earlier_events = if options.events {
        store.snapshot(&target.thread).await?.events().len()
    } else {
        0
    };
    apply(store).await?;
    let thread = store.snapshot(&target.thread).await?;
    if options.events {
        output::json_lines(thread.events().iter().skip(earlier_events));
    } else if options.json {
        output::json(&summary(&target.thread, &thread));
    } else {
        output::line(&format!(
            "thread {} is with {}",
            target.thread,
            thread.agent().unwrap_or("the root")
        ));
    }
    Ok(Exit::Success)
}

fn confirm(id: &str, what: &str, options: &Options) {
    if options.json {
        output::json(&json!({"thread": id, what: true}))
    } else {
        output::line(&format!("{what} thread {id}"))
    }
}

fn examples(examples: &Examples, options: &Options) {
    if options.json {
        let rows = examples
            .rows()
            .iter()
            .map(|row| json!({"text": row.text, "agent": row.agent.as_deref().unwrap_or("none")}));
        return output::json(&json!({"rows": rows.collect::<Value>()}));
    }
    output::text(&examples.to_csv());
    output::note(&format!(
        "{} examples from {}",
        examples.rows().len(),
        options.store
    ));
}

fn list(threads: &[ThreadInfo], options: &Options) {
    if options.json {
        return output::json(&json!({"threads": threads}));
    }
    if threads.is_empty() {
        return output::note(&format!("no such threads in {}", options.store));
    }
    let row = |thread: &ThreadInfo| {
        let status = match thread.summary.status {
            Some(Status::Running) if !thread.held => "interrupted".into(),
            status => status.map_or("imported".into(), |status| status.to_string()),
        };
        // The formatter knows no year past 9999.
        let updated = UNIX_EPOCH + Duration::from_millis(thread.updated.min(253_402_300_799_000));
        let agent = thread.summary.agent.as_deref().unwrap_or("-");
        vec![
            thread.id.to_string(),
            status,
            agent.into(),
            humantime::format_rfc3339_seconds(updated).to_string(),
        ]
    };
    let header = ["THREAD", "STATUS", "AGENT", "UPDATED"]
        .map(String::from)
        .into();
    output::table(&Vec::from_iter(
        std::iter::once(header).chain(threads.iter().map(row)),
    ));
}

fn summary(id: &str, thread: &Snapshot) -> Value {
    let (status, pending) = (
        thread.status(),
        thread.outcome().map(|outcome| outcome.pending),
    );
    json!({"thread": id, "status": status, "agent": thread.agent(), "pending": pending.unwrap_or_default(), "context": thread.context()})
}

fn show(id: &str, thread: &Snapshot, options: &Options) {
    if options.events {
        return output::json_lines(thread.events());
    }
    if options.json {
        let mut whole = summary(id, thread);
        whole["imported"] = thread.imported().iter().map(message_json).collect();
        whole["events"] = json!(thread.events());
        return output::json(&whole);
    }
    thread.imported().iter().for_each(show_message);
    let tracer = Tracer::new(std::io::stdout());
    for event in thread.events() {
        match &event.kind {
            EventKind::RunStart {
                message,
                attachments,
            } => speech(
                "user",
                message,
                attachments.iter().map(|name| name.as_str()),
            ),
            EventKind::ModelResponse { text, .. } if !text.is_blank() => {
                speech(&event.agent, text, [])
            }
            EventKind::HumanReply { text, by } => speech(
                &format!("{} ({})", event.agent, by.as_deref().unwrap_or("a person")),
                text,
                [],
            ),
            _ => {}
        }
        tracer.show(event);
        if let EventKind::RunFinish {
            error: Some(error), ..
        } = &event.kind
        {
            speech("error", error.message(), []);
        }
    }
    output::line(&format!(
        "thread {id} is with {}",
        thread.agent().unwrap_or("the root")
    ));
}

fn show_view(id: &str, thread: &Snapshot, agent: &str, options: &Options) -> Result<(), Error> {
    let agents = thread.agents();
    if !agents.is_empty() && !agents.iter().any(|known| known == agent) {
        let hint = format!("those that have: {}", agents.join(", "));
        return Err(Error::new(
            Code::UnknownAgent,
            format!("`{agent}` has never held the thread `{id}`"),
            hint,
        ));
    }
    let view = thread.view(agent);
    if options.json {
        output::json(
            &json!({"thread": id, "agent": agent, "messages": view.iter().map(message_json).collect::<Value>()}),
        );
    } else {
        view.iter().for_each(show_message);
    }
    Ok(())
}

fn show_message(message: &Message) {
    match message {
        Message::User(user) => speech(
            "user",
            &user.text,
            user.attachments.iter().map(|file| file.name.as_str()),
        ),
        Message::Note(text) => speech("note", text, []),
        Message::Tool(result) => speech("result", &result.output.to_text(), []),
        Message::Assistant(reply) => {
            if !reply.text.is_blank() {
                speech("assistant", &reply.text, []);
            }
            reply
                .calls
                .iter()
                .for_each(|call| speech("call", &format!("{} {}", call.name, call.arguments), []));
        }
    }
}

/// Further lines are indented, so that no text can pass for another speaker's.
fn speech<'a>(speaker: &str, text: &str, files: impl IntoIterator<Item = &'a str>) {
    let files: String = files.into_iter().map(|name| format!(" [{name}]")).collect();
    output::line(&format!("{speaker}> {text}{files}").replace('\n', "\n    "));
}

fn message_json(message: &Message) -> Value {
    match message {
        Message::User(user) => {
            let files: Vec<_> = user
                .attachments
                .iter()
                .map(|it| json!({"name": it.name, "media_type": it.media_type}))
                .collect();
            json!({"role": "user", "text": user.text, "attachments": files})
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
