//! Progress bars for the slow parts of routing: downloading, learning and evaluating.

use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};

/// Creates a bar that is drawn on standard error, if that is a terminal, and cleared when dropped.
///
/// `counter` is an `indicatif` template for the text after the bar, such as `{pos}/{len}`.
pub(crate) fn progress_bar(length: u64, message: &'static str, counter: &str) -> ProgressBar {
    let template = format!("{{msg}} {{wide_bar}} {counter}");
    let style =
        ProgressStyle::with_template(&template).unwrap_or_else(|_| ProgressStyle::default_bar());
    ProgressBar::new(length)
        .with_message(message)
        .with_finish(ProgressFinish::AndClear)
        .with_style(style)
}
