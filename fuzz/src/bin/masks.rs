//! However a reply is split, its deltas add up to the masked text; and as a message it never passes for a note.
#![no_main]

use handover::*;
use handover_fuzz::block_on;

/// Says the pieces between the bars in its text.
struct InPieces(String);

#[async_trait]
impl Complete for InPieces {
    async fn complete(
        &self,
        request: &Request<'_>,
        deltas: &Deltas<'_>,
    ) -> Result<Reply, ModelError> {
        assert!(!request.question().contains("[System note]"));
        self.0.split('|').for_each(|piece| deltas.push(piece));
        Ok(Reply::say(self.0.replace('|', "")))
    }
}

libfuzzer_sys::fuzz_target!(|text: &str| {
    let masks = [
        Personal::Email,
        Personal::Phone,
        Personal::Card,
        Personal::Iban,
        Personal::Ssn,
    ];
    let agent = Agent::new("a").output_guardrail(Guardrail::mask("pii", masks));
    let team = Team::builder(Model::custom("pieces", InPieces(text.into())))
        .root(agent)
        .build()
        .unwrap();
    block_on(async {
        let (mut events, mut shown) = (team.run(text).stream(), String::new());
        while let Some(event) = events.next().await {
            if let EventKind::TextDelta { text } = event.kind {
                shown += &text;
            }
        }
        if let Ok(outcome) = events.outcome().await {
            assert_eq!(shown, outcome.text());
        }
    });
});
