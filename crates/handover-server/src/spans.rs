//! A run's events as spans, by OpenTelemetry's GenAI conventions.
//!
//! `invoke_workflow` holds an `invoke_agent` for each agent's stretch, and that holds its `chat` and `execute_tool`
//! spans and its delegates. A span that is dropped ends.

use std::collections::HashMap;
use std::sync::Arc;

use axum::http::HeaderMap;
use handover::{Event, EventKind, Finish, Name, Status, Usage};
use opentelemetry::global::{BoxedSpan, BoxedTracer};
use opentelemetry::propagation::TextMapPropagator;
use opentelemetry::trace::{self, Span, SpanKind, TraceContextExt, Tracer};
use opentelemetry::{Array, Context, KeyValue, Value};
use opentelemetry_sdk::propagation::TraceContextPropagator;
use serde_json::json;

use crate::metrics::word;

pub(crate) struct Tracing {
    pub tracer: BoxedTracer,
    pub with_text: bool,
}

pub(crate) struct Spans {
    starter: Starter,
    /// The client's span, if it sent one.
    remote: Context,
    /// By the id of the child thread; the run's own is under none.
    lanes: HashMap<Option<Name>, Lane>,
    run: Option<Context>,
}

struct Starter {
    tracing: Arc<Tracing>,
    thread: String,
}

/// The open spans of one agent's stretch.
struct Lane {
    chat: Option<BoxedSpan>,
    tools: HashMap<Name, BoxedSpan>,
    agent: Name,
    stretch: Context,
}

impl Spans {
    pub fn new(tracing: Arc<Tracing>, thread: &str, headers: &HeaderMap) -> Self {
        let header = |name: &str| {
            Some((
                name.to_owned(),
                headers.get(name)?.to_str().ok()?.to_owned(),
            ))
        };
        let carrier: HashMap<_, _> = ["traceparent", "tracestate"]
            .into_iter()
            .filter_map(header)
            .collect();
        let remote = TraceContextPropagator::new().extract(&carrier);
        Self {
            starter: Starter {
                tracing,
                thread: thread.into(),
            },
            remote,
            lanes: HashMap::new(),
            run: None,
        }
    }

    pub fn record(&mut self, event: &Event) {
        if event.seq.is_none() {
            return;
        }
        let Self {
            starter,
            remote,
            lanes,
            run,
        } = self;
        let run = run.get_or_insert_with(|| {
            let mut span = starter.start(
                "invoke_workflow",
                "gen_ai.workflow.name",
                "handover",
                remote,
            );
            span.set_attribute(KeyValue::new("handover.run.id", event.run.to_string()));
            remote.with_span(span)
        });
        let key = event.child.as_ref().map(|child| child.id.clone());
        if lanes.get(&key).is_none_or(|lane| lane.agent != event.agent) {
            let parent = event
                .child
                .as_ref()
                .and_then(|child| lanes.get(&child.within))
                .map_or(&*run, |it| &it.stretch);
            let stretch = parent.with_span(starter.start(
                "invoke_agent",
                "gen_ai.agent.name",
                &event.agent,
                parent,
            ));
            lanes.insert(
                key.clone(),
                Lane {
                    chat: None,
                    tools: HashMap::new(),
                    agent: event.agent.clone(),
                    stretch,
                },
            );
        }
        match &event.kind {
            EventKind::RunStart { message, .. } => {
                run.span().set_attributes(
                    starter.text("gen_ai.input.messages", || messages("user", message, None)),
                );
            }
            EventKind::DelegateFinish { .. } => drop(lanes.remove(&key)),
            EventKind::RunFinish { status, error, .. } => {
                run.span()
                    .set_attribute(KeyValue::new("handover.run.status", status.to_string()));
                if let (Status::Failed, Some(error)) = (status, error) {
                    let code = error.code().to_string();
                    lanes
                        .values_mut()
                        .flat_map(|lane| &mut lane.chat)
                        .for_each(|chat| fail(chat, &code));
                    run.span()
                        .set_attribute(KeyValue::new("error.type", code.clone()));
                    run.span().set_status(trace::Status::error(code));
                }
                lanes.clear();
                self.run = None;
            }
            kind => lanes
                .get_mut(&key)
                .into_iter()
                .for_each(|lane| lane.record(kind, starter)),
        }
    }
}

