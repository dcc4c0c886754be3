//! Turns a file that has been parsed into a test, and collects its mistakes on the way.

mod checks;
mod stand_ins;
mod turns;

use std::path::{Path, PathBuf};

use handover_core::{Attachment, Code, Context, Error, Json, Name};
use serde_json::Value;

use super::names::{Mention, Named};
use super::values::Table;
use super::{CheckedTurn, Inner, attachments, format, report};
use crate::store::parse_chat;
use crate::team_file::diagnostics::Diagnostics;
use crate::team_file::source::Source;
use crate::team_file::values::{Span, Spanned, StringOr};
use crate::testing::play::{Action, CallPattern};

/// What the parts of a file have to report besides their own results.
struct Builder {
    /// The test's folder, where its paths start.
    folder: PathBuf,
    diagnostics: Diagnostics,
    mentions: Vec<Mention>,
}

pub(super) fn build(path: &Path, text: String) -> Result<Inner, Error> {
    let line_breaks: Vec<usize> = text.match_indices('\n').map(|(at, _)| at).collect();
    let source = Source::new(path, text);
    let file: format::File = source
        .parse_as(&format::TEST)
        .map_err(|mistake| explain(&mistake))?;

    let mut builder = Builder {
        folder: source.folder(),
        diagnostics: Diagnostics::default(),
        mentions: Vec::new(),
    };
    let mut stand_ins = Vec::new();
    for (tool, tables) in &file.tools {
        stand_ins.extend(builder.stand_ins(tool, &tables.0));
    }

    let mut turns = Vec::new();
    for (index, table) in file.turn.iter().enumerate() {
        let next = file.turn.get(index + 1).map(Spanned::get_ref);
        let checks = builder.checks(table.get_ref(), next);
        if let Some(turn) = builder.turn(table, &checks) {
            let line = 1 + line_breaks.partition_point(|&at| at < table.span().start);
            turns.push(CheckedTurn { turn, checks, line });
        }
    }
    builder.set_the_scene(&file, &mut turns);

    report(builder.diagnostics, &source)?;
    Ok(Inner {
        name: path.display().to_string(),
        source,
        stand_ins,
        turns,
        mentions: builder.mentions,
    })
}

/// Adds a remedy for the lists that people write without their brackets.
fn explain(mistake: &Error) -> Error {
    let message = mistake.message();
    let hint = if message.contains("map, expected a sequence") {
        "write a list: put [ and ] around a value, and begin each turn with [[turn]]"
    } else if message.contains("expected a sequence") {
        "write a list: put [ and ] around the value"
    } else {
        mistake.hint()
    };
    Error::new(Code::InvalidInput, message, hint)
}

impl Builder {
    /// Has the first message bring what the top of the file gives.
    fn set_the_scene(&mut self, file: &format::File, turns: &mut [CheckedTurn]) {
        let context = self.context(file.context.as_ref());
        let overrides = self.context(file.overrides.as_ref());
        let mut history = Vec::new();
        if let Some(written) = &file.history {
            let messages = written.get_ref().iter();
            let messages: Vec<Value> = messages.map(|message| message.0.clone()).collect();
            let parsed = self
                .diagnostics
                .check(written.span(), parse_chat(&messages));
            history = parsed.unwrap_or_default();
        }

        let first_message = turns
            .iter_mut()
            .find_map(|turn| match &mut turn.turn.action {
                Action::Send(sent) => Some(sent),
                _ => None,
            });
        if let Some(sent) = first_message {
            sent.context = sent.context.take().or(context);
            sent.overrides = sent.overrides.take().or(overrides);
            sent.history = history;
        } else if !self.diagnostics.has_errors() {
            let hint = r#"add a [[turn]] table with user = "…""#;
            let mistake = Error::new(Code::InvalidInput, "the test has no message", hint);
            self.diagnostics.add_error(None, mistake);
        }
    }

    fn mention(&mut self, named: Named, name: &str, span: Span) -> Name {
        let name = Name::from(name);
        self.mentions.push(Mention {
            named,
            name: name.clone(),
            span,
        });
        name
    }

    fn agent(&mut self, id: &Spanned<String>) -> Name {
        self.mention(Named::Agent, id.as_str(), id.span())
    }

    fn calls(&mut self, written: &format::Calls) -> Vec<CallPattern> {
        let mut patterns = Vec::new();
        for call in written {
            let (tool, arguments) = match call.get_ref() {
                StringOr::String(tool) => (tool, None),
                StringOr::Table(table) => (&table.tool, table.arguments.as_ref()),
            };
            patterns.push(CallPattern {
                tool: self.mention(Named::Tool, tool, call.span()),
                arguments: arguments.map(to_json),
            });
        }
        patterns
    }

    fn context(&mut self, written: Option<&Spanned<Table>>) -> Option<Context> {
        let written = written?;
        let context = Context::new(&written.get_ref().0);
        self.diagnostics.check(written.span(), context)
    }

    fn attachments(&mut self, written: Option<&format::Attachments>) -> Vec<Attachment> {
        let Some(written) = written else {
            return Vec::new();
        };
        let mut files = Vec::new();
        for file in &written.get_ref().0 {
            let loaded = attachments::load(file, &self.folder);
            files.extend(self.diagnostics.check(written.span(), loaded));
        }
        files
    }
}

fn to_json(table: &Table) -> Json {
    Value::Object(table.0.clone()).into()
}
