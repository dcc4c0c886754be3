//! The options of a run as Python gives them, and its outcome as Python gets it.

use handover::store::parse_chat;
use handover::{
    CancellationToken, Deciding, Error, Json, Run, Sending, Text, ToolChoice, UserMessage, WhenBusy,
};
use pyo3::prelude::*;
use serde::Deserialize;
use serde_json::Value;

use crate::bridge::{Answer, Caller};
use crate::json;
use crate::messages::{self, File};

/// Which events the caller wants.
#[derive(Clone, Copy, Default, Deserialize)]
pub struct Listening {
    events: bool,
    redacted: bool,
    trace: bool,
}

impl Listening {
    /// Does a run for a caller.
    pub async fn perform<Kind>(
        self,
        mut run: Run<Kind>,
        caller: Caller,
        cancel: CancellationToken,
    ) -> Result<Answer, Error> {
        if self.events {
            run = run.on_event(move |event| {
                if self.redacted {
                    caller.emit(&event.clone().redacted());
                } else {
                    caller.emit(event);
                }
            });
        }
        if self.trace {
            run = run.traced();
        }
        run.cancel_on(cancel).await.map(Answer::from)
    }
}

/// A message, with the options of its run.
#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct NewMessage {
    message: Text,
    attachments: Vec<File>,
    context: Option<Json>,
    context_overrides: Option<Json>,
    user: Option<String>,
    key: Option<String>,
    history: Vec<Value>,
    client_history: Vec<Value>,
    when_busy: Option<WhenBusy>,
    replacing: Option<String>,
    to: Option<String>,
    alone: Option<String>,
    output_schema: Option<Value>,
    tool_choice: Option<ToolChoice>,
    max_turns: Option<usize>,
    max_handoffs: Option<usize>,
}

impl NewMessage {
    /// Has `start` make a run for the message, and sets that run's options.
    pub fn into_run(
        self,
        start: impl FnOnce(UserMessage) -> Run<Sending>,
    ) -> Result<Run<Sending>, Error> {
        let mut message = UserMessage::new(self.message);
        for file in self.attachments {
            message = message.attach(file.into_attachment()?);
        }

        let mut run = start(message)
            .history(parse_chat(&self.history)?)
            .client_history(parse_chat(&self.client_history)?);
        run = set(run, self.context.as_ref(), Run::context);
        run = set(run, self.context_overrides.as_ref(), Run::context_overrides);
        run = set(run, self.user.as_deref(), Run::user);
        run = set(run, self.key.as_deref(), Run::key);
        run = set(run, self.when_busy, Run::when_busy);
        run = set(run, self.replacing.as_deref(), Run::replacing);
        run = set(run, self.to.as_deref(), Run::to);
        run = set(run, self.alone.as_deref(), Run::alone);
        run = set(run, self.output_schema.as_ref(), Run::output_schema);
        run = set(run, self.tool_choice, Run::tool_choice);
        run = set(run, self.max_turns, Run::max_turns);
        Ok(set(run, self.max_handoffs, Run::max_handoffs))
    }
}

/// The options of a decision.
#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Decide {
    calls: Vec<String>,
    arguments: Option<Json>,
    by: Option<String>,
    reason: Option<String>,
}

impl Decide {
    /// Sets the options on a run.
    pub fn apply(self, mut run: Run<Deciding>) -> Run<Deciding> {
        for id in &self.calls {
            run = run.call(id);
        }
        run = set(run, self.arguments.as_ref(), Run::arguments);
        run = set(run, self.by, Run::by);
        set(run, self.reason, Run::reason)
    }
}

/// Calls a builder's method if Python has given a value for it.
pub fn set<Builder, T>(
    builder: Builder,
    value: Option<T>,
    method: impl FnOnce(Builder, T) -> Builder,
) -> Builder {
    match value {
        Some(value) => method(builder, value),
        None => builder,
    }
}

/// A run's outcome. Each of its parts is encoded only if it is asked for.
#[pyclass(frozen, module = "handover._native")]
pub struct Outcome(Box<handover::Outcome>);

#[pymethods]
impl Outcome {
    fn json(&self) -> String {
        json::write(&self.0)
    }

    fn text(&self) -> &str {
        self.0.text()
    }

    fn text_for_user(&self) -> &str {
        self.0.text_for_user()
    }

    fn waits_for(&self) -> Option<String> {
        self.0.waits_for().map(|decider| decider.to_string())
    }

    fn messages(&self) -> String {
        json::write(&messages::write_all(&self.0.messages()))
    }

    fn log(&self) -> String {
        json::write(&self.0.log)
    }

    fn redacted(&self) -> Self {
        self.0.clone().redacted().into()
    }
}

impl From<handover::Outcome> for Outcome {
    fn from(outcome: handover::Outcome) -> Self {
        Self(Box::new(outcome))
    }
}

impl From<handover::Outcome> for Answer {
    fn from(outcome: handover::Outcome) -> Self {
        Self::Outcome(outcome.into())
    }
}
