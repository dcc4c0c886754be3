//! Guardrails that block a text by a fixed rule.

use std::future::ready;

use handover_core::{Code, Error};
use regex::Regex;

use super::{Guardrail, Inspection, Kind, Verdict};

impl Guardrail {
    /// Creates a guardrail that blocks text that matches a regular expression.
    ///
    /// In JSON, the pattern is also tried on each string with its escapes undone. Returns an error
    /// if the pattern is not valid.
    pub fn deny(name: &str, pattern: &str) -> Result<Self, Error> {
        let regex = Regex::new(pattern).map_err(|error| {
            Error::new(
                Code::InvalidTeam,
                format!("the pattern of `{name}` is not valid: {error}"),
                "mend the pattern",
            )
        })?;

        let reason = "it matches a denied pattern".to_owned();
        let mut guardrail = Self::block_if(name, reason, move |inspection| {
            inspection.any_text(|text| regex.is_match(text))
        });
        guardrail.kind = Kind::Pattern;
        Ok(guardrail)
    }

    /// Creates a guardrail that blocks text of more than `limit` characters.
    pub fn max_chars(name: &str, limit: usize) -> Self {
        let reason = format!("it is longer than {limit} characters");
        Self::block_if(name, reason, move |inspection| {
            let first_over_limit = inspection.text.chars().nth(limit);
            first_over_limit.is_some()
        })
    }

    /// Creates a guardrail that blocks with `reason` whenever `breaks_rule` returns `true`.
    pub(super) fn block_if(
        name: &str,
        reason: String,
        breaks_rule: impl Fn(&Inspection) -> bool + Send + Sync + 'static,
    ) -> Self {
        Self::new(name, move |inspection| {
            if breaks_rule(&inspection) {
                ready(Verdict::block(&reason))
            } else {
                ready(Verdict::Allow)
            }
        })
    }
}
