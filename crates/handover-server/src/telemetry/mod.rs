//! Metrics and traces. Both are derived from the events of this process's runs.

mod content;
mod metrics;
mod router_gauges;
mod span_factory;
mod spans;

use serde::Serialize;
use serde_json::Value;

pub(crate) use self::metrics::Metrics;
pub(crate) use self::span_factory::SpanSettings;
pub(crate) use self::spans::RunSpans;

/// Returns the name that a variant without fields has in JSON.
fn variant_name(variant: &impl Serialize) -> String {
    match serde_json::to_value(variant) {
        Ok(Value::String(name)) => name,
        _ => String::new(),
    }
}