impl Lane {
    fn record(&mut self, kind: &EventKind, starter: &Starter) {
        let agent = || KeyValue::new("gen_ai.agent.name", self.agent.to_string());
        match kind {
            EventKind::ModelRequest { model } => {
                let (provider, model) = model.split_once('/').unwrap_or((model, model));
                let mut span = starter.start("chat", "gen_ai.request.model", model, &self.stretch);
                let provider =
                    KeyValue::new("gen_ai.provider.name", well_known(provider).to_owned());
                self.stretch.span().set_attribute(provider.clone());
                span.set_attributes([agent(), provider]);
                self.chat = Some(span);
            }
            EventKind::ModelResponse {
                model,
                text,
                finish,
                usage,
                ..
            } => {
                let Some(mut span) = self.chat.take() else {
                    return;
                };
                let model = model
                    .split_once('/')
                    .map_or(model.as_str(), |(_, model)| model);
                let reasons = Value::Array(Array::String(vec![word(finish).into()]));
                span.set_attribute(KeyValue::new("gen_ai.response.model", model.to_owned()));
                span.set_attribute(KeyValue::new("gen_ai.response.finish_reasons", reasons));
                span.set_attributes(tokens(usage));
                span.set_attributes(starter.text("gen_ai.output.messages", || {
                    messages("assistant", text, Some(finish))
                }));
                if !finish.is_ok() {
                    fail(&mut span, &word(finish));
                }
            }
            EventKind::ToolStart {
                id,
                tool,
                arguments,
            } => {
                let mut span =
                    starter.start("execute_tool", "gen_ai.tool.name", tool, &self.stretch);
                span.set_attributes([
                    agent(),
                    KeyValue::new("gen_ai.tool.call.id", id.to_string()),
                ]);
                span.set_attributes(
                    starter.text("gen_ai.tool.call.arguments", || arguments.to_string()),
                );
                self.tools.insert(id.clone(), span);
            }
            EventKind::ToolEnd {
                id, output, error, ..
            } => {
                let Some(mut span) = self.tools.remove(id) else {
                    return;
                };
                span.set_attributes(starter.text("gen_ai.tool.call.result", || output.to_string()));
                if *error {
                    fail(&mut span, "tool_error");
                }
            }
            EventKind::HandoffStart { from, to, by, .. } => {
                let fields = [
                    ("from", from.to_string()),
                    ("to", to.to_string()),
                    ("by", word(by)),
                ];
                let fields = fields
                    .map(|(name, value)| KeyValue::new(format!("handover.handoff.{name}"), value));
                self.stretch
                    .span()
                    .add_event("handover.handoff", fields.into());
            }
            _ => {}
        }
    }
}

impl Starter {
    /// A span named for its operation and for its subject, which is also under `key`.
    fn start(
        &self,
        operation: &'static str,
        key: &'static str,
        subject: &str,
        parent: &Context,
    ) -> BoxedSpan {
        let attributes = [
            KeyValue::new("gen_ai.operation.name", operation),
            KeyValue::new(key, subject.to_owned()),
            KeyValue::new("gen_ai.conversation.id", self.thread.clone()),
        ];
        let (tracer, kind) = (
            &self.tracing.tracer,
            if operation == "chat" {
                SpanKind::Client
            } else {
                SpanKind::Internal
            },
        );
        let span = tracer
            .span_builder(format!("{operation} {subject}"))
            .with_kind(kind)
            .with_attributes(attributes);
        span.start_with_context(tracer, parent)
    }

    fn text(&self, key: &'static str, text: impl FnOnce() -> String) -> Option<KeyValue> {
        self.tracing.with_text.then(|| KeyValue::new(key, text()))
    }
}

/// By its code alone, since a message may quote the conversation.
fn fail(span: &mut BoxedSpan, code: &str) {
    span.set_attribute(KeyValue::new("error.type", code.to_owned()));
    span.set_status(trace::Status::error(code.to_owned()));
}

fn tokens(usage: &Usage) -> [KeyValue; 3] {
    [
        ("gen_ai.usage.input_tokens", usage.input),
        ("gen_ai.usage.output_tokens", usage.output),
        ("gen_ai.usage.cache_read.input_tokens", usage.cached),
    ]
    .map(|(key, tokens)| KeyValue::new(key, i64::try_from(tokens).unwrap_or(i64::MAX)))
}

fn messages(role: &str, text: &str, finish: Option<&Finish>) -> String {
    let mut message = json!({"role": role, "parts": [{"type": "text", "content": text}]});
    finish
        .into_iter()
        .for_each(|finish| message["finish_reason"] = json!(finish));
    json!([message]).to_string()
}

/// The conventions' names for providers, where they differ from ours.
fn well_known(provider: &str) -> &str {
    match provider {
        "gemini" => "gcp.gemini",
        "mistral" => "mistral_ai",
        other => other,
    }
}
