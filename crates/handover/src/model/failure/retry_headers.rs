//! Reads the headers in which a server says whether and when to retry.

use std::time::{Duration, SystemTime};

const MILLIS_PER_SECOND: u32 = 1000;

/// The values of a response's headers about retries. Of a repeated header, the first counts.
#[derive(Default)]
pub(super) struct RetryHeaders {
    retry_after_ms: Option<String>,
    retry_after: Option<String>,
    should_retry: Option<String>,
}

impl RetryHeaders {
    pub(super) fn read<N, V>(headers: impl IntoIterator<Item = (N, V)>) -> Self
    where
        N: AsRef<str>,
        V: AsRef<[u8]>,
    {
        let mut found = Self::default();
        for (name, value) in headers {
            let field = match name.as_ref().to_ascii_lowercase().as_str() {
                "retry-after-ms" => &mut found.retry_after_ms,
                "retry-after" => &mut found.retry_after,
                "x-should-retry" => &mut found.should_retry,
                _ => continue,
            };
            if field.is_none() {
                *field = Some(String::from_utf8_lossy(value.as_ref()).into_owned());
            }
        }
        found
    }

    /// Returns the pause that the server asks for. The more exact of the two headers wins.
    pub(super) fn delay(&self) -> Option<Duration> {
        if let Some(delay) = self.retry_after_ms.as_deref().and_then(parse_millis) {
            return Some(delay);
        }
        let retry_after = self.retry_after.as_deref()?;
        parse_seconds(retry_after).or_else(|| time_until(retry_after))
    }

    /// Returns whether a retry is worthwhile, if the server says so either way.
    pub(super) fn should_retry(&self) -> Option<bool> {
        self.should_retry.as_deref()?.parse().ok()
    }
}

/// Parses a number of seconds, which may have a fraction.
pub(super) fn parse_seconds(text: &str) -> Option<Duration> {
    let seconds = text.trim().parse().ok()?;
    Duration::try_from_secs_f64(seconds).ok()
}

fn parse_millis(text: &str) -> Option<Duration> {
    Some(parse_seconds(text)? / MILLIS_PER_SECOND)
}

/// Returns the time from now until an HTTP date, which is zero for a date in the past.
fn time_until(date: &str) -> Option<Duration> {
    let date = httpdate::parse_http_date(date).ok()?;
    Some(date.duration_since(SystemTime::now()).unwrap_or_default())
}
