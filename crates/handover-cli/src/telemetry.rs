//! Traces over OTLP, if OpenTelemetry's usual variables ask for them.

use handover::{Code, Error};
use opentelemetry::global::BoxedTracer;
use opentelemetry::trace::TracerProvider;
use opentelemetry_otlp::{Protocol, SpanExporter, WithExportConfig};
use opentelemetry_sdk::Resource;
use opentelemetry_sdk::trace::SdkTracerProvider;

pub struct Telemetry {
    provider: SdkTracerProvider,
    pub with_text: bool,
}

fn variable(name: &str) -> Option<String> {
    std::env::var(name)
        .ok()
        .map(|value| value.trim().to_lowercase())
        .filter(|value| !value.is_empty())
}

/// The setting for traces, or else the one for all signals.
fn otlp(setting: &str) -> Option<String> {
    variable(&format!("OTEL_EXPORTER_OTLP_TRACES_{setting}"))
        .or_else(|| variable(&format!("OTEL_EXPORTER_OTLP_{setting}")))
}

impl Telemetry {
    pub fn from_env() -> Result<Option<Self>, Error> {
        let is_wanted = variable("OTEL_TRACES_EXPORTER")
            .map_or(otlp("ENDPOINT").is_some(), |it| it.contains("otlp"));
        if !is_wanted || variable("OTEL_SDK_DISABLED").is_some_and(|it| it == "true") {
            return Ok(None);
        }
        let invalid = |why: &dyn std::fmt::Display| {
            let hint = "use the protocol http/protobuf or http/json, and a collector's HTTP port, usually 4318";
            Error::new(
                Code::InvalidInput,
                format!("traces cannot be exported: {why}"),
                hint,
            )
        };
        // Left to itself, the exporter would default to JSON, which the specification does not.
        let protocol = match otlp("PROTOCOL").as_deref() {
            None | Some("http/protobuf") => Protocol::HttpBinary,
            Some("http/json") => Protocol::HttpJson,
            Some(other) => {
                return Err(invalid(&format!("the protocol `{other}` is not supported")));
            }
        };
        let exporter = SpanExporter::builder()
            .with_http()
            .with_protocol(protocol)
            .build()
            .map_err(|error| invalid(&error))?;
        let is_named = variable("OTEL_SERVICE_NAME").is_some()
            || variable("OTEL_RESOURCE_ATTRIBUTES").is_some_and(|it| it.contains("service.name="));
        let resource = if is_named {
            Resource::builder()
        } else {
            Resource::builder().with_service_name("handover")
        };
        let provider = SdkTracerProvider::builder()
            .with_resource(resource.build())
            .with_batch_exporter(exporter)
            .build();
        let capture = variable("OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT");
        Ok(Some(Self {
            provider,
            with_text: matches!(
                capture.as_deref(),
                Some("true" | "span_only" | "span_and_event")
            ),
        }))
    }

    pub fn tracer(&self) -> BoxedTracer {
        BoxedTracer::new(Box::new(self.provider.tracer("handover")))
    }

    pub fn flush(self) {
        let _ = self.provider.shutdown();
    }
}
