//! The AG-UI protocol, for chat front ends.
//!
//! A client gives only what users and assistants said. Its tools, state, context and answers to interrupts are left
//! out, since they come from the user's browser.

use std::sync::Arc;

use axum::Extension;
use axum::extract::State;
use axum::http::HeaderMap;
use axum::response::{Response, sse};
use futures_util::stream;
use handover::{Attachment, Code, Error, Event, EventKind, Message, Name, Outcome, UserMessage};
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Value, json};

use crate::App;
use crate::auth::Caller;
use crate::extract::{self, Body};
use crate::failure::{Failure, invalid};
use crate::feed::Item;
use crate::runs::{Launch, data};
use crate::speech::{self, Speech};

/// AG-UI's input to a run. Other fields are ignored.
#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub(crate) struct RunAgentInput {
    /// The stored thread.
    thread_id: String,
    /// With the id of the last message, it makes sending the request again harmless.
    run_id: String,
    /// If the last is the user's, it is answered. If not, the client is sent the thread's messages.
    messages: Vec<ClientMessage>,
}

#[derive(Deserialize, JsonSchema)]
struct ClientMessage {
    #[serde(default)]
    id: String,
    role: String,
    #[serde(default)]
    content: Value,
}

#[derive(Deserialize)]
#[serde(tag = "type", rename_all = "snake_case")]
enum Part {
    Text {
        text: String,
    },
    #[serde(alias = "document")]
    Image {
        source: Source,
    },
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Source {
    value: String,
    mime_type: Option<String>,
}

impl ClientMessage {
    fn convert(self) -> Result<Option<Message>, Error> {
        let parts = match (self.role.as_str(), self.content) {
            ("assistant", Value::String(text)) => return Ok(Some(Message::assistant(text))),
            ("user", Value::String(text)) => return Ok(Some(Message::user(text))),
            ("user", parts) => serde_json::from_value::<Vec<Part>>(parts),
            _ => return Ok(None),
        };
        let hint = "send text, images and documents";
        let (mut texts, mut attachments) = (Vec::new(), Vec::new());
        for part in parts.map_err(|error| {
            invalid(
                format!("the message `{}` is not valid: {error}", self.id),
                hint,
            )
        })? {
            match part {
                Part::Text { text } => texts.push(text),
                Part::Image {
                    source: Source { value, mime_type },
                } => {
                    attachments.push(Attachment::parse(
                        "file",
                        mime_type.as_deref().unwrap_or("image/jpeg"),
                        &value,
                    )?);
                }
            }
        }
        Ok(Some(Message::User(UserMessage {
            text: texts.join("\n\n").into(),
            attachments,
        })))
    }
}

pub(crate) async fn run(
    State(app): State<Arc<App>>,
    Extension(caller): Extension<Caller>,
    headers: HeaderMap,
    Body(RunAgentInput {
        thread_id,
        run_id,
        messages,
    }): Body<RunAgentInput>,
) -> Result<Response, Failure> {
    let ids = json!({"threadId": thread_id, "runId": run_id});
    let last = messages
        .iter()
        .rfind(|message| !matches!(message.role.as_str(), "system" | "developer"));
    let Some(key) = last
        .filter(|last| last.role == "user")
        .map(|last| format!("{run_id}/{}", last.id))
    else {
        return Ok(catch_up(&app, &thread_id, &ids).await?);
    };
    let mut messages = messages
        .into_iter()
        .filter_map(|it| it.convert().transpose())
        .collect::<Result<_, _>>()?;
    let run = app
        .team
        .thread(&app.store, &thread_id)
        .send(speech::take_question(&mut messages)?);
    let run = extract::with_headers(
        extract::with_key(run.client_history(messages), &key)?,
        &headers,
    )?;
    let mut translator = Translator::new(ids, caller);
    Ok(Launch::new(run, &thread_id, &headers)
        .stream(&app, move |item| translator.translate(item))
        .await?)
}

/// Tells a client what has been said since it last asked, such as after an approval or by a person.
async fn catch_up(app: &App, thread: &str, ids: &Value) -> Result<Response, Error> {
    let permit = app.runs.admit_stream()?;
    let lines = match app.store.snapshot(thread).await {
        Err(error) if error.code() == Code::UnknownThread => Vec::new(),
        snapshot => speech::conversation(&snapshot?),
    };
    let message = |(line, number): (speech::Line, usize)| json!({"id": format!("{thread}-{number}"), "role": line.role, "content": line.text});
    let messages = json!({"messages": Value::from_iter(lines.into_iter().zip(1..).map(message))});
    let events = [
        ("RUN_STARTED", ids.clone()),
        ("MESSAGES_SNAPSHOT", messages),
        ("RUN_FINISHED", ids.clone()),
    ];
    Ok(permit.respond(stream::iter(
        events.map(|(kind, fields)| event(kind, fields)),
    )))
}

fn event(kind: &str, mut fields: Value) -> sse::Event {
    fields["type"] = kind.into();
    data(&fields)
}

/// Turns a run's events into AG-UI's. Each agent's stretch is a step, and what has no counterpart is a custom event.
struct Translator {
    ids: Value,
    caller: Caller,
    speech: Speech,
    /// Makes ids that no other stream has.
    prefix: Name,
    issued: usize,
    step: Option<Name>,
    message: Option<String>,
    /// The ids of the calls under way: the model's, which may repeat, and ours.
    calls: Vec<(Name, String)>,
    out: Vec<sse::Event>,
}

impl Translator {
    fn new(ids: Value, caller: Caller) -> Self {
        let (out, prefix) = (vec![event("RUN_STARTED", ids.clone())], handover::new_id());
        Self {
            ids,
            caller,
            speech: Speech::default(),
            prefix,
            issued: 0,
            step: None,
            message: None,
            calls: vec![],
            out,
        }
    }

