//! The digest that ties a reply's reasoning to all that its model had been sent.
//!
//! Stamps are stored in threads. Any change to what is hashed here, or to its order, would keep all
//! stored reasoning from being sent back.

use handover_core::Name;
use xxhash_rust::xxh3::Xxh3;

use super::{Part, Target, contents_or_url};
use crate::model::{Protocol, Request};

/// A running hash of a request, which is extended as its history grows.
pub(super) struct Digest {
    hasher: Xxh3,
    /// The number of the history's parts that have been hashed.
    parts_hashed: usize,
}

impl Digest {
    /// Creates the digest of all that comes before a request's history.
    pub(super) fn new(request: &Request<'_>, target: &Target<'_>) -> Self {
        let mut digest = Self {
            hasher: Xxh3::new(),
            parts_hashed: 0,
        };

        digest.hasher.update(&[protocol_tag(target.protocol)]);
        digest.add_field(&request.agent);
        digest.add_field(target.provider);
        digest.add_field(target.model);
        digest.add_field(&request.instructions);
        for tool in &request.tools {
            digest.add_field(&tool.name);
            digest.add_field(&tool.description);
            digest.add_field(tool.parameters.json().as_str());
        }
        digest
    }

    /// Hashes those of a history's parts that were added since the last call.
    pub(super) fn catch_up(&mut self, parts: &[Part<'_>]) {
        for part in &parts[self.parts_hashed..] {
            self.add_part(part);
        }
        self.parts_hashed = parts.len();
    }

    fn add_part(&mut self, part: &Part<'_>) {
        match part {
            Part::Text(text) => self.add_field(text),
            Part::File(file) => self.add_field(contents_or_url(file)),
            Part::Call(call) => {
                self.add_field(&call.id);
                self.add_field(&call.name);
                self.add_field(call.arguments.as_str());
            }
            Part::Result(result) => {
                self.add_field(&result.id);
                self.add_field(result.output.as_str());
            }
        }
    }

    /// Hashes a text after its length, so that the border between two fields counts too.
    pub(super) fn add_field(&mut self, field: &str) {
        let length = field.len() as u64;
        self.hasher.update(&length.to_le_bytes());
        self.hasher.update(field.as_bytes());
    }

    /// Returns the hash so far, in the form in which it is stored.
    pub(super) fn stamp(&self) -> Name {
        format!("{:016x}", self.hasher.digest()).into()
    }
}

/// Returns the byte that stands for a protocol in the digest.
fn protocol_tag(protocol: Protocol) -> u8 {
    match protocol {
        Protocol::Chat => 0,
        Protocol::Responses => 1,
        Protocol::Anthropic => 2,
        Protocol::Gemini => 3,
    }
}
