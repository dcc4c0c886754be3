//! The digest that tells one version of a team from another.

use sha2::{Digest, Sha256};

use crate::team::member::Member;
use crate::team::spec::Instructions;
use crate::text::Name;

/// A version has twice this many hexadecimal digits.
const VERSION_BYTES: usize = 5;

/// Returns a digest of all that the agents' models are told, and of which models those are.
///
/// The root comes first among the `members`. The order of the others makes no difference.
pub(super) fn version_of(members: &[Member]) -> Name {
    let mut members: Vec<&Member> = members.iter().collect();
    members.sort_by_key(|member| (member.index > 0, member.id()));

    let mut hasher = Sha256::new();
    for member in members {
        for (kind, text) in parts_of(member) {
            // With its kind and its length, no part can pass for another, or run into the next.
            hasher.update(kind);
            hasher.update((text.len() as u64).to_le_bytes());
            hasher.update(text);
        }
    }

    let hash = hasher.finalize();
    let digits = hash[..VERSION_BYTES].iter();
    digits.map(|byte| format!("{byte:02x}")).collect()
}

/// Returns each text that belongs to an agent's version, with what kind of text it is.
fn parts_of(member: &Member) -> Vec<(&'static str, &str)> {
    let spec = &member.spec;
    let mut parts = vec![("agent", spec.id.as_str())];
    if member.is_human() {
        return parts;
    }

    parts.push(("model", &spec.model));
    parts.push(("settings", &spec.model_settings));
    for model in &spec.fallback_models {
        parts.push(("fallback", model));
    }

    if let Instructions::Fixed(text) = &spec.instructions {
        parts.push(("instructions", text));
    }
    parts.push(("revision", &spec.revision));
    if let Some(schema) = &spec.output {
        parts.push(("output", schema.json().as_str()));
    }

    for tool in member.tools() {
        parts.push(("tool", &tool.name));
        parts.push(("description", &tool.description));
        parts.push(("parameters", tool.parameters.json().as_str()));
    }
    for handoff in &spec.handoffs {
        parts.push(("note", handoff.note.as_deref().unwrap_or_default()));
    }
    parts
}
