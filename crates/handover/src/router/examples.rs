//! Messages with the agent that should get each, and their CSV form.

use std::path::Path;
use std::sync::Arc;

use handover_core::{Code, Error, EventKind, Mover, Name, Status, Text};
use regex::Regex;

use super::scope;
use crate::Store;

const MAX_BYTES: usize = 64 << 20;
const NONE: &str = "none";
/// How many rows may stand above the header.
const MAX_TITLE_ROWS: usize = 20;
/// A spreadsheet runs a cell that starts with one of these, so an apostrophe is put before it.
const FORMULA_STARTS: [char; 6] = ['=', '+', '-', '@', '\t', '\r'];

/// A message, and the agent that should get it.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Example {
    /// The message.
    pub text: Text,
    /// None if no specialist should get it.
    pub agent: Option<Name>,
    /// Its line in the file, or its place in the list.
    pub row: u64,
}

/// Examples to learn routing from, or cases to measure it on.
#[derive(Clone, Debug, PartialEq)]
pub struct Examples {
    rows: Arc<[Example]>,
    /// For errors.
    source: String,
}

impl Examples {
    /// From pairs of a message and an agent's id, or `none`.
    pub fn new(pairs: impl IntoIterator<Item = (impl Into<Text>, impl AsRef<str>)>) -> Self {
        let rows = (1..).zip(pairs).map(|(row, (text, agent))| Example {
            text: text.into(),
            agent: label(agent.as_ref()),
            row,
        });
        Self {
            rows: rows.collect(),
            source: "the examples".into(),
        }
    }

    /// From a CSV file with the columns `text` and `agent`, as spreadsheets save it: with commas, semicolons or tabs,
    /// in any letter case, and with any further columns, empty rows, or a title above the header.
    pub fn from_file(path: impl AsRef<Path>) -> Result<Self, Error> {
        let source = path.as_ref().display().to_string();
        let rows = crate::plumbing::text_file::read(path.as_ref(), MAX_BYTES)
            .and_then(|text| parse(&text).map_err(|error| error.within(&source)))?;
        Ok(Self {
            rows: rows.into(),
            source,
        })
    }

    /// How the models have routed in a store's threads: each message that an agent's model transferred, and, as
    /// `none`, each that it answered. Without `agent`, that is the agent that each thread began with. What a router
    /// chose, and what it would not be asked, is left out.
    pub async fn from_store(store: &Store, agent: Option<&str>) -> Result<Self, Error> {
        let (mut pairs, mut seen) = (Vec::new(), std::collections::HashSet::new());
        for info in store.list(None).await?.iter().rev() {
            let thread = match store.snapshot(&info.id).await {
                Err(error) if error.code() == Code::UnknownThread => continue,
                thread => thread?,
            };
            let Some(first) = thread.events().first() else {
                continue;
            };
            let runs = thread.events().chunk_by(|a, b| a.run == b.run).enumerate();
            for (index, events) in
                runs.filter(|(_, events)| events[0].agent == agent.unwrap_or(&first.agent))
            {
                let EventKind::RunStart {
                    message,
                    attachments,
                } = &events[0].kind
                else {
                    continue;
                };
                let is_follow_up = (index > 0 || !thread.imported().is_empty())
                    && scope::needs_earlier_messages(message);
                let was_blocked = events.iter().any(|it| {
                    matches!(
                        it.kind,
                        EventKind::RunFinish {
                            status: Status::Blocked,
                            ..
                        }
                    )
                });
                let choice = events
                    .iter()
                    .filter(|event| event.child.is_none())
                    .find_map(|event| match &event.kind {
                        EventKind::HandoffStart { to, by, .. } => {
                            Some((*by == Mover::Model).then_some(to.as_str()))
                        }
                        EventKind::HandoffRefused { .. }
                        | EventKind::ApprovalDecided { approve: false, .. } => Some(None),
                        EventKind::RunFinish {
                            status: Status::Completed,
                            ..
                        } => Some(Some(NONE)),
                        _ => None,
                    });
                let choice = choice
                    .flatten()
                    .filter(|_| attachments.is_empty() && !is_follow_up && !was_blocked);
                pairs.extend(
                    choice
                        .map(|agent| (message.to_string(), agent.to_owned()))
                        .filter(|pair| seen.insert(pair.clone())),
                );
            }
        }
        Ok(Self::new(pairs))
    }

    /// In the order that they were given.
    pub fn rows(&self) -> &[Example] {
        &self.rows
    }

