//! Prints those of the library's `tracing` events that nothing else would tell the user.

use tracing_subscriber::filter::{LevelFilter, Targets};
use tracing_subscriber::layer::SubscriberExt;
use tracing_subscriber::util::SubscriberInitExt;

/// The target of the warning that Ollama may have cut a request.
const OLLAMA: &str = "handover::ollama";

/// Has the warnings printed on standard error from now on.
pub fn print_from_now_on() {
    let printer = tracing_subscriber::fmt::layer()
        .without_time()
        .with_target(false)
        .with_writer(std::io::stderr);

    // A program that runs the command may have a subscriber of its own, which then stays.
    let _ = tracing_subscriber::registry()
        .with(Targets::new().with_target(OLLAMA, LevelFilter::WARN))
        .with(printer)
        .try_init();
}
