//! Exports traces over OTLP, if OpenTelemetry's usual environment variables ask for that.

use std::sync::Arc;
use std::time::Duration;
use std::{env, fmt, future, io, thread};

use handover::{Code, Error, HttpClient, async_trait};
use opentelemetry::global::BoxedTracer;
use opentelemetry::trace::TracerProvider;
use opentelemetry_http::{Bytes, HttpError, Request, Response};
use opentelemetry_otlp::{Protocol, SpanExporter, WithExportConfig, WithHttpConfig};
use opentelemetry_sdk::Resource;
use opentelemetry_sdk::trace::SdkTracerProvider;
use tokio::runtime;

/// The name of the tracer, and of the service unless the environment gives another.
const NAME: &str = "handover";

/// How long one export may take, unless the environment says otherwise.
const DEFAULT_TIMEOUT: Duration = Duration::from_secs(10);
const MAX_RESPONSE_BYTES: usize = 4 * 1024 * 1024;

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
            .with_http_client(CollectorClient::start().map_err(cannot_export)?)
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

/// Sends the exporter's requests as all our others are sent.
#[derive(Debug)]
struct CollectorClient {
    client: Arc<HttpClient>,
    /// The exporter's thread has no runtime, and the server's is blocked during the last export.
    runtime: runtime::Handle,
    timeout: Duration,
}

impl CollectorClient {
    fn start() -> io::Result<Self> {
        let runtime = runtime::Builder::new_current_thread()
            .enable_all()
            .build()?;
        let handle = runtime.handle().clone();
        thread::Builder::new()
            .name("traces".into())
            .spawn(move || runtime.block_on(future::pending::<()>()))?;

        let timeout = match otlp_setting("TIMEOUT").unwrap_or_default().parse() {
            Ok(milliseconds @ 1..) => Duration::from_millis(milliseconds),
            _ => DEFAULT_TIMEOUT,
        };
        Ok(Self {
            client: Arc::default(),
            runtime: handle,
            timeout,
        })
    }
}

#[async_trait]
impl opentelemetry_http::HttpClient for CollectorClient {
    async fn send_bytes(&self, request: Request<Bytes>) -> Result<Response<Bytes>, HttpError> {
        let client = Arc::clone(&self.client);
        let timeout = self.timeout;
        let export = self.runtime.spawn(async move {
            tokio::time::timeout(timeout, client.send(request, MAX_RESPONSE_BYTES)).await?
        });
        export.await?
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
