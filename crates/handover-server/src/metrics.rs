//! Prometheus metrics, counted from this process's events. No label holds text from a user or a model.

use std::sync::Arc;

use axum::extract::State;
use axum::http::header::CONTENT_TYPE;
use axum::response::IntoResponse;
use handover::{Event, EventKind};
use prometheus::core::Collector;
use prometheus::{
    HistogramOpts, HistogramVec, IntCounterVec, IntGauge, Opts, Registry, TextEncoder,
};
use serde::Serialize;

use crate::App;

const SECONDS: [f64; 12] = [
    0.01, 0.05, 0.1, 0.25, 0.5, 1.0, 2.5, 5.0, 10.0, 30.0, 60.0, 300.0,
];

pub(crate) struct Metrics {
    registry: Registry,
    at_work: IntGauge,
    runs: IntCounterVec,
    run_time: HistogramVec,
    handoffs: IntCounterVec,
    refusals: IntCounterVec,
    model_calls: IntCounterVec,
    tokens: IntCounterVec,
    tool_calls: IntCounterVec,
    tool_errors: IntCounterVec,
    approvals: IntCounterVec,
    blocks: IntCounterVec,
}

fn register<M: Collector + Clone + 'static>(
    registry: &Registry,
    metric: prometheus::Result<M>,
) -> M {
    let registered =
        metric.and_then(|metric| registry.register(Box::new(metric.clone())).map(|()| metric));
    registered.expect("the metrics' names are valid and distinct")
}

impl Metrics {
    pub fn new() -> Self {
        let registry = Registry::new();
        let counter = |name, help, labels: &[&str]| {
            register(
                &registry,
                IntCounterVec::new(Opts::new(name, help).namespace("handover"), labels),
            )
        };
        let run_time = HistogramOpts::new(
            "handover_run_duration_seconds",
            "From a run's start to its stop",
        );
        Self {
            at_work: register(
                &registry,
                IntGauge::new("handover_active_runs", "Runs at work or queued"),
            ),
            runs: counter("runs_total", "Times that a run stopped", &["status"]),
            run_time: register(
                &registry,
                HistogramVec::new(run_time.buckets(SECONDS.into()), &["status"]),
            ),
            handoffs: counter(
                "handoffs_total",
                "Handoffs, by edge and by who chose",
                &["from", "to", "by"],
            ),
            refusals: counter(
                "handoffs_refused_total",
                "Transfers that broke a rule",
                &["from", "code"],
            ),
            model_calls: counter(
                "model_calls_total",
                "Replies of models",
                &["agent", "model"],
            ),
            tokens: counter(
                "tokens_total",
                "Tokens of those replies",
                &["agent", "model", "type"],
            ),
            tool_calls: counter("tool_calls_total", "Calls that started", &["agent", "tool"]),
            tool_errors: counter(
                "tool_errors_total",
                "Calls that failed or were not run",
                &["agent"],
            ),
            approvals: counter(
                "approvals_total",
                "Calls that were held, approved or denied",
                &["state"],
            ),
            blocks: counter(
                "guardrail_blocks_total",
                "Objections of guardrails",
                &["guardrail", "stage"],
            ),
            registry,
        }
    }

    pub fn count(&self, event: &Event) {
        // Deltas are too many to count, and the end of an earlier run has been counted before.
        if event.seq.is_none() {
            return;
        }
        let add =
            |counter: &IntCounterVec, labels: &[&str]| counter.with_label_values(labels).inc();
        let agent = event.agent.as_str();
        match &event.kind {
            EventKind::RunFinish {
                status, elapsed_ms, ..
            } => {
                let status = status.to_string();
                add(&self.runs, &[&status]);
                self.run_time
                    .with_label_values(&[&status])
                    .observe(*elapsed_ms as f64 / 1e3);
            }
            EventKind::HandoffStart { from, to, by, .. } => {
                add(&self.handoffs, &[from, to, &word(by)])
            }
            EventKind::HandoffRefused { from, code, .. } => add(&self.refusals, &[from, code]),
            EventKind::ModelResponse { model, usage, .. } => {
                add(&self.model_calls, &[agent, model]);
                for (kind, tokens) in [
                    ("input", usage.input),
                    ("output", usage.output),
                    ("cached", usage.cached),
                ] {
                    self.tokens
                        .with_label_values(&[agent, model, kind])
                        .inc_by(tokens);
                }
            }
            EventKind::ToolStart { tool, .. } => add(&self.tool_calls, &[agent, tool]),
            EventKind::ToolEnd { error: true, .. } => add(&self.tool_errors, &[agent]),
            EventKind::ApprovalRequired(_) => add(&self.approvals, &["required"]),
            EventKind::ApprovalDecided { approve, .. } => {
                add(
                    &self.approvals,
                    &[if *approve { "approved" } else { "denied" }],
                );
            }
            EventKind::GuardrailBlocked(block) => {
                add(&self.blocks, &[&block.guardrail, &word(&block.stage)])
            }
            _ => {}
        }
    }
}

/// The name that a plain variant has in JSON.
pub(crate) fn word(variant: &impl Serialize) -> String {
    serde_json::to_value(variant)
        .ok()
        .and_then(|it| it.as_str().map(String::from))
        .unwrap_or_default()
}

pub(crate) async fn scrape(State(app): State<Arc<App>>) -> impl IntoResponse {
    app.metrics.at_work.set(app.runs.at_work() as i64);
    let text = TextEncoder::new()
        .encode_to_string(&app.metrics.registry.gather())
        .unwrap_or_default();
    ([(CONTENT_TYPE, prometheus::TEXT_FORMAT)], text)
}
