//! A run's spans and events for the `tracing` crate.
//!
//! They hold ids, names and counts. They never hold a message, an argument, a result, a reason or
//! the context, since logs are kept longer and read more widely than threads are.

use handover_core::{Error, Event, EventKind, Name};
use tracing::{Level, Span, debug, info, info_span, warn};

/// Returns whether a subscriber takes any of the events that [`log`] emits.
pub(super) fn is_enabled() -> bool {
    tracing::event_enabled!(Level::WARN)
}

/// Creates the span around a whole command. [`record_run_id`] fills in its `run`.
pub(super) fn run_span(thread: Option<&Name>) -> Span {
    let thread = thread.map(Name::as_str);
    info_span!("run", thread, run = tracing::field::Empty)
}

pub(super) fn record_run_id(span: &Span, run: &str) {
    span.record("run", run);
}

pub(super) fn model_call_span(agent: &str, model: &str) -> Span {
    info_span!("model_call", agent, model)
}

pub(super) fn tool_call_span(agent: &str, tool: &str, key: &str) -> Span {
    info_span!("tool_call", agent, tool, key)
}

pub(super) fn guardrails_span(agent: &str) -> Span {
    info_span!("guardrails", agent)
}

/// Emits the `tracing` event for one of a run's events, if it has one.
pub(super) fn log(event: &Event) {
    let agent = event.agent.as_str();
    match &event.kind {
        EventKind::RunStart { .. } => debug!(agent, "run started"),
        EventKind::RunResume => debug!(agent, "run resumed"),
        EventKind::ModelResponse { model, usage, .. } => debug!(
            agent,
            model = model.as_str(),
            input_tokens = usage.input,
            output_tokens = usage.output,
            "model replied"
        ),
        EventKind::ModelFallback { from, to, status } => log_fallback(agent, from, to, *status),
        EventKind::ToolEnd { tool, error, .. } => {
            debug!(agent, tool = tool.as_str(), failed = error, "call ended");
        }
        EventKind::HandoffStart { to, by, .. } => {
            info!(from = agent, to = to.as_str(), ?by, "handoff");
        }
        EventKind::HandoffRefused { to, code, .. } => {
            info!(
                from = agent,
                to = to.as_str(),
                rule = code.as_str(),
                "handoff refused"
            );
        }
        EventKind::ContextTrimmed { messages } => info!(agent, messages, "trying a shorter view"),
        EventKind::StoreWaiting { .. } => warn!(agent, "a tool's result waits for the store"),
        EventKind::ApprovalRequired(pending) => {
            info!(
                agent,
                tool = pending.tool.as_str(),
                call = pending.id.as_str(),
                "approval required"
            );
        }
        EventKind::ApprovalDecided { id, approve, .. } => {
            info!(call = id.as_str(), approve, "approval decided");
        }
        EventKind::GuardrailBlocked(block) => {
            info!(agent, guardrail = block.guardrail.as_str(), stage = ?block.stage, "guardrail blocked");
        }
        EventKind::ThreadReassigned { to, .. } => {
            info!(from = agent, to = to.as_str(), "thread reassigned");
        }
        EventKind::RunFinish {
            error: Some(error), ..
        } => log_failure(agent, error),
        EventKind::RunFinish {
            status,
            turns,
            elapsed_ms,
            ..
        } => info!(agent, %status, turns, elapsed_ms, "run finished"),
        _ => {}
    }
}

fn log_fallback(agent: &str, from: &str, to: &str, status: Option<u16>) {
    warn!(
        agent,
        from, to, status, "a model failed, and its fallback was asked"
    );
}

/// Logs a failure without its message, which may quote the conversation.
fn log_failure(agent: &str, error: &Error) {
    warn!(
        agent,
        code = %error.code(),
        provider_status = error.provider_status(),
        retryable = error.is_retryable(),
        "run failed"
    );
}
