//! Turns a run's events into spans that follow OpenTelemetry's GenAI conventions.
//!
//! The run's `invoke_workflow` span holds an `invoke_agent` span for each time that an agent acts.
//! That span holds the agent's `chat` and `execute_tool` spans, and the spans of its delegates. A
//! span ends when it is dropped.

use std::collections::HashMap;
use std::sync::Arc;

use axum::http::HeaderMap;
use handover::{Error, Event, EventKind, Finish, Json, Mover, Name, Request, Status, Usage};
use opentelemetry::global::BoxedSpan;
use opentelemetry::propagation::TextMapPropagator;
use opentelemetry::trace::{self, Span, TraceContextExt};
use opentelemetry::{Array, Context, KeyValue, Value};
use opentelemetry_sdk::propagation::TraceContextPropagator;

use crate::telemetry::span_factory::{AGENT_NAME, Operation, SpanFactory, SpanSettings};
use crate::telemetry::{content, variant_name};

/// The attribute that says why a span failed.
const ERROR_TYPE: &str = "error.type";

/// The open spans of one run.
pub(crate) struct RunSpans {
    factory: SpanFactory,
    /// The context of the client's span, if the client sent one.
    parent: Context,
    /// The spans of each acting agent: a delegate's under the id of its child thread, and those of
    /// the run's own agent under `None`.
    agents: HashMap<Option<Name>, AgentSpans>,
    /// The context of the `invoke_workflow` span, from the run's first event to its last.
    workflow: Option<Context>,
}

impl RunSpans {
    /// Creates the spans of a run. They join the trace that the request's headers name, if any.
    pub fn new(settings: Arc<SpanSettings>, thread_id: &str, headers: Option<&HeaderMap>) -> Self {
        let parent = match headers {
            Some(headers) => remote_context(headers),
            None => Context::current(),
        };
        Self {
            factory: SpanFactory::new(settings, thread_id),
            parent,
            agents: HashMap::new(),
            workflow: None,
        }
    }

    /// Starts, annotates or ends the spans that an event concerns.
    pub fn record(&mut self, event: &Event) {
        // Deltas have no span, and the end of an earlier run that is told again has had one.
        if event.seq.is_none() {
            return;
        }

        let workflow = match self.workflow.take() {
            Some(workflow) => workflow,
            None => self.start_workflow(&event.run),
        };
        let child_id = event.child.as_ref().map(|child| child.id.clone());
        self.enter_agent(&child_id, event, &workflow);

        match &event.kind {
            EventKind::RunStart { message, .. } => self.record_input(&workflow, message),
            EventKind::RunFinish {
                status,
                error,
                output,
                ..
            } => {
                if let Some(output) = output {
                    self.record_output(&workflow, output.as_str());
                }
                self.finish(workflow, *status, error.as_ref());
                return;
            }
            EventKind::DelegateFinish { .. } => {
                self.agents.remove(&child_id);
            }
            kind => {
                if let Some(agent) = self.agents.get_mut(&child_id) {
                    agent.record(kind, &self.factory);
                }
            }
        }
        self.workflow = Some(workflow);
    }

    /// Records what a model is sent, on the `chat` span that the request's event has started.
    pub fn record_request(&mut self, request: &Request<'_>, child_id: Option<&Name>) {
        let agent = self.agents.get_mut(&child_id.cloned());
        let Some(span) = agent.and_then(|agent| agent.chat.as_mut()) else {
            return;
        };

        if let Some(temperature) = request.settings.temperature {
            span.set_attribute(KeyValue::new("gen_ai.request.temperature", temperature));
        }
        if let Some(tokens) = request.settings.max_tokens {
            span.set_attribute(token_count("gen_ai.request.max_tokens", tokens.into()));
        }
        if self.factory.captures_text() && span.is_recording() {
            span.set_attributes(content::of_request(request));
        }
    }