    fn translate(&mut self, item: Item) -> Vec<sse::Event> {
        match item {
            Item::Event(event) => self.on_event(&self.caller.event(event)),
            Item::End(result) => {
                self.on_end(result.and_then(|outcome| self.caller.outcome(outcome).into_result()))
            }
        }
        std::mem::take(&mut self.out)
    }

    fn emit(&mut self, kind: &str, fields: Value) {
        self.out.push(event(kind, fields));
    }

    fn fresh_id(&mut self) -> String {
        self.issued += 1;
        format!("{}-{}", self.prefix, self.issued)
    }

    fn on_event(&mut self, event: &Event) {
        if let Some(words) = self.speech.hear(event) {
            return self.say(&event.agent, words.text);
        }
        self.end_message();
        match &event.kind {
            EventKind::HandoffStart { .. }
            | EventKind::ApprovalRequired(_)
            | EventKind::DelegateStart { .. }
            | EventKind::DelegateFinish { .. } => {
                let value = json!(event);
                self.emit("CUSTOM", json!({"name": value["type"], "value": value}));
            }
            _ if event.child.is_some() => {}
            EventKind::ModelRequest { .. } => self.enter_step(Some(&event.agent)),
            EventKind::ToolStart {
                id,
                tool,
                arguments,
            } => {
                let call = self.fresh_id();
                let arguments = if arguments.is_object() {
                    arguments.as_str()
                } else {
                    "{}"
                };
                self.emit(
                    "TOOL_CALL_START",
                    json!({"toolCallId": call, "toolCallName": tool}),
                );
                self.emit(
                    "TOOL_CALL_ARGS",
                    json!({"toolCallId": call, "delta": arguments}),
                );
                self.emit("TOOL_CALL_END", json!({"toolCallId": call}));
                self.calls.push((id.clone(), call));
            }
            EventKind::ToolEnd { id, output, .. } => {
                let Some(at) = self.calls.iter().position(|(known, _)| known == id) else {
                    return;
                };
                let call = self.calls.remove(at).1;
                self.give_result(
                    &call,
                    &if self.caller.sees_tools {
                        output.to_text()
                    } else {
                        "".into()
                    },
                );
            }
            _ => {}
        }
    }

    fn give_result(&mut self, call: &str, content: &str) {
        let message = self.fresh_id();
        self.emit(
            "TOOL_CALL_RESULT",
            json!({"messageId": message, "toolCallId": call, "content": content}),
        );
    }

    fn on_end(&mut self, result: Result<Outcome, Error>) {
        self.end_message();
        // A client would take a call with no result for one of its own to run.
        std::mem::take(&mut self.calls)
            .iter()
            .for_each(|(_, call)| self.give_result(call, ""));
        let outcome = match result {
            Ok(outcome) => outcome,
            Err(error) => {
                return self.emit(
                    "RUN_ERROR",
                    json!({"message": error.message(), "code": error.code()}),
                );
            }
        };
        if let Some(text) = self.speech.closing(&outcome) {
            self.say(&outcome.agent, text);
            self.end_message();
        }
        self.enter_step(None);
        let mut fields = self.ids.clone();
        fields["result"] =
            json!({"status": outcome.status, "agent": outcome.agent, "path": outcome.path});
        self.emit("RUN_FINISHED", fields);
    }

    fn enter_step(&mut self, agent: Option<&Name>) {
        if self.step.as_ref() != agent {
            let left = std::mem::replace(&mut self.step, agent.cloned());
            left.iter()
                .for_each(|agent| self.emit("STEP_FINISHED", json!({"stepName": agent})));
            agent
                .iter()
                .for_each(|agent| self.emit("STEP_STARTED", json!({"stepName": agent})));
        }
    }

    fn say(&mut self, agent: &str, text: &str) {
        let id = self.message.take().unwrap_or_else(|| {
            let id = self.fresh_id();
            self.emit(
                "TEXT_MESSAGE_START",
                json!({"messageId": id, "role": "assistant", "name": agent}),
            );
            id
        });
        self.emit(
            "TEXT_MESSAGE_CONTENT",
            json!({"messageId": id, "delta": text}),
        );
        self.message = Some(id);
    }

    fn end_message(&mut self) {
        if let Some(id) = self.message.take() {
            self.emit("TEXT_MESSAGE_END", json!({"messageId": id}));
        }
    }
}
