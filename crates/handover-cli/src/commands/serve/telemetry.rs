//! Exports traces over OTLP, if OpenTelemetry's usual environment variables ask for that.

use std::{env, fmt};

use handover::{Code, Error};
use opentelemetry::global::BoxedTracer;
use opentelemetry::trace::TracerProvider;
use opentelemetry_otlp::{Protocol, SpanExporter, WithExportConfig};
use opentelemetry_sdk::Resource;
use opentelemetry_sdk::trace::SdkTracerProvider;

/// The name of the tracer, and of the service unless the environment gives another.
const NAME: &str = "handover";

/// An exporter of traces.
pub struct Telemetry {
    provider: SdkTracerProvider,
    captures_text: bool,
}

impl Telemetry {
    /// Starts the exporter that the environment describes, or returns `None` if it asks for none.
    pub fn from_env() -> Result<Option<Self>, Error> {
        if !is_enabled() {
            return Ok(None);
        }

        let exporter = SpanExporter::builder()
            .with_http()
            .with_protocol(protocol()?)
            .build()
            .map_err(cannot_export)?;
        let provider = SdkTracerProvider::builder()
            .with_resource(resource())
            .with_batch_exporter(exporter)
            .build();

        let capture = variable("OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT");
        let captures_text = matches!(
            capture.as_deref(),
            Some("true" | "span_only" | "span_and_event")
        );
        Ok(Some(Self {
            provider,
            captures_text,
        }))
    }

    /// Returns a tracer whose spans are exported.
    pub fn tracer(&self) -> BoxedTracer {
        BoxedTracer::new(Box::new(self.provider.tracer(NAME)))
    }

    /// Returns whether spans should carry the text of messages.
    pub fn captures_text(&self) -> bool {
        self.captures_text
    }

    /// Sends the remaining spans, and stops the exporter.
    pub fn flush(self) {
        // A collector that is down must not turn a clean shutdown into a failure.
        let _ = self.provider.shutdown();
    }
}

fn is_enabled() -> bool {
    if variable("OTEL_SDK_DISABLED").as_deref() == Some("true") {
        return false;
    }
    match variable("OTEL_TRACES_EXPORTER") {
        Some(exporters) => exporters.contains("otlp"),
        None => otlp_setting("ENDPOINT").is_some(),
    }
}

fn protocol() -> Result<Protocol, Error> {
    // The specification's default is protobuf, but the exporter on its own would choose JSON.
    match otlp_setting("PROTOCOL").as_deref() {
        None | Some("http/protobuf") => Ok(Protocol::HttpBinary),
        Some("http/json") => Ok(Protocol::HttpJson),
        Some(other) => {
            let cause = format!("the protocol `{other}` is not supported");
            Err(cannot_export(cause))
        }
    }
}

/// Describes this service. The builder reads a name from the environment by itself.
fn resource() -> Resource {
    let attributes = variable("OTEL_RESOURCE_ATTRIBUTES").unwrap_or_default();
    let is_named = variable("OTEL_SERVICE_NAME").is_some() || attributes.contains("service.name=");

    let mut builder = Resource::builder();
    if !is_named {
        builder = builder.with_service_name(NAME);
    }
    builder.build()
}

/// Returns an OTLP setting for traces, or else the same setting for all kinds of telemetry.
fn otlp_setting(setting: &str) -> Option<String> {
    let for_traces = variable(&format!("OTEL_EXPORTER_OTLP_TRACES_{setting}"));
    let for_all = variable(&format!("OTEL_EXPORTER_OTLP_{setting}"));
    for_traces.or(for_all)
}

/// Returns an environment variable's value, trimmed and in lower case. An empty one is not set.
fn variable(name: &str) -> Option<String> {
    let value = env::var(name).ok()?.trim().to_lowercase();
    if value.is_empty() { None } else { Some(value) }
}

fn cannot_export(cause: impl fmt::Display) -> Error {
    let message = format!("traces cannot be exported: {cause}");
    let hint =
        "use the protocol http/protobuf or http/json, and a collector's HTTP port, usually 4318";
    Error::new(Code::InvalidInput, message, hint)
}