    fn start_workflow(&self, run_id: &str) -> Context {
        let operation = Operation::InvokeWorkflow;
        let mut span = self.factory.start(operation, "handover", &self.parent);
        span.set_attribute(KeyValue::new("handover.run.id", run_id.to_owned()));
        self.parent.with_span(span)
    }

    /// Starts a span for the event's agent, unless it has one, and ends that of the agent before.
    fn enter_agent(&mut self, child_id: &Option<Name>, event: &Event, workflow: &Context) {
        if let Some(current) = self.agents.get(child_id)
            && current.agent == event.agent
        {
            return;
        }

        // A delegate's span goes under that of the agent which gave it its task.
        let mut parent = workflow;
        if let Some(child) = &event.child
            && let Some(delegator) = self.agents.get(&child.within)
        {
            parent = &delegator.context;
        }

        let spans = AgentSpans::start(&event.agent, parent, &self.factory);
        self.agents.insert(child_id.clone(), spans);
    }

    fn record_input(&self, workflow: &Context, message: &str) {
        if self.factory.captures_text() {
            workflow.span().set_attribute(content::of_question(message));
        }
    }

    fn record_output(&self, workflow: &Context, answer: &str) {
        if self.factory.captures_text() {
            let attribute = content::of_reply(answer, &[], Finish::Stop);
            workflow.span().set_attribute(attribute);
        }
    }

    /// Records how the run stopped, and ends all of its spans.
    fn finish(&mut self, workflow: Context, status: Status, error: Option<&Error>) {
        let span = workflow.span();
        span.set_attribute(KeyValue::new("handover.run.status", status.to_string()));

        if status == Status::Failed
            && let Some(error) = error
        {
            let code = error.code().to_string();
            for agent in self.agents.values_mut() {
                if let Some(chat) = &mut agent.chat {
                    mark_failed(chat, &code);
                }
            }
            span.set_attribute(KeyValue::new(ERROR_TYPE, code.clone()));
            span.set_status(trace::Status::error(code));
        }

        self.agents.clear();
    }
}

/// The open spans of one agent, for as long as it acts.
///
/// Fields are dropped in order, so the inner spans end before the agent's own.
struct AgentSpans {
    /// The span of the model call that is under way.
    chat: Option<BoxedSpan>,
    /// The spans of the tool calls that are under way, by the id of the call.
    tools: HashMap<Name, BoxedSpan>,
    agent: Name,
    /// The context of the `invoke_agent` span.
    context: Context,
}

impl AgentSpans {
    fn start(agent: &Name, parent: &Context, factory: &SpanFactory) -> Self {
        let span = factory.start(Operation::InvokeAgent, agent, parent);
        Self {
            chat: None,
            tools: HashMap::new(),
            agent: agent.clone(),
            context: parent.with_span(span),
        }
    }

    fn record(&mut self, kind: &EventKind, factory: &SpanFactory) {
        match kind {
            EventKind::ModelRequest { model, .. } => self.start_chat(model, factory),
            EventKind::ModelResponse {
                model,
                text,
                tool_calls,
                finish,
                usage,
                response_model,
                ..
            } => {
                let Some(mut span) = self.chat.take() else {
                    return;
                };
                record_response(&mut span, model, *finish, usage);
                if let Some(name) = response_model {
                    span.set_attribute(KeyValue::new("gen_ai.response.model", name.to_string()));
                }
                if factory.captures_text() {
                    span.set_attribute(content::of_reply(text, tool_calls, *finish));
                }
            }
            EventKind::ToolStart {
                id,
                tool,
                arguments,
                ..
            } => self.start_tool(id, tool, arguments, factory),
            EventKind::ToolEnd {
                id, output, error, ..
            } => {
                let Some(mut span) = self.tools.remove(id) else {
                    return;
                };
                if factory.captures_text() {
                    let result = KeyValue::new("gen_ai.tool.call.result", output.to_string());
                    span.set_attribute(result);
                }
                if *error {
                    mark_failed(&mut span, "tool_error");
                }
            }
            EventKind::HandoffStart { from, to, by, .. } => self.record_transfer(from, to, by),
            _ => {}
        }
    }

