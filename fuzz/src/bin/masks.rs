//! Uses the input both as the user's message and as a reply that streams through all masks.
//!
//! However the reply is split, its deltas must add up to the masked text. The user's message must
//! never pass for a system note.
#![no_main]

use handover::{
    Agent, Complete, Deltas, EventKind, Guardrail, Model, ModelError, Personal, Reply, Request,
    Team, async_trait,
};
use handover_fuzz::block_on;

/// This character in the input marks where one delta ends and the next begins.
const SPLIT: char = '|';

/// A model that streams a fixed text, split at each [`SPLIT`].
struct StreamingModel {
    text: String,
}

#[async_trait]
impl Complete for StreamingModel {
    async fn complete(
        &self,
        request: &Request<'_>,
        deltas: &Deltas<'_>,
    ) -> Result<Reply, ModelError> {
        assert!(!request.question().contains("[System note]"));

        for delta in self.text.split(SPLIT) {
            deltas.push(delta);
        }
        Ok(Reply::say(self.text.replace(SPLIT, "")))
    }
}

fn team_that_says(text: &str) -> Team {
    let kinds = [
        Personal::Email,
        Personal::Phone,
        Personal::Card,
        Personal::Iban,
        Personal::Ssn,
    ];
    let agent = Agent::new("a").output_guardrail(Guardrail::mask("pii", kinds));
    let model = Model::custom("pieces", StreamingModel { text: text.into() });

    Team::builder(model).root(agent).build().unwrap()
}

async fn assert_deltas_add_up(text: &str) {
    let team = team_that_says(text);
    let mut events = team.run(text).stream();

    let mut shown = String::new();
    while let Some(event) = events.next().await {
        if let EventKind::TextDelta { text: delta } = event.kind {
            shown.push_str(&delta);
        }
    }

    if let Ok(outcome) = events.outcome().await {
        assert_eq!(shown, outcome.text());
    }
}

libfuzzer_sys::fuzz_target!(|text: &str| {
    block_on(assert_deltas_add_up(text));
});
