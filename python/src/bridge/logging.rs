//! Passes the engine's warnings, such as those of a retry, on to Python's `logging`.

use tracing::{Event, Subscriber};
use tracing_subscriber::filter::{LevelFilter, Targets};
use tracing_subscriber::fmt::format::{DefaultFields, FormatFields, Writer};
use tracing_subscriber::layer::{Context, Layer, SubscriberExt};
use tracing_subscriber::util::SubscriberInitExt;

use super::Caller;

/// Has each warning logged by the caller of the work that it is about.
pub fn forward_from_now_on() {
    tracing_subscriber::registry()
        .with(Targets::new().with_target("handover", LevelFilter::WARN))
        .with(Forward)
        .init();
}

struct Forward;

impl<S: Subscriber> Layer<S> for Forward {
    fn on_event(&self, event: &Event<'_>, _context: Context<'_, S>) {
        let mut text = String::new();
        let written = DefaultFields::new().format_fields(Writer::new(&mut text), event);

        if written.is_ok()
            && let Some(caller) = Caller::current()
        {
            let logger = event.metadata().target().replace("::", ".");
            caller.post("on_warning", (logger, text));
        }
    }
}
