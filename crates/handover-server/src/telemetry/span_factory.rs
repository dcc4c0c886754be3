//! Starts spans with the names and attributes of OpenTelemetry's GenAI conventions.

use std::sync::Arc;

use opentelemetry::global::{BoxedSpan, BoxedTracer};
use opentelemetry::trace::{SpanKind, Tracer};
use opentelemetry::{Context, KeyValue};

/// The attribute that names the agent which acts.
pub(super) const AGENT_NAME: &str = "gen_ai.agent.name";

/// How a server traces its runs.
pub(crate) struct SpanSettings {
    pub tracer: BoxedTracer,
    /// Whether spans hold messages, arguments and results.
    pub with_text: bool,
}

/// The operations that a span can stand for.
#[derive(Clone, Copy)]
pub(super) enum Operation {
    InvokeWorkflow,
    InvokeAgent,
    Chat,
    ExecuteTool,
}

impl Operation {
    fn name(self) -> &'static str {
        match self {
            Self::InvokeWorkflow => "invoke_workflow",
            Self::InvokeAgent => "invoke_agent",
            Self::Chat => "chat",
            Self::ExecuteTool => "execute_tool",
        }
    }

    /// Returns the attribute that names the workflow, agent, model or tool of the operation.
    fn subject_attribute(self) -> &'static str {
        match self {
            Self::InvokeWorkflow => "gen_ai.workflow.name",
            Self::InvokeAgent => AGENT_NAME,
            Self::Chat => "gen_ai.request.model",
            Self::ExecuteTool => "gen_ai.tool.name",
        }
    }

    fn span_kind(self) -> SpanKind {
        match self {
            Self::Chat => SpanKind::Client,
            Self::InvokeWorkflow | Self::InvokeAgent | Self::ExecuteTool => SpanKind::Internal,
        }
    }
}

/// A `SpanFactory` starts the spans of the runs on one thread.
pub(super) struct SpanFactory {
    settings: Arc<SpanSettings>,
    thread_id: String,
}

impl SpanFactory {
    pub fn new(settings: Arc<SpanSettings>, thread_id: &str) -> Self {
        Self {
            settings,
            thread_id: thread_id.to_owned(),
        }
    }

    /// Starts a span that is named for its operation and its subject, such as `chat gpt-6-luna`.
    pub fn start(&self, operation: Operation, subject: &str, parent: &Context) -> BoxedSpan {
        let attributes = [
            KeyValue::new("gen_ai.operation.name", operation.name()),
            KeyValue::new(operation.subject_attribute(), subject.to_owned()),
            KeyValue::new("gen_ai.conversation.id", self.thread_id.clone()),
        ];

        let tracer = &self.settings.tracer;
        tracer
            .span_builder(format!("{} {subject}", operation.name()))
            .with_kind(operation.span_kind())
            .with_attributes(attributes)
            .start_with_context(tracer, parent)
    }

    /// Returns whether spans may hold messages, arguments and results.
    pub fn captures_text(&self) -> bool {
        self.settings.with_text
    }
}
