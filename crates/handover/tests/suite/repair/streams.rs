//! A stream is held back only while its text could still be a call.

use std::sync::Arc;

use handover::{Complete, Deltas, Model, ModelError, Reply, Request, async_trait};
use parking_lot::Mutex;

use super::text_calls::{ANSWERS, ONE_CALL};
use super::{pay_out, triage_with};
use crate::support::{QUESTION, Scenario, say};

/// A model that streams these pieces as its first reply, and answers "Done." after that.
struct Pieces(Arc<Mutex<Vec<String>>>);

#[async_trait]
impl Complete for Pieces {
    async fn complete(&self, _: &Request<'_>, deltas: &Deltas<'_>) -> Result<Reply, ModelError> {
        let pieces = std::mem::take(&mut *self.0.lock());
        if pieces.is_empty() {
            return Ok(say("Done."));
        }
        for piece in &pieces {
            deltas.push(piece);
        }
        Ok(say(&pieces.concat()))
    }
}

/// Creates a scenario in which triage has `pay_out`, and streams these pieces.
pub(super) fn streaming(pieces: impl IntoIterator<Item = impl ToString>) -> Scenario {
    let pieces = pieces.into_iter().map(|piece| piece.to_string()).collect();
    let model = Model::custom("pieces", Pieces(Arc::new(Mutex::new(pieces))));
    triage_with(pay_out(), say("")).agent("triage", |triage| triage.model(model))
}

async fn deltas_of(pieces: &[&str]) -> Vec<String> {
    let scenario = streaming(pieces);
    scenario.send(QUESTION).await;
    let events = scenario.events_of("text.delta");
    let texts = events.iter().map(|event| event["text"].as_str().unwrap());
    texts.map(String::from).collect()
}

#[tokio::test]
async fn a_call_that_arrives_letter_by_letter_leaks_nothing() {
    for text in ONE_CALL {
        let scenario = streaming(text.chars());

        scenario.send(QUESTION).await;

        assert_eq!(scenario.streamed(), "Done.", "{text}");
    }
}

#[tokio::test]
async fn an_answer_that_arrives_letter_by_letter_loses_nothing() {
    for text in ANSWERS {
        let scenario = streaming(text.chars());

        scenario.send(QUESTION).await;

        assert_eq!(scenario.streamed(), *text);
    }
}

#[tokio::test]
async fn ordinary_text_is_not_held_back() {
    let pieces = ["The", " sum", " (net)", " is", " <5.", " [1]", " {a}"];

    assert_eq!(deltas_of(&pieces).await, pieces);
}

#[tokio::test]
async fn held_text_goes_out_with_the_piece_that_rules_a_call_out() {
    let cases: [&[&str]; 5] = [
        &["trans", "port", " is free"],
        &[r#"{"name": "#, r#""Ad"#, r#"a"}"#],
        &[r#"{"tot"#, r#"al":"#, " 5}"],
        &["```python\n", "import", " os\n```"],
        &["<", "b>", "Hi</b>"],
    ];
    for pieces in cases {
        let released = pieces[..2].concat();

        assert_eq!(deltas_of(pieces).await, [&released, pieces[2]]);
    }
}

#[tokio::test]
async fn a_long_call_in_many_pieces_is_held_to_its_end() {
    let start = r#"{"name": "pay_out", "arguments": {"cents": 1, "memo": ""#;
    let mut pieces = vec!["word "; 100_000];
    pieces.insert(0, start);
    pieces.push(r#""}}"#);

    assert_eq!(deltas_of(&pieces).await, ["Done."]);
}
