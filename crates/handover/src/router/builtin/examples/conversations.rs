//! Examples as whole conversations, in JSON Lines.

use handover_core::{Code, Error, mend_surrogates};
use serde::Deserialize;

use super::Example;

const SHAPE: &str =
    r#"write one conversation on each line, as {"turns": [{"text": "…", "agent": "billing"}]}"#;

/// One line of the file. Other fields are ignored, here and in each turn.
#[derive(Deserialize)]
#[serde(expecting = "an object with `turns`")]
struct Conversation {
    turns: Vec<Turn>,
}

#[derive(Deserialize)]
#[serde(expecting = "an object with `text` and `agent`")]
struct Turn {
    text: String,
    agent: String,
}

/// Reads the examples in the text of a file of conversations.
pub(super) fn parse(text: &str) -> Result<Vec<Example>, Error> {
    let text = text.replace("\r\n", "\n").replace('\r', "\n");

    let mut examples = Vec::new();
    for (row, line) in (1..).zip(text.lines()) {
        // Files that were joined together have a byte order mark wherever one of them began.
        let line = line.trim_start_matches('\u{feff}').trim();
        if !line.is_empty() {
            examples.extend(parse_line(line, row)?);
        }
    }

    if examples.is_empty() {
        return Err(Error::new(Code::InvalidInput, "it has no turns", SHAPE));
    }
    Ok(examples)
}

fn parse_line(line: &str, row: u64) -> Result<Vec<Example>, Error> {
    let conversation: Conversation =
        serde_json::from_str(&mend_surrogates(line)).map_err(|error| {
            // The parser has seen only this line, so it would call it the first.
            let cause = error
                .to_string()
                .replace(" at line 1 column ", " at column ");
            let message = format!("row {row} is no conversation: {cause}");
            Error::new(Code::InvalidInput, message, SHAPE).with_source(error)
        })?;

    for (number, turn) in (1..).zip(&conversation.turns) {
        if turn.text.trim().is_empty() || turn.agent.trim().is_empty() {
            return Err(Error::new(
                Code::InvalidInput,
                format!("row {row}, turn {number} lacks its text or its agent"),
                "fill both in, with `none` where no agent should get it",
            ));
        }
    }
    let turns = conversation.turns.into_iter();
    Ok(Example::of_conversation(
        turns.map(|turn| (turn.text, turn.agent)),
        row,
    ))
}
