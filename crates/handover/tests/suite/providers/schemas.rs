//! The vendors' own schemas of a request, where they publish JSON Schema.

use handover::Protocol;
use jsonschema::Validator;
use serde_json::Value;

use super::rules;
use crate::support::shared;

/// The schemas that requests are checked against, beyond the rules for a history.
#[derive(Default)]
pub struct Schemas {
    schemas: Vec<VendorSchema>,
}

struct VendorSchema {
    protocol: Protocol,
    validator: Validator,
}

impl VendorSchema {
    fn load(protocol: Protocol, name: &str) -> Self {
        let path = shared(&format!("providers/schemas/{name}-request.json"));
        let schema = serde_json::from_slice(&std::fs::read(path).unwrap()).unwrap();
        Self {
            protocol,
            validator: jsonschema::validator_for(&schema).unwrap(),
        }
    }
}

impl Schemas {
    /// Returns no schemas, for a test that reads no outside data.
    pub fn none() -> Self {
        Self::default()
    }

    pub fn load() -> Self {
        let schemas = vec![
            VendorSchema::load(Protocol::Chat, "openai-chat"),
            VendorSchema::load(Protocol::Responses, "openai-responses"),
            VendorSchema::load(Protocol::Anthropic, "anthropic-messages"),
        ];
        Self { schemas }
    }

    /// Checks a body against the rules for a history, and against its protocol's schema.
    pub fn assert_valid(&self, protocol: Protocol, body: &Value) {
        rules::assert_valid(protocol, body);

        for schema in &self.schemas {
            if schema.protocol == protocol
                && let Err(error) = schema.validator.validate(body)
            {
                panic!("{protocol:?} at {}: {error}", error.instance_path());
            }
        }
    }
}
