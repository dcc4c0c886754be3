//! Parses calls that are written as text.
//!
//! Models mix the syntaxes of their families, and servers remove some of their tokens. So there is
//! one grammar for all: calls, with any of the known tokens around them. A call has one of these
//! forms:
//!
//! ```text
//! {"name": "refund", "arguments": {"cents": 450}}
//! <function=refund> ARGUMENTS
//! refund ARGUMENTS
//! ```
//!
//! The arguments are an object, Python's keyword arguments, or XML tags.

use std::sync::Arc;

use serde_json::Value;

use super::cursor::{Cursor, is_word_character};
use super::literal::{Literal, read_key, read_sequence};
use super::names::is_identifier;
use super::tokens::{
    ARGUMENT_KEYS, CALL_KEYS, CLOSERS, FENCES, FUNCTION_TAGS, IDLE_KEYS, LEAD_INS, NAME_KEYS,
    NAME_PREFIXES, OPENERS, PARAMETER_TAGS, PUNCTUATION, REASONING, SEPARATORS,
};
use crate::message::MAX_CALLS;
use crate::team::ToolSpec;

const QUOTES: &[&str] = &["\"", "'"];

/// How many objects may be around a call, as two are in `{"tool_calls": [{"function": …}]}`.
const MAX_WRAPPERS: usize = 2;

/// A call to a tool on offer, as the text has it.
pub(super) struct WrittenCall<'t> {
    pub tool: &'t ToolSpec,
    pub arguments: Arguments,
}

pub(super) enum Arguments {
    /// Nothing but the tool's name says that this is a call.
    Absent,
    Value(Literal),
    /// This text stands where the arguments belong, and cannot be read.
    Broken(String),
}

/// What came of parsing a text.
pub(super) struct Parsed<'t> {
    /// The calls, if the text holds nothing else. Otherwise there are none.
    pub calls: Vec<WrittenCall<'t>>,
    /// Whether the text is made of calls, or would be if it went on in the right way.
    pub may_be_calls: bool,
    /// The number of bytes that were read.
    pub length: usize,
}

/// How the first call must begin.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Start {
    AnyForm,
    /// It needs a token or a tag that is used only for calls.
    Announced,
}

/// Parses a text that may be made of calls to these tools.
pub(super) fn parse<'t>(text: &str, tools: &'t [Arc<ToolSpec>], start: Start) -> Parsed<'t> {
    let mut parser = Parser {
        cursor: Cursor::new(text),
        tools,
        is_announced: false,
        calls: Vec::new(),
    };
    if parser.read_all(start).is_none() {
        parser.calls.clear();
    }
    Parsed {
        calls: parser.calls,
        may_be_calls: parser.cursor.has_seen_end(),
        length: parser.cursor.position(),
    }
}

/// Each `read_` method returns `None` if the text is no call.
struct Parser<'a, 't> {
    cursor: Cursor<'a>,
    tools: &'t [Arc<ToolSpec>],
    /// Whether a token has shown that the model means to make a call.
    is_announced: bool,
    calls: Vec<WrittenCall<'t>>,
}

