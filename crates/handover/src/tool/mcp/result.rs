//! Turns the result of a call into what the model reads.

use rmcp::model::{CallToolResult, ContentBlock, ResourceContents};
use serde_json::{Value, json};

use crate::plumbing::http::Keys;
use crate::tool::{ToolError, ToolOutput};

/// The field that holds a result's text beside its structured content.
const TEXT_FIELD: &str = "text";

pub(super) fn read(result: CallToolResult, keys: &Keys) -> Result<ToolOutput, ToolError> {
    let texts: Vec<String> = result.content.into_iter().map(block_text).collect();
    let text = match result.structured_content {
        None | Some(Value::Null) => texts.join("\n"),
        Some(structured) => combine(structured, &texts),
    };

    if result.is_error == Some(true) {
        return Err(ToolError::Failed(keys.quote(&text)));
    }
    Ok(ToolOutput::from_text(&keys.mask(&text)))
}

/// Returns the text that the model reads for one block of a result.
fn block_text(block: ContentBlock) -> String {
    match block {
        ContentBlock::Text(block) => block.text,
        ContentBlock::Resource(block) => match block.resource {
            ResourceContents::TextResourceContents { text, .. } => text,
            _ => "(a file that cannot be shown)".into(),
        },
        ContentBlock::ResourceLink(link) => link.uri,
        _ => "(an image or a sound that cannot be shown)".into(),
    }
}

/// Returns all that structured content and the texts beside it say, and nothing of it twice.
fn combine(mut structured: Value, texts: &[String]) -> String {
    if let Some(value) = wrapped_value(&structured)
        && is_spelled_out(value, texts)
    {
        return as_text(value);
    }

    let mut further = Vec::new();
    for text in texts {
        if !text.trim().is_empty() && !says_the_same(text, &structured) {
            further.push(text.as_str());
        }
    }
    if further.is_empty() {
        return as_text(&structured);
    }

    let text = further.join("\n");
    match structured.as_object_mut() {
        Some(fields) if !fields.contains_key(TEXT_FIELD) => {
            fields.insert(TEXT_FIELD.into(), text.into());
            structured.to_string()
        }
        _ => json!({"data": structured, TEXT_FIELD: text}).to_string(),
    }
}

/// Returns the value of an object with only one field. Servers wrap what is no object in one.
fn wrapped_value(structured: &Value) -> Option<&Value> {
    let fields = structured.as_object().filter(|fields| fields.len() == 1)?;
    fields.values().next()
}

/// Returns whether the texts are the value itself, or one for each of its items.
fn is_spelled_out(value: &Value, texts: &[String]) -> bool {
    if let [text] = texts
        && says_the_same(text, value)
    {
        return true;
    }
    let Some(items) = value.as_array() else {
        return false;
    };
    let mut pairs = texts.iter().zip(items);
    let has_a_text_each = !items.is_empty() && items.len() == texts.len();
    has_a_text_each && pairs.all(|(text, item)| says_the_same(text, item))
}

fn says_the_same(text: &str, value: &Value) -> bool {
    *value == text || serde_json::from_str(text).is_ok_and(|parsed: Value| parsed == *value)
}

fn as_text(value: &Value) -> String {
    match value {
        Value::String(text) => text.clone(),
        other => other.to_string(),
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    fn combined(structured: Value, texts: &[&str]) -> String {
        let texts: Vec<String> = texts.iter().copied().map(String::from).collect();
        super::combine(structured, &texts)
    }

    #[test]
    fn what_the_text_only_repeats_is_said_once() {
        let order = json!({"id": 7});

        assert_eq!(combined(order.clone(), &[]), r#"{"id":7}"#);
        assert_eq!(combined(order, &["{\n  \"id\": 7\n}"]), r#"{"id":7}"#);
        assert_eq!(combined(json!({"result": "Done."}), &["Done."]), "Done.");
        assert_eq!(combined(json!({"result": [1, 2]}), &["1", "2"]), "[1,2]");
    }

    #[test]
    fn a_summary_joins_the_fields_and_replaces_none() {
        let joined = combined(json!({"id": 7}), &["Found."]);
        let nested = combined(json!({"text": "Hi"}), &["Found."]);

        assert_eq!(joined, r#"{"id":7,"text":"Found."}"#);
        assert_eq!(nested, r#"{"data":{"text":"Hi"},"text":"Found."}"#);
    }
}
