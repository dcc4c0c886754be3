//! Examples as CSV, in the many forms that spreadsheets save.

use std::cell::OnceCell;

use csv::{QuoteStyle, ReaderBuilder, StringRecord, Trim, WriterBuilder};
use handover_core::{Code, Error};
use regex::Regex;

use super::Example;
use crate::plumbing::terminal::printable;

/// The bytes that may separate cells, in the order in which they are tried.
const DELIMITERS: [u8; 4] = *b",;\t|";
/// The header must be among so many first rows. Those above it are taken for a title.
const MAX_HEADER_ROW: usize = 20;
/// A spreadsheet runs a cell that starts with one of these as a formula.
const FORMULA_STARTS: [char; 6] = ['=', '+', '-', '@', '\t', '\r'];

/// Returns the text of a CSV file that holds these examples.
pub(super) fn write(examples: &[Example]) -> String {
    // Quoted, a cell stays one cell even for a spreadsheet that splits at semicolons.
    let mut writer = WriterBuilder::new()
        .quote_style(QuoteStyle::Always)
        .from_writer(b"text,agent\n".to_vec());

    for example in examples {
        let label = example.agent.as_deref().unwrap_or(Example::NO_AGENT);
        writer
            .write_record([escape_cell(&example.text), escape_cell(label)])
            .expect("writing to memory does not fail");
    }

    let bytes = writer
        .into_inner()
        .expect("writing to memory does not fail");
    String::from_utf8(bytes).expect("all that was written is UTF-8")
}

/// Removes control codes, and puts an apostrophe before anything that would run as a formula.
fn escape_cell(text: &str) -> String {
    let text = printable(text.trim());
    if text.starts_with(FORMULA_STARTS) {
        format!("'{text}")
    } else {
        text.into_owned()
    }
}

/// Removes the apostrophe that [`escape_cell`] puts before a formula.
fn unescape_cell(cell: &str) -> &str {
    match cell.strip_prefix('\'') {
        Some(formula) if formula.starts_with(FORMULA_STARTS) => formula,
        _ => cell,
    }
}

/// Reads the examples in the text of a CSV file.
pub(super) fn parse(text: &str) -> Result<Vec<Example>, Error> {
    // The reader counts only line feeds as the ends of lines.
    let text = text.replace("\r\n", "\n").replace('\r', "\n");

    for delimiter in DELIMITERS {
        let mut records = records(&text, delimiter);
        if let Some(header) = Header::find(&mut records) {
            let table = Table {
                text: &text,
                delimiter,
                header,
                well_quoted_row: OnceCell::new(),
            };
            return table.read_rows(records);
        }
    }
    Err(invalid(
        "it has no header with the columns `text` and `agent`",
        "begin it with the line: text,agent",
    ))
}

fn records(text: &str, delimiter: u8) -> impl Iterator<Item = StringRecord> {
    ReaderBuilder::new()
        .delimiter(delimiter)
        .has_headers(false)
        .flexible(true)
        .trim(Trim::All)
        .from_reader(text.as_bytes())
        .into_records()
        .map_while(Result::ok)
}

/// Where the two columns that we read are.
struct Header {
    text_column: usize,
    agent_column: usize,
    /// The number of cells in the header.
    width: usize,
}

impl Header {
    /// Consumes `records` up to and including the header.
    fn find(records: &mut impl Iterator<Item = StringRecord>) -> Option<Self> {
        records
            .take(MAX_HEADER_ROW)
            .find_map(|record| Self::from_record(&record))
    }

    fn from_record(record: &StringRecord) -> Option<Self> {
        let column = |name| {
            record
                .iter()
                .position(|cell| cell.eq_ignore_ascii_case(name))
        };
        Some(Self {
            text_column: column("text")?,
            agent_column: column("agent")?,
            width: record.len(),
        })
    }
}

/// A file whose delimiter and header are known.
struct Table<'a> {
    text: &'a str,
    delimiter: u8,
    header: Header,
    /// Compiled when the first row that spans lines is met, which in most files is never.
    well_quoted_row: OnceCell<Regex>,
}

/// Where a row starts in its file.
struct RowStart<'a> {
    line: u64,
    /// The text of the file from the row on.
    rest: &'a str,
}

impl<'a> Table<'a> {
    fn read_rows(
        &self,
        records: impl Iterator<Item = StringRecord>,
    ) -> Result<Vec<Example>, Error> {
        let mut examples = Vec::new();
        for record in records {
            let is_blank = record.iter().all(str::is_empty);
            if !is_blank {
                examples.push(self.read_row(&record)?);
            }
        }

        if examples.is_empty() {
            return Err(invalid("it has no rows", "add some below the header"));
        }
        Ok(examples)
    }

    fn read_row(&self, record: &StringRecord) -> Result<Example, Error> {
        let RowStart { line, rest } = self.locate(record);

        // The reader lets a stray quote swallow the rows after it.
        let spans_lines = record.as_slice().contains('\n');
        if spans_lines && !self.starts_with_well_quoted_row(rest) {
            return Err(invalid(
                &format!("row {line} has a double quote that is not closed"),
                "close it, and double any quote within a text",
            ));
        }

        let mut extra_cells = record.iter().skip(self.header.width);
        if extra_cells.any(|cell| !cell.is_empty()) {
            return Err(invalid(
                &format!("row {line} has more cells than the header"),
                "put a text that holds the separator in double quotes",
            ));
        }

        let message = record.get(self.header.text_column).unwrap_or_default();
        let label = record.get(self.header.agent_column).unwrap_or_default();
        if message.is_empty() || label.is_empty() {
            return Err(invalid(
                &format!("row {line} lacks its text or its agent"),
                "fill both in, with `none` where no agent should get it",
            ));
        }
        Ok(Example::new(unescape_cell(message), label, line))
    }

    fn locate(&self, record: &StringRecord) -> RowStart<'a> {
        let Some(position) = record.position() else {
            return RowStart { line: 0, rest: "" };
        };

        // A record's position is where the one before it ended, ahead of any empty lines.
        let from_position = self
            .text
            .get(position.byte() as usize..)
            .unwrap_or_default();
        let rest = from_position.trim_start_matches('\n');
        let empty_lines = from_position.len() - rest.len();
        RowStart {
            line: position.line() + empty_lines as u64,
            rest,
        }
    }

    /// Returns whether each cell in the first row of `text` is either unquoted or quoted properly.
    fn starts_with_well_quoted_row(&self, text: &str) -> bool {
        let row = self.well_quoted_row.get_or_init(|| {
            let delimiter = format!(r"\x{:02x}", self.delimiter);
            let quoted = r#""(?:[^"]|"")*" *"#;
            let unquoted = format!(r#"(?:[^"\n{delimiter}][^\n{delimiter}]*)?"#);
            let cell = format!("(?:{quoted}|{unquoted})");
            let pattern = format!(r"\A{cell}(?:{delimiter}{cell})*(?:\n|\z)");
            Regex::new(&pattern).expect("the pattern is valid")
        });
        row.is_match(text)
    }
}

fn invalid(message: &str, hint: &str) -> Error {
    Error::new(Code::InvalidInput, message, hint)
}
