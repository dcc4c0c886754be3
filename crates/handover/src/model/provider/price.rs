//! What a reply costs.

use handover_core::Usage;
use schemars::JsonSchema;
use serde::Deserialize;

/// The number of tokens that a price is for.
const TOKENS_PER_PRICE: f64 = 1e6;

/// What a million tokens cost, in any one currency.
#[derive(Clone, Copy, Debug, Default, PartialEq, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Price {
    /// The price of tokens that are sent.
    pub input: f64,
    /// The price of tokens that are received.
    pub output: f64,
    /// The price of tokens that are read from the cache, if it differs from `input`.
    pub cached: Option<f64>,
    /// The price of tokens that are written to the cache, if it differs from `input`.
    pub cache_write: Option<f64>,
}

impl Price {
    /// Returns the cost of a reply. Its input includes the tokens that were written to the cache.
    pub(super) fn cost(&self, usage: Usage, cache_write_tokens: u64) -> f64 {
        let uncached_tokens = usage
            .input
            .saturating_sub(usage.cached)
            .saturating_sub(cache_write_tokens);

        let uncached = uncached_tokens as f64 * self.input;
        let cache_reads = usage.cached as f64 * self.cached.unwrap_or(self.input);
        let cache_writes = cache_write_tokens as f64 * self.cache_write.unwrap_or(self.input);
        let output = usage.output as f64 * self.output;
        (uncached + cache_reads + cache_writes + output) / TOKENS_PER_PRICE
    }
}