    fn start_chat(&mut self, model: &str, factory: &SpanFactory) {
        let name = ModelName::parse(model);
        let provider = KeyValue::new("gen_ai.provider.name", name.provider.to_owned());
        self.context.span().set_attribute(provider.clone());

        let mut span = factory.start(Operation::Chat, name.model, &self.context);
        span.set_attribute(self.agent_attribute());
        span.set_attribute(provider);
        self.chat = Some(span);
    }

    fn start_tool(&mut self, call_id: &Name, tool: &str, arguments: &Json, factory: &SpanFactory) {
        let mut span = factory.start(Operation::ExecuteTool, tool, &self.context);
        span.set_attribute(self.agent_attribute());
        span.set_attribute(KeyValue::new("gen_ai.tool.type", "function"));
        span.set_attribute(KeyValue::new("gen_ai.tool.call.id", call_id.to_string()));
        if factory.captures_text() {
            let arguments = KeyValue::new("gen_ai.tool.call.arguments", arguments.to_string());
            span.set_attribute(arguments);
        }
        self.tools.insert(call_id.clone(), span);
    }

    fn record_transfer(&self, from: &str, to: &str, by: &Mover) {
        let attributes = vec![
            KeyValue::new("handover.handoff.from", from.to_owned()),
            KeyValue::new("handover.handoff.to", to.to_owned()),
            KeyValue::new("handover.handoff.by", variant_name(by)),
        ];
        let span = self.context.span();
        span.add_event("handover.handoff", attributes);
    }

    fn agent_attribute(&self) -> KeyValue {
        KeyValue::new(AGENT_NAME, self.agent.to_string())
    }
}

/// The two halves of a name such as `openai/gpt-6-luna`.
struct ModelName<'a> {
    /// The provider, under the name that the conventions give it.
    provider: &'a str,
    model: &'a str,
}

impl<'a> ModelName<'a> {
    /// Splits a name at its slash. A name without one stands for both halves.
    fn parse(name: &'a str) -> Self {
        let (provider, model) = name.split_once('/').unwrap_or((name, name));
        let provider = match provider {
            "gemini" => "gcp.gemini",
            "mistral" => "mistral_ai",
            other => other,
        };
        Self { provider, model }
    }
}

/// Returns the context of the span that a request's W3C trace headers name.
fn remote_context(headers: &HeaderMap) -> Context {
    let mut carrier = HashMap::new();
    for name in ["traceparent", "tracestate"] {
        if let Some(value) = headers.get(name)
            && let Ok(value) = value.to_str()
        {
            carrier.insert(name.to_owned(), value.to_owned());
        }
    }
    TraceContextPropagator::new().extract(&carrier)
}

/// Records on a `chat` span which model answered, why it stopped, and how many tokens it used.
fn record_response(span: &mut BoxedSpan, model: &str, finish: Finish, usage: &Usage) {
    // The configured name says nothing of what answered, but it does show a fallback.
    span.set_attribute(KeyValue::new("handover.model", model.to_owned()));

    let reason = variant_name(&finish);
    if !finish.is_ok() {
        mark_failed(span, &reason);
    }

    let reasons = Value::Array(Array::String(vec![reason.into()]));
    span.set_attributes([
        KeyValue::new("gen_ai.response.finish_reasons", reasons),
        token_count("gen_ai.usage.input_tokens", usage.input),
        token_count("gen_ai.usage.output_tokens", usage.output),
        token_count("gen_ai.usage.cache_read.input_tokens", usage.cached),
    ]);
}

/// Marks a span as failed. Only a code is recorded, because a message may quote the conversation.
fn mark_failed(span: &mut BoxedSpan, code: &str) {
    span.set_attribute(KeyValue::new(ERROR_TYPE, code.to_owned()));
    span.set_status(trace::Status::error(code.to_owned()));
}

fn token_count(key: &'static str, tokens: u64) -> KeyValue {
    KeyValue::new(key, i64::try_from(tokens).unwrap_or(i64::MAX))
}
