//! Turns the result of a call into what the model reads.

use handover_core::{Attachment, Sets, Source};
use rmcp::model::{CallToolResult, ContentBlock, ResourceContents};
use serde_json::{Value, json};
use xxhash_rust::xxh3::xxh3_64;

use crate::plumbing::http::Keys;
use crate::tool::{ToolError, ToolOutput};

/// The kinds of file that most models can be shown.
const SHOWN_TYPES: [&str; 5] = [
    "image/png",
    "image/jpeg",
    "image/gif",
    "image/webp",
    "application/pdf",
];

const NOT_SHOWN: &str = "(a file that cannot be shown)";

/// Reads the result of a tool, which `sets` a part of the context with it, or does not.
pub(super) fn read(
    result: CallToolResult,
    sets: Option<&Sets>,
    keys: &Keys,
) -> Result<ToolOutput, ToolError> {
    let mut content = Content::default();
    for block in result.content {
        content.add(block);
    }

    let structured = result.structured_content.filter(|json| !json.is_null());
    let text = match structured.or_else(|| content.object_beside_files()) {
        Some(structured) => combine(structured, &content.texts, sets),
        None => content.texts.join("\n"),
    };
    if result.is_error == Some(true) {
        return Err(ToolError::Failed(keys.quote(&text)));
    }

    let mut output = ToolOutput::from_text(&keys.mask(&text));
    output.attachments = content.files;
    Ok(output)
}

/// The blocks of a result.
#[derive(Default)]
struct Content {
    /// A text for each block. That of a file only names it.
    texts: Vec<String>,
    files: Vec<Attachment>,
}

impl Content {
    fn add(&mut self, block: ContentBlock) {
        let text = match block {
            ContentBlock::Text(block) => block.text,
            ContentBlock::Image(image) => self.add_file(&image.mime_type, &image.data),
            ContentBlock::ResourceLink(link) => link.uri,
            ContentBlock::Resource(block) => match block.resource {
                ResourceContents::TextResourceContents { text, .. } => text,
                ResourceContents::BlobResourceContents {
                    mime_type, blob, ..
                } => self.add_file(&mime_type.unwrap_or_default(), &blob),
                _ => NOT_SHOWN.into(),
            },
            _ => NOT_SHOWN.into(),
        };
        self.texts.push(text);
    }

    /// Keeps a file if a model can be shown it, and returns the text that stands for it.
    fn add_file(&mut self, media_type: &str, base64: &str) -> String {
        let media_type = media_type.to_lowercase().replace("/jpg", "/jpeg");
        let Ok(mut file) = Attachment::parse("", &media_type, base64) else {
            return NOT_SHOWN.into();
        };
        match &file.source {
            // As a part of the result's text, it passes the guardrails.
            Source::Text(text) => return text.to_string(),
            Source::Base64(_) if SHOWN_TYPES.contains(&file.media_type.as_str()) => {}
            _ => return NOT_SHOWN.into(),
        }

        // The name follows the contents, so that two results are equal only if their files are.
        let digest = xxh3_64(base64.as_bytes()) as u32;
        let extension = file.media_type.rsplit('/').next().unwrap_or_default();
        file.name = format!("{digest:08x}.{extension}").into();
        let text = format!("(attached: {})", file.name);
        self.files.push(file);
        text
    }

    /// Returns the JSON object that is the only text beside files, so that it can stay JSON.
    fn object_beside_files(&self) -> Option<Value> {
        if self.files.is_empty() || self.texts.len() != self.files.len() + 1 {
            return None;
        }
        let mut parsed = self
            .texts
            .iter()
            .flat_map(|text| serde_json::from_str(text));
        parsed.find(Value::is_object)
    }
}

/// Returns all that structured content and the texts beside it say, and nothing of it twice.
fn combine(mut structured: Value, texts: &[String], sets: Option<&Sets>) -> String {
    let needs_fields = matches!(sets, Some(Sets::Fields(_)));
    if let Some(value) = wrapped_value(&structured)
        && is_spelled_out(value, texts)
        && !needs_fields
    {
        return as_text(value);
    }

    let mut further = Vec::new();
    for text in texts {
        if !text.trim().is_empty() && !says_the_same(text, &structured) {
            further.push(text.as_str());
        }
    }
    // A value that enters the context whole must keep its shape.
    if further.is_empty() || matches!(sets, Some(Sets::Whole(_))) {
        return as_text(&structured);
    }

    let text = further.join("\n");
    let Some(fields) = structured.as_object_mut() else {
        return json!({"data": structured, "text": text}).to_string();
    };
    let mut name = String::from("text");
    while fields.contains_key(&name) {
        name.insert(0, '_');
    }
    fields.insert(name, text.into());
    structured.to_string()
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
        super::combine(structured, &texts, None)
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
        let crowded = combined(json!({"text": "Hi"}), &["Found."]);

        assert_eq!(joined, r#"{"id":7,"text":"Found."}"#);
        assert_eq!(crowded, r#"{"text":"Hi","_text":"Found."}"#);
    }
}
