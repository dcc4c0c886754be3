//! Writes a report's values as short texts.

use handover::store::Figures;

/// What stands in place of a value that is not known.
pub const UNKNOWN: &str = "-";

/// Returns a name on one line. An imported log can call an agent anything.
pub fn name(name: &str) -> String {
    name.replace(char::is_whitespace, " ")
}

pub fn tokens(figures: &Figures) -> u64 {
    figures.usage.input.saturating_add(figures.usage.output)
}

/// Returns a cost, which is in whatever currency the team's prices are.
pub fn cost(cost: Option<f64>) -> String {
    match cost {
        Some(cost) if cost >= 1.0 => format!("{cost:.2}"),
        Some(cost) => format!("{cost:.6}"),
        None => UNKNOWN.into(),
    }
}

pub fn wait(milliseconds: Option<u64>) -> String {
    match milliseconds {
        Some(short @ ..1000) => format!("{short} ms"),
        Some(long) => format!("{:.1} s", long as f64 / 1000.0),
        None => UNKNOWN.into(),
    }
}

pub fn median_wait(figures: &Figures) -> String {
    wait(figures.first_word.map(|waits| waits.median_ms))
}

pub fn p95_wait(figures: &Figures) -> String {
    wait(figures.first_word.map(|waits| waits.p95_ms))
}

/// Returns a part as a percentage of its whole.
pub fn share(part: u64, whole: u64) -> String {
    if whole == 0 {
        return UNKNOWN.into();
    }
    format!("{:.1}%", 100.0 * part as f64 / whole as f64)
}
