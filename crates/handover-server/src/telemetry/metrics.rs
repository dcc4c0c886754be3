//! Prometheus metrics. No label holds text from a user or a model.

use std::time::Duration;

use handover::{Decider, Event, EventKind, Status, Usage};
use prometheus::core::Collector;
use prometheus::{
    HistogramOpts, HistogramVec, IntCounterVec, IntGauge, Opts, Registry, TextEncoder,
};

use crate::telemetry::router_gauges::RouterGauges;
use crate::telemetry::variant_name;

/// The prefix of every metric's name.
pub(super) const NAMESPACE: &str = "handover";

/// The upper bounds of the histogram of run durations, in seconds.
const DURATION_BUCKETS: [f64; 12] = [
    0.01, 0.05, 0.1, 0.25, 0.5, 1.0, 2.5, 5.0, 10.0, 30.0, 60.0, 300.0,
];

/// The metrics of one server.
pub(crate) struct Metrics {
    registry: Registry,
    active_runs: IntGauge,
    pub routers: RouterGauges,
    runs: IntCounterVec,
    run_duration: HistogramVec,
    handoffs: IntCounterVec,
    handoffs_refused: IntCounterVec,
    model_calls: IntCounterVec,
    tokens: IntCounterVec,
    fallbacks: IntCounterVec,
    tool_calls: IntCounterVec,
    tool_errors: IntCounterVec,
    approvals: IntCounterVec,
    guardrail_blocks: IntCounterVec,
}

impl Metrics {
    pub fn new() -> Self {
        let registry = Registry::new();
        let counter = |name, help, labels: &[&str]| {
            let options = Opts::new(name, help).namespace(NAMESPACE);
            register(&registry, IntCounterVec::new(options, labels))
        };

        let active_runs = Opts::new("active_runs", "Runs at work or queued").namespace(NAMESPACE);
        let run_duration =
            HistogramOpts::new("run_duration_seconds", "From a run's start to its stop")
                .namespace(NAMESPACE)
                .buckets(DURATION_BUCKETS.into());

        Self {
            active_runs: register(&registry, IntGauge::with_opts(active_runs)),
            runs: counter("runs_total", "Times that a run stopped", &["status"]),
            run_duration: register(&registry, HistogramVec::new(run_duration, &["status"])),
            handoffs: counter(
                "handoffs_total",
                "Handoffs, by edge and by who chose",
                &["from", "to", "by"],
            ),
            handoffs_refused: counter(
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
            fallbacks: counter(
                "model_fallbacks_total",
                "Requests that went to a fallback",
                &["agent", "from", "to"],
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
            guardrail_blocks: counter(
                "guardrail_blocks_total",
                "Objections of guardrails",
                &["guardrail", "stage"],
            ),
            routers: RouterGauges::new(&registry),
            registry,
        }
    }

    /// Updates the metrics that an event counts towards.
    pub fn record(&self, event: &Event) {
        // Only stored events count. Deltas are too many, and the end of an earlier run that is
        // told again has been counted before.
        if event.seq.is_none() {
            return;
        }

        let agent = event.agent.as_str();
        match &event.kind {
            EventKind::RunFinish {
                status, elapsed_ms, ..
            } => self.record_run(*status, Duration::from_millis(*elapsed_ms)),
            EventKind::HandoffStart { from, to, by, .. } => {
                increment(&self.handoffs, &[from, to, &variant_name(by)]);
            }
            EventKind::HandoffRefused { from, code, .. } => {
                increment(&self.handoffs_refused, &[from, code]);
            }
            EventKind::ModelResponse { model, usage, .. }
            | EventKind::GuardrailUsage { model, usage, .. } => {
                self.record_reply(agent, model, usage);
            }
            EventKind::ModelFallback { from, to, .. } => {
                increment(&self.fallbacks, &[agent, from, to]);
            }
            EventKind::ToolStart { tool, .. } => increment(&self.tool_calls, &[agent, tool]),
            EventKind::ToolEnd { error: true, .. } => increment(&self.tool_errors, &[agent]),
            EventKind::ApprovalRequired(call) => {
                let state = match call.decider {
                    Decider::Operator => "required",
                    Decider::User => "asked",
                };
                increment(&self.approvals, &[state]);
            }
            EventKind::ApprovalDecided { approve, .. } => {
                let state = if *approve { "approved" } else { "denied" };
                increment(&self.approvals, &[state]);
            }
            EventKind::GuardrailBlocked(block) => {
                let stage = variant_name(&block.stage);
                increment(&self.guardrail_blocks, &[&block.guardrail, &stage]);
            }
            _ => {}
        }
    }

    fn record_run(&self, status: Status, elapsed: Duration) {
        let status = status.to_string();
        increment(&self.runs, &[&status]);

        let histogram = self.run_duration.with_label_values(&[&status]);
        histogram.observe(elapsed.as_secs_f64());
    }

    fn record_reply(&self, agent: &str, model: &str, usage: &Usage) {
        increment(&self.model_calls, &[agent, model]);

        let tokens_by_type = [
            ("input", usage.input),
            ("output", usage.output),
            ("cached", usage.cached),
        ];
        for (token_type, tokens) in tokens_by_type {
            let counter = self.tokens.with_label_values(&[agent, model, token_type]);
            counter.inc_by(tokens);
        }
    }

    /// Sets the number of runs, which is not derived from events.
    pub fn set_active_runs(&self, count: usize) {
        self.active_runs.set(count as i64);
    }

    /// Returns all metrics in Prometheus's text format.
    pub fn encode(&self) -> String {
        let families = self.registry.gather();
        let text = TextEncoder::new().encode_to_string(&families);
        text.unwrap_or_default()
    }
}

/// Adds a metric that was just created to the registry, and returns it.
pub(super) fn register<M>(registry: &Registry, metric: prometheus::Result<M>) -> M
where
    M: Collector + Clone + 'static,
{
    let metric = metric.expect("the metric's name and labels are valid");
    let registered = registry.register(Box::new(metric.clone()));
    registered.expect("no other metric has this name");
    metric
}

fn increment(counter: &IntCounterVec, labels: &[&str]) {
    counter.with_label_values(labels).inc();
}