impl<'t> Parser<'_, 't> {
    fn read_all(&mut self, start: Start) -> Option<()> {
        let cursor = &mut self.cursor;
        if start == Start::Announced && !cursor.sees_any(OPENERS) && !cursor.sees_any(FUNCTION_TAGS)
        {
            return None;
        }

        while !self.cursor.is_at_end() {
            if self.cursor.eat(REASONING.0) {
                self.cursor.take_until(REASONING.1)?;
            } else if self.cursor.eat_any(OPENERS) {
                self.is_announced = true;
            } else if !self.skip_filler() {
                self.read_call()?;
            }
        }
        Some(())
    }

    fn skip_filler(&mut self) -> bool {
        let cursor = &mut self.cursor;
        if cursor.eat_any(FENCES) {
            return true;
        }
        if !self.calls.is_empty() && (cursor.eat_any(CLOSERS) || cursor.eat_any(PUNCTUATION)) {
            return true;
        }
        // A tool may be named like a lead-in.
        let is_tool = self.tools.iter().any(|tool| cursor.sees_any(&[&tool.name]));
        !is_tool && cursor.eat_any(LEAD_INS)
    }

    fn read_call(&mut self) -> Option<()> {
        if self.cursor.eat("{") {
            return self.read_object(0);
        }

        let tool = if self.cursor.eat_any(FUNCTION_TAGS) {
            self.is_announced = true;
            let tool = self.read_quoted_name()?;
            // Llama tends to leave out the bracket.
            self.cursor.eat(">");
            tool
        } else {
            self.read_name()?
        };
        let arguments = self.read_arguments(tool)?;
        self.add_call(tool, arguments)
    }

    fn add_call(&mut self, tool: &'t ToolSpec, mut arguments: Arguments) -> Option<()> {
        // A list of names, or a name that is an ordinary word, may well be an answer.
        let follows_a_name = matches!(
            self.calls.last(),
            Some(WrittenCall {
                arguments: Arguments::Absent,
                ..
            })
        );
        if follows_a_name {
            return None;
        }
        if let Arguments::Absent = arguments {
            if self.is_announced {
                arguments = Arguments::Value(Literal::Object(Vec::new()));
            } else if !self.calls.is_empty() || !is_identifier(&tool.name) {
                return None;
            }
        }
        self.calls.push(WrittenCall { tool, arguments });

        // The reply will be refused, whatever follows.
        if self.calls.len() > MAX_CALLS {
            self.cursor.take_while(|_| true);
        }
        Some(())
    }

    // Names.

    /// Reads the name of a tool on offer, with the tokens that come before and after it.
    fn read_name(&mut self) -> Option<&'t ToolSpec> {
        let cursor = &mut self.cursor;
        while cursor.eat_any(NAME_PREFIXES) {}
        let tool = self.tools.iter().find(|tool| cursor.eat_word(&tool.name))?;

        loop {
            if cursor.eat("[CALL_ID]") {
                cursor.take_while(is_word_character);
            } else if cursor.eat(":") {
                // Kimi numbers its calls.
                cursor.take_while(|next| next.is_ascii_digit());
            } else if !cursor.eat_any(SEPARATORS) {
                return Some(tool);
            }
        }
    }

    fn read_quoted_name(&mut self) -> Option<&'t ToolSpec> {
        self.cursor.eat_any(QUOTES);
        let tool = self.read_name()?;
        self.cursor.eat_any(QUOTES);
        Some(tool)
    }

    // Calls as JSON objects.

    /// Reads the rest of an object that is a call, or that holds calls.
    fn read_object(&mut self, wrappers: usize) -> Option<()> {
        let earlier_calls = self.calls.len();
        let mut tool = None;
        let mut arguments = None;
        // The arguments that stand beside the name, with no key around them.
        let mut loose = Vec::new();
        let mut idle = Vec::new();

        while !self.has_closed("}") {
            let key = read_key(&mut self.cursor)?;
            let is_in = |keys: &[&str]| keys.contains(&key.as_str());
            let is_known = [CALL_KEYS, NAME_KEYS, ARGUMENT_KEYS, IDLE_KEYS]
                .into_iter()
                .any(is_in);
            if !is_known && tool.is_none() {
                return None;
            }
            self.cursor.expect(":")?;
            let is_nested = self.cursor.sees_any(&["{", "["]);

            if is_in(CALL_KEYS) && is_nested && tool.is_none() {
                self.read_wrapped_calls(wrappers + 1)?;
            } else if is_in(NAME_KEYS) && tool.is_none() {
                tool = Some(self.read_quoted_name()?);
            } else if is_in(ARGUMENT_KEYS) && arguments.is_none() {
                arguments = Some(self.read_field_of_arguments(tool.is_some())?);
            } else if is_in(IDLE_KEYS) && !is_nested {
                idle.push((key, Literal::read(&mut self.cursor)?));
            } else if parameters_of(tool?).contains(&key) && !has_key(&loose, &key) {
                loose.push((key, Literal::read(&mut self.cursor)?));
            } else {
                return None;
            }
            self.cursor.eat(",");
        }

        if self.calls.len() > earlier_calls {
            return (tool.is_none() && arguments.is_none()).then_some(());
        }
        if arguments.is_none() {
            // A tool may have a parameter such as `id`.
            let parameters = parameters_of(tool?);
            loose.extend(idle.into_iter().filter(|(key, _)| parameters.contains(key)));
        }
        let arguments = match (arguments, loose.is_empty()) {
            (Some(arguments), true) => arguments,
            (Some(_), false) => return None,
            (None, true) => Arguments::Absent,
            (None, false) => Arguments::Value(Literal::Object(loose)),
        };
        self.add_call(tool?, arguments)
    }

    /// Eats a closing bracket. One that is missing at the end of a call counts too.
    fn has_closed(&mut self, bracket: &str) -> bool {
        self.cursor.eat(bracket) || self.cursor.is_at_end() || self.cursor.sees_any(CLOSERS)
    }

    fn read_wrapped_calls(&mut self, wrappers: usize) -> Option<()> {
        if wrappers > MAX_WRAPPERS {
            return None;
        }
        if self.cursor.eat("{") {
            return self.read_object(wrappers);
        }

        self.cursor.expect("[")?;
        while self.cursor.eat("{") {
            self.read_object(wrappers)?;
            self.cursor.eat(",");
        }
        self.has_closed("]").then_some(())
    }

    fn read_field_of_arguments(&mut self, has_name: bool) -> Option<Arguments> {
        let start = self.cursor.position();
        match Literal::read(&mut self.cursor) {
            Some(value) => Some(Arguments::Value(value)),
            None if has_name => self.read_broken_arguments(start),
            None => None,
        }
    }

    // Arguments that follow a name.

    fn read_arguments(&mut self, tool: &ToolSpec) -> Option<Arguments> {
        let cursor = &mut self.cursor;
        let start = cursor.position();
        let value = if cursor.sees_any(&["{"]) {
            Literal::read(cursor)
        } else if cursor.eat("(") {
            read_python_arguments(cursor, tool)
        } else {
            match read_tags(cursor) {
                Some(fields) if fields.is_empty() => return Some(Arguments::Absent),
                fields => fields.map(Literal::Object),
            }
        };

        match value {
            Some(value) => Some(Arguments::Value(value)),
            None if self.is_announced => self.read_broken_arguments(start),
            None => None,
        }
    }

    /// Reads on to the end of arguments that make no sense, so that the model can be told of them.
    fn read_broken_arguments(&mut self, start: usize) -> Option<Arguments> {
        let stop_short = self.cursor.is_at_end();
        while !self.cursor.sees_any(CLOSERS) && self.cursor.take_char().is_some() {}

        // If the text ends in prose, it is about a call.
        let written = self.cursor.since(start).trim();
        let has_an_end = !self.cursor.is_at_end() || written.ends_with(['}', ']', ')']);
        (stop_short || has_an_end).then(|| Arguments::Broken(written.to_owned()))
    }
}