    /// As a CSV file that holds no control code and no formula.
    pub fn to_csv(&self) -> String {
        let cell = |text: &str| {
            let text = crate::plumbing::terminal::printable(text.trim());
            if text.starts_with(FORMULA_STARTS) {
                format!("'{text}")
            } else {
                text.into_owned()
            }
        };
        let rows = self
            .rows
            .iter()
            .map(|row| [cell(&row.text), cell(row.agent.as_deref().unwrap_or(NONE))]);
        // Quoted, a cell stays one cell even for a spreadsheet that splits at semicolons.
        let mut writer = csv::WriterBuilder::new()
            .quote_style(csv::QuoteStyle::Always)
            .from_writer(b"text,agent\n".to_vec());
        rows.for_each(|row| {
            writer
                .write_record(row)
                .expect("writing to memory does not fail")
        });
        String::from_utf8(
            writer
                .into_inner()
                .expect("writing to memory does not fail"),
        )
        .expect("text stays UTF-8")
    }

    /// The same with each agent spelt as among `agents`; or an error with the row of one that is not among them.
    pub(crate) fn spelt_as(&self, agents: &[&str]) -> Result<Self, Error> {
        let respell = |row: &Example| {
            let Some(agent) = &row.agent else {
                return Ok(row.clone());
            };
            let Some(known) = agents
                .iter()
                .find(|known| known.eq_ignore_ascii_case(agent))
            else {
                let message = format!(
                    "{}, row {}: `{agent}` is no agent that can be handed off to from here",
                    self.source, row.row
                );
                return Err(Error::new(
                    Code::InvalidInput,
                    message,
                    format!("use `{NONE}` or one of: {}", agents.join(", ")),
                ));
            };
            Ok(Example {
                agent: Some((*known).into()),
                ..row.clone()
            })
        };
        Ok(Self {
            rows: self.rows.iter().map(respell).collect::<Result<_, _>>()?,
            source: self.source.clone(),
        })
    }
}

fn label(agent: &str) -> Option<Name> {
    Some(agent.trim())
        .filter(|agent| !agent.eq_ignore_ascii_case(NONE))
        .map(Name::from)
}

fn parse(text: &str) -> Result<Vec<Example>, Error> {
    let invalid = |message: String, hint| Error::new(Code::InvalidInput, message, hint);
    // The reader counts only line feeds.
    let text = text.replace("\r\n", "\n").replace('\r', "\n");
    let read_with = |delimiter| {
        let reader = csv::ReaderBuilder::new()
            .delimiter(delimiter)
            .has_headers(false)
            .flexible(true)
            .trim(csv::Trim::All)
            .from_reader(text.as_bytes());
        let mut records = reader.into_records().map_while(Result::ok);
        let columns = records.by_ref().take(MAX_TITLE_ROWS).find_map(|header| {
            let column = |name| {
                header
                    .iter()
                    .position(|cell| cell.eq_ignore_ascii_case(name))
            };
            Some((column("text")?, column("agent")?, header.len()))
        })?;
        Some((columns, records, delimiter))
    };
    let Some(((text_at, agent_at, width), records, delimiter)) =
        b",;\t|".iter().copied().find_map(read_with)
    else {
        return Err(invalid(
            "it has no header with the columns `text` and `agent`".into(),
            "begin it with the line: text,agent",
        ));
    };
    // The reader lets a stray quote swallow the rows after it, so a row that spans lines must be quoted properly.
    let separator = format!(r"\x{delimiter:02x}");
    let cell = format!(r#"(?:"(?:[^"]|"")*" *|(?:[^"\n{separator}][^\n{separator}]*)?)"#);
    let well_quoted = std::cell::LazyCell::new(|| {
        Regex::new(&format!(r"\A\n*{cell}(?:{separator}{cell})*(?:\n|\z)"))
            .expect("the pattern is valid")
    });
    let mut examples = Vec::new();
    for record in records.filter(|record| record.iter().any(|cell| !cell.is_empty())) {
        // A record's position is where the last one ended, before any empty lines.
        let (line, rest) = record.position().map_or((0, ""), |at| {
            (
                at.line(),
                text.get(at.byte() as usize..).unwrap_or_default(),
            )
        });
        let row = line + rest.bytes().take_while(|byte| *byte == b'\n').count() as u64;
        if record.as_slice().contains('\n') && !well_quoted.is_match(rest) {
            return Err(invalid(
                format!("row {row} has a double quote that is not closed"),
                "close it, and double any quote within a text",
            ));
        }
        let [message, agent] =
            [text_at, agent_at].map(|column| record.get(column).unwrap_or_default());
        if record.iter().skip(width).any(|cell| !cell.is_empty()) {
            return Err(invalid(
                format!("row {row} has more cells than the header"),
                "put a text that holds the separator in double quotes",
            ));
        }
        if message.is_empty() || agent.is_empty() {
            return Err(invalid(
                format!("row {row} lacks its text or its agent"),
                "fill both in, with `none` where no agent should get it",
            ));
        }
        let message = message
            .strip_prefix('\'')
            .filter(|rest| rest.starts_with(FORMULA_STARTS))
            .unwrap_or(message);
        examples.push(Example {
            text: message.into(),
            agent: label(agent),
            row,
        });
    }
    if examples.is_empty() {
        Err(invalid(
            "it has no rows".into(),
            "add some below the header",
        ))
    } else {
        Ok(examples)
    }
}
