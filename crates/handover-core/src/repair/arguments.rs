//! Makes valid arguments of what a model wrote, where that has one meaning.

use serde_json::Value;

use super::coerce::coerce;
use super::cursor::Cursor;
use super::literal::Literal;
use super::tokens::{ARGUMENT_KEYS, CLOSERS, FENCES, NAME_KEYS};
use crate::json::Json;
use crate::message::ToolCall;
use crate::team::ToolSpec;

/// How many layers of quotes, brackets and keys are taken off the arguments.
const MAX_LAYERS: usize = 4;

/// The key under which a model is shown arguments of its own that are no JSON object.
const INVALID_JSON: &str = "invalid_json";

/// How much it is shown of them. A model that ran on must not fill its own context.
const MAX_SHOWN_BYTES: usize = 8 << 10;

/// Returns whether a call's arguments are valid as they stand.
pub(crate) fn are_valid(call: &ToolCall, tool: &ToolSpec) -> bool {
    call.malformed.is_none() && tool.parameters.check(&call.arguments).is_ok()
}

/// Returns valid arguments for a call whose own are not, if there is one way to read those.
pub(super) fn repaired(call: &ToolCall, tool: &ToolSpec) -> Option<Json> {
    let written = call.malformed.as_deref().unwrap_or(call.arguments.as_str());
    let mut value = parse_wrapped(written);

    if let Some(value) = &mut value
        && let Some(arguments) = make_valid(value, tool)
    {
        return Some(arguments);
    }
    if !tool.parameters.is_optional_reason() {
        return None;
    }

    // A handoff is never lost over its reason. Prose is kept as that reason, and debris is not.
    let reason = match &value {
        Some(Literal::String(text)) => text,
        _ => written,
    };
    if reason.trim_start().starts_with(char::is_alphabetic) {
        return Some(Json::with_field("reason", reason));
    }
    Some(Json::empty_object())
}

/// Brings a value as close to valid arguments as it can come, and returns those if it gets there.
pub(super) fn make_valid(value: &mut Literal, tool: &ToolSpec) -> Option<Json> {
    let schema: Value = tool.parameters.json().read().ok()?;
    for _ in 0..MAX_LAYERS {
        if let Some(arguments) = as_valid_arguments(value, tool) {
            return Some(arguments);
        }
        match without_layer(value, tool, &schema) {
            Some(inner) => *value = inner,
            None => break,
        }
    }
    coerce(value, &schema);
    as_valid_arguments(value, tool)
}

/// Puts arguments that are no JSON object into one, which is all that providers accept.
pub(super) fn as_shown_to_model(written: &str) -> Json {
    let end = written.floor_char_boundary(MAX_SHOWN_BYTES);
    Json::with_field(INVALID_JSON, &written[..end])
}

fn as_valid_arguments(value: &Literal, tool: &ToolSpec) -> Option<Json> {
    let arguments = value.to_json().filter(Json::is_object)?;
    tool.parameters.check(&arguments).ok()?;
    Some(arguments)
}

/// Reads one value, which may be in a Markdown fence or be followed by a template's tokens.
fn parse_wrapped(text: &str) -> Option<Literal> {
    let mut cursor = Cursor::new(text);
    cursor.eat_any(FENCES);
    let value = Literal::read(&mut cursor)?;
    while cursor.eat_any(CLOSERS) {}
    cursor.is_at_end().then_some(value)
}

/// Returns the arguments inside a string, a list of one, or an object such as `{"arguments": …}`.
fn without_layer(value: &Literal, tool: &ToolSpec, schema: &Value) -> Option<Literal> {
    let no_arguments = Literal::Object(Vec::new());
    match value {
        Literal::Null => Some(no_arguments),
        Literal::String(text) if text.trim().is_empty() => Some(no_arguments),
        Literal::String(text) => parse_wrapped(text),
        Literal::List(items) => match items.as_slice() {
            [] => Some(no_arguments),
            [object @ Literal::Object(_)] => Some(object.clone()),
            _ => None,
        },
        Literal::Object(fields) => field_of_arguments(fields, tool, schema).cloned(),
        Literal::Bool(_) | Literal::Number(_) => None,
    }
}

/// Returns the arguments of a whole call that was written where only they belong.
fn field_of_arguments<'a>(
    fields: &'a [(String, Literal)],
    tool: &ToolSpec,
    schema: &Value,
) -> Option<&'a Literal> {
    let own_name = Literal::String(tool.name.to_string());
    let names_tool = |key: &str, value: &Literal| NAME_KEYS.contains(&key) && *value == own_name;

    let mut others = fields.iter().filter(|(key, value)| !names_tool(key, value));
    let (key, value) = others.next()?;
    let is_parameter = schema["properties"].get(key).is_some();
    let is_wrapper = ARGUMENT_KEYS.contains(&key.as_str()) && !is_parameter;
    (is_wrapper && others.next().is_none()).then_some(value)
}
