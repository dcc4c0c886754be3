//! The templates for what a user reads: phrases, and the questions that confirm calls.

use serde_json::{Map, Value};

use super::diagnostics::Diagnostics;
use super::template::{Gaps, TextTemplate};
use super::values::{Span, Spanned};
use super::{format, hints};
use crate::{Code, Error, Phrase, Phrases, Question};

/// Loads the `[phrases]` table. A phrase that is not valid is reported and left out.
pub(super) fn phrases(table: &format::Phrases, diagnostics: &mut Diagnostics) -> Phrases {
    let mut load = |text: &Option<Spanned<String>>| phrase(text.as_ref()?, diagnostics);

    let mut phrases = Phrases::new();
    if let Some(phrase) = load(&table.blocked) {
        phrases = phrases.blocked(phrase);
    }
    if let Some(phrase) = load(&table.waiting) {
        phrases = phrases.waiting(phrase);
    }
    if let Some(phrase) = load(&table.with_human) {
        phrases = phrases.with_human(phrase);
    }
    if let Some(phrase) = load(&table.failed) {
        phrases = phrases.failed(phrase);
    }
    if let Some(phrase) = load(&table.turn_limit) {
        phrases = phrases.turn_limit(phrase);
    }
    phrases
}

/// Loads one phrase, or reports why it is not valid.
pub(super) fn phrase(text: &Spanned<String>, diagnostics: &mut Diagnostics) -> Option<Phrase> {
    // A phrase may have to explain that the context is lacking, so it cannot depend on that.
    let template = TextTemplate::compile(text.as_str(), Gaps::LeftEmpty);
    let template = diagnostics.check(text.span(), template)?;
    Some(Phrase::try_from_context(move |context| {
        template.render(&context.read()?)
    }))
}

/// Loads a tool's `confirm`, or reports why it is not valid.
///
/// `parameters` is the tool's schema, if the file has it.
pub(super) fn question(
    text: &Spanned<String>,
    parameters: Option<&Value>,
    diagnostics: &mut Diagnostics,
) -> Option<Question> {
    if text.as_str().trim().is_empty() {
        let hint = "write what the user is to agree to, or remove `confirm`";
        diagnostics.reject(text.span(), "the question is empty".to_owned(), hint);
        return None;
    }

    let template = TextTemplate::compile(text.as_str(), Gaps::Refused);
    let template = diagnostics.check(text.span(), template)?;
    if let Some(schema) = parameters {
        check_arguments(&template, text.span(), schema, diagnostics);
    }
    Some(Question::try_from_call(move |arguments, context| {
        let arguments: Value = arguments.read().map_err(|error| {
            let message = format!("the arguments cannot be shown: {error}");
            Error::new(Code::InvalidInput, message, "resume the run")
        })?;

        let mut variables: Map<String, Value> = context.read()?;
        variables.insert("arguments".into(), arguments);
        template.render(&variables)
    }))
}

/// Reports each argument that a question reads, and that its tool's schema does not list.
fn check_arguments(
    template: &TextTemplate,
    span: Span,
    schema: &Value,
    diagnostics: &mut Diagnostics,
) {
    /// The keywords with which a schema can have properties beyond those that it lists.
    const EXTENSIONS: [&str; 7] = [
        "$ref",
        "allOf",
        "anyOf",
        "oneOf",
        "if",
        "dependentSchemas",
        "patternProperties",
    ];

    let Some(properties) = schema["properties"].as_object() else {
        return;
    };
    if EXTENSIONS.iter().any(|key| schema.get(key).is_some()) {
        return;
    }

    let is_closed = schema["additionalProperties"] == false;
    for name in template.attributes_of("arguments") {
        if properties.contains_key(&name) {
            continue;
        }
        let message =
            format!("the question reads `arguments.{name}`, which `parameters` does not list");
        let hint = hints::suggest(&name, properties.keys().map(String::as_str));
        if is_closed {
            diagnostics.reject(span.clone(), message, &hint);
        } else {
            diagnostics.warn(span.clone(), message, &hint);
        }
    }
}