/// Reads the rest of `(month="April")`, `({"month": "April"})` or `("April")`.
fn read_python_arguments(cursor: &mut Cursor<'_>, tool: &ToolSpec) -> Option<Literal> {
    cursor.skip_space();
    if cursor.peek()?.is_alphabetic() || cursor.sees_any(&["_", ")"]) {
        let fields = read_sequence(cursor, ")", |cursor| {
            let key = read_key(cursor)?;
            cursor.eat_any(&["=", ":"]).then_some(())?;
            Some((key, Literal::read(cursor)?))
        });
        return fields.map(Literal::Object);
    }

    let value = Literal::read(cursor)?;
    cursor.expect(")")?;
    if let Literal::Object(_) = value {
        return Some(value);
    }
    let [only_parameter] = parameters_of(tool).try_into().ok()?;
    Some(Literal::Object(vec![(only_parameter, value)]))
}

/// Returns the names of a tool's parameters.
fn parameters_of(tool: &ToolSpec) -> Vec<String> {
    let schema: Value = tool.parameters.json().read().unwrap_or_default();
    match schema["properties"].as_object() {
        Some(properties) => properties.keys().cloned().collect(),
        None => Vec::new(),
    }
}

fn has_key(fields: &[(String, Literal)], key: &str) -> bool {
    fields.iter().any(|(other, _)| other == key)
}

/// Reads arguments in XML tags, if any come next. Tags have no types, so the values are strings.
fn read_tags(cursor: &mut Cursor<'_>) -> Option<Vec<(String, Literal)>> {
    let mut fields = Vec::new();
    loop {
        if cursor.eat("<arg_key>") {
            let key = cursor.take_until("</arg_key>")?.trim();
            cursor.expect("<arg_value>")?;
            let text = read_tag_contents(cursor, "<arg_key>", "</arg_value>")?;
            fields.push((key.to_owned(), Literal::String(text.to_owned())));
        } else if let Some((start, end)) = PARAMETER_TAGS.iter().find(|tag| cursor.eat(tag.0)) {
            fields.push(read_parameter_tag(cursor, start, end)?);
        } else {
            return Some(fields);
        }
    }
}

fn read_parameter_tag(
    cursor: &mut Cursor<'_>,
    start: &str,
    end: &str,
) -> Option<(String, Literal)> {
    let key = read_key(cursor)?;
    // DeepSeek says which values are JSON.
    let is_json = cursor.eat("string=\"false\"");
    cursor.eat("string=\"true\"");
    cursor.expect(">")?;

    let text = read_tag_contents(cursor, start, end)?;
    if is_json {
        return Some((key, Literal::parse(text)?));
    }
    Some((key, Literal::String(text.to_owned())))
}

fn read_tag_contents<'a>(cursor: &mut Cursor<'a>, start: &str, end: &str) -> Option<&'a str> {
    let text = cursor.take_until(end)?;
    // A tag that was never closed must not swallow the next parameter.
    if text.contains(start) {
        return None;
    }
    // Qwen puts each value on lines of its own.
    let text = text.strip_prefix('\n').unwrap_or(text);
    Some(text.strip_suffix('\n').unwrap_or(text))
}
